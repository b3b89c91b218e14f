"""A pair's differences, one for each kernel, before they are tested."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from hpcbench.analysis.statistics.sides import PairSide, differences
from hpcbench.analysis.statistics.significance import ROUNDING, Floats
from hpcbench.analysis.tables.answers import Answers
from hpcbench.analysis.terms import Leg, ScoringPolicy, Verdict
from hpcbench.core.record import Record

ACROSS_RUNS = "Provisional: two runs are timed by different jobs, and an offset between jobs can look like an effect."


class Comparison(Record):
    """One leg of one pair. docs/statistics.md describes the fields."""

    treatment: str
    control: str
    leg: Leg
    policy: ScoringPolicy
    n: int
    n_missing: int
    ratio: float | None = None
    difference: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    verdict: Verdict = Verdict.UNDERPOWERED
    provisional: bool
    detectable: float | None = None
    exploratory: bool
    overall: bool
    slice: str | None
    scripted: bool
    suspect: bool
    n_missing_slots: int
    differences: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def marks(self) -> list[str]:
        return [
            mark for mark in ("overall", "exploratory", "scripted", "provisional", "suspect") if getattr(self, mark)
        ]


@dataclass(frozen=True)
class Contrast:
    """What one row of a table compares: a pair, or for an overall effect, all pairs with the same two values."""

    treatment: str
    control: str
    pairs: tuple[tuple[PairSide, PairSide], ...]
    vary: str | None
    declared: bool
    answers: Answers


@dataclass(frozen=True, eq=False)
class Sample:
    untested: Comparison
    differences: Floats  # positive in the treatment's favour


def samples(contrast: Contrast, policies: Sequence[ScoringPolicy], allow: Collection[str]) -> Iterator[Sample]:
    pairs, answers = contrast.pairs, contrast.answers
    planned: set[str] = set()
    used: dict[str, tuple[PairSide, set[str]]] = {}  # by setup: the kernels that it gives a value for
    for ours, theirs in pairs:
        planned |= ours.planned & theirs.planned if answers.runs else ours.planned | theirs.planned
        for side in (ours, theirs):
            used.setdefault(side.setup, (side, set()))[1].update(ours.present & theirs.present)
    present = set().union(*(kernels for _, kernels in used.values()))
    scripted = [side.setup for side, _ in used.values() if side.scripted]
    suspects = [(kernel, side.setup) for side, kernels in used.values() for kernel in side.suspect & kernels]
    late = any(side.provisional & kernels for side, kernels in used.values())
    across = any(ours.run != theirs.run for ours, theirs in pairs)
    found = dict.fromkeys(text for pair in pairs for text in differences(*pair, contrast.vary, allow))
    common = {
        "treatment": contrast.treatment,
        "control": contrast.control,
        "provisional": late or across,
        "exploratory": answers.exploratory or not contrast.declared,
        "overall": len(pairs) > 1,
        "slice": answers.slice,
        "scripted": bool(scripted),
        "suspect": bool(suspects),
        "n_missing_slots": sum(side.missing_slots.get(kernel, 0) for side, _ in used.values() for kernel in planned),
        "differences": tuple(found),
        "notes": (*answers.notes_on(scripted, late, suspects), *([ACROSS_RUNS] if across else [])),
    }
    metered = any(all(side.values[Leg.COST, ScoringPolicy.SERVED] for side in pair) for pair in pairs)
    timed = any(ours.timed and theirs.timed for ours, theirs in pairs)
    both_solved = set[str]().union(*(ours.solved & theirs.solved for ours, theirs in pairs))
    for leg in (each for each, known in ((Leg.SPEED, timed), (Leg.SOLVED, True), (Leg.COST, metered)) if known):
        for policy in policies[:1] if leg is Leg.SOLVED else policies:  # a rate is the same under both
            by_kernel = _by_kernel(pairs, leg, policy)
            due = both_solved if policy is ScoringPolicy.SOLVED and leg is not Leg.SOLVED else present
            counts = {"n": len(by_kernel), "n_missing": len(planned - present) + len(due - by_kernel.keys())}
            values = np.array([by_kernel[kernel] for kernel in sorted(by_kernel)])
            untested = Comparison.model_validate(common | counts | {"leg": leg, "policy": policy})
            yield Sample(untested, np.where(np.abs(values) < ROUNDING, 0.0, values))


def _by_kernel(pairs: Sequence[tuple[PairSide, PairSide]], leg: Leg, policy: ScoringPolicy) -> Mapping[str, float]:
    """Pairs are averaged within a kernel, so that it stays the unit however many setups ran it."""
    found: dict[str, list[float]] = {}
    for treatment, control in pairs:
        ours, theirs = treatment.values[leg, policy], control.values[leg, policy]
        for kernel in ours.keys() & theirs.keys():
            found.setdefault(kernel, []).append(ours[kernel] - theirs[kernel])
    return {kernel: fmean(each) for kernel, each in found.items()}
