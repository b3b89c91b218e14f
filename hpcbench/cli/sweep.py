"""`hpcbench sweep`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from hpcbench.cli.judge_options import IsolationOption, TimeoutOption, read_grading, select_kernels
from hpcbench.cli.options import JsonOption, WorkspaceOption
from hpcbench.core.errors import UserError, unknown
from hpcbench.core.terms import Device, Framework, Preset, Status, SweepMode
from hpcbench.core.text import split

if TYPE_CHECKING:
    from hpcbench.core.paths import ResultPaths
    from hpcbench.kernels.manifest import Kernel

app = typer.Typer()

T = TypeVar("T", Framework, Preset)
DEFAULT_FRAMEWORKS = (Framework.TORCH, Framework.TRITON, Framework.CUTILE, Framework.TILELANG)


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
    from datetime import UTC, datetime

    from hpcbench.cli import sweep_steps as steps
    from hpcbench.core.paths import STAMP_FORMAT

    results = results_of(platform, workspace)
    if summarize:
        if kernels or frameworks or presets or size or dtypes or probe or profile:
            raise UserError("--summarize covers all of a platform's CSV files. Give it --platform alone.")
        steps.summarize(results, None, as_json)
        return
    from hpcbench.judge.local import local_judge
    from hpcbench.tools.sweep.grid import SweepGrid, parse_sizes, plan_cases
    from hpcbench.tools.sweep.measure import Sweep, sweep_grading

    chosen, named = _kernels(kernels, workspace), _choose("framework", Framework, frameworks) or DEFAULT_FRAMEWORKS
    if Framework.NKI in named:
        raise UserError("--frameworks: nki runs on no GPU. Its times come from `hpcbench suite import tilebench`.")
    cases = plan_cases(chosen, SweepGrid(_choose("preset", Preset, presets), parse_sizes(size or []), split(dtypes)))
    grading = sweep_grading(read_grading(call_timeout=timeout, isolation=isolation), named, mode)
    from hpcbench.tools.peaks import need_gpu

    gpu = need_gpu("timed", f"`hpcbench sweep --platform {platform} --summarize` needs none")
    with local_judge(chosen, grading, Device.GPU, workspace) as judge:
        begun = Sweep(judge, judge.lane.gpu or gpu, platform, f"{datetime.now(UTC):{STAMP_FORMAT}}", mode, named)
        steps.check_gpu(results, begun.gpu)
        if probe or profile:
            options = {"kernels": kernels, "frameworks": frameworks, "presets": presets, "size": size, "dtypes": dtypes}
            options |= {"mode": [mode], "workspace": [str(workspace)] if workspace else None}
            words = [word for name, given in options.items() for each in given or () for word in (f"--{name}", each)]
            command = shlex.join(["hpcbench", "sweep", "--platform", platform, *words, "--probe"])
            statuses = steps.profile_cases(
                begun, cases, results, command, probe=probe, profile=profile, as_json=as_json
            )
        else:
            rows = steps.time_cases(begun, cases, results)
            steps.summarize(results, rows, as_json)
            statuses = {row.status for row in rows}
    raise typer.Exit(0 if statuses - {Status.UNSUPPORTED} == {Status.OK} else 1)


def results_of(platform: str, workspace: Path | None, option: str = "--platform") -> "ResultPaths":
    from hpcbench.core.paths import Workspace
    from hpcbench.core.units import check_name

    try:
        return Workspace.find(workspace).results(check_name(platform))
    except ValueError as error:
        raise UserError(f"{option}: {error}.") from None


def _kernels(selectors: list[str] | None, workspace: Path | None) -> "list[Kernel]":
    if selectors:
        return select_kernels(selectors, workspace)
    return [each for each in select_kernels(["all"], workspace) if (each.folder / "implementations").is_dir()]


def _choose(what: str, choices: type[T], given: list[str] | None) -> list[T]:
    """In the vocabulary's own order, each once."""
    names, known = split(given), {each.lower(): each for each in choices}
    if stray := [name for name in names if name.lower() not in known]:
        raise unknown(what, stray[0], choices, f"--{what}s")
    return [each for name, each in known.items() if name in map(str.lower, names)]
