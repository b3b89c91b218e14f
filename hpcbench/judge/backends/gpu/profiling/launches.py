"""A call's kernel launches: comparing a profiler's with those that were probed first, and showing them as a table."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

COPY_OR_FILL = re.compile(r"Mem(cpy|set) |__amd_rocclr_|(Copy(Host|Device)To(Host|Device)|FillBuffer)$")
DECORATIONS = re.compile(r"\(anonymous namespace\)|( \[clone)? ?\.kd\]?$")
NAME_LENGTH = 60
LISTED_NAMES = 8
COLUMNS = {  # with each one's format
    "us": ".1f",
    "GB/s": ".0f",
    "memory": ".0%",
    "compute": ".0%",
    "occupancy": ".0%",
    "registers": ".0f",
    "shared bytes": ".0f",
}


@dataclass(frozen=True)
class Launch:
    """One launch's figures, in the order of the table's columns. Shares are of 1, and None is unknown."""

    name: str
    microseconds: float
    gb_per_s: float
    memory: float | None
    compute: float
    occupancy: float
    registers: float
    shared_bytes: float

    def __post_init__(self) -> None:
        if not all(each is None or 0 <= each < math.inf for each in astuple(self)[1:]):
            raise ValueError("a figure is negative, or no number")


def is_copy_or_fill(name: str) -> bool:
    """Say whether this is the driver's own copy or fill, which one tool lists as a launch and another does not."""
    return bool(COPY_OR_FILL.match(name))


def stem(name: str) -> str:
    """Return a function's bare name. Tools differ in how they write its namespace, template and parameters."""
    bare = ""
    depth = 0  # of angle brackets
    for character in DECORATIONS.sub("", name):
        if character == "<":
            depth += 1
        elif depth:
            if character == ">":
                depth -= 1
        elif character == "(":
            break
        else:
            bare += character
    return re.split(r"::| ", bare.strip())[-1]


def mismatch(probed: Sequence[str], captured: Sequence[str]) -> str | None:
    """Say how the two lists of launches differ, or return None. Their order may, since streams can overlap."""
    expected = _counted(probed, captured)
    found = _counted(captured, probed)
    if expected == found:
        return None
    return f"The probe saw {listed(expected.elements())}, and the capture has {listed(found.elements())}."


def listed(names: Iterable[str]) -> str:
    """Return the launches in words, such as "3 launch(es) (2 x gemm, 1 x relu)"."""
    counts = Counter(_shown(name) for name in names)
    total = f"{counts.total()} launch(es)"
    if not counts:
        return total
    items = [f"{count} x {name}" for name, count in counts.items()]
    if len(items) > LISTED_NAMES:
        items[LISTED_NAMES:] = ["..."]
    return f"{total} ({', '.join(items)})"


def table(launches: Sequence[Launch]) -> str:
    """Return an indented table with a row for each launch."""
    rows = [[*COLUMNS, "launch"]]
    for launch in launches:
        name, *figures = astuple(launch)
        cells = [_cell(figure, spec) for figure, spec in zip(figures, COLUMNS.values(), strict=True)]
        rows.append([*cells, _shown(name)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for *cells, name in rows:
        aligned = map(str.rjust, cells, widths)
        lines.append("  " + "  ".join([*aligned, name]))
    return "\n".join(lines)


def _cell(figure: float | None, spec: str) -> str:
    return "-" if figure is None else format(figure, spec)


def _counted(names: Sequence[str], others: Sequence[str]) -> Counter[str]:
    """Count the names by their stems.

    torch leaves a very long name mangled, with each of its parts after that part's length. Its stem is then the one of
    `others` that comes first in it.
    """
    known = [stem(other) for other in others if not other.startswith("_Z")]

    def unmangled(name: str) -> str:
        if not name.startswith("_Z"):
            return stem(name)
        within = [each for each in known if f"{len(each)}{each}" in name]
        return min(within, key=lambda each: name.index(f"{len(each)}{each}"), default=stem(name))

    return Counter(map(unmangled, names))


def _shown(name: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in stem(name)[:NAME_LENGTH])
