"""`hpcbench sweep`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from hpcbench.cli.analysis_options import print_sheets
from hpcbench.cli.judge_options import IsolationOption, TimeoutOption, read_grading, select_kernels
from hpcbench.cli.options import JsonOption, WorkspaceOption, print_json
from hpcbench.core.errors import UserError, unknown
from hpcbench.core.terms import Framework, Preset, SweepMode
from hpcbench.core.text import split

if TYPE_CHECKING:
    from hpcbench.core.paths import ResultPaths
    from hpcbench.core.sweep import SweepRow
    from hpcbench.tools.sweep.profiles import ProfileFinding

app = typer.Typer()

T = TypeVar("T", Framework, Preset)


@app.command()
def sweep(
    platform: Annotated[str, typer.Option(metavar="LABEL", help="This GPU's folder under results/, such as h100.")],
    kernels: Annotated[
        list[str] | None, typer.Option("--kernels", metavar="SELECTOR", help="Default: all with implementations/.")
    ] = None,
    frameworks: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Default: torch triton cutile tilelang. Also hip, cuda.")
    ] = None,
    mode: Annotated[SweepMode, typer.Option(help="Fixed or autotuned configurations.")] = SweepMode.DEFAULT,
    presets: Annotated[list[str] | None, typer.Option(metavar="NAMES", help="Default: L XL.")] = None,
    size: Annotated[
        list[str] | None, typer.Option(metavar="SYMBOL=N,N", help="Sizes in place of the presets' own.")
    ] = None,
    dtypes: Annotated[list[str] | None, typer.Option(metavar="NAMES", help="Default: each kernel's own.")] = None,
    summarize: Annotated[
        bool, typer.Option("--summarize", help="Time nothing: remake the summary and figure from csv/.")
    ] = False,
    probe: Annotated[bool, typer.Option("--probe", help="Time nothing: store each case's launches.")] = False,
    profile: Annotated[
        bool, typer.Option("--profile", help="Time nothing: profile each case, against its stored launches.")
    ] = False,
    timeout: TimeoutOption = None,
    isolation: IsolationOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time kernels' fixed implementations across frameworks, sizes and dtypes. Exits 1 if one fails, or none ran."""
    results = results_of(platform, workspace)
    if summarize:
        if kernels or frameworks or presets or size or dtypes or probe or profile:
            raise UserError("--summarize covers all of a platform's CSV files. Give it --platform alone.")
        _summarize(results, [], as_json)
        return
    from hpcbench.tools.sweep import running
    from hpcbench.tools.sweep.grid import SweepGrid, parse_sizes

    chosen = select_kernels(kernels or ["all"], workspace)
    request = running.SweepRequest(
        results=results,
        kernels=chosen if kernels else [kernel for kernel in chosen if running.has_implementations(kernel)],
        frameworks=_read_frameworks(frameworks) or running.DEFAULT_FRAMEWORKS,
        mode=mode,
        grid=SweepGrid(_choose("preset", Preset, presets), parse_sizes(size or []), split(dtypes)),
        grading=read_grading(call_timeout=timeout, isolation=isolation),
        workspace=workspace,
        report=lambda line: print(line, file=sys.stderr),
    )
    if probe or profile:
        command = _probe_command(
            platform=[platform],
            kernels=kernels,
            frameworks=frameworks,
            presets=presets,
            size=size,
            dtypes=dtypes,
            mode=[mode],
            workspace=[str(workspace)] if workspace else None,
        )
        progress = (lambda _: None) if as_json else _print_finding
        findings = running.profile_cases(
            request, probe=probe, profile=profile, probe_command=command, progress=progress
        )
        if as_json:
            print_json([finding.model_dump(mode="json") for finding in findings])
        statuses = [finding.status for finding in findings]
    else:
        rows = running.time_cases(request)
        _summarize(results, rows, as_json)
        statuses = [row.status for row in rows]
    raise typer.Exit(0 if running.succeeded(statuses) else 1)


def results_of(platform: str, workspace: Path | None, option: str = "--platform") -> "ResultPaths":
    """Return the folder of the platform that `option` names."""
    from hpcbench.core.paths import Workspace
    from hpcbench.core.units import check_name

    try:
        return Workspace.find(workspace).results(check_name(platform))
    except ValueError as error:
        raise UserError(f"{option}: {error}.") from None


def _read_frameworks(given: list[str] | None) -> list[Framework]:
    frameworks = _choose("framework", Framework, given)
    if Framework.NKI in frameworks:
        raise UserError("--frameworks: nki runs on no GPU. Its times come from `hpcbench suite import tilebench`.")
    return frameworks


def _choose(what: str, choices: type[T], given: list[str] | None) -> list[T]:
    """Return the choices that were named, in any case. Each comes once, in the vocabulary's own order."""
    known = {choice.lower(): choice for choice in choices}
    chosen = set()
    for name in split(given):
        if name.lower() not in known:
            raise unknown(what, name, choices, f"--{what}s")
        chosen.add(known[name.lower()])
    return [choice for choice in choices if choice in chosen]


def _probe_command(**options: list[str] | None) -> str:
    """Spell the command that stores the launches of the cases that these options select."""
    words = ["hpcbench", "sweep"]
    for name, values in options.items():
        for value in values or ():
            words += [f"--{name}", value]
    return shlex.join([*words, "--probe"])


def _print_finding(finding: "ProfileFinding") -> None:
    from hpcbench.analysis.sheets.formats import one_line

    print("\n".join(map(one_line, str(finding).split("\n"))), flush=True)


def _summarize(results: "ResultPaths", own_rows: "list[SweepRow]", as_json: bool) -> None:
    """Write the whole platform's summary and figure. Print this sweep's own rows, or all if it has none."""
    from hpcbench.core.files import shown
    from hpcbench.tools.sweep.results.rows import newest
    from hpcbench.tools.sweep.results.summary import summarize_platform, sweep_sheets

    all_rows, figures = summarize_platform(results)
    rows = newest(own_rows) or all_rows
    if as_json:
        print_json([row.model_dump(mode="json") for row in rows])
        return
    print_sheets(sweep_sheets(rows))
    print(f"\nWrote {', '.join(map(shown, [results.summary, *figures]))}.")
    if not figures:
        print("There is no figure: no timed case has flops and bytes.")
