"""The one reader of users' CSV files, in the forms that spreadsheets and scripts save."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_text, shown

MAX_CSV_BYTES = 256 * 2**20
MAX_TITLE_ROWS = 20
DELIMITERS = ",;\t|"  # the first wins a tie, as in a file of one column
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>")


def column_names(cells: Sequence[str]) -> list[str]:
    """Return a header's names as the code spells them: in lower case, with no space around them."""
    return [cell.strip().lower() for cell in cells]


class CsvFile:
    """A CSV file whose header is the first line that names the most of the `expected` columns.

    Lines above the header are a title, and are skipped. A place is `file:line`, as an error message starts.
    """

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        lines = read_text(path, MAX_CSV_BYTES).split("\n", MAX_TITLE_ROWS)
        csv.field_size_limit(MAX_CSV_BYTES)  # a cell may hold a whole source
        self.delimiter, self._title_lines = _find_header(lines[:MAX_TITLE_ROWS], expected)
        self._name = shown(path)
        self._records = self._read("\n".join(lines[self._title_lines :]))
        self.header_place, cells = next(self._records, (f"{self._name}:1", []))
        self.columns = column_names(cells)

    def rows(self, *decimal_columns: str) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the place and the cells of each row that is not empty. It can be called once.

        Between semicolons, the `decimal_columns` may have decimal commas, which become points. If any of their cells
        has a point, a comma could separate thousands, so it stays for the caller to refuse.
        """
        records = [(place, cells) for place, cells in self._records if "".join(cells).strip()]
        numeric = [index for index, column in enumerate(self.columns) if column in decimal_columns]
        numbers = (cells[index] for _, cells in records for index in numeric if index < len(cells))
        has_decimal_commas = self.delimiter == ";" and not any("." in number for number in numbers)
        for place, cells in records:
            if len(cells) != len(self.columns):
                raise UserError(
                    f"{place}: {len(cells)} cells under {len(self.columns)} columns. Check its commas and quotes."
                )
            if has_decimal_commas:
                for index in numeric:
                    cells[index] = cells[index].replace(",", ".")
            yield place, dict(zip(self.columns, cells, strict=True))

    def _read(self, text: str) -> Iterator[tuple[str, list[str]]]:
        """Yield each record's cells, with the line where it starts as its place."""
        reader = csv.reader(io.StringIO(text), delimiter=self.delimiter, strict=True)
        line = self._title_lines + 1
        try:
            for cells in reader:
                yield f"{self._name}:{line}", cells
                line = self._title_lines + reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{self._name}:{line}: not CSV ({error}). Check its quotes.") from None


def _find_header(lines: Sequence[str], expected: Collection[str]) -> tuple[str, int]:
    """Return the delimiter and the index of the line that together give the most of the expected columns.

    csv.Sniffer does not know those columns, and takes a bar or a semicolon in another column's name for the delimiter.
    """
    named = {}
    for delimiter in DELIMITERS:
        for index, line in enumerate(lines):
            (cells,) = csv.reader([line], delimiter=delimiter)
            named[delimiter, index] = len(set(expected) & set(column_names(cells)))
    return max(named, key=named.__getitem__)
