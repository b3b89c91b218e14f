"""Which of this process's builds must give way to a timing, so that a lane seldom waits for a compiler."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

Pause = Callable[[], None]


class CoreClaims:
    """Brings together the threads that wait to have cores alone, and the programs that can be paused on them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wanted: list[int] = []
        self._running: dict[Pause, Collection[int]] = {}

    @contextmanager
    def wanting(self, cores: Collection[int]) -> Iterator[None]:
        """Pause the programs that run on these cores, and any that begins to during the block."""
        with self._lock:
            self._wanted += cores
            for pause, used in self._running.items():
                if any(core in used for core in cores):
                    pause()
        try:
            yield
        finally:
            with self._lock:
                for core in cores:
                    self._wanted.remove(core)

    @contextmanager
    def giving_way(self, cores: Collection[int], pause: Pause) -> Iterator[None]:
        """Have `pause` called if any of these cores is wanted during the block. It is never called afterwards."""
        with self._lock:
            self._running[pause] = cores
            if any(core in cores for core in self._wanted):
                pause()
        try:
            yield
        finally:
            with self._lock:
                del self._running[pause]
