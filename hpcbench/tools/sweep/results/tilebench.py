"""TileBench's result files, `<operator>_<mode>.csv`, to and from a platform's sweep rows.

Its NKI columns were timed on another machine, with a torch of their own. So they belong to another platform.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from hpcbench.analysis.tables.export import write_csv
from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.paths import STAMP_FORMAT, ResultPaths
from hpcbench.core.spreadsheets import CsvFile
from hpcbench.core.sweep import SweepRow, stem
from hpcbench.core.terms import Framework, Status
from hpcbench.suites.common.json_files import as_record
from hpcbench.suites.tilebench.dtypes import our_dtype, their_dtype
from hpcbench.tools.sweep.results.rows import add_row, grouped, newest, read_rows

GPU_TIMES = {
    "torch_ms": Framework.TORCH,
    "triton_ms": Framework.TRITON,
    "cutile_ms": Framework.CUTILE,
    "tilelang_ms": Framework.TILELANG,
}
NKI_TIMES = {"torch_nki_ms": Framework.TORCH, "nki_ms": Framework.NKI}
RATIOS = {  # a numerator, a denominator, and decimals
    "speedup_triton": ("torch_ms", "triton_ms", 2),
    "speedup_cutile": ("torch_ms", "cutile_ms", 2),
    "triton_vs_cutile": ("cutile_ms", "triton_ms", 4),
    "speedup_tilelang": ("torch_ms", "tilelang_ms", 2),
    "speedup_nki": ("torch_nki_ms", "nki_ms", 2),
}
HEADER = """params dtype torch_ms triton_ms cutile_ms speedup_triton speedup_cutile triton_vs_cutile tilelang_ms
    speedup_tilelang torch_nki_ms nki_ms speedup_nki"""
COLUMNS = HEADER.split()
NO_TIME = ("", "nan", "n/a", "-")
PROTOCOL = "tilebench"
LONGEST_MS = 1e9

CaseKey = tuple[str, str, str, str, str]


def import_results(
    paths: Sequence[Path], gpu: ResultPaths, nki: ResultPaths | None, stamp: str | None = None
) -> list[SweepRow]:
    """Add the times in these files or folders, and return the new rows. Nothing is written unless every file is sound.

    The rows' `stamp` is by default the present time.
    """
    _check_apart(gpu, nki)
    stamp = stamp or f"{datetime.now(UTC):{STAMP_FORMAT}}"
    files = []
    for path in paths:
        files += sorted(path.glob("*.csv")) if path.is_dir() else [path]
    if not files:
        raise UserError(f"{shown(paths[0])} has no CSV file. Give a folder such as results/B200/csv.")

    found: dict[tuple[CaseKey, Framework], SweepRow] = {}
    for file in files:
        for where, row in _read_file(file, gpu, nki, stamp):
            earlier = found.setdefault((_case_key(row), row.framework), row)
            if earlier != row:
                raise UserError(f"{where}: this case came before, with other times. Keep one of the two.")

    platforms = [gpu, nki] if nki else [gpu]
    added = [(results, row) for results in platforms for row in _new_rows(results, found.values(), stamp)]
    for results, row in added:
        add_row(results.csv(stem(row.kernel, row.mode, [row.framework])), row)
    return [row for _, row in added]


def export_results(gpu: ResultPaths, nki: ResultPaths | None, out: Path) -> list[Path]:
    """Write a file for each kernel and mode. Its ratios are those of its own columns."""
    _check_apart(gpu, nki)
    platforms = [gpu, nki] if nki else [gpu]
    if any(out.resolve() == (results.root / "csv").resolve() for results in platforms):
        raise UserError(f"{shown(out)} holds the platform's own rows. Give another --out.")
    timed = list(_times_by_case(gpu, GPU_TIMES))
    if nki:
        timed += _times_by_case(nki, NKI_TIMES)

    tables: dict[Path, dict[tuple[str, str], dict[str, int]]] = {}
    for row, times in timed:
        cases = tables.setdefault(out / f"{row.kernel}_{row.mode}.csv", {})
        cases.setdefault((row.sizes, their_dtype(row.dtype)), {}).update(times)
    for path, cases in tables.items():
        lines = [{"params": sizes, "dtype": dtype, **_cells(times)} for (sizes, dtype), times in cases.items()]
        columns = [column for column in COLUMNS if any(column in line for line in lines)]
        write_csv([pd.DataFrame(lines, columns=columns)], path)
    return list(tables)


def _check_apart(gpu: ResultPaths, nki: ResultPaths | None) -> None:
    if nki and nki.platform == gpu.platform:
        raise UserError("--nki-platform: the NKI columns are of another machine. Give it a label of its own.")


def _case_key(row: SweepRow) -> CaseKey:
    return row.platform, row.kernel, row.mode, row.sizes, row.dtype


def _new_rows(results: ResultPaths, imported: Iterable[SweepRow], stamp: str) -> list[SweepRow]:
    """Return this platform's imported rows that differ from its newest ones in more than their stamp."""
    old = read_rows(results)
    if old and old[0].protocol != PROTOCOL:
        raise UserError(f"{shown(results.root)} holds sweeps of {old[0].card}. Import under another label.")
    known = {row.model_copy(update={"stamp": stamp}) for row in newest(old)}
    return [row for row in imported if row.platform == results.platform and row not in known]


