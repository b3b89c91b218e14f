"""Checking that a GPU's memory came back after a grade. ROCm 7.0 keeps what a process has mapped until that ends."""

import time
from collections.abc import Callable

from hpcbench.judge.host.waiting import waiting
from hpcbench.sandbox.policy import GIB

PROCESS_BYTES = 2 * GIB  # what a process may hold outside torch's allocator: its context and loaded kernels
PATIENCE_S = 2.0  # a driver frees a killed worker's memory in the background
RETRY_S = 0.05


class MemoryWatch:
    """Compares the memory that is accounted for with the most that ever was."""

    def __init__(self, accounted_bytes: Callable[[], int]) -> None:
        """`accounted_bytes` returns what is free, plus what the judge's processes keep on purpose."""
        self._accounted_bytes = accounted_bytes
        self._most_bytes = accounted_bytes()

    def lost_bytes(self, processes: int) -> int:
        """Return what is missing, or 0 if this many processes on the GPU explain it."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            accounted = self._accounted_bytes()
            self._most_bytes = max(self._most_bytes, accounted)
            missing = self._most_bytes - accounted
            if missing <= processes * PROCESS_BYTES:
                return 0
            if time.monotonic() >= deadline:
                return missing
            with waiting():
                time.sleep(RETRY_S)
