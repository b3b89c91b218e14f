"""Limiting how often a process reads the run's folder, whose file system every node of every job shares."""

import time
from pathlib import Path

QUICK_S = 3  # most waits are over by then
SHORTEST_PAUSE_S = 0.05


class Backoff:
    """The pauses of one wait. They are short at first, and then grow with the time waited."""

    def __init__(self) -> None:
        self._began = time.monotonic()

    def sleep(self, longest_s: float) -> None:
        waited = time.monotonic() - self._began
        time.sleep(min(max(SHORTEST_PAUSE_S, (waited - QUICK_S) / 5), longest_s))


class Interval:
    """Tells a loop when it is time again for something that it should not do on every iteration."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due = time.monotonic() + seconds

    def has_passed(self) -> bool:
        """Return True at most once in each interval, and begin the next."""
        if time.monotonic() < self._due:
            return False
        self._due = time.monotonic() + self._seconds
        return True


class FileWatch:
    """Tells when a published file is worth reading again. It costs one `stat` in each interval."""

    def __init__(self, file: Path, seconds: float) -> None:
        self._file = file
        self._interval = Interval(seconds)
        self._version: tuple[int, int] | None = None

    def may_have_changed(self) -> bool:
        if not self._interval.has_passed():
            return False
        try:
            status = self._file.stat()
        except OSError:
            return True
        version = (status.st_ino, status.st_mtime_ns)
        has_changed = version != self._version
        self._version = version
        return has_changed
