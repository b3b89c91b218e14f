"""Pacing a process's looks at the run's folder, which every node of every job shares."""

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
    """Tells a loop when it is time again for something that it should do less often than it turns."""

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
    """Tells when a published file is worth reading again, for one operation in each interval."""

    def __init__(self, file: Path, seconds: float) -> None:
        self._file, self._looks = file, Interval(seconds)
        self._seen: tuple[int, int] | None = None

    def may_have_changed(self) -> bool:
        if not self._looks.has_passed():
            return False
        try:
            status = self._file.stat()
        except OSError:
            return True
        before, self._seen = self._seen, (status.st_ino, status.st_mtime_ns)
        return before != self._seen
