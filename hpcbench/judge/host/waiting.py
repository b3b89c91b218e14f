"""The part of a grade's time that is not its source's doing, and so is not charged to its episode's budget."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class WaitTimer:
    """The time in which at least one of a grade's threads waited. Waits that overlap or nest count once."""

    def __init__(self) -> None:
        self.ns = 0
        self._open = self._since = 0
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
        with self._lock:
            if not self._open:
                self.ns += ns


_current: ContextVar[WaitTimer] = ContextVar("waited")


@contextmanager
def counting_waits() -> Iterator[WaitTimer]:
    """Those of this thread, and of any that runs in a copy of its context."""
    token = _current.set(waited := WaitTimer())
    try:
        yield waited
    finally:
        _current.reset(token)


@contextmanager
def waiting() -> Iterator[None]:
    waited = _current.get(WaitTimer())
    waited.begin()
    try:
        yield
    finally:
        waited.end()


def waited_elsewhere(ns: int) -> None:
    """Counts what another process waited on this thread's behalf."""
    _current.get(WaitTimer()).add(ns)


@contextmanager
def in_turn(lock: threading.Lock) -> Iterator[None]:
    """Holds a lock that whole grades take one after another."""
    with waiting():
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
