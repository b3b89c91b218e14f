"""Which lanes keep failing. A broken GPU fails quickly, so it would otherwise draw the work of all the others."""

import time

from hpcbench.judge.host.lanes import Lane

MOST_FAULTS = 3  # in a row
REST_S = 300


class LaneHealth:
    def __init__(self) -> None:
        self._faults: dict[Lane, list[float]] = {}  # when each lane had its latest faults, since any other verdict

    def note(self, lane: Lane, *, fault: bool) -> None:
        """Record whether a grade on this lane was a judge_fault."""
        if fault:
            times = [*self._faults.get(lane, []), time.monotonic()]
            self._faults[lane] = times[-MOST_FAULTS:]
        else:
            self._faults[lane] = []

    def is_resting(self, lane: Lane) -> bool:
        """Say whether the lane has just failed several times in a row, and should get work only if no other can."""
        faults = self._faults.get(lane, [])
        return len(faults) == MOST_FAULTS and time.monotonic() - faults[-1] < REST_S
