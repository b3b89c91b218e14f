"""Commands that list, show, check and create kernels."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer

from hpcbench.cli.judge_options import IsolationOption, KernelArgument, read_grading, select_kernel, select_kernels
from hpcbench.cli.options import JsonOption, WorkspaceOption, console, print_json, table
from hpcbench.core.errors import UserError
from hpcbench.core.terms import Language, Preset, StartFrom, SubmissionMode, Track
from hpcbench.core.text import printable

if TYPE_CHECKING:
    from hpcbench.kernels.manifest import Kernel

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
    from hpcbench.core.files import read_text
    from hpcbench.judge import signatures
    from hpcbench.judge.ranks.describe import for_ranks

    chosen = select_kernel(kernel, workspace)
    own = chosen.language or (Language.PYTHON if chosen.manifest.form else Language.C)
    language = Language.parse(asked) if asked else own
    if language is Language.AIE and chosen.is_native:
        raise UserError(f"{chosen.id} cannot be written in aie, which is for the kernels of an npueval suite.")
    if chosen.manifest.form or not chosen.is_native:
        _show_of_suite(chosen, language, stub, as_json)
        return
    manifest, reference = chosen.manifest, read_text(chosen.reference_py)
    signature, start = signatures.signature(chosen, language), signatures.stub(chosen, language)
    device = chosen.device(language)
    if chosen.is_split:
        start = signatures.stub(chosen, language, device)
        signature, start = for_ranks(signature, chosen, language), for_ranks(start, chosen, language)
    if as_json:
        about = {"kernel": chosen.id, "track": chosen.track, "folder": str(chosen.folder)}
        code = {"signature": signature, "stub": start, "reference": reference}
        print_json(about | manifest.model_dump(mode="json") | {"baseline": chosen.baseline(None)} | code)
    elif stub:
        print(start, end="")
    else:
        print(f"{chosen.id}: {chosen.track or 'no track'}, level {manifest.level}, baseline {chosen.baseline(None)}")
        print(f"\n{chosen.statement}\n\n{signature}\n")
        rows = table("preset", *(f">{symbol}" for symbol in chosen.size_symbols))
        for preset in manifest.sizes:
            rows.add_row(preset, *(f"{size:,}" for size in chosen.sizes(preset).values()))
        console().print(rows)
        print(f"\n{reference}", end="")


def _show_of_suite(kernel: "Kernel", language: Language, stub: bool, as_json: bool) -> None:
    from hpcbench.judge.describe import describe
    from hpcbench.judge.interfaces import interface_of

    device, manifest = kernel.device(language), kernel.manifest
    baseline = kernel.baseline(None, device) if kernel.is_native else interface_of(kernel).BASELINE
    if not kernel.allows(language, device):
        raise UserError(f"{kernel.id} is a task in {' or '.join(manifest.languages or ())}. Leave out --language.")
    told = describe(kernel, language, device, read_grading(), StartFrom.STUB, SubmissionMode.MULTI, 1)
    if as_json:
        about = {"kernel": kernel.id, "track": kernel.track, "folder": str(kernel.folder), "baseline": baseline}
        code = {"signature": told.signature, "stub": told.start, "reference": told.reference}
        print_json(manifest.model_dump(mode="json") | about | code)
        return
    if not stub:
        print(f"{kernel.id}: {kernel.track or 'no track'}, level {manifest.level}, baseline {baseline}")
        print(printable(f"\n{told.statement}\n\n{told.filename}:"))
    print(told.start if stub else printable(told.start), end="")


@app.command()
def check(
    selectors: Selectors = None,
    preset: Annotated[Preset | None, typer.Option(case_sensitive=False, help="Default: each one's smallest.")] = None,
    isolation: IsolationOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that references agree and that shortcuts fail. Exits 1 if a kernel is refused."""
    from hpcbench.judge.admission import check_kernel
    from hpcbench.judge.local import local_judge

    kernels, grading = select_kernels(selectors or ["all"], workspace), read_grading(isolation=isolation)
    if origin := next((each.manifest.origin for each in kernels if not each.is_native), None):
        raise UserError(
            f"{origin.task} keeps its suite's interface. Check it with: hpcbench suite check {origin.suite}"
        )
    results = []
    with local_judge(kernels, grading) as judge:
        for kernel in kernels:
            at = preset or next(each for each in Preset if each in kernel.manifest.sizes)
            checks = check_kernel(replace(judge, grading=grading.model_copy(update={"preset": at})), kernel)
            failed = [each for each in checks if not each.passed]
            status = "refused" if failed else "ok"
            results.append({"kernel": kernel.id, "preset": at, "status": status, "checks": list(map(asdict, checks))})
            if not as_json:
                print(f"{kernel.id}: {status}", *(f"  {each.check}: no. {each.detail}" for each in failed), sep="\n")
                for each in (each for each in checks if each.passed and each.detail):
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
