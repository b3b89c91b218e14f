"""Running a sweep: planning its cases, and then timing or profiling them on this machine's GPU."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.grade import Grading
from hpcbench.core.paths import STAMP_FORMAT, ResultPaths
from hpcbench.core.sweep import SweepRow, stem
from hpcbench.core.terms import Device, Framework, Status, SweepMode
from hpcbench.judge.local import local_judge
from hpcbench.kernels.manifest import Kernel
from hpcbench.tools import peaks
from hpcbench.tools.sweep.grid import SweepGrid, plan_cases
from hpcbench.tools.sweep.measure import Sweep, label_fits, sweep_grading
from hpcbench.tools.sweep.profiles import ProfileFinding, SweepProfiler
from hpcbench.tools.sweep.results.rows import add_row, append, read_rows

DEFAULT_FRAMEWORKS = (Framework.TORCH, Framework.TRITON, Framework.CUTILE, Framework.TILELANG)


@dataclass(frozen=True, kw_only=True)
class SweepRequest:
    """What the user asked of `hpcbench sweep`."""

    results: ResultPaths
    kernels: Sequence[Kernel]
    frameworks: Sequence[Framework]
    mode: SweepMode
    grid: SweepGrid
    grading: Grading
    workspace: Path | None
    report: Callable[[str], None]  # takes each line of progress, and each warning


def has_implementations(kernel: Kernel) -> bool:
    return (kernel.folder / "implementations").is_dir()


def succeeded(statuses: Iterable[Status]) -> bool:
    """Say whether something ran, and nothing that ran failed."""
    return set(statuses) - {Status.UNSUPPORTED} == {Status.OK}


def time_cases(request: SweepRequest) -> list[SweepRow]:
    """Time every case. Each row is saved as it comes, so an interrupted sweep keeps what it has timed."""
    cases = plan_cases(request.kernels, request.grid)
    rows = []
    with _open_sweep(request) as sweep:
        for number, case in enumerate(cases, 1):
            request.report(f"{number}/{len(cases)} {case.kernel.id} {case.dtype} {case.label}")
            name = stem(case.kernel.id, request.mode, request.frameworks)
            for timed in sweep.time(case):
                add_row(request.results.csv(name), timed.row)
                grade = timed.grade.model_dump(mode="json") if timed.grade else None
                entry = timed.row.model_dump(mode="json") | {"grade": grade}
                append(request.results.log(name), json.dumps(entry) + "\n")
                rows.append(timed.row)
    return rows


def profile_cases(
    request: SweepRequest,
    *,
    probe: bool,
    profile: bool,
    probe_command: str,
    progress: Callable[[ProfileFinding], None],
) -> list[ProfileFinding]:
    """Store each case's launches, or profile it against the stored ones, or both.

    `probe_command` is what the user is told to run if a case has no stored launches.
    """
    cases = plan_cases(request.kernels, request.grid)
    findings = []
    with _open_sweep(request) as sweep:
        profiler = SweepProfiler(sweep, request.results, probe_command)
        if not probe:
            profiler.check_probed(cases)
        for case in cases:
            name = stem(case.kernel.id, request.mode, request.frameworks)
            for finding in profiler.findings(case, probe=probe, profile=profile):
                if profile:
                    append(request.results.profile(name), f"{sweep.stamp} {finding}\n")
                findings.append(finding)
                progress(finding)
    return findings


@contextmanager
def _open_sweep(request: SweepRequest) -> Iterator[Sweep]:
    """Start a judge on this machine's GPU, which must be the one that the platform's earlier rows are of."""
    results = request.results
    grading = sweep_grading(request.grading, request.frameworks, request.mode)
    first_gpu = peaks.need_gpu("timed", f"`hpcbench sweep --platform {results.platform} --summarize` needs none")
    with local_judge(request.kernels, grading, Device.GPU, request.workspace) as judge:
        gpu = judge.lane.gpu or first_gpu
        stamp = f"{datetime.now(UTC):{STAMP_FORMAT}}"
        earlier = read_rows(results)
        if earlier and earlier[0].card != gpu.name:
            raise UserError(
                f"{shown(results.root)} is of {earlier[0].card}, and this is {gpu.name}. Use another --platform."
            )
        if not label_fits(results.platform, gpu):
            request.report(f'Warning: the label "{results.platform}" is not in this GPU\'s name, {gpu.name}.')
        yield Sweep(judge, gpu, results.platform, stamp, request.mode, request.frameworks)