def _read_file(path: Path, gpu: ResultPaths, nki: ResultPaths | None, stamp: str) -> Iterator[tuple[str, SweepRow]]:
    """Yield a row for each time in the file, with the place of its line."""
    table = CsvFile(path, COLUMNS)
    name = re.fullmatch(r"(?P<kernel>.+)_(?P<mode>default|autotune)", path.stem)
    if not name:
        raise UserError(f"{shown(path)}: its name must be OPERATOR_default.csv or OPERATOR_autotune.csv.")
    for where, cells in _rows(table):
        case = {
            "stamp": stamp,
            "kernel": name["kernel"],
            "mode": name["mode"],
            "protocol": PROTOCOL,
            "sizes": cells["params"],
            "dtype": our_dtype(cells["dtype"]),
        }
        for results, columns in ((gpu, GPU_TIMES), (nki, NKI_TIMES)):
            times = {each: _parse_ns(cells.get(column, ""), f"{where}: {column}") for column, each in columns.items()}
            for framework, ns in times.items():
                if not ns:
                    continue
                if results is None:
                    raise UserError(f"{where}: its NKI times are of another machine. Name that with --nki-platform.")
                machine = {"platform": results.platform, "card": f"{results.platform}, as TileBench timed it"}
                values = {**case, **machine, "framework": framework, **_timing(ns, times[Framework.TORCH])}
                yield where, as_record(SweepRow, values, where)


def _timing(ns: int, torch_ns: int | None) -> dict[str, object]:
    """Return a row's fields for one time. A row has times only if it has a baseline's too."""
    if torch_ns:
        return {"status": Status.OK, "candidate_ns": ns, "baseline_ns": torch_ns}
    return {"status": Status.UNSUPPORTED, "detail": f"{_format_ms(ns)} ms, with no time of torch's beside it."}


def _rows(table: CsvFile) -> Iterator[tuple[str, dict[str, str]]]:
    """Check the header, and yield the place and the cells of each row."""
    advice = f"TileBench's columns are {','.join(COLUMNS)}."
    for index, column in enumerate(table.columns):
        if column and (column not in COLUMNS or column in table.columns[:index]):
            raise UserError(f'{table.header_place}: "{column[:60]}" is repeated or unknown. {advice}')
    if not {"params", "dtype", "torch_ms"} <= set(table.columns):
        raise UserError(f"{table.header_place}: params, dtype or torch_ms is missing. {advice}")
    for where, cells in table.rows(*GPU_TIMES, *NKI_TIMES):
        yield where, {column: cell.strip() for column, cell in cells.items()}


def _parse_ns(cell: str, where: str) -> int | None:
    if cell.lower() in NO_TIME:
        return None
    try:
        ms = float(cell)
    except ValueError:
        ms = math.nan
    if not 1e-6 <= ms <= LONGEST_MS:
        raise UserError(f'{where}: "{cell[:40]}" is no time. Write milliseconds above 0, such as 0.25, or nothing.')
    return round(ms * 1e6)


def _times_by_case(results: ResultPaths, columns: dict[str, Framework]) -> Iterator[tuple[SweepRow, dict[str, int]]]:
    """Yield a row of each timed case, with that case's times by column, in the order in which they were first timed."""
    column_of = {framework: column for column, framework in columns.items()}
    rows = read_rows(results)
    timed = [row for row in newest(rows) if row.status is Status.OK and row.framework in column_of]
    if not timed:
        raise UserError(f"{shown(results.root)} has no time of {' or '.join(column_of)}. Sweep or import some first.")
    cases = grouped(timed, _case_key)
    torch_first = sorted(rows, key=lambda row: row.framework is not Framework.TORCH)
    for key in dict.fromkeys(map(_case_key, torch_first)):
        if key not in cases:
            continue
        first = cases[key][0]
        times = {column_of[Framework.TORCH]: first.baseline_ns or 0}  # unless torch has a row of its own
        times |= {column_of[row.framework]: row.candidate_ns or 0 for row in cases[key]}
        yield first, times


def _cells(times: dict[str, int]) -> dict[str, str]:
    cells = {column: _format_ms(ns) for column, ns in times.items()}
    for column, (numerator, denominator, decimals) in RATIOS.items():
        if numerator in times and denominator in times:
            cells[column] = f"{times[numerator] / times[denominator]:.{decimals}f}"
    return cells


def _format_ms(ns: int) -> str:
    """Write milliseconds with four decimals, or more where those would lose something."""
    return f"{ns / 1e6:.6f}".removesuffix("0").removesuffix("0")
