"""From the spans of the judge's clock to the time of one call. It needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

MOST_SETS = 64
ENOUGH_SETS = 16  # for a candidate of 100 µs, however slow its baseline
BATCH_NS, LONGEST_BATCH_NS = 30_000_000, 200_000_000
SHORTEST_NS = 1000  # no launch is quicker
LAUNCH_NS = 400_000  # a lone call may take this much longer than one in a batch, where its launch is hidden
LONE_FACTOR = 1.1
SWITCH_SHARE = 0.6  # of an empty span's work: less than the GPU takes to turn to a worker and back

Times = Sequence[int]  # of a call in one round: the baseline's, then the candidate's


@dataclass(frozen=True)
class Null:
    """The parts of a span that has no calls."""

    lead_ns: int
    work_ns: int

    def early_ns(self, lead_ns: int) -> int:
        """Work begun early lengthens the lead. A little more is noise, being too short for any."""
        return max(0, lead_ns - self.lead_ns - int(SWITCH_SHARE * self.work_ns))

    def call_ns(self, work_ns: int, sets: int) -> int:
        return max(SHORTEST_NS, (work_ns - self.work_ns) // sets)


def batch_size(call_ns: int) -> int:
    """For a baseline, or a kernel's inputs(), that takes this long."""
    return max(1, min(MOST_SETS, BATCH_NS // call_ns), min(ENOUGH_SETS, LONGEST_BATCH_NS // call_ns))


def resolve_times(batched: Sequence[Times], lone: Sequence[Times]) -> list[list[int]]:
    """Each side's times. Calls that overlap on several streams finish sooner in a batch than any can alone.

    Then the lone ones count. The baseline's count only if the candidate's do, or a slow launch would be a speedup.
    """
    together, alone = ([[times[side] for times in rounds] for side in (0, 1)] for rounds in (batched, lone))
    overlaps = [bool(lone) and min(alone[side]) > LONE_FACTOR * median(together[side]) + LAUNCH_NS for side in (0, 1)]
    return [alone[side] if overlaps[side] and overlaps[1] else together[side] for side in (0, 1)]
