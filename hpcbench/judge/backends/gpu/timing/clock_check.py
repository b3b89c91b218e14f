"""Deciding whether the judge's clock on a GPU agrees with plain events. grading/plain_events.py takes the readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from hpcbench.core.paths import PACKAGE
from hpcbench.judge.errors import JudgeError
from hpcbench.kernels.loading import load_kernel
from hpcbench.kernels.manifest import Kernel

CHECK_KERNEL = PACKAGE / "benchmarks/machine_learning/softmax"  # a run's copy of hpcbench has this one kernel
TRIES = 3  # a host or a GPU can be disturbed once
# A good clock is within a few percent. These are wide, since a false alarm would stop a run.
TOLERANCE = 0.15
TOLERANCE_NS = 10_000


class ClockError(JudgeError):
    """A GPU's clock is wrong, or could not be read. No source is to blame."""


@dataclass(frozen=True)
class ClockComparison:
    """One duration, by a clock that is being checked and by an independent one."""

    what: str
    ns: int
    reference: str
    reference_ns: int

    @property
    def agrees(self) -> bool:
        return abs(self.ns - self.reference_ns) <= TOLERANCE * self.reference_ns + TOLERANCE_NS

    def __str__(self) -> str:
        return f"{self.what} {self.ns / 1e3:,.0f} µs, {self.reference} {self.reference_ns / 1e3:,.0f} µs"


@cache
def check_kernel() -> Kernel:
    """Return the kernel that clocks are checked on."""
    return load_kernel(CHECK_KERNEL)


def require_agreement(comparisons: Sequence[ClockComparison]) -> str:
    """Return the comparisons in words. Raise ClockError with those that disagree."""
    if wrong := [each for each in comparisons if not each.agrees]:
        raise ClockError("; ".join(map(str, wrong)))
    return "; ".join(map(str, comparisons))
