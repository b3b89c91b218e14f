"""Reading CSV files as spreadsheets and scripts save them."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown

MAX_CSV_BYTES = 256 * 2**20
MAX_TITLE_ROWS = 20
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>")


def column_names(cells: Sequence[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


class CsvFile:
    """A CSV file whose header is the first line that names the most of the `expected` columns."""

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        text = read_text(path, MAX_CSV_BYTES)
        self._name = shown(path)
        self._delimiter, self._title_lines = _find_header(text, expected)
        csv.field_size_limit(MAX_CSV_BYTES)  # a cell may hold a whole source
        self._records = self._read(text.split("\n", self._title_lines)[-1])
        self.header_place, header = next(self._records, (self._name, []))
        self.columns = column_names(header)

    def rows(self, decimal_column: str) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the place and the cells of each row that is not empty. `decimal_column` may have decimal commas."""
        records = [(place, cells) for place, cells in self._records if "".join(cells).strip()]
        rows = [dict(zip(self.columns, cells, strict=False)) for _, cells in records]
        has_points = any("." in row.get(decimal_column, "") for row in rows)
        for (place, cells), row in zip(records, rows, strict=True):
            if len(cells) != len(self.columns):
                raise UserError(
                    f"{place}: {len(cells)} cells under {len(self.columns)} columns. Check its commas and quotes."
                )
            if self._delimiter == ";" and not has_points and decimal_column in row:
                row[decimal_column] = row[decimal_column].replace(",", ".")
            yield place, row

    def _read(self, text: str) -> Iterator[tuple[str, list[str]]]:
        """A record's place is the line where it starts."""
        reader = csv.reader(io.StringIO(text), delimiter=self._delimiter, strict=True)
        line = self._title_lines + 1
        try:
            for cells in reader:
                yield f"{self._name}:{line}", cells
                line = self._title_lines + reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{self._name}:{line}: not CSV ({error}). Check its quotes.") from None


def _find_header(text: str, expected: Collection[str]) -> tuple[str, int]:
    """Return the delimiter, and the number of lines above the header."""
    lines = text.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS]
    found = {
        (delimiter, index): len(set(expected) & set(column_names(line.replace('"', "").split(delimiter))))
        for index, line in enumerate(lines)
        for delimiter in ",;\t|"
    }
    return max(found, key=found.__getitem__)
