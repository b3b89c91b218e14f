"""Strong and weak scaling: one source's previews, and its baseline's, over a series of rank counts."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median, quantiles
from typing import Any

from hpcbench.core.errors import UserError, unknown
from hpcbench.core.grade import Grade, Grading, Source
from hpcbench.core.terms import Device, Kind
from hpcbench.judge.backends.distributed.allocation import other_nodes
from hpcbench.judge.backends.distributed.checks import check_ranks
from hpcbench.judge.backends.kernel_fit import check_kernel_fits
from hpcbench.judge.host.lanes import Lane, lanes_for
from hpcbench.judge.local import LocalJudge
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.protocol.baseline import default_baseline_source
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.sizes import split_symbols

STRONG, WEAK = "strong", "weak"


@dataclass(frozen=True)
class ScalingSeries:
    modes: tuple[str, ...]
    counts: tuple[int, ...]  # rising
    per_node: int | None  # None: all on one node
    cores: int  # of each rank, at every count
    grow: str | None  # the symbol that weak scaling multiplies; None: the first that is split


@dataclass
class ScalingPoint:
    mode: str
    kernel: Kernel
    grading: Grading
    lane: Lane
    grade: Grade | None = None  # the last, which is the first that failed if any did
    platform: str = ""
    times: dict[str, list[int]] = field(default_factory=lambda: {"baseline": [], "candidate": []})


def source_and_device(kernel: Kernel, source: Source | None, device: Device | None) -> tuple[Source, Device]:
    """Without a source, the baseline's own is timed."""
    if not kernel.is_split:
        raise UserError(f"{kernel.id} splits no arg between ranks. See `hpcbench kernels list multinode`.")
    device = device or (kernel.device(source.language) if source else Device.CPU_MULTINODE)
    if not device.has_ranks:
        raise UserError(f"--device: {device} has no ranks. Leave it out, or choose a multi-node device.")
    graded = source or default_baseline_source(kernel, device)
    if not kernel.allows(graded.language, device):
        raise UserError(f"{kernel.id} does not take {graded.language} on {device}.")
    return graded, device


def plan_points(judge: LocalJudge, kernel: Kernel, series: ScalingSeries) -> list[ScalingPoint]:
    """Raises UserError for any point that could not run, before one has."""
    check_ranks([kernel], judge.device, judge.grading.model_copy(update={"ranks": 1, "rank_nodes": 1}), 1)
    grow, points = series.grow or split_symbols(kernel)[0], []
    if grow not in kernel.size_symbols:
        raise unknown("size symbol", grow, kernel.size_symbols, "--grow")
    for mode, ranks in ((mode, ranks) for mode in series.modes for ranks in series.counts):
        per_node = min(ranks, series.per_node or ranks)
        if ranks % per_node:
            raise UserError(f"--ranks: {ranks} ranks do not fill nodes of {per_node}. Give multiples of --per-node.")
        shape = {"ranks": ranks, "rank_nodes": ranks // per_node, "threads": per_node * series.cores}
        grading, sizes = judge.grading.model_copy(update=shape), kernel.sizes(judge.grading.preset)
        sizes[grow] *= ranks if mode == WEAK else 1
        sized = replace(kernel, manifest=kernel.manifest.model_copy(update={"sizes": {grading.preset: sizes}}))
        try:
            lane = lanes_for(judge.device, grading.threads)[0]
        except UserError:
            needs = f"{per_node} ranks on a node need {grading.threads} cores, and this one has fewer"
            raise UserError(f"--ranks: {needs}. Use fewer, or spread them over nodes with --per-node.") from None
        other_nodes(grading.rank_nodes - 1)
        check_ranks([sized], judge.device, grading, len(lane.cores))
        check_kernel_fits(sized, grading, judge.device)
        points.append(ScalingPoint(mode, sized, grading, lane))
    return points


def measure(judge: LocalJudge, source: Source, points: Sequence[ScalingPoint], repeats: int) -> None:
    """Each repeat visits the points in a new order, so that a drift in the machine does not look like a trend."""
    for _ in range(repeats):
        for point in random.sample(points, len(points)):
            if point.grade is None or point.grade.correct:
                order = GradeOrder(point.kernel, source, point.grading, Kind.SCORE, on=judge.device)
                result = judge.grader.grade(order, point.lane)
                point.grade, point.platform = result.grade, judge.grader.place(point.lane).platform
                point.times["baseline"] += (each.baseline_ns for each in result.timings)
                point.times["candidate"] += (each.candidate_ns for each in result.timings)


def rows(points: Sequence[ScalingPoint], sides: Sequence[str]) -> list[dict[str, Any]]:
    """Efficiency is against the same side at the fewest ranks. A point that failed has no times."""
    found = []
    for side, point in ((side, point) for side in sides for point in points):
        first, grade = next(each for each in points if each.mode == point.mode), point.grade
        assert grade is not None and first.grade is not None
        low, middle, high = map(round, quantiles(point.times[side], n=4)) if grade.correct else (None,) * 3
        ideal = first.grading.ranks / point.grading.ranks if point.mode == STRONG else 1
        sizes = " ".join(f"{name}={size}" for name, size in point.kernel.sizes(grade.preset).items())
        found.append(
            {"kernel": grade.kernel, "mode": point.mode, "side": side, "ranks": grade.ranks}
            | grade.model_dump(mode="json", include={"rank_nodes", "threads", "status", "protocol", "isolation"})
            | {"rank_network": grade.rank_network, "platform": point.platform, "sizes": sizes}
            | {"calls": len(point.times[side]) * grade.correct, "median_ns": middle, "q1_ns": low, "q3_ns": high}
            | {"efficiency": ideal * median(first.times[side]) / middle if middle and first.grade.correct else None}
        )
    return found
