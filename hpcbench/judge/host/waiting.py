"""The part of a grade's time that is not its source's doing, and so is not charged to its episode's budget."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class WaitTimer:
    """Adds up the time in which at least one of a grade's threads waited. Waits that overlap or nest count once."""

    def __init__(self) -> None:
        self.ns = 0
        self._open = 0  # the waits under way
        self._since = 0
        self._lock = threading.Lock()

    def begin(self) -> None:
        with self._lock:
            if not self._open:
                self._since = time.perf_counter_ns()
            self._open += 1

    def end(self) -> None:
        with self._lock:
            self._open -= 1
            if not self._open:
                self.ns += time.perf_counter_ns() - self._since

    def add(self, ns: int) -> None:
        """Count a wait that has already ended, unless it lay within one that is being counted."""
        with self._lock:
            if not self._open:
                self.ns += ns


_current: ContextVar[WaitTimer] = ContextVar("waited")


@contextmanager
def counting_waits() -> Iterator[WaitTimer]:
    """Count the waits of this thread, and of any that runs in a copy of its context."""
    waited = WaitTimer()
    token = _current.set(waited)
    try:
        yield waited
    finally:
        _current.reset(token)


@contextmanager
def waiting() -> Iterator[None]:
    """Count the block as a wait."""
    waited = _current.get(WaitTimer())
    waited.begin()
    try:
        yield
    finally:
        waited.end()


def waited_elsewhere(ns: int) -> None:
    """Count what another process waited on this thread's behalf."""
    _current.get(WaitTimer()).add(ns)


@contextmanager
def in_turn(lock: threading.Lock) -> Iterator[None]:
    """Hold a lock that whole grades take one after another, and count the wait for it."""
    with waiting():
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
