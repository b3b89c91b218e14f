"""Strong and weak scaling: one source's previews, and its baseline's, over a series of rank counts."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from hpcbench.analysis.figures.scaling import write_scaling
from hpcbench.core.errors import UserError, unknown
from hpcbench.core.grade import Grade, Grading, Source
from hpcbench.core.terms import Device, Kind
from hpcbench.judge.backends.distributed.allocation import other_nodes
from hpcbench.judge.backends.distributed.checks import check_ranks
from hpcbench.judge.backends.kernel_fit import check_kernel_fits
from hpcbench.judge.host.lanes import Lane, lanes_for
from hpcbench.judge.local import LocalJudge, local_judge
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.protocol.baseline import default_baseline_source
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.sizes import split_symbols

STRONG = "strong"
WEAK = "weak"


@dataclass(frozen=True)
class ScalingSeries:
    modes: tuple[str, ...]
    counts: tuple[int, ...]  # rising
    per_node: int | None  # None: all on one node
    cores: int  # of each rank, at every count
    grow: str | None  # the symbol that weak scaling multiplies; None: the first that is split


@dataclass
class ScalingPoint:
    """One mode at one count of ranks, and what has been measured there."""

    mode: str
    kernel: Kernel  # with this point's sizes
    grading: Grading
    lane: Lane
    grade: Grade | None = None  # the last, which is the first that failed if any did
    platform: str = ""
    times: dict[str, list[int]] = field(default_factory=lambda: {"baseline": [], "candidate": []})


@dataclass(frozen=True)
class ScalingResult:
    rows: list[dict[str, Any]]  # as in scaling.csv
    failures: list[Grade]


def run_scaling(
    kernel: Kernel,
    source: Source,
    series: ScalingSeries,
    *,
    sides: Sequence[str],
    grading: Grading,
    device: Device,
    repeats: int,
    folder: Path,
    workspace: Path | None,
) -> ScalingResult:
    """Time a source and its baseline, and write the CSV file and the figure of these `sides` in `folder`."""
    with local_judge([kernel], grading, device, workspace) as judge:
        points = plan_points(judge, kernel, series)
        folder.mkdir(parents=True, exist_ok=True)
        measure(judge, source, points, repeats)
    table = rows(points, sides)
    write_scaling(table, folder)
    return ScalingResult(table, [point.grade for point in points if point.grade and not point.grade.correct])


def source_and_device(kernel: Kernel, source: Source | None, device: Device | None) -> tuple[Source, Device]:
    """Return what to time, and where. Without a source, the baseline's own is timed."""
    if not kernel.is_split:
        raise UserError(f"{kernel.id} splits no arg between ranks. See `hpcbench kernels list multinode`.")
    if device is None:
        device = kernel.device(source.language) if source else Device.CPU_MULTINODE
    if not device.has_ranks:
        raise UserError(f"--device: {device} has no ranks. Leave it out, or choose a multi-node device.")
    graded = source or default_baseline_source(kernel, device)
    if not kernel.allows(graded.language, device):
        raise UserError(f"{kernel.id} does not take {graded.language} on {device}.")
    return graded, device


def plan_points(judge: LocalJudge, kernel: Kernel, series: ScalingSeries) -> list[ScalingPoint]:
    """Return the series' points. Raise UserError for any that could not run, before one has."""
    check_ranks([kernel], judge.device, judge.grading.model_copy(update={"ranks": 1, "rank_nodes": 1}), 1)
    grow = series.grow or split_symbols(kernel)[0]
    if grow not in kernel.size_symbols:
        raise unknown("size symbol", grow, kernel.size_symbols, "--grow")
    points = []
    for mode, ranks in product(series.modes, series.counts):
        per_node = min(ranks, series.per_node or ranks)
        if ranks % per_node:
            raise UserError(f"--ranks: {ranks} ranks do not fill nodes of {per_node}. Give multiples of --per-node.")
        layout = {"ranks": ranks, "rank_nodes": ranks // per_node, "threads": per_node * series.cores}
        grading = judge.grading.model_copy(update=layout)
        sizes = kernel.sizes(grading.preset)
        if mode == WEAK:
            sizes[grow] *= ranks
        sized = replace(kernel, manifest=kernel.manifest.model_copy(update={"sizes": {grading.preset: sizes}}))
        try:
            lane = lanes_for(judge.device, grading.threads)[0]
        except UserError:
            needs = f"{per_node} ranks on a node need {grading.threads} cores, and this one has fewer"
            raise UserError(f"--ranks: {needs}. Use fewer, or spread them over nodes with --per-node.") from None
        other_nodes(grading.rank_nodes - 1)  # raises unless the allocation has that many
        check_ranks([sized], judge.device, grading, len(lane.cores))
        check_kernel_fits(sized, grading, judge.device)
        points.append(ScalingPoint(mode, sized, grading, lane))
    return points


def measure(judge: LocalJudge, source: Source, points: Sequence[ScalingPoint], repeats: int) -> None:
    """Add times to the points. A point that has failed is not tried again.

    Each repeat visits them in a new order, so that a drift in the machine does not look like a trend.
    """
    for _ in range(repeats):
        for point in random.sample(points, len(points)):
            if point.grade and not point.grade.correct:
                continue
            order = GradeOrder(point.kernel, source, point.grading, Kind.SCORE, on=judge.device)
            result = judge.grader.grade(order, point.lane)
            point.grade = result.grade
            point.platform = judge.grader.place(point.lane).platform
            point.times["baseline"] += [timing.baseline_ns for timing in result.timings]
            point.times["candidate"] += [timing.candidate_ns for timing in result.timings]


def rows(points: Sequence[ScalingPoint], sides: Sequence[str]) -> list[dict[str, Any]]:
    """Return a row for each side of each measured point."""
    table = []
    for side, point in product(sides, points):
        fewest_ranks = next(other for other in points if other.mode == point.mode)
        table.append(_row(point, side, fewest_ranks))
    return table


def _row(point: ScalingPoint, side: str, fewest_ranks: ScalingPoint) -> dict[str, Any]:
    """Describe a point. One that failed has no times. Efficiency is against the same side at the fewest ranks."""
    grade = point.grade
    assert grade is not None and fewest_ranks.grade is not None
    q1_ns = median_ns = q3_ns = efficiency = None
    if grade.correct:
        q1_ns, median_ns, q3_ns = map(round, quantiles(point.times[side], n=4))
    if median_ns and fewest_ranks.grade.correct:
        ideal_share = fewest_ranks.grading.ranks / point.grading.ranks if point.mode == STRONG else 1
        efficiency = ideal_share * median(fewest_ranks.times[side]) / median_ns
    return {
        "kernel": grade.kernel,
        "mode": point.mode,
        "side": side,
        "ranks": grade.ranks,
        **grade.model_dump(mode="json", include={"rank_nodes", "threads", "status", "protocol", "isolation"}),
        "rank_network": grade.rank_network,
        "platform": point.platform,
        "sizes": " ".join(f"{name}={size}" for name, size in point.kernel.sizes(grade.preset).items()),
        "calls": len(point.times[side]) if grade.correct else 0,
        "median_ns": median_ns,
        "q1_ns": q1_ns,
        "q3_ns": q3_ns,
        "efficiency": efficiency,
    }
