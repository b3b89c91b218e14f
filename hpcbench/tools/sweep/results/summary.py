"""A platform's sweeps as tables."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median

from hpcbench.analysis.sheets.formats import as_markdown
from hpcbench.analysis.sheets.sheet import NOTHING, Cell, Section, Sheet, ratio
from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, shown
from hpcbench.core.paths import ResultPaths
from hpcbench.core.sweep import SweepRow
from hpcbench.core.terms import Framework, Status, SweepMode
from hpcbench.tools.sweep.results import figure
from hpcbench.tools.sweep.results.rows import grouped, newest, read_rows


def summarize_platform(results: ResultPaths) -> tuple[list[SweepRow], list[Path]]:
    """Remake the summary and the figure from all of a platform's CSV files. Return the newest rows, and the figures."""
    rows = newest(read_rows(results))
    if not rows:
        raise UserError(f"{shown(results.root)} has no rows. On that GPU: hpcbench sweep --platform {results.platform}")
    sections = [f"## {sheet.title}\n\n{as_markdown(sheet)}" for sheet in sweep_sheets(rows)]
    publish(results.summary, "\n".join([f"# Sweeps on {results.platform}\n", *sections]))
    return rows, figure.write_figures(results, rows)


def sweep_sheets(rows: Sequence[SweepRow]) -> list[Sheet]:
    sheets = [_cases_sheet(rows), _frameworks_sheet(rows), _untimed_sheet(rows)]
    return [sheet for sheet in sheets if sheet.sections[0].rows]


def speedup(row: SweepRow) -> float | None:
    """Return a row's speedup over torch. Both times are the row's own, so they are of one platform, sweep and hour."""
    return row.baseline_ns / row.candidate_ns if row.baseline_ns and row.candidate_ns else None


def _cases_sheet(rows: Sequence[SweepRow]) -> Sheet:
    lines = []
    for row in rows:
        if not row.candidate_ns:
            continue
        microseconds = f"{row.candidate_ns / 1e3:,.1f}"
        gb_per_s = NOTHING if row.bytes is None else f"{row.bytes / row.candidate_ns:,.0f}"
        tflops = NOTHING if row.flops is None else f"{row.flops / row.candidate_ns / 1e3:,.1f}"
        case = [row.kernel, row.dtype, row.sizes, row.mode, row.framework]
        lines.append([*case, microseconds, ratio(speedup(row)), gb_per_s, tflops, _percent(row.roofline)])
    columns = ("kernel", "dtype", "sizes", "mode", "framework", ">µs", ">speedup", ">GB/s", ">TFLOP/s", ">roofline")
    key = f"On {rows[0].card}. A speedup is over torch eager in the same rounds, and has no interval."
    return _sheet("Cases", columns, lines, key)


def _frameworks_sheet(rows: Sequence[SweepRow]) -> Sheet:
    groups = grouped(rows, lambda row: (row.mode, row.framework))
    lines = []
    for mode, framework in product(SweepMode, Framework):
        if (mode, framework) in groups:
            lines.append([mode, framework, *_framework_totals(groups[mode, framework])])
    columns = ("mode", "framework", ">kernels", ">cases", ">speedup", ">median roofline")
    key = "Speedups are geometric means, within kernels first, over the cases that each framework was timed on."
    return _sheet("Frameworks", columns, lines, key)


def _framework_totals(rows: Sequence[SweepRow]) -> list[str]:
    kernels = grouped(rows, lambda row: row.kernel)
    timed = []  # the speedups of each kernel that has any
    for cases in kernels.values():
        speedups = [each for each in map(speedup, cases) if each]
        if speedups:
            timed.append(speedups)
    shares = [row.roofline for row in rows if row.roofline]
    return [
        f"{len(timed)} of {len(kernels)}",
        f"{sum(map(len, timed))} of {len(rows)}",
        ratio(geometric_mean(map(geometric_mean, timed)) if timed else None),
        _percent(median(shares) if shares else None),
    ]


def _untimed_sheet(rows: Sequence[SweepRow]) -> Sheet:
    """List each failure by its case, and what was never tried by its reason."""

    def key(row: SweepRow) -> tuple[str, str, str, str, str]:
        case = "" if row.status is Status.UNSUPPORTED else f"{row.kernel} {row.dtype} {row.sizes}"
        return row.mode, row.framework, row.status, row.detail, case

    untimed = [row for row in rows if row.status is not Status.OK]
    lines = []
    for (mode, framework, status, reason, case), group in grouped(untimed, key).items():
        kernels = " ".join(dict.fromkeys(row.kernel for row in group))
        lines.append([mode, framework, status, str(len(group)), case or kernels, reason])
    return _sheet("Not timed", ("mode", "framework", "status", ">cases", "of", "reason"), lines)


def _sheet(title: str, columns: tuple[str, ...], lines: Sequence[Sequence[str]], *key: str) -> Sheet:
    cells = [[Cell(text) for text in line] for line in lines]
    return Sheet(title, columns, [Section("", cells)], key, ())


def _percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.1%}"
