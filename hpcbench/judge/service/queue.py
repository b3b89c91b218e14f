"""The fair queue in front of a judge's lanes."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from hpcbench.judge.health import Health
from hpcbench.judge.lanes import Lane

T = TypeVar("T")
Task = tuple[Callable[[Lane], Any], Future[Any], bool]

GRADES_PER_LANE = 4  # one is timed while the others build, so a slow build leaves no lane idle


class FairQueue:
    """Clients take turns, so one with many requests delays another by one of them at most.

    A client's tasks run one at a time and in order, except those of the client None: the job itself.
    """

    def __init__(self, lanes: Sequence[Lane], health: Health) -> None:
        self._health = health
        self._waiting: dict[Hashable, deque[Task]] = {}  # in the order of their turns
        self._busy: set[Hashable] = set()
        self._load = Counter(dict.fromkeys(lanes, 0))
        self._changed = threading.Condition()
        self._closed = False
        for _ in range(GRADES_PER_LANE * len(lanes)):
            threading.Thread(target=self._serve, daemon=True).start()

    def put(self, client: Hashable, work: Callable[[Lane], T], *, gpu: bool = False) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()  # a waiter that gives up must not cancel the work
        with self._changed:
            self._waiting.setdefault(client, deque()).append((work, future, gpu))
            self._changed.notify()
        return future

    def waiting(self, client: Hashable) -> int:
        return len(self._waiting.get(client, ()))

    def close(self) -> None:
        """Nothing more is started."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def lane_like(self, lane: Lane, *, gpu: bool) -> Lane:
        """This lane if it is of that kind, else one that is."""
        return lane if lane in self._lanes(gpu) else self._lanes(gpu)[0]

    def _lanes(self, gpu: bool) -> list[Lane]:
        return [lane for lane in self._load if bool(lane.card) == gpu] or list(self._load)

    def _ready(self) -> list[Hashable]:
        return [client for client in self._waiting if client is None or client not in self._busy]

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._ready())
                if self._closed:
                    return
                client = self._ready()[0]
                work, future, gpu = self._waiting[client].popleft()
                lane = min(self._lanes(gpu), key=lambda each: (self._health.is_resting(each), self._load[each]))
                self._to_the_back(client)
                self._busy.add(client)
                self._load[lane] += 1
            try:
                future.set_result(work(lane))
            except Exception as error:
                future.set_exception(error)
            with self._changed:
                self._to_the_back(client)
                self._busy.discard(client)
                self._load[lane] -= 1

    def _to_the_back(self, client: Hashable) -> None:
        if tasks := self._waiting.pop(client, None):
            self._waiting[client] = tasks
