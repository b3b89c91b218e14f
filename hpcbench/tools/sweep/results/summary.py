"""A platform's sweeps as tables."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import TypeVar

from hpcbench.analysis.sheets.formats import as_markdown
from hpcbench.analysis.sheets.sheet import NOTHING, Cell, Section, Sheet, ratio
from hpcbench.core.files import publish
from hpcbench.core.paths import ResultPaths
from hpcbench.core.sweep import SweepRow
from hpcbench.core.terms import Framework, Status, SweepMode

K = TypeVar("K", bound=Hashable)


def speedup(row: SweepRow) -> float | None:
    """Within one row, so its two times are never of different platforms, sweeps or hours."""
    return row.baseline_ns / row.candidate_ns if row.baseline_ns and row.candidate_ns else None


def grouped(rows: Iterable[SweepRow], key: Callable[[SweepRow], K]) -> dict[K, list[SweepRow]]:
    groups: dict[K, list[SweepRow]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def sweep_sheets(rows: Sequence[SweepRow]) -> list[Sheet]:
    sheets = [_cases(rows), _frameworks(rows), _untimed(rows)]
    return [sheet for sheet in sheets if sheet.sections[0].rows]


def write_summary(results: ResultPaths, rows: Sequence[SweepRow]) -> Path:
    heading = f"# Sweeps on {results.platform}\n"
    publish(results.summary, "\n".join([heading, *(f"## {s.title}\n\n{as_markdown(s)}" for s in sweep_sheets(rows))]))
    return results.summary


def _cases(rows: Sequence[SweepRow]) -> Sheet:
    cells = [
        [
            *map(Cell, (row.kernel, row.dtype, row.sizes, row.mode, row.framework, f"{taken / 1e3:,.1f}")),
            Cell(ratio(speedup(row))),
            Cell(NOTHING if row.bytes is None else f"{row.bytes / taken:,.0f}"),
            Cell(NOTHING if row.flops is None else f"{row.flops / taken / 1e3:,.1f}"),
            Cell(_share(row.roofline)),
        ]
        for row in rows
        if (taken := row.candidate_ns)
    ]
    columns = ("kernel", "dtype", "sizes", "mode", "framework", ">µs", ">speedup", ">GB/s", ">TFLOP/s", ">roofline")
    key = f"On {rows[0].card}. A speedup is over torch eager in the same rounds, and has no interval."
    return Sheet("Cases", columns, [Section("", cells)], (key,), ())


def _frameworks(rows: Sequence[SweepRow]) -> Sheet:
    groups, cells = grouped(rows, lambda row: (row.mode, row.framework)), []
    for key in ((mode, each) for mode in SweepMode for each in Framework if (mode, each) in groups):
        kernels = grouped(groups[key], lambda row: row.kernel).values()
        timed = [ratios for cases in kernels if (ratios := list(filter(None, map(speedup, cases))))]
        shares = [row.roofline for row in groups[key] if row.roofline]
        texts = (
            *key,
            f"{len(timed)} of {len(kernels)}",
            f"{sum(map(len, timed))} of {len(groups[key])}",
            ratio(geometric_mean(map(geometric_mean, timed)) if timed else None),
            _share(median(shares) if shares else None),
        )
        cells.append([*map(Cell, texts)])
    columns = ("mode", "framework", ">kernels", ">cases", ">speedup", ">median roofline")
    note = "Speedups are geometric means, within kernels first, over the cases that each framework was timed on."
    return Sheet("Frameworks", columns, [Section("", cells)], (note,), ())


def _untimed(rows: Sequence[SweepRow]) -> Sheet:
    """A failure is listed case by case. What was never tried is listed by its reason."""

    def reason(row: SweepRow) -> tuple[str, ...]:
        case = "" if row.status is Status.UNSUPPORTED else f"{row.kernel} {row.dtype} {row.sizes}"
        return row.mode, row.framework, row.status, row.detail, case

    cells = [
        [*map(Cell, (*key[:3], str(len(same)), key[4] or " ".join(dict.fromkeys(row.kernel for row in same)), key[3]))]
        for key, same in grouped((row for row in rows if row.status is not Status.OK), reason).items()
    ]
    return Sheet("Not timed", ("mode", "framework", "status", ">cases", "of", "reason"), [Section("", cells)], (), ())


def _share(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.1%}"
