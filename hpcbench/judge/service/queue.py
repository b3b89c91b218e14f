"""The fair queue in front of a judge's lanes."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from hpcbench.judge.backends.gpu.extensions.slots import slot_count
from hpcbench.judge.host.health import LaneHealth
from hpcbench.judge.host.lanes import Lane

T = TypeVar("T")

GRADES_PER_LANE = 4  # one is timed while the others build, so a slow build leaves no lane idle
BUILDING_PER_SLOT = 2  # one builds while another waits for the GPU


@dataclass(frozen=True)
class QueuedTask:
    work: Callable[[Lane], Any]
    future: Future[Any]
    gpu: bool
    builds: bool  # it may spend a minute on spare cores first


class FairQueue:
    """Clients take turns, so one with many requests delays another by one of them at most.

    A client's tasks run one at a time and in order, except those of the client None: the job itself.
    Tasks with a long build have places of their own, so that they keep no other from the GPU.
    """

    def __init__(self, lanes: Sequence[Lane], health: LaneHealth) -> None:
        self._health = health
        self._waiting: dict[Hashable, deque[QueuedTask]] = {}  # in the order of their turns
        self._busy: set[Hashable] = set()
        self._load = Counter(dict.fromkeys(lanes, 0))
        self._changed = threading.Condition()
        self._closed = False
        slots = sum(slot_count(lane.build_cores) for lane in lanes if lane.gpu)
        self._free = {False: GRADES_PER_LANE * len(lanes), True: BUILDING_PER_SLOT * slots}  # places, by `builds`
        self._has_slots = slots > 0
        for _ in range(sum(self._free.values())):
            threading.Thread(target=self._serve, daemon=True).start()

    def put(self, client: Hashable, work: Callable[[Lane], T], *, gpu: bool = False, builds: bool = False) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()  # a waiter that gives up must not cancel the work
        with self._changed:
            self._waiting.setdefault(client, deque()).append(QueuedTask(work, future, gpu, builds and self._has_slots))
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
        return [lane for lane in self._load if bool(lane.gpu) == gpu] or list(self._load)

    def _ready(self) -> list[Hashable]:
        idle = (client for client in self._waiting if client is None or client not in self._busy)
        return [client for client in idle if self._free[self._waiting[client][0].builds]]

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._ready())
                if self._closed:
                    return
                client = self._ready()[0]
                task = self._waiting[client].popleft()
                lane = min(self._lanes(task.gpu), key=lambda each: (self._health.is_resting(each), self._load[each]))
                self._to_the_back(client)
                self._busy.add(client)
                self._load[lane] += 1
                self._free[task.builds] -= 1
                self._changed.notify()  # the client's next task may be of the other kind
            try:
                task.future.set_result(task.work(lane))
            except Exception as error:
                task.future.set_exception(error)
            with self._changed:
                self._to_the_back(client)
                self._busy.discard(client)
                self._load[lane] -= 1
                self._free[task.builds] += 1

    def _to_the_back(self, client: Hashable) -> None:
        if tasks := self._waiting.pop(client, None):
            self._waiting[client] = tasks
