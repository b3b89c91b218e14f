"""Commands that add, list, show and check suites, and look for one in training data."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpcbench.cli import suite_export, suite_import
from hpcbench.cli.judge_options import IsolationOption, TimeoutOption, read_grading
from hpcbench.cli.options import JsonOption, WorkspaceOption, console, print_json, table
from hpcbench.core.terms import Device, Language, Preset, SuiteFormat
from hpcbench.core.text import split, user_path

if TYPE_CHECKING:
    from hpcbench.suites.adding import SuiteIndex
    from hpcbench.suites.checking import CheckHistory
    from hpcbench.suites.common.interface import KernelCheck
    from hpcbench.suites.overlap import Overlap

app = typer.Typer(help="Make your copy of another benchmark suite a tag.", no_args_is_help=True)
app.add_typer(suite_export.app, name="export")
app.add_typer(suite_import.app, name="import")

MOST_UNREADABLE_SHOWN = 20
SuiteArgument = Annotated[str, typer.Argument(metavar="NAME", help="A suite that was added.")]


@app.command()
def add(
    suite_format: Annotated[str, typer.Argument(metavar="FORMAT", help=", ".join(SuiteFormat))],
    path: Annotated[Path, typer.Argument(metavar="PATH", help="Your copy of the suite.")],
    name: Annotated[str | None, typer.Option(metavar="N", help="Of the tag. Default: the format.")] = None,
    tasks: Annotated[
        list[str] | None, typer.Option(metavar="T", help="Names, patterns or slices such as 0:20.")
    ] = None,
    language: Annotated[list[Language] | None, typer.Option(help="Only the tasks for this language.")] = None,
    operator: Annotated[list[str] | None, typer.Option(metavar="O", help="Only the tasks of this operator.")] = None,
    max_mb: Annotated[
        float | None, typer.Option(metavar="MB", min=0.001, max=2**30, help="Scale down arguments that take more.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a suite of this name.")] = False,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="For one call of the suite's code.")] = None,
    isolation: IsolationOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Adapt a suite's tasks into suites/NAME. Exits 1 if none can be adapted."""
    from hpcbench.core.paths import Workspace
    from hpcbench.suites.adding import add_suite
    from hpcbench.suites.common.interface import Adaptation

    grading = read_grading(call_timeout=timeout, isolation=isolation)
    adaptation = Adaptation(
        suite=name or suite_format,
        path=user_path(path).resolve(),
        tasks=split(tasks),
        languages=language or (),
        operators=split(operator),
        max_bytes=None if max_mb is None else round(max_mb * 1e6),
        timeout=grading.call_timeout,
        isolation=grading.isolation,
    )
    with console(stderr=True).status("Reading the suite") as status:
        index = add_suite(Workspace.find(workspace), suite_format, adaptation, replace=replace, progress=status.update)
    if as_json:
        print_json(index.model_dump(mode="json"))
    else:
        _print_added(index)
    raise typer.Exit(0 if index.kernels else 1)


