"""A call's kernel launches: whether a capture holds the probed ones, and its table."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

COPY_OR_FILL = re.compile(r"Mem(cpy|set) |__amd_rocclr_|(Copy(Host|Device)To(Host|Device)|FillBuffer)$")
NAME_LENGTH, LISTED_NAMES = 60, 8
COLUMNS = {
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
    """In the order of the table's columns. Shares are of 1, and None is unknown."""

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
    """The driver's own, which one tool lists as a launch and another does not."""
    return bool(COPY_OR_FILL.match(name))


def stem(name: str) -> str:
    """A function's bare name. Tools differ in how they write its namespace, template arguments and parameters."""
    bare, depth = "", 0
    for character in re.sub(r"\(anonymous namespace\)|( \[clone)? ?\.kd\]?$", "", name):
        if character == "(" and not depth:
            break
        depth += character == "<"
        bare += "" if depth else character
        depth -= character == ">" and depth > 0
    return re.split(r"::| ", bare.strip())[-1]


def mismatch(probed: Sequence[str], captured: Sequence[str]) -> str | None:
    """In any order, since streams may overlap."""
    expected, found = _counted(probed, captured), _counted(captured, probed)
    if expected == found:
        return None
    return f"The probe saw {listed(expected.elements())}, and the capture has {listed(found.elements())}."


def listed(names: Iterable[str]) -> str:
    counts = Counter(_shown(name) for name in names)
    some = [f"{count} x {name}" for name, count in counts.items()]
    more = ", ..." * (len(some) > LISTED_NAMES)
    return f"{counts.total()} launch(es)" + f" ({', '.join(some[:LISTED_NAMES])}{more})" * bool(some)


def table(launches: Sequence[Launch]) -> str:
    rows = [[*COLUMNS, "launch"]]
    for name, *figures in map(astuple, launches):
        cells = (
            "-" if each is None else format(each, spec) for each, spec in zip(figures, COLUMNS.values(), strict=True)
        )
        rows.append([*cells, _shown(name)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in rows)


def _counted(names: Sequence[str], others: Sequence[str]) -> Counter[str]:
    """torch leaves a very long name mangled. That holds each of its parts after the part's length."""
    known = [stem(other) for other in others if not other.startswith("_Z")]

    def unmangled(name: str) -> str:
        within = [each for each in known if name.startswith("_Z") and f"{len(each)}{each}" in name]
        return min(within, key=lambda each: name.index(f"{len(each)}{each}"), default=stem(name))

    return Counter(map(unmangled, names))


def _shown(name: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in stem(name)[:NAME_LENGTH])
