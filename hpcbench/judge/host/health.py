"""Which lanes keep failing. A broken GPU fails quickly, so it would otherwise draw the work of all the others."""

import time

from hpcbench.judge.host.lanes import Lane

MOST_FAULTS = 3  # in a row
REST_S = 300


class LaneHealth:
    def __init__(self) -> None:
        self._faults: dict[Lane, list[float]] = {}  # the times of those since its last other verdict

    def note(self, lane: Lane, *, fault: bool) -> None:
        self._faults[lane] = [*self._faults.get(lane, []), time.monotonic()][-MOST_FAULTS:] if fault else []

    def is_resting(self, lane: Lane) -> bool:
        faults = self._faults.get(lane, [])
        return len(faults) == MOST_FAULTS and time.monotonic() - faults[-1] < REST_S
