"""A grade's times and speedup in words, with enough digits that they agree with each other."""

import math

from hpcbench.core.grade import Grade

AGREEMENT = 0.01  # a credited speedup this close to the ratio of the times needs no explanation


def format_number(value: float, decimals: int) -> str:
    """Write a positive number with `decimals` decimals, or with more if three significant digits need them."""
    needed = 2 - math.floor(math.log10(value)) if value > 0 else 0
    whole, _, fraction = f"{value:.{max(decimals, needed)}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(decimals, '0')}"


def milliseconds(nanoseconds: int) -> str:
    return f"{format_number(nanoseconds / 1e6, 3)} ms"


def uncredited_ratio(grade: Grade) -> float | None:
    """Return the ratio of a grade's two times, if its speedup is not that. Only clear differences are credited."""
    if not (grade.speedup and grade.baseline_ns and grade.candidate_ns):
        return None
    ratio = grade.baseline_ns / grade.candidate_ns
    return None if math.isclose(ratio, grade.speedup, rel_tol=AGREEMENT) else ratio


def speedup_text(grade: Grade, decimals: int) -> str:
    """Write a timed grade's speedup, and why its times give another if they do."""
    text = format_number(grade.speedup or 0, decimals)
    if ratio := uncredited_ratio(grade):
        text += f" (the times give {format_number(ratio, decimals)}, but an input with no clear difference counts as 1)"
    return text
