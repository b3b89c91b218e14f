"""The spread that a pilot run shows, and what it means for the next."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from hpcbench.analysis.statistics.paired import compare
from hpcbench.analysis.statistics.power import Goal, SampleSize, Variances, sample_sizes
from hpcbench.analysis.statistics.significance import ROUNDING
from hpcbench.analysis.tables.answers import Answers, kernel_logs, speedup_column
from hpcbench.analysis.terms import Leg, ScoringPolicy
from hpcbench.core.errors import UserError
from hpcbench.store.plan import Pair

MIN_KERNELS = 3
MAX_PAIRS = 100
SMALL_PILOT = 20  # kernels, with which a standard deviation is still known only within about 30%


def pilot_sample_sizes(
    answers: Answers, pairs: Sequence[Pair], policy: ScoringPolicy, goal: Goal, allow: Collection[str] = ()
) -> list[SampleSize]:
    legs = [
        each for each in compare(answers, pairs, [policy], allow=allow) if each.leg is Leg.SPEED and not each.overall
    ]
    if not legs:
        raise UserError("a pilot shows the spread of speedups, and these slots were not timed. Assume a --spread.")
    goal = replace(goal, pairs=goal.pairs or min(max(len(legs), len(answers.declared)), MAX_PAIRS))
    found = []
    for each in legs:
        small = f"A pilot of {each.n} kernels gives only a rough spread, so take the numbers as rough too."
        notes = (*each.notes, *[small] * (each.n < SMALL_PILOT))
        logs = [kernel_logs(answers.of_setup(setup), policy) for setup in (each.treatment, each.control)]
        if ties := int(((logs[0] - logs[1]).abs() < ROUNDING).sum()):
            notes += (
                f"{each.treatment} ties on {ties} of {each.n} kernels. Power assumes no ties, so it is overstated.",
            )
        about = {"treatment": each.treatment, "control": each.control, "notes": notes}
        spread = pilot_spread(answers, each.treatment, each.control, policy)
        found += [need.model_copy(update=about) for need in sample_sizes(spread, goal)]
    return found


def pilot_spread(answers: Answers, treatment: str, control: str, policy: ScoringPolicy) -> Variances:
    """Repeats show how much of the variance between kernels is only noise."""
    sides = [answers.of_setup(setup) for setup in (treatment, control)]
    differences = (kernel_logs(sides[0], policy) - kernel_logs(sides[1], policy)).dropna()
    if len(differences) < MIN_KERNELS or (total := float(np.var(differences, ddof=1))) < ROUNDING:
        raise UserError(
            f"{treatment},{control}: a pilot needs {MIN_KERNELS} or more kernels, whose ratios differ."
            " Name another --pair, or assume a --spread."
        )
    slots, between = 0.0, total
    for side in sides:
        logs = side[speedup_column(policy)].transform(np.log).groupby(side["kernel"])
        counts, variances = logs.count()[differences.index], logs.var()[differences.index]
        if counts.max() == 1:
            return Variances(total, None)
        pooled = (variances * (counts - 1)).sum() / (counts - 1).sum()
        slots += pooled
        between -= pooled * (1 / counts).mean()
    return Variances(max(between, 0.0), slots)
