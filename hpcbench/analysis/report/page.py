"""One HTML file that needs no network: the finding, figures, tables, and the evidence for each slot."""

import base64
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2

from hpcbench.analysis.artifacts.withheld import eval_only_kernels
from hpcbench.analysis.figures.choice import draw_figures
from hpcbench.analysis.figures.rendering import Picture, Renderer
from hpcbench.analysis.redaction import redactor_for
from hpcbench.analysis.report.evidence import gather
from hpcbench.analysis.report.finding import finding
from hpcbench.analysis.sheets.formats import footnotes
from hpcbench.analysis.sheets.results import paired_sheet, rates_sheet, speed_sheet
from hpcbench.analysis.sheets.sheet import Cell, marked, ratio
from hpcbench.analysis.statistics.paired import compare
from hpcbench.analysis.statistics.samples import Comparison
from hpcbench.analysis.statistics.sides import IncomparableError
from hpcbench.analysis.statistics.summary import Summary, summarize
from hpcbench.analysis.study import FigureSpec
from hpcbench.analysis.tables.answers import Answers, kernel_logs
from hpcbench.analysis.tables.export import publishing
from hpcbench.analysis.tables.selection import Results
from hpcbench.analysis.terms import FigureKind, ScoringPolicy

TEMPLATES = Path(__file__).with_name("templates")
SCREEN_DPI = 200


@dataclass(frozen=True)
class Report:
    answers: Answers
    comparisons: Sequence[Comparison]
    summaries: Sequence[Summary]
    pictures: Sequence[Picture]
    warnings: Sequence[str] = ()

    @property
    def finding(self) -> str:
        return finding(self.comparisons, self.summaries)


def full_report(results: Results, gallery: Renderer, by: str | None, *, with_eval_only: bool = False) -> Report:
    answers, comparisons = gallery.answers, []
    if gallery.pairs or answers.declared:
        comparisons = compare(answers, gallery.pairs, list(ScoringPolicy), by=by, allow=gallery.allow)
    drawn = draw_figures(results, replace(gallery, suffixes=["png"], dpi=SCREEN_DPI), (), {"by": by})
    return _written(Report(answers, comparisons, summarize(answers, by), drawn.pictures), results, with_eval_only)


def first_report(results: Results) -> tuple[Report, list[Path]]:
    """At the end of a run: quick, with two figures, and written even if a pair is refused. Gives the figures' files."""
    answers, comparisons, warnings = results.answers, [], []
    try:
        comparisons = compare(answers, (), list(ScoringPolicy)) if answers.declared else []
    except IncomparableError as refusal:
        warnings.append(f"No pair is shown, since {refusal} (with hpcbench paired or report).")
    gallery = Renderer(answers, results.steps)
    kind = FigureKind.SPEEDUPS if answers.rows["timed"].any() else FigureKind.FAILURES
    (main,) = gallery.pictures(FigureSpec(kind=kind))
    on_screen = replace(gallery, suffixes=["png"], dpi=SCREEN_DPI)
    forest = on_screen.pictures(FigureSpec(kind=FigureKind.FOREST)) if comparisons else []
    report = Report(answers, comparisons, summarize(answers), [*forest, main], warnings)
    return _written(report, results), main.write(results.folder)


def _written(report: Report, results: Results, with_eval_only: bool = False) -> Report:
    answers, comparisons, summaries = report.answers, report.comparisons, report.summaries
    runs = list(results.parts)
    withheld = frozenset() if with_eval_only else eval_only_kernels(runs)
    evidence = gather(results.answers.rows, runs, results.tables, redactor_for(runs), withheld)
    kernels: dict[str, list[object]] = {}
    for each in evidence:
        kernels.setdefault(each.answer["kernel"], []).append(each)
    script = (TEMPLATES / "report.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": _base64, "ratio": ratio, "footnotes": footnotes}
    paired = [paired_sheet(comparisons, answers.pass_)] if comparisons else []
    page = environment.get_template("report.html.j2").render(
        title=answers.title,
        runs=list(answers.runs),
        finding=report.finding,
        warnings=[*answers.notes, *report.warnings, *results.damage],
        pictures=report.pictures,
        sheets=[*paired, speed_sheet(summaries), rates_sheet(summaries)],
        columns=_kernel_columns(results.answers, list(kernels)),
        kernels=kernels,
        script=script,
        script_sha256=_base64(hashlib.sha256(script.encode()).digest()),
    )
    with publishing(results.folder.report) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")  # JSON in a transcript can hold lone surrogates
    return report


def _kernel_columns(answers: Answers, kernels: list[str]) -> dict[str, list[Cell]]:
    columns = {}
    for setup in answers.setups:
        rows = answers.rows[answers.rows["setup"] == setup]
        cells = dict.fromkeys(rows["kernel"], Cell("missing"))
        cells |= dict.fromkeys(rows.loc[~rows["missing"], "kernel"], Cell("unsolved", 0))
        solved, logs = set(rows.loc[rows["solved"], "kernel"]), kernel_logs(rows, ScoringPolicy.SERVED)
        cells |= dict.fromkeys(solved, Cell("solved", 1))
        cells |= {each: Cell(ratio(math.exp(logs[each])), math.exp(logs[each])) for each in solved if each in logs}
        name = marked(setup, ["scripted"] * bool(rows["scripted"].any()))
        columns[name] = [cells.get(kernel, Cell("")) for kernel in kernels]
    return columns


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
