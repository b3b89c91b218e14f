"""The cells of a bare table, from a CSV or a Parquet file."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as parquet

from hpcbench.analysis.tables.parquet import reading_parquet
from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.spreadsheets import CsvFile, column_names

REQUIRED = ("setup", "kernel", "correct", "speedup")

Cells = dict[str, Any]


def read_cells(path: Path, wanted: Iterable[str]) -> Iterator[tuple[str, Cells]]:
    """Yield each row's place in the file, and its cells by column. No `wanted` column may be there twice."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return _parquet_cells(path, wanted)
    table = CsvFile(path, REQUIRED)
    _check_columns(path, table.columns, wanted)
    return table.rows("speedup")


def _parquet_cells(path: Path, wanted: Iterable[str]) -> Iterator[tuple[str, Cells]]:
    with reading_parquet(path), path.open("rb") as file:
        table = parquet.ParquetFile(file).read()
    columns = column_names(table.column_names)
    _check_columns(path, columns, wanted)
    name = shown(path)
    for number, cells in enumerate(table.rename_columns(columns).to_pylist(), 1):
        yield f"{name}: row {number}", cells


def _check_columns(path: Path, columns: Sequence[str], wanted: Iterable[str]) -> None:
    lacking = [column for column in REQUIRED if column not in columns]
    if lacking:
        raise UserError(f"{shown(path)}: no column {', '.join(lacking)}. A table needs {', '.join(REQUIRED)}.")
    for column in wanted:
        if columns.count(column) > 1:
            raise UserError(f"{shown(path)}: two columns are named {column}. Remove one.")
