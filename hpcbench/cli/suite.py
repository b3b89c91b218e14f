"""Commands that add, list, show and check suites, and look for one in training data."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpcbench.cli import suite_export, suite_import
from hpcbench.cli.judge_options import IsolationOption, TimeoutOption, read_grading
from hpcbench.cli.options import JsonOption, WorkspaceOption, console, print_json, table
from hpcbench.core.errors import UserError
from hpcbench.core.terms import Device, Language, Preset, SuiteFormat
from hpcbench.core.text import split, user_path

if TYPE_CHECKING:
    from hpcbench.suites.adding import SuiteIndex
    from hpcbench.suites.checking import CheckHistory
    from hpcbench.suites.common.interface import KernelCheck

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
        _print_skipped(index)
        changed = sum(bool(each.note) for each in index.kernels)
        print(f"{index.suite}: {len(index.kernels)} kernels added, {len(index.skipped)} tasks skipped.")
        if changed:
            print(f"{changed} differ from the suite's own. To see how: hpcbench suite show {index.suite}")
        if parts := [f"{tag} has {len(kernels)}" for tag, kernels in index.tags.items() if tag != index.suite]:
            print(f"It has two protocols, which a paired test never pools: the tag {' and '.join(parts)}.")
        if index.kernels:
            tag = list(index.tags)[bool(parts)]
            print(f"An experiment names it with `study: {tag}`. First: hpcbench suite check {index.suite}")
    raise typer.Exit(0 if index.kernels else 1)


@app.command("list")
def list_(workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """List the suites that were added."""
    from hpcbench.core.paths import Workspace
    from hpcbench.suites.adding import read_index
    from hpcbench.suites.checking import read_checks

    suites = []
    for suite in Workspace.find(workspace).all_suites().values():
        index, passed = read_index(suite), len(read_checks(suite).passed)
        counts = {"kernels": len(index.kernels), "skipped": len(index.skipped), "ok": passed}
        suites.append(
            {"suite": suite.name, "format": index.format, **counts, "commit": index.commit, "path": index.path}
        )
    if as_json:
        print_json(suites)
        return
    rows = table("suite", "format", ">kernels", ">skipped", ">ok", "commit", "path")
    for each in suites:
        rows.add_row(*("" if value is None else str(value) for value in each.values()))
    console().print(rows)


@app.command()
def show(name: SuiteArgument, workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """Count a suite's kernels by language, operator and level, and list what was changed or skipped."""
    from hpcbench.core.paths import Workspace
    from hpcbench.kernels.selectors import Catalog
    from hpcbench.suites.adding import read_index

    found = Workspace.find(workspace)
    index, manifests = read_index(found.find_suite(name)), [each.manifest for each in Catalog(found).tag(name)]
    counts = {
        "language": Counter(str(language) for each in manifests for language in each.languages or ["any"]),
        "operator": Counter(each.operator or "none" for each in manifests),
        "level": Counter(str(each.level) for each in manifests),
        "protocol": Counter(str((each.origin and each.origin.protocol) or "the judge's") for each in manifests),
    }
    if as_json:
        print_json(index.model_dump(mode="json") | {"counts": counts})
        return
    print(f"{name}: {len(index.kernels)} kernels in the format {index.format}, from {index.path} {index.commit or ''}")
    for column, counted in counts.items():
        print(f"by {column}: " + ", ".join(f"{value} {count}" for value, count in counted.most_common()))
    for each in (each for each in index.kernels if each.note):
        print(f"{each.kernel}: {each.note}")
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
    from hpcbench.kernels.selectors import Catalog
    from hpcbench.suites.checking import check_suite, passed_before, read_checks
    from hpcbench.suites.common.interface import CheckRequest

    found = Workspace.find(workspace)
    suite, catalog = found.find_suite(name), Catalog(found)
    chosen = catalog.select(split(kernels), "--kernels") if kernels else catalog.tag(name)
    for kernel in (each for each in chosen if not each.folder.is_relative_to(suite.root.resolve())):
        raise UserError(f"--kernels: {kernel.id} is not of the suite {name}. See: hpcbench kernels list {name}")
    grading = read_grading(preset=preset, call_timeout=timeout, isolation=isolation)
    checking = CheckRequest(workspace=found, grading=grading, device=device)
    results = passed_before(suite, chosen, checking) if resume else {}
    for each in check_suite(suite, [kernel for kernel in chosen if kernel.id not in results], checking):
        results[each.kernel] = each
        if not as_json:
            print(f"{each.kernel}: {each.status}{'. ' * bool(each.detail)}{each.detail}", flush=True)
    ordered = [results[kernel.id] for kernel in chosen]
    if as_json:
        print_json([each.model_dump(mode="json") for each in ordered])
    else:
        _print_totals(name, ordered, read_checks(suite))
    raise typer.Exit(0 if all(each.status == "ok" for each in ordered) else 1)


@app.command()
def overlap(
    name: SuiteArgument,
    files: Annotated[list[Path], typer.Argument(metavar="JSONL...", help="Training data, one JSON value a line.")],
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Look for a suite's sources in training data. Exits 1 if one is found, or if a row cannot be read."""
    from hpcbench.core.paths import Workspace
    from hpcbench.kernels.selectors import Catalog
    from hpcbench.suites.overlap import find_overlap

    found = Workspace.find(workspace)
    result = find_overlap(Catalog(found).tag(found.find_suite(name).name), [user_path(file) for file in files])
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        for each in result.matches:
            how = "by SHA-256" if each.by == "sha256" else "without comments and spacing"
            print(f"{each.kernel}: the same {how}, in {each.rows} row(s). The first: {each.where}")
        for problem in result.unreadable[:MOST_UNREADABLE_SHOWN]:
            print(problem)
        unread = f" {len(result.unreadable):,} more could not be read." * bool(result.unreadable)
        print(f"{len(result.matches)} of {result.kernels} kernels are in the {result.rows:,} rows.{unread}")
    raise typer.Exit(1 if result.matches or result.unreadable else 0)


def _print_skipped(index: "SuiteIndex") -> None:
    for each in index.skipped:
        print(f"skipped {each.task}: {each.reason}")


def _print_totals(name: str, results: Sequence["KernelCheck"], checks: "CheckHistory") -> None:
    statuses, inputs = Counter(each.status for each in results), Counter((e.status, e.inputs) for e in results)
    print(
        f"\n{statuses['ok']} of {len(results)} ok: {inputs['ok', 'seeded']} with seeded inputs, and"
        f" {inputs['ok', 'fixed']} with fixed ones. {statuses['refused']} refused, {statuses['unchecked']} unchecked."
    )
    if empty := [each.kernel for each in results if each.empty_passes]:
        print(f"An empty answer passes: {', '.join(empty)}")
    if zeros := [each.kernel for each in results if each.zeros_pass]:
        print(f"All zeros pass: {', '.join(zeros)}")
    for each in results:
        if each.status == "ok" and (refusals := checks.where(each.kernel, "refused")):
            print(f"{each.kernel} stays out of {name}-ok, since it was refused at {', '.join(refusals)}.")
    if passed := checks.passed:
        print(f"The tag {name}-ok holds {len(passed)} kernels. Each other tag of the suite has such a twin.")
