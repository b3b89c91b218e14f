"""The sheets of `hpcbench paired`, `summary` and `power`."""

from collections.abc import Iterable, Sequence

from hpcbench.analysis.sheets.sheet import NOTHING, Cell, Section, Sheet, marked, ratio
from hpcbench.analysis.statistics.power import SampleSize
from hpcbench.analysis.statistics.samples import Comparison
from hpcbench.analysis.statistics.summary import Speedup, Summary
from hpcbench.analysis.terms import MIN_DIFFERENCES, Leg, ScoringPolicy, Verdict


def interval(comparison: Comparison) -> str:
    """Write a comparison's 95% interval."""
    if comparison.difference is not None:
        return f"{comparison.ci_low:+.2f} to {comparison.ci_high:+.2f}"
    if not comparison.n:
        return NOTHING
    if not comparison.ci_low:
        return "unbounded"
    return f"{ratio(comparison.ci_low)} to {ratio(comparison.ci_high)}"


def paired_sheet(comparisons: Sequence[Comparison], pass_: str | None) -> Sheet:
    """Return a section for each pair, with a row for each leg and policy."""
    by_heading: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        heading = f"{comparison.treatment} against {comparison.control}"
        if comparison.slice:
            heading += f", {comparison.slice}"
        by_heading.setdefault(marked(heading, comparison.marks), []).append(comparison)
    sections = [
        Section(heading, [_leg_row(leg) for leg in legs], _pair_remarks(legs[0]))
        for heading, legs in by_heading.items()
    ]
    columns = ("leg", "policy", ">n", ">missing", ">effect", ">95% interval", ">p", ">p adj.", "verdict", ">detectable")
    return Sheet("Pairs", columns, sections, _paired_key(comparisons, pass_), _notes(comparisons), "pair")


def _paired_key(comparisons: Sequence[Comparison], pass_: str | None) -> tuple[str, ...]:
    policies = dict.fromkeys(each.policy for each in comparisons if each.leg is Leg.SPEED)
    on_tests = (
        "p adj.: Benjamini-Hochberg, leg by leg."
        " Detectable: the smallest effect that this pair would show four times in five."
    )
    if pass_ and policies:
        on_tests += f" Pass: {pass_}."
    key = [
        "n and missing count kernels. An effect above 1x or 0 favours the first setup.",
        *(policy.meaning for policy in policies),
        on_tests,
    ]
    if any(each.verdict is Verdict.UNDERPOWERED for each in comparisons):
        key.append(f"Underpowered: the two setups differ on fewer than {MIN_DIFFERENCES} kernels.")
    if any(each.exploratory for each in comparisons):
        key.append("Exploratory: not declared before launch, so it suggests an experiment and does not replace one.")
    return tuple(key)


def _leg_row(comparison: Comparison) -> list[Cell]:
    if comparison.leg is Leg.SOLVED:
        policy = ""  # a rate is the same under every policy
        effect = _number_cell(comparison.difference, "+.2f")
        detectable = _number_cell(comparison.detectable, ".2f")
    else:
        policy = comparison.policy
        effect = _ratio_cell(comparison.ratio)
        detectable = _ratio_cell(comparison.detectable)
    return [
        Cell(comparison.leg),
        Cell(policy),
        _number_cell(comparison.n),
        _number_cell(comparison.n_missing),
        effect,
        Cell(interval(comparison), comparison.ci_low),
        _p_cell(comparison.p_value),
        _p_cell(comparison.p_adjusted),
        Cell(comparison.verdict),
        detectable,
    ]


def _pair_remarks(comparison: Comparison) -> tuple[str, ...]:
    remarks = []
    if comparison.differences:
        remarks.append(f"Differences: {'; '.join(comparison.differences)}.")
    if comparison.n_missing_slots:
        remarks.append(
            f"Missing slots: {comparison.n_missing_slots}. A kernel is missing if one side has no slot left."
        )
    return tuple(remarks)


def speed_sheet(summaries: Sequence[Summary]) -> Sheet:
    """Return a row for each setup, with its counts of slots and its mean speedup under each policy."""
    columns = (">planned", ">solved", ">missing", ">served", ">95% interval", ">solved only", ">95% interval")
    rows = []
    for summary in summaries:
        row = [_number_cell(count) for count in (summary.planned, summary.solved, summary.missing)]
        for policy in ScoringPolicy:
            row += _speedup_cells(summary.speedup[policy])
        rows.append(row)
    key = "Counts are of slots. Speedups are geometric means over kernels, by policy, with bootstrap intervals."
    return _sheet_of_setups("Setups", columns, summaries, rows, key)


