"""From the times that a runner printed to a speedup."""

import math
from collections.abc import Sequence
from statistics import fmean, geometric_mean

from hpcbench.core.grade import Timing
from hpcbench.judge.protocol.credit import Credit, credit, log_ratio, with_interval

PRINTED_STEPS_NS = (1000, 100, 10, 1)  # a runner prints milliseconds with three decimals or more


def runner_credit(timings: Sequence[Timing]) -> Credit:
    """Return the credit for a runner's rounds.

    The cases of a round share one process and its luck, so the interval takes each round as one sample.
    """
    samples = []
    for number in sorted({timing.round for timing in timings}):
        samples.append(fmean(log_ratio(timing) for timing in timings if timing.round == number))
    if len(samples) > 1:
        return with_interval(credit(timings), [samples], _resolution(timings))
    ratio = math.exp(samples[0])
    return Credit(
        speedup=ratio,
        ratio=ratio,
        baseline_ns=round(geometric_mean(timing.baseline_ns for timing in timings)),
        candidate_ns=round(geometric_mean(timing.candidate_ns for timing in timings)),
    )


def _resolution(timings: Sequence[Timing]) -> float:
    """Return the log ratio that could come from the rounding of the printed times alone."""
    times = [ns for timing in timings for ns in (timing.baseline_ns, timing.candidate_ns)]
    step_ns = next(step for step in PRINTED_STEPS_NS if all(ns % step == 0 for ns in times))
    return fmean(step_ns / min(timing.baseline_ns, timing.candidate_ns) for timing in timings)