@app.command("list")
def list_(workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """List the suites that were added."""
    from hpcbench.core.paths import Workspace
    from hpcbench.suites.listing import list_suites

    suites = [suite.model_dump() for suite in list_suites(Workspace.find(workspace))]
    if as_json:
        print_json(suites)
        return
    rows = table("suite", "format", ">kernels", ">skipped", ">ok", "commit", "path")
    for suite in suites:
        rows.add_row(*("" if value is None else str(value) for value in suite.values()))
    console().print(rows)


@app.command()
def show(name: SuiteArgument, workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """Count a suite's kernels by language, operator and level, and list what was changed or skipped."""
    from hpcbench.core.paths import Workspace
    from hpcbench.suites.listing import describe_suite

    index, counts = describe_suite(Workspace.find(workspace), name)
    if as_json:
        print_json(index.model_dump(mode="json") | {"counts": counts})
        return
    print(f"{name}: {len(index.kernels)} kernels in the format {index.format}, from {index.path} {index.commit or ''}")
    for column, counted in counts.items():
        print(f"by {column}: " + ", ".join(f"{value} {count}" for value, count in counted.most_common()))
    for task in index.kernels:
        if task.note:
            print(f"{task.kernel}: {task.note}")
    _print_skipped(index)


@app.command()
def check(
    name: SuiteArgument,
    kernels: Annotated[list[str] | None, typer.Option(metavar="SELECTOR", help="Only these of its kernels.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Keep the results of those that were ok.")] = False,
    preset: Annotated[Preset | None, typer.Option(case_sensitive=False, help="Default: each one's smallest.")] = None,
    device: Annotated[Device | None, typer.Option(help="Default: cpu, or the runner's.")] = None,
    timeout: TimeoutOption = None,
    isolation: IsolationOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that the suite's own solutions pass, and that wrong outputs fail. Exits 1 unless every kernel is ok."""
    from hpcbench.core.paths import Workspace
    from hpcbench.suites.checking import check_selected, read_checks
    from hpcbench.suites.common.interface import CheckRequest

    def print_verdict(check: "KernelCheck") -> None:
        if not as_json:
            detail = f". {check.detail}" if check.detail else ""
            print(f"{check.kernel}: {check.status}{detail}", flush=True)

    grading = read_grading(preset=preset, call_timeout=timeout, isolation=isolation)
    request = CheckRequest(workspace=Workspace.find(workspace), grading=grading, device=device)
    checks = check_selected(name, split(kernels) if kernels else None, request, resume=resume, progress=print_verdict)
    if as_json:
        print_json([check.model_dump(mode="json") for check in checks])
    else:
        _print_totals(name, checks, read_checks(request.workspace.find_suite(name)))
    raise typer.Exit(0 if all(check.status == "ok" for check in checks) else 1)


@app.command()
def overlap(
    name: SuiteArgument,
    files: Annotated[list[Path], typer.Argument(metavar="JSONL...", help="Training data, one JSON value a line.")],
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Look for a suite's sources in training data. Exits 1 if one is found, or if a row cannot be read."""
    from hpcbench.core.paths import Workspace
    from hpcbench.suites.overlap import overlap_of_suite

    result = overlap_of_suite(Workspace.find(workspace), name, [user_path(file) for file in files])
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        _print_overlap(result)
    raise typer.Exit(1 if result.matches or result.unreadable else 0)


def _print_added(index: "SuiteIndex") -> None:
    _print_skipped(index)
    print(f"{index.suite}: {len(index.kernels)} kernels added, {len(index.skipped)} tasks skipped.")
    changed = [task for task in index.kernels if task.note]
    if changed:
        print(f"{len(changed)} differ from the suite's own. To see how: hpcbench suite show {index.suite}")
    if index.protocol_tags:
        sizes = " and ".join(f"{tag} has {len(kernels)}" for tag, kernels in index.protocol_tags.items())
        print(f"It has two protocols, which a paired test never pools: the tag {sizes}.")
    if index.kernels:
        tag = next(iter(index.protocol_tags), index.suite)
        print(f"An experiment names it with `study: {tag}`. First: hpcbench suite check {index.suite}")


def _print_skipped(index: "SuiteIndex") -> None:
    for skipped in index.skipped:
        print(f"skipped {skipped.task}: {skipped.reason}")


def _print_totals(name: str, checks: Sequence["KernelCheck"], history: "CheckHistory") -> None:
    statuses = Counter(check.status for check in checks)
    ok = [check for check in checks if check.status == "ok"]
    inputs = Counter(check.inputs for check in ok)
    print(
        f"\n{len(ok)} of {len(checks)} ok: {inputs['seeded']} with seeded inputs, and {inputs['fixed']} with fixed"
        f" ones. {statuses['refused']} refused, {statuses['unchecked']} unchecked."
    )
    if empty := [check.kernel for check in checks if check.empty_passes]:
        print(f"An empty answer passes: {', '.join(empty)}")
    if zeros := [check.kernel for check in checks if check.zeros_pass]:
        print(f"All zeros pass: {', '.join(zeros)}")
    for check in ok:
        if refused_at := history.where(check.kernel, "refused"):
            print(f"{check.kernel} stays out of {name}-ok, since it was refused at {', '.join(refused_at)}.")
    if history.passed:
        print(f"The tag {name}-ok holds {len(history.passed)} kernels. Each other tag of the suite has such a twin.")


def _print_overlap(result: "Overlap") -> None:
    for match in result.matches:
        how = "by SHA-256" if match.by == "sha256" else "without comments and spacing"
        print(f"{match.kernel}: the same {how}, in {match.rows} row(s). The first: {match.where}")
    for problem in result.unreadable[:MOST_UNREADABLE_SHOWN]:
        print(problem)
    total = f"{len(result.matches)} of {result.kernels} kernels are in the {result.rows:,} rows."
    if result.unreadable:
        total += f" {len(result.unreadable):,} more could not be read."
    print(total)
