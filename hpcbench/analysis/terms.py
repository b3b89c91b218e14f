"""The analysis's closed vocabularies. `plan` and `--help` read them, so this imports no numerical library."""

from enum import StrEnum

ALPHA = 0.05
MIN_DIFFERENCES = 6  # with fewer that are not zero, p cannot be below 2/32
MAX_EXACT = 20  # kernels, up to which the sign-flip test takes every flip
FLIPS = 9_999  # for more kernels


class ScoringPolicy(StrEnum):
    """What a slot is worth in a mean speedup."""

    SERVED = "served"
    SOLVED = "solved"

    @property
    def meaning(self) -> str:
        if self is ScoringPolicy.SERVED:
            return "Policy served: a slot is worth its speedup if that is confirmed and above 1, else 1."
        return "Policy solved: plain speedups of solved slots, slowdowns included."


class Leg(StrEnum):
    """What a pair is compared on."""

    SPEED = "speed"
    SOLVED = "solved"
    COST = "cost"


class Verdict(StrEnum):
    """How a treatment compares with its control."""

    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    INCONCLUSIVE = "inconclusive"
    UNDERPOWERED = "underpowered"


class FigureKind(StrEnum):
    FOREST = "forest"
    SPEEDUPS = "speedups"
    FAST_P = "fast_p"
    TOKENS = "tokens"
    FAILURES = "failures"
    REPEATS = "repeats"


class TableFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    MARKDOWN = "markdown"
    LATEX = "latex"
