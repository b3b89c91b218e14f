"""Comparing treatments with their controls: families of tests, and verdicts."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial

import numpy as np

from hpcbench.analysis.statistics.power import detectable
from hpcbench.analysis.statistics.samples import Comparison, Contrast, Sample, samples
from hpcbench.analysis.statistics.sides import REFUSED, PairSide
from hpcbench.analysis.statistics.significance import Estimate, benjamini_hochberg, rate_difference, sign_flip
from hpcbench.analysis.tables.answers import Answers
from hpcbench.analysis.tables.slices import slices
from hpcbench.analysis.terms import ALPHA, MIN_DIFFERENCES, Leg, ScoringPolicy, Verdict
from hpcbench.core.errors import UserError, unknown
from hpcbench.store.plan import Pair

EQUIVALENT_RATIO = 1.1
EQUIVALENT_RATE = 0.1


class NoPairsError(UserError):
    pass


def compare(
    answers: Answers,
    pairs: Sequence[Pair] = (),
    policies: Sequence[ScoringPolicy] = (ScoringPolicy.SERVED,),
    *,
    by: str | None = None,
    allow: Collection[str] = (),
) -> list[Comparison]:
    """Compares `pairs`, or else the declared ones, in each slice.

    A declared pair is always adjusted among all that were declared, so asking for it alone cannot flatter it. The
    others are adjusted among themselves, and so are the overall effects of each sort. Slices join the same family.
    """
    if stray := set(allow) - set(REFUSED):
        raise unknown("refused difference", min(stray), REFUSED, "--allow")
    declared = {(pair.treatment, pair.control): pair for pair in answers.declared}
    asked = {(pair.treatment, pair.control): pair for pair in pairs} or declared
    if not asked:
        raise NoPairsError(f"no pair is declared. Give --pair TREATMENT,CONTROL from: {', '.join(answers.setups)}")
    for setup in (setup for pair in pairs for setup in (pair.treatment, pair.control) if not answers.has(setup)):
        raise unknown("setup", setup, answers.setups)
    tested = list((asked | declared if asked.keys() & declared else asked).values())
    families: dict[object, list[Sample]] = {}
    shown: list[Sample] = []
    for contrast in (each for part in slices(answers, by) for each in _contrasts(part, tested, declared)):
        wanted = all((ours.setup, theirs.setup) in asked for ours, theirs in contrast.pairs)
        for sample in samples(contrast, policies, allow if wanted else REFUSED):
            each = sample.untested
            families.setdefault((contrast.declared, each.overall, each.leg, each.policy), []).append(sample)
            shown += [sample] * wanted
    if not shown:
        raise NoPairsError(
            "no pair has both of its setups in one slice. Choose other --where or --by, or name a --pair."
        )
    results = {sample: each for family in families.values() for sample, each in zip(family, _test(family), strict=True)}
    found = [results[sample] for sample in shown]
    apart = sorted(asked.keys() - {(each.treatment, each.control) for each in found}) if by else []
    notes = tuple(f"Not shown, since no slice holds both setups: {one} against {other}." for one, other in apart)
    return [each.model_copy(update={"notes": each.notes + notes}) for each in found]


def _contrasts(answers: Answers, pairs: Sequence[Pair], declared: Collection[tuple[str, str]]) -> Iterator[Contrast]:
    side = cache(partial(PairSide.of, answers))
    groups: dict[tuple[str, str, str, bool], list[tuple[PairSide, PairSide]]] = {}
    for pair in (pair for pair in pairs if answers.has(pair.treatment) and answers.has(pair.control)):
        sides, frozen = (side(pair.treatment), side(pair.control)), (pair.treatment, pair.control) in declared
        yield Contrast(pair.treatment, pair.control, (sides,), pair.vary, frozen, answers)
        if pair.vary:
            ours, theirs = (f"{pair.vary}={_on(each, pair.vary)}" for each in sides)
            groups.setdefault((ours, theirs, pair.vary, frozen), []).append(sides)
    for (treatment, control, vary, frozen), group in groups.items():
        if len(group) > 1:
            yield Contrast(treatment, control, tuple(group), vary, frozen, answers)


def _on(side: PairSide, axis: str) -> str | None:
    return side.run if axis == "run" else side.axes["optimizer" if axis == "compiler" else axis]


def _test(family: Sequence[Sample]) -> Iterator[Comparison]:
    """A pair with no kernels yet counts with p = 1, so that its absence helps no other."""
    estimates = [_estimate(sample) for sample in family]
    adjusted = benjamini_hochberg([estimate.p_value if estimate else 1.0 for estimate in estimates])
    for sample, estimate, p_adjusted in zip(family, estimates, adjusted, strict=True):
        if estimate is None:
            yield sample.untested
            continue
        effect, scale = ("difference", float) if sample.untested.leg is Leg.SOLVED else ("ratio", math.exp)
        values = {effect: estimate.mean, "ci_low": estimate.low, "ci_high": estimate.high}
        values["detectable"] = _detectable(sample)
        yield sample.untested.model_copy(
            update={key: scale(value) if math.isfinite(value) else None for key, value in values.items()}
            | {"p_value": estimate.p_value, "p_adjusted": p_adjusted, "verdict": _verdict(sample, estimate, p_adjusted)}
        )


def _estimate(sample: Sample) -> Estimate | None:
    test = rate_difference if sample.untested.leg is Leg.SOLVED else sign_flip
    return test(sample.differences) if len(sample.differences) else None


def _detectable(sample: Sample) -> float:
    """Infinite where the spread says nothing, because too few kernels differ."""
    if np.count_nonzero(sample.differences) < MIN_DIFFERENCES:
        return math.inf
    smallest = detectable(len(sample.differences)) * float(sample.differences.std(ddof=1))
    if sample.untested.leg is Leg.SOLVED:
        return smallest if 0 < smallest <= 1 else math.inf
    return smallest


def _verdict(sample: Sample, estimate: Estimate, p_adjusted: float) -> Verdict:
    if np.count_nonzero(sample.differences) < MIN_DIFFERENCES:
        return Verdict.UNDERPOWERED
    if p_adjusted <= ALPHA:
        return Verdict.BETTER if estimate.mean > 0 else Verdict.WORSE
    margin = EQUIVALENT_RATE if sample.untested.leg is Leg.SOLVED else math.log(EQUIVALENT_RATIO)
    return Verdict.EQUIVALENT if -margin <= estimate.low and estimate.high <= margin else Verdict.INCONCLUSIVE
