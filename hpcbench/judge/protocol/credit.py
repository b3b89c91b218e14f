"""From timed rounds to a speedup, with how sure it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, geometric_mean, median, variance

from hpcbench.core.grade import Timing

CREDIT_P = 0.1
CONFIRM_P = 0.05


@dataclass(frozen=True)
class Credit:
    """Named as a grade's fields. One input, as in a preview, gives no interval."""

    speedup: float
    ratio: float
    baseline_ns: int
    candidate_ns: int
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None
    confirmed: bool | None = None


def mann_whitney_p(smaller: Sequence[float], larger: Sequence[float]) -> float:
    """The exact one-sided p: the share of all splits whose rank sum is as low. Ties share their rank."""
    pooled = [*smaller, *larger]
    ranks = [sum((other < value) + (other <= value) for other in pooled) for value in pooled]
    observed = sum(ranks[: len(smaller)])
    sums = [sum(split) for split in combinations(ranks, len(smaller))]
    return sum(each <= observed for each in sums) / len(sums)


def input_ratio(baseline: Sequence[float], candidate: Sequence[float]) -> float:
    ratio = median(baseline) / median(candidate)
    p = mann_whitney_p(candidate, baseline) if ratio > 1 else mann_whitney_p(baseline, candidate)
    return ratio if p < CREDIT_P else 1.0


def stratified_t(strata: Sequence[Sequence[float]], resolution: float = 0) -> tuple[float, float]:
    """For the mean of the strata's means: the half width of its 95% interval, and the two-sided p against 0.

    A bias of up to `resolution` widens the interval by as much, and only the part of the mean beyond it is tested.
    """
    from scipy.special import stdtr, stdtrit  # slow to import, and previews never get here

    mean = max(0, abs(fmean(map(fmean, strata))) - resolution)
    parts = [variance(each) / len(each) / len(strata) ** 2 for each in strata]
    if not sum(parts):
        return resolution, float(mean == 0)
    freedom = sum(parts) ** 2 / sum(part**2 / (len(each) - 1) for part, each in zip(parts, strata, strict=True))
    error = math.sqrt(sum(parts))
    return float(stdtrit(freedom, 1 - CONFIRM_P / 2)) * error + resolution, float(2 * stdtr(freedom, -mean / error))


def credit(timings: Sequence[Timing], resolution: float = 0) -> Credit:
    inputs = [[each for each in timings if each.input == index] for index in sorted({each.input for each in timings})]
    baselines = [[each.baseline_ns for each in rounds] for rounds in inputs]
    candidates = [[each.candidate_ns for each in rounds] for rounds in inputs]
    logs = [[math.log(each.baseline_ns / each.candidate_ns) for each in rounds] for rounds in inputs]
    mean = fmean(map(fmean, logs))
    point = (
        math.exp(fmean(map(math.log, map(input_ratio, baselines, candidates)))),
        math.exp(mean),
        round(geometric_mean(map(median, baselines))),
        round(geometric_mean(map(median, candidates))),
    )
    if len(inputs) == 1:
        return Credit(*point)
    half, p = stratified_t(logs, resolution)
    return Credit(*point, math.exp(mean - half), math.exp(mean + half), p, p < CONFIRM_P)
