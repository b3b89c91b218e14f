"""A pair's differences, one for each kernel, before they are tested."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from hpcbench.analysis.statistics.sides import PairSide, other_differences
from hpcbench.analysis.statistics.significance import ROUNDING, Floats
from hpcbench.analysis.tables.answers import Answers
from hpcbench.analysis.terms import Leg, ScoringPolicy, Verdict
from hpcbench.core.record import Record

MARKS = ("overall", "exploratory", "scripted", "provisional", "suspect")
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
        """Return the words of caution that go with this result."""
        return [mark for mark in MARKS if getattr(self, mark)]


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
    """One leg of a contrast under one policy, ready for its test."""

    untested: Comparison
    differences: Floats  # positive in the treatment's favour


def samples(contrast: Contrast, policies: Sequence[ScoringPolicy], allow: Collection[str]) -> Iterator[Sample]:
    """Yield a sample for each leg and policy. Raises IncomparableError for a difference that `allow` does not name."""
    planned: set[str] = set()
    present: set[str] = set()
    both_solved: set[str] = set()
    for ours, theirs in contrast.pairs:
        # A bare table has no plan, so there a kernel that only one side has counts as missing from the other.
        planned |= ours.planned & theirs.planned if contrast.answers.runs else ours.planned | theirs.planned
        present |= ours.present & theirs.present
        both_solved |= ours.solved & theirs.solved
    common = _common_fields(contrast, planned, allow)

    for leg in _legs(contrast):
        for policy in policies[:1] if leg is Leg.SOLVED else policies:  # a rate is the same under every policy
            by_kernel = _differences_by_kernel(contrast.pairs, leg, policy)
            only_solved_count = policy is ScoringPolicy.SOLVED and leg is not Leg.SOLVED
            expected = both_solved if only_solved_count else present
            n_missing = len(planned - present) + len(expected - by_kernel.keys())
            untested = Comparison(**common, leg=leg, policy=policy, n=len(by_kernel), n_missing=n_missing)
            values = np.array([by_kernel[kernel] for kernel in sorted(by_kernel)])
            yield Sample(untested, np.where(np.abs(values) < ROUNDING, 0.0, values))


def _legs(contrast: Contrast) -> Iterator[Leg]:
    """Yield the legs that can be compared. Speed needs times on both sides of some pair, and cost needs tokens."""
    if any(ours.timed and theirs.timed for ours, theirs in contrast.pairs):
        yield Leg.SPEED
    yield Leg.SOLVED
    cost = (Leg.COST, ScoringPolicy.SERVED)
    if any(ours.values[cost] and theirs.values[cost] for ours, theirs in contrast.pairs):
        yield Leg.COST


def _common_fields(contrast: Contrast, planned: Collection[str], allow: Collection[str]) -> dict[str, Any]:
    """Return the fields of a Comparison that are the same in all legs of a contrast."""
    answers = contrast.answers
    sides: dict[str, PairSide] = {}
    compared: dict[str, set[str]] = {}  # by setup: the kernels that it gives a value for
    differences: list[str] = []
    for ours, theirs in contrast.pairs:
        differences += other_differences(ours, theirs, contrast.vary, allow)
        for side in (ours, theirs):
            sides[side.setup] = side
            compared.setdefault(side.setup, set()).update(ours.present & theirs.present)

    scripted = [setup for setup, side in sides.items() if side.scripted]
    suspects = [(kernel, setup) for setup, side in sides.items() for kernel in side.suspect & compared[setup]]
    not_retimed = any(side.provisional & compared[setup] for setup, side in sides.items())
    across_runs = any(ours.run != theirs.run for ours, theirs in contrast.pairs)
    notes = answers.notes_on(scripted, not_retimed, suspects)
    if across_runs:
        notes += (ACROSS_RUNS,)
    return {
        "treatment": contrast.treatment,
        "control": contrast.control,
        "provisional": not_retimed or across_runs,
        "exploratory": answers.exploratory or not contrast.declared,
        "overall": len(contrast.pairs) > 1,
        "slice": answers.slice,
        "scripted": bool(scripted),
        "suspect": bool(suspects),
        "n_missing_slots": sum(side.missing_slots.get(kernel, 0) for side in sides.values() for kernel in planned),
        "differences": tuple(dict.fromkeys(differences)),
        "notes": notes,
    }


def _differences_by_kernel(
    pairs: Sequence[tuple[PairSide, PairSide]], leg: Leg, policy: ScoringPolicy
) -> Mapping[str, float]:
    """Return each kernel's difference. Pairs are averaged within it, so that it stays the unit however many ran it."""
    found: dict[str, list[float]] = {}
    for treatment, control in pairs:
        ours = treatment.values[leg, policy]
        theirs = control.values[leg, policy]
        for kernel in ours.keys() & theirs.keys():
            found.setdefault(kernel, []).append(ours[kernel] - theirs[kernel])
    return {kernel: fmean(differences) for kernel, differences in found.items()}
