"""The result in a sentence."""

from collections import Counter
from collections.abc import Sequence

from hpcbench.analysis.sheets.results import interval
from hpcbench.analysis.sheets.sheet import marked, ratio
from hpcbench.analysis.statistics.samples import Comparison
from hpcbench.analysis.statistics.summary import Summary
from hpcbench.analysis.terms import Leg, ScoringPolicy, Verdict

CLAIMS = {
    Leg.SPEED: ("gives faster kernels", "gives slower kernels", "give equally fast kernels, within 10%"),
    Leg.SOLVED: ("solves more kernels", "solves fewer kernels", "solve equally many kernels, within 10 points"),
}


def finding(comparisons: Sequence[Comparison], summaries: Sequence[Summary]) -> str:
    """Leads with an overall effect if there is one, else with the strongest evidence, and then counts all verdicts."""
    speeds = [each for each in comparisons if each.leg is Leg.SPEED and each.policy is ScoringPolicy.SERVED]
    speeds = speeds or [each for each in comparisons if each.leg is Leg.SOLVED]  # where nothing is timed
    if not (tested := [each for each in speeds if each.n]):
        return _without_pairs(summaries)
    lead = min(
        tested,
        key=lambda each: (not each.overall, each.verdict is Verdict.UNDERPOWERED, each.p_adjusted, -(each.ratio or 0)),
    )
    verdicts = Counter(each.verdict for each in speeds if not each.overall)
    tally = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in Verdict if verdicts[verdict])
    return _sentence(lead) + (f" Of {verdicts.total()} comparisons: {tally}." if len(speeds) > 1 else "")


def _sentence(each: Comparison) -> str:
    treatment, control = each.treatment, each.control
    better, worse, equal = CLAIMS[each.leg]
    claim = {
        Verdict.BETTER: f"{treatment} {better} than {control}",
        Verdict.WORSE: f"{treatment} {worse} than {control}",
        Verdict.EQUIVALENT: f"{treatment} and {control} {equal}",
        Verdict.INCONCLUSIVE: f"The results do not settle whether {treatment} {better} than {control}",
        Verdict.UNDERPOWERED: f"Too few kernels differ to compare {treatment} with {control}",
    }[each.verdict]
    where = f" for {each.slice}" if each.slice else ""
    missing = f", with {each.n_missing} missing" if each.n_missing else ""
    effect = ratio(each.ratio) if each.leg is Leg.SPEED else f"{each.difference:+.2f} in the rate"
    evidence = f"{effect} over {each.n} kernel(s){missing}, 95% interval {interval(each)}"
    return marked(f"{claim}{where}: {evidence}", each.marks) + "."


def _without_pairs(summaries: Sequence[Summary]) -> str:
    best = max(summaries, key=lambda each: each.speedup[ScoringPolicy.SERVED].mean or 0)
    if (speedup := best.speedup[ScoringPolicy.SERVED]).mean is None:
        best = max(summaries, key=lambda each: each.pass_at.get(1, -1))
        if not best.pass_at:
            return "There is no result yet: every slot is missing."
        name = marked(best.setup, best.marks) + (f", for {best.slice}," if best.slice else "")
        return f"No pair was compared, and nothing was timed. {name} solved the most: {best.pass_at[1]:.0%}."
    where = f" for {best.slice}" if best.slice else ""
    return (
        f"No pair was compared. {marked(best.setup, best.marks)} has the highest mean speedup{where}:"
        f" {ratio(speedup.mean)} over {speedup.n} kernel(s)."
    )
