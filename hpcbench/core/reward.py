"""From a grade to one number, for a trainer or a search. docs/reward.md gives the reasons for each rule."""

import math

from hpcbench.core.grade import Grade
from hpcbench.core.terms import Status

INCORRECT = 0.0
CORRECT = 1.0
STEPS_PER_DOUBLING = 8  # a step is 9%, which is more than the luck of a worker's pages
MOST_DOUBLINGS = 6


def reward(grade: Grade) -> float | None:
    """Return 0 for an incorrect source, and 1 for a correct one, plus 1 for each doubling of its speed, up to 7.

    Only the speedup that noise cannot explain counts, rounded down to a step. A `suspect` speedup does not count.
    A source that the judge cannot check gets 0: a learner could write such code on purpose, and escape every penalty.
    Return None only if the judge failed. Leave that sample out: it is not wrong.
    """
    if grade.status is Status.JUDGE_FAULT:
        return None
    if not grade.correct:
        return INCORRECT
    if grade.suspect or grade.least_speedup is None or grade.least_speedup <= 1:
        return CORRECT
    steps = math.floor(STEPS_PER_DOUBLING * math.log2(grade.least_speedup))
    return CORRECT + min(steps / STEPS_PER_DOUBLING, MOST_DOUBLINGS)
