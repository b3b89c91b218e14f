"""A platform's CSV files. Rows are only ever added, so no sweep overwrites another's."""

import fcntl
import io
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd

from hpcbench.analysis.tables.export import FORMULA_STARTS, to_csv
from hpcbench.core.document import validate
from hpcbench.core.errors import UserError
from hpcbench.core.format import FORMAT_VERSION, NewerFormatError
from hpcbench.core.paths import ResultPaths
from hpcbench.core.spreadsheets import CsvFile
from hpcbench.core.sweep import SweepRow
from hpcbench.core.terms import Framework, Status, SweepMode

COLUMNS = list(SweepRow.model_fields)
VERSION_COLUMN = "format_version"  # a file without it has format 1

K = TypeVar("K", bound=Hashable)


def append(path: Path, text: str, header: str = "") -> None:
    """Append the text in one piece, among any number of writers. Only a new file gets the header."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = file.seek(0, io.SEEK_END)
        if size == 0:
            text = header + text
        else:
            file.seek(size - 1)
            if file.read(1) != b"\n":  # an editor may have left the last line open
                text = "\n" + text
        file.write(text.encode(errors="replace"))


def add_row(path: Path, row: SweepRow) -> None:
    """Append a row under the file's own columns, which another release may have chosen."""
    own_columns = _open(path).columns if path.exists() else []
    columns = own_columns or COLUMNS
    values = row.model_dump(mode="json") | {VERSION_COLUMN: FORMAT_VERSION}
    frame = pd.DataFrame([{column: values.get(column) for column in columns}], dtype=object)
    append(path, to_csv(frame, header=False), header=to_csv(frame[:0]))


def read_rows(results: ResultPaths) -> list[SweepRow]:
    """Return all of a platform's rows. A folder that mixes platforms or GPUs is refused."""
    rows: list[SweepRow] = []
    for path in results.csvs():
        for where, row in _read(path):
            if row.platform != results.platform:
                raise UserError(f'{where}: this row is of platform "{row.platform}". Move it to that one\'s folder.')
            if rows and row.card != rows[0].card:
                raise UserError(f"{where}: timed on {row.card}, and others on {rows[0].card}. Give each its own label.")
            rows.append(row)
    return rows


def newest(rows: Sequence[SweepRow]) -> list[SweepRow]:
    """Return the newest row of each case, mode and framework. One that was not graded never hides one that was."""
    best_last = sorted(rows, key=lambda row: (row.status is not Status.UNSUPPORTED, row.stamp))
    chosen = {_sort_key(row): row for row in best_last}
    return [chosen[key] for key in sorted(chosen)]


def grouped(rows: Iterable[SweepRow], key: Callable[[SweepRow], K]) -> dict[K, list[SweepRow]]:
    groups: dict[K, list[SweepRow]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _sort_key(row: SweepRow) -> tuple[str, str, tuple[int, ...], str, bool, int]:
    """Identify a case, a mode and a framework. Sizes sort as numbers."""
    values = (size.partition("=")[2][:20] for size in row.sizes.split())
    numbers = tuple(int(value) for value in values if value.isdecimal())
    is_tuned = row.mode is not SweepMode.DEFAULT
    return row.kernel, row.dtype, numbers, row.sizes, is_tuned, list(Framework).index(row.framework)


def _open(path: Path) -> CsvFile:
    """Read a sweep's file, which may be empty. Rows are appended with commas, so it must have those."""
    table = CsvFile(path, [*COLUMNS, VERSION_COLUMN])
    if table.delimiter != ",":
        raise UserError(f"{table.header_place}: sweeps add rows to this file. Save it with commas between its cells.")
    return table


def _read(path: Path) -> Iterator[tuple[str, SweepRow]]:
    table = _open(path)
    rows = list(table.rows())
    columns = set(table.columns)
    required = {name for name, field in SweepRow.model_fields.items() if field.is_required()}
    is_of_a_sweep = (required <= columns or VERSION_COLUMN in columns) and len(columns) == len(table.columns)
    if (columns or rows) and not is_of_a_sweep:
        raise UserError(f"{table.header_place}: these are not a sweep's columns. Move the file out of csv/.")
    return ((where, _parse(cells, where)) for where, cells in rows)


def _unescaped(cell: str) -> str:
    """Remove the apostrophe that `to_csv` puts before text that looks like a formula."""
    is_escaped = cell.startswith("'") and cell[1:].lstrip(" ").startswith(FORMULA_STARTS)
    return cell[1:] if is_escaped else cell


def _parse(cells: dict[str, str], where: str) -> SweepRow:
    values = {column: _unescaped(cell) for column, cell in cells.items() if cell}
    version = values.get(VERSION_COLUMN, "1")
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise NewerFormatError(where, version)
    known = {column: cell for column, cell in values.items() if column in COLUMNS}
    return validate(SweepRow, known, lambda keys: ": ".join([where, *map(str, keys)]))