def rates_sheet(summaries: Sequence[Summary]) -> Sheet:
    """Return a row for each setup, with pass@k, fast_p, its tokens, and why slots were not solved."""
    thresholds = list(dict.fromkeys(p for summary in summaries for p in summary.fast_p))
    largest_k = max((k for summary in summaries for k in summary.pass_at), default=1)
    ks = sorted({1, largest_k})
    is_priced = any(summary.cost_per_slot != summary.tokens_per_slot for summary in summaries)

    columns = [*(f">pass@{k}" for k in ks), *(f">fast_{p}" for p in thresholds), ">tokens a slot"]
    if is_priced:
        columns.append(">cost a slot")
    columns.append("not solved")

    rows = []
    for summary in summaries:
        row = [_number_cell(summary.pass_at.get(k), ".0%") for k in ks]
        row += [_number_cell(summary.fast_p.get(p), ".0%") for p in thresholds]
        row.append(_number_cell(summary.tokens_per_slot))
        if is_priced:
            row.append(_number_cell(summary.cost_per_slot))
        not_solved = summary.unsolved_by_cause | summary.missing_by_outcome
        row.append(Cell(", ".join(f"{count} {why}" for why, count in not_solved.items())))
        rows.append(row)
    key = (
        "pass@k: solved in one of k slots. fast_p: confirmed and more than p times faster. Missing slots are left out."
    )
    return _sheet_of_setups("Rates and costs", columns, summaries, rows, key)


def power_sheet(sizes: Sequence[SampleSize]) -> Sheet:
    """Return a section for each pair or assumed spread, with a row for each number of repeats."""
    sections: dict[str, Section] = {}
    for size in sizes:
        pair = f"{size.treatment} against {size.control}: " if size.treatment else ""
        noise = f", noise {ratio(size.noise)}" if size.noise else ""
        heading = f"{pair}spread {ratio(size.spread)}{noise}"
        kernels = _number_cell(size.kernels) if size.kernels else Cell("too many")
        row = [_number_cell(size.repeats), kernels, _number_cell(size.episodes), _number_cell(size.power, ".0%")]
        sections.setdefault(heading, Section(heading, [])).rows.append(row)
    key = [
        f"To show a ratio of {ratio(sizes[0].effect)} in speed, as the only effect among {sizes[0].pairs} pair(s).",
        "Spread and noise are standard deviations: of the ratio between kernels, and of a setup between its repeats.",
    ]
    if any(size.noise is None for size in sizes):
        key.append("What repeats would save takes a pilot with repeats, or --noise.")
    columns = (">repeats", ">kernels", ">episodes", ">power")
    return Sheet("Power", columns, list(sections.values()), tuple(key), _notes(sizes), "assuming")


def _sheet_of_setups(
    title: str, columns: Sequence[str], summaries: Sequence[Summary], rows: list[list[Cell]], key: str
) -> Sheet:
    """Start each row with its setup's name, and give each slice a section."""
    sections: dict[str | None, Section] = {}
    for summary, row in zip(summaries, rows, strict=True):
        section = sections.setdefault(summary.slice, Section(summary.slice or "", []))
        section.rows.append([Cell(marked(summary.setup, summary.marks)), *row])
    return Sheet(title, ("setup", *columns), list(sections.values()), (key,), _notes(summaries))


def _speedup_cells(speedup: Speedup) -> list[Cell]:
    limits = f"{ratio(speedup.ci_low)} to {ratio(speedup.ci_high)}" if speedup.ci_low else NOTHING
    return [_ratio_cell(speedup.mean), Cell(limits, speedup.ci_low)]


def _number_cell(number: float | None, spec: str = ",.0f") -> Cell:
    return Cell(NOTHING if number is None else format(number, spec), number)


def _ratio_cell(number: float | None) -> Cell:
    return Cell(ratio(number), number)


def _p_cell(p_value: float | None) -> Cell:
    if p_value and p_value < 0.001:
        return Cell("<0.001", p_value)
    return _number_cell(p_value, ".3f")


def _notes(results: Iterable[Comparison | Summary | SampleSize]) -> tuple[str, ...]:
    """Return the results' notes, each one once."""
    return tuple(dict.fromkeys(note for result in results for note in result.notes))
