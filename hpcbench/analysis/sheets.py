"""Results as tables for people, before any format: text cells, with the numbers to sort them by."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hpcbench.analysis.statistics.power import Need
from hpcbench.analysis.statistics.samples import Comparison
from hpcbench.analysis.statistics.summary import Speedup, Summary
from hpcbench.analysis.terms import MIN_DIFFERENCES, Leg, ScoringPolicy, Verdict

NOTHING = "-"


@dataclass(frozen=True)
class Cell:
    text: str
    number: float | None = None


@dataclass(frozen=True)
class Section:
    """Rows under one heading, such as the legs of a pair."""

    heading: str
    rows: list[list[Cell]]
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sheet:
    title: str
    columns: tuple[str, ...]  # one that starts with `>` is aligned right
    sections: list[Section]
    key: tuple[str, ...]  # how to read it
    notes: tuple[str, ...]  # what to beware of
    of_sections: str = "slice"  # what the headings are


def ratio(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:.2g}x" if value < 0.1 else f"{value:.2f}x" if value < 100 else f"{value:,.0f}x"


def interval(each: Comparison) -> str:
    if each.difference is not None:
        return f"{each.ci_low:+.2f} to {each.ci_high:+.2f}"
    return NOTHING if not each.n else f"{ratio(each.ci_low)} to {ratio(each.ci_high)}" if each.ci_low else "unbounded"


def marked(name: str, marks: Sequence[str]) -> str:
    return f"{name} ({', '.join(marks)})" if marks else name


def paired_sheet(comparisons: Sequence[Comparison], pass_: str | None) -> Sheet:
    policies = list(dict.fromkeys(each.policy for each in comparisons if each.leg is Leg.SPEED))
    groups: dict[str, list[Comparison]] = {}
    for each in comparisons:
        heading = f"{each.treatment} against {each.control}" + (f", {each.slice}" if each.slice else "")
        groups.setdefault(marked(heading, each.marks), []).append(each)
    sections = [Section(heading, list(map(_leg, legs)), _remarks(legs[0])) for heading, legs in groups.items()]
    key = [
        "n and missing count kernels. An effect above 1x or 0 favours the first setup.",
        *(policy.meaning for policy in policies),
        "p adj.: Benjamini-Hochberg, leg by leg. Detectable: the smallest effect that this pair would show four times"
        " in five." + (f" Pass: {pass_}." if pass_ and policies else ""),
    ]
    if any(each.verdict is Verdict.UNDERPOWERED for each in comparisons):
        key.append(f"Underpowered: the two setups differ on fewer than {MIN_DIFFERENCES} kernels.")
    if any(each.exploratory for each in comparisons):
        key.append("Exploratory: not declared before launch, so it suggests an experiment and does not replace one.")
    columns = ("leg", "policy", ">n", ">missing", ">effect", ">95% interval", ">p", ">p adj.", "verdict", ">detectable")
    return Sheet("Pairs", columns, sections, tuple(key), _notes(comparisons), "pair")


def _leg(each: Comparison) -> list[Cell]:
    if each.leg is Leg.SOLVED:
        policy, effect, smallest = "", _cell(each.difference, "+.2f"), _cell(each.detectable, ".2f")
    else:
        policy, effect, smallest = each.policy, _ratio(each.ratio), _ratio(each.detectable)
    tests = [Cell("<0.001", p) if p and p < 0.001 else _cell(p, ".3f") for p in (each.p_value, each.p_adjusted)]
    counts = [_cell(each.n), _cell(each.n_missing)]
    return [
        Cell(each.leg),
        Cell(policy),
        *counts,
        effect,
        Cell(interval(each), each.ci_low),
        *tests,
        Cell(each.verdict),
        smallest,
    ]


def _remarks(each: Comparison) -> tuple[str, ...]:
    remarks = [f"Differences: {'; '.join(each.differences)}."] if each.differences else []
    if each.n_missing_slots:
        remarks.append(f"Missing slots: {each.n_missing_slots}. A kernel is missing if one side has no slot left.")
    return tuple(remarks)


def speed_sheet(summaries: Sequence[Summary]) -> Sheet:
    columns = ("setup", ">planned", ">solved", ">missing", ">served", ">95% interval", ">solved only", ">95% interval")
    rows = [
        [
            *map(_cell, (each.planned, each.solved, each.missing)),
            *(c for p in ScoringPolicy for c in _mean(each.speedup[p])),
        ]
        for each in summaries
    ]
    key = "Counts are of slots. Speedups are geometric means over kernels, by policy, with bootstrap intervals."
    return _of_setups("Setups", columns, summaries, rows, key)


def rates_sheet(summaries: Sequence[Summary]) -> Sheet:
    thresholds = list(dict.fromkeys(p for each in summaries for p in each.fast_p))
    ks = sorted({1, max((k for each in summaries for k in each.pass_at), default=1)})
    priced = any(each.cost_per_slot != each.tokens_per_slot for each in summaries)
    columns = ("setup", *(f">pass@{k}" for k in ks), *(f">fast_{p}" for p in thresholds), ">tokens a slot")
    rows = [
        [
            *(_cell(each.pass_at.get(k), ".0%") for k in ks),
            *(_cell(each.fast_p.get(p), ".0%") for p in thresholds),
            _cell(each.tokens_per_slot),
            *[_cell(each.cost_per_slot)] * priced,
            Cell(", ".join(f"{n} {why}" for why, n in (each.unsolved_by_cause | each.missing_by_outcome).items())),
        ]
        for each in summaries
    ]
    key = (
        "pass@k: solved in one of k slots. fast_p: confirmed and more than p times faster. Missing slots are left out."
    )
    return _of_setups("Rates and costs", (*columns, *[">cost a slot"] * priced, "not solved"), summaries, rows, key)


def power_sheet(needs: Sequence[Need]) -> Sheet:
    sections: dict[str, Section] = {}
    for each in needs:
        pair = f"{each.treatment} against {each.control}: " if each.treatment else ""
        noise = f", noise {ratio(each.noise)}" if each.noise else ""
        heading = f"{pair}spread {ratio(each.spread)}{noise}"
        kernels = _cell(each.kernels) if each.kernels else Cell("too many")
        row = [_cell(each.repeats), kernels, _cell(each.episodes), _cell(each.power, ".0%")]
        sections.setdefault(heading, Section(heading, [])).rows.append(row)
    key = [
        f"To show a ratio of {ratio(needs[0].effect)} in speed, as the only effect among {needs[0].pairs} pair(s).",
        "Spread and noise are standard deviations: of the ratio between kernels, and of a setup between its repeats.",
    ]
    if any(each.noise is None for each in needs):
        key.append("What repeats would save takes a pilot with repeats, or --noise.")
    columns = (">repeats", ">kernels", ">episodes", ">power")
    return Sheet("Power", columns, list(sections.values()), tuple(key), _notes(needs), "assuming")


def _of_setups(
    title: str, columns: tuple[str, ...], summaries: Sequence[Summary], rows: list[list[Cell]], key: str
) -> Sheet:
    sections: dict[str | None, Section] = {}
    for each, row in zip(summaries, rows, strict=True):
        section = sections.setdefault(each.slice, Section(each.slice or "", []))
        section.rows.append([Cell(marked(each.setup, each.marks)), *row])
    return Sheet(title, columns, list(sections.values()), (key,), _notes(summaries))


def _mean(speedup: Speedup) -> list[Cell]:
    text = f"{ratio(speedup.ci_low)} to {ratio(speedup.ci_high)}" if speedup.ci_low else NOTHING
    return [_ratio(speedup.mean), Cell(text, speedup.ci_low)]


def _cell(number: float | None, spec: str = ",.0f") -> Cell:
    return Cell(NOTHING if number is None else format(number, spec), number)


def _ratio(number: float | None) -> Cell:
    return Cell(ratio(number), number)


def _notes(records: Iterable[Comparison | Summary | Need]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(note for each in records for note in each.notes))
