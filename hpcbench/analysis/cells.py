"""The cells of a bare table, as spreadsheets and scripts save them."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as parquet

from hpcbench.analysis.tables import reading_parquet
from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown

REQUIRED = ("setup", "kernel", "correct", "speedup")
MAX_CSV_BYTES = 256 * 2**20
MAX_TITLE_ROWS = 20

Cells = dict[str, Any]


def read_cells(path: Path, read: Iterable[str]) -> Iterator[tuple[str, Cells]]:
    """Each row by column, with its place in the file. No column among `read` may be there twice."""
    return (_parquet_cells if path.suffix.lower() in (".parquet", ".pq") else _csv_cells)(path, read)


def _columns(names: Sequence[str]) -> list[str]:
    return [name.strip().lower() for name in names]


def _check_columns(path: Path, columns: Sequence[str], read: Iterable[str]) -> None:
    if lacking := [column for column in REQUIRED if column not in columns]:
        raise UserError(f"{shown(path)}: no column {', '.join(lacking)}. A table needs {', '.join(REQUIRED)}.")
    if twice := [column for column in read if columns.count(column) > 1]:
        raise UserError(f"{shown(path)}: two columns are named {twice[0]}. Remove one.")


def _parquet_cells(path: Path, read: Iterable[str]) -> Iterator[tuple[str, Cells]]:
    with reading_parquet(path), path.open("rb") as file:
        table, name = parquet.ParquetFile(file).read(), shown(path)
    _check_columns(path, columns := _columns(table.column_names), read)
    for number, cells in enumerate(table.rename_columns(columns).to_pylist(), 1):
        yield f"{name}: row {number}", cells


def _csv_cells(path: Path, read: Iterable[str]) -> Iterator[tuple[str, Cells]]:
    text, name = read_text(path, MAX_CSV_BYTES), shown(path)
    delimiter, header_line = _find_header(text)
    reader = csv.reader(io.StringIO(text.split("\n", header_line)[-1]), delimiter=delimiter, strict=True)
    try:
        _check_columns(path, columns := _columns(next(reader, [])), read)
        lines = [(f"{name}:{header_line + reader.line_num}", cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise UserError(f"{name}:{header_line + reader.line_num}: not CSV ({error}). Check its quotes.") from None
    speedup = columns.index("speedup")
    decimal_commas = delimiter == ";" and not any("." in "".join(cells[speedup : speedup + 1]) for _, cells in lines)
    for where, cells in lines:
        if len(cells) != len(columns):
            raise UserError(f"{where}: {len(cells)} cells under {len(columns)} columns. Check its commas and quotes.")
        if decimal_commas:
            cells[speedup] = cells[speedup].replace(",", ".")
        yield where, dict(zip(columns, cells, strict=True))


def _find_header(text: str) -> tuple[str, int]:
    """The delimiter, and the index of the first line that names the most required columns."""
    lines = text.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS]
    found = {
        (delimiter, index): len(set(REQUIRED) & set(_columns(line.replace('"', "").split(delimiter))))
        for index, line in enumerate(lines)
        for delimiter in ",;\t|"
    }
    return max(found, key=found.__getitem__)
