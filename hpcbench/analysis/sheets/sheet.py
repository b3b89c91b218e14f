"""A table for people, before any format: text cells, with the numbers to sort them by."""

from collections.abc import Sequence
from dataclasses import dataclass

NOTHING = "-"


@dataclass(frozen=True)
class Cell:
    text: str
    number: float | None = None


@dataclass(frozen=True)
class Section:
    """Rows under one heading, such as the legs of a pair."""

    heading: str
    rows: list[list[Cell]]
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sheet:
    title: str
    columns: tuple[str, ...]  # one that starts with `>` is aligned right
    sections: list[Section]
    key: tuple[str, ...]  # how to read it
    notes: tuple[str, ...]  # what to beware of
    of_sections: str = "slice"  # what the headings are


def ratio(value: float | None) -> str:
    """Write a ratio as `0.034x`, `1.25x` or `1,250x`."""
    if value is None:
        return NOTHING
    if value < 0.1:
        return f"{value:.2g}x"
    if value < 100:
        return f"{value:.2f}x"
    return f"{value:,.0f}x"


def marked(name: str, marks: Sequence[str]) -> str:
    """Add words of caution to a name, as in `gcc (provisional, suspect)`."""
    return f"{name} ({', '.join(marks)})" if marks else name
