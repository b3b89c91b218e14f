"""The cells of a bare table, as spreadsheets and scripts save them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as parquet

from hpcbench.analysis.tables.records import reading_parquet
from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.spreadsheets import CsvFile, column_names

REQUIRED = ("setup", "kernel", "correct", "speedup")

Cells = dict[str, Any]


def read_cells(path: Path, read: Iterable[str]) -> Iterator[tuple[str, Cells]]:
    """Each row by column, with its place in the file. No column among `read` may be there twice."""
    return (_parquet_cells if path.suffix.lower() in (".parquet", ".pq") else _csv_cells)(path, read)


def _check_columns(path: Path, columns: Sequence[str], read: Iterable[str]) -> None:
    if lacking := [column for column in REQUIRED if column not in columns]:
        raise UserError(f"{shown(path)}: no column {', '.join(lacking)}. A table needs {', '.join(REQUIRED)}.")
    if twice := [column for column in read if columns.count(column) > 1]:
        raise UserError(f"{shown(path)}: two columns are named {twice[0]}. Remove one.")


def _parquet_cells(path: Path, read: Iterable[str]) -> Iterator[tuple[str, Cells]]:
    with reading_parquet(path), path.open("rb") as file:
        table, name = parquet.ParquetFile(file).read(), shown(path)
    _check_columns(path, columns := column_names(table.column_names), read)
    for number, cells in enumerate(table.rename_columns(columns).to_pylist(), 1):
        yield f"{name}: row {number}", cells


def _csv_cells(path: Path, read: Iterable[str]) -> Iterator[tuple[str, Cells]]:
    table = CsvFile(path, REQUIRED)
    _check_columns(path, table.columns, read)
    yield from table.rows("speedup")
