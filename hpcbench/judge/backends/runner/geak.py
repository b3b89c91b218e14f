"""GEAK's contract with a runner: its four modes, and what it prints. suites/runners/geak_task.py has the files."""

import ast
import math
import re
from dataclasses import dataclass
from enum import StrEnum

SHAPES_MARK = "GEAK_SHAPES_USED"
LATENCY_MARK = "GEAK_RESULT_LATENCY_MS"
DECIMAL = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
LONGEST_MARK = 100_000  # characters


class Mode(StrEnum):
    """What a runner is asked to do, by a flag of this name."""

    CORRECTNESS = "correctness"
    PROFILE = "profile"
    BENCHMARK = "benchmark"
    FULL_BENCHMARK = "full-benchmark"

    @property
    def flag(self) -> str:
        return f"--{self}"

    @property
    def timed(self) -> bool:
        return self in (Mode.BENCHMARK, Mode.FULL_BENCHMARK)


class OutputError(Exception):
    """What a runner printed breaks the contract, so it shows nothing, whatever the exit code."""


@dataclass(frozen=True)
class Output:
    """What a runner reported."""

    shapes: tuple[str, ...]  # each as text: an index into the runner's cases, or the case itself
    latency_ms: float | None  # in the timed modes


def parse_output(text: str, mode: Mode) -> Output:
    """Read what a runner printed that exited with 0. Raises OutputError if it breaks the contract."""
    return Output(parse_shapes(text), parse_latency_ms(text) if mode.timed else None)


def parse_shapes(text: str) -> tuple[str, ...]:
    """Return the cases that the runner says it ran."""
    value = _marked(text, SHAPES_MARK)
    if not re.fullmatch(r"\[.*\S.*\]", value):
        raise OutputError(f"{SHAPES_MARK} must be a list of at least one case, not {value[:60]!r}.")
    try:
        tree = ast.parse(value, mode="eval").body
        return tuple(map(ast.unparse, tree.elts)) if isinstance(tree, ast.List) else (value,)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the repr of an enum, say: comparable as a whole
        return (value,)


def parse_latency_ms(text: str) -> float:
    """Return the time that the runner says it measured."""
    value = _marked(text, LATENCY_MARK)
    if not DECIMAL.fullmatch(value) or not 0 < float(value) < math.inf:
        raise OutputError(f"{LATENCY_MARK} must be a finite number above 0, not {value[:60]!r}.")
    return float(value)


def _marked(text: str, mark: str) -> str:
    """Return the rest of the one line that has this mark.

    A mark counts anywhere in a line, so that an unfinished line cannot hide the runner's own behind a forged one.
    """
    count = text.count(f"{mark}=")
    if count != 1:
        raise OutputError(f"The runner printed {mark}= {count} times. It must print it once.")
    value = text.partition(f"{mark}=")[2].partition("\n")[0].strip()
    if len(value) > LONGEST_MARK:
        raise OutputError(f"The {mark} line is longer than {LONGEST_MARK:,} characters.")
    return value
