"""Commands that list, show, check and create kernels."""

from dataclasses import asdict
from typing import Annotated

import typer

from hpcbench.cli.judge_options import IsolationOption, KernelArgument, read_grading, select_kernel, select_kernels
from hpcbench.cli.options import JsonOption, WorkspaceOption, console, print_json, table
from hpcbench.core.terms import Language, Preset, Track
from hpcbench.core.text import printable

app = typer.Typer(help="List, show, check and create kernels.", no_args_is_help=True)

Selectors = Annotated[
    list[str] | None, typer.Argument(metavar="[SELECTOR]...", help="Ids, tracks, tags or folders. Default: all.")
]


@app.command("list")
def list_(selectors: Selectors = None, workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """List kernels."""
    kernels = select_kernels(selectors or ["all"], workspace)
    if as_json:
        print_json([{"kernel": each.id, "track": each.track, "level": each.manifest.level} for each in kernels])
        return
    rows = table("kernel", "track", ">level", "summary")
    for each in kernels:
        rows.add_row(each.id, each.track or "", str(each.manifest.level), each.manifest.summary)
    console().print(rows)


@app.command()
def show(
    kernel: KernelArgument,
    asked: Annotated[
        str | None, typer.Option("--language", metavar="L", help="Of the signature and the stub. Default: c.")
    ] = None,
    stub: Annotated[bool, typer.Option("--stub", help="Print only a source to start from.")] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a kernel's statement, sizes, signature and reference."""
    from hpcbench.judge.statement.describe import outline

    chosen = select_kernel(kernel, workspace)
    manifest = chosen.manifest
    description, baseline = outline(chosen, Language.parse(asked) if asked else None)
    if as_json:
        about = {"kernel": chosen.id, "track": chosen.track, "folder": str(chosen.folder), "baseline": baseline}
        code = {"signature": description.signature, "stub": description.start, "reference": description.reference}
        print_json(manifest.model_dump(mode="json") | about | code)
        return
    if stub:
        print(description.start, end="")
        return
    print(f"{chosen.id}: {chosen.track or 'no track'}, level {manifest.level}, baseline {baseline}")
    if manifest.form or not chosen.is_native:
        print(printable(f"\n{description.statement}\n\n{description.filename}:\n{description.start}"), end="")
        return
    print(printable(f"\n{description.statement}\n\n{description.signature}\n"))
    rows = table("preset", *(f">{symbol}" for symbol in chosen.size_symbols))
    for preset in manifest.sizes:
        rows.add_row(preset, *(f"{size:,}" for size in chosen.sizes(preset).values()))
    console().print(rows)
    print(printable(f"\n{description.reference}"), end="")


@app.command()
def check(
    selectors: Selectors = None,
    preset: Annotated[Preset | None, typer.Option(case_sensitive=False, help="Default: each one's smallest.")] = None,
    isolation: IsolationOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that references agree and that shortcuts fail. Exits 1 if a kernel is refused."""
    from hpcbench.judge.checks.admission import check_kernels

    kernels = select_kernels(selectors or ["all"], workspace)
    results = []
    for kernel, at, checks in check_kernels(kernels, read_grading(isolation=isolation), preset):
        failed = [each for each in checks if not each.passed]
        status = "refused" if failed else "ok"
        results.append({"kernel": kernel.id, "preset": at, "status": status, "checks": list(map(asdict, checks))})
        if as_json:
            continue
        print(f"{kernel.id}: {status}")
        for each in failed:
            print(f"  {each.check}: no. {each.detail}")
        for each in checks:
            if each.passed and each.detail:
                print(f"  {each.check}: {each.detail}")
    if as_json:
        print_json(results)
    raise typer.Exit(0 if all(result["status"] == "ok" for result in results) else 1)


@app.command()
def new(
    kernel: Annotated[str, typer.Argument(metavar="KERNEL", help="Its id, which is also its function's name.")],
    track: Annotated[Track, typer.Option(help="The folder above it.")] = Track.LOOP_LEVEL_REASONING,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a working kernel to edit, under benchmarks/ in the workspace."""
    from hpcbench.core.files import shown
    from hpcbench.core.paths import Workspace
    from hpcbench.kernels.new import create_kernel

    folder = create_kernel(Workspace.find(workspace), kernel, track)
    if as_json:
        print_json({"kernel": kernel, "track": track, "folder": str(folder)})
    else:
        print(f"Created {shown(folder)}. Edit its three files, then run: hpcbench kernels check {kernel}")
