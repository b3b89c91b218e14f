"""The fair queue in front of a judge's lanes."""

import threading
from collections import deque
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
    gpu: bool  # it wants a lane with a GPU
    builds: bool  # it may spend a minute on spare cores first


class FairQueue:
    """Clients take turns, so one with many requests delays another by one of them at most.

    A client's tasks run one at a time and in order, except those of the client None: the job itself.
    Tasks with a long build have places of their own, so that they keep no other from the GPU.
    """

    def __init__(self, lanes: Sequence[Lane], health: LaneHealth) -> None:
        self._health = health
        self._waiting: dict[Hashable, deque[QueuedTask]] = {}  # in the order of their turns
        self._busy: set[Hashable] = set()  # the clients that have a task running
        self._load = dict.fromkeys(lanes, 0)  # the tasks that are running on each lane
        self._changed = threading.Condition()
        self._closed = False
        slots = sum(slot_count(lane.build_cores) for lane in lanes if lane.gpu)
        # How many more tasks may start, by the value of their `builds`.
        self._free = {False: GRADES_PER_LANE * len(lanes), True: BUILDING_PER_SLOT * slots}
        self._has_slots = slots > 0
        for _ in range(sum(self._free.values())):
            threading.Thread(target=self._serve, daemon=True).start()

    def put(self, client: Hashable, work: Callable[[Lane], T], *, gpu: bool = False, builds: bool = False) -> Future[T]:
        """Queue `work`, which will be called with its lane. `builds` says that it may begin with a long build."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()  # a waiter that gives up must not cancel the work
        with self._changed:
            self._waiting.setdefault(client, deque()).append(QueuedTask(work, future, gpu, builds and self._has_slots))
            self._changed.notify()
        return future

    def waiting(self, client: Hashable) -> int:
        """Return how many of a client's tasks have not started."""
        return len(self._waiting.get(client, ()))

    def close(self) -> None:
        """Start no more tasks."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def lane_like(self, lane: Lane, *, gpu: bool) -> Lane:
        """Return this lane if it has a GPU exactly when one is wanted, or else a lane that does."""
        return lane if lane in self._lanes(gpu) else self._lanes(gpu)[0]

    def _lanes(self, gpu: bool) -> list[Lane]:
        """Return the lanes with a GPU, or those without. If there are none of that kind, any will do."""
        fitting = [lane for lane in self._load if (lane.gpu is not None) == gpu]
        return fitting or list(self._load)

    def _ready(self) -> list[Hashable]:
        """Return the clients whose next task can start now, in the order of their turns."""
        ready = []
        for client, tasks in self._waiting.items():
            may_run = client is None or client not in self._busy
            if may_run and self._free[tasks[0].builds]:
                ready.append(client)
        return ready

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._ready())
                if self._closed:
                    return
                client = self._ready()[0]
                task, lane = self._start_next(client)
            try:
                task.future.set_result(task.work(lane))
            except Exception as error:
                task.future.set_exception(error)
            with self._changed:
                self._to_the_back(client)
                self._busy.discard(client)
                self._load[lane] -= 1
                self._free[task.builds] += 1

    def _start_next(self, client: Hashable) -> tuple[QueuedTask, Lane]:
        """Take the client's next task, and give it the least loaded lane among those that work. The lock is held."""
        task = self._waiting[client].popleft()
        lane = min(self._lanes(task.gpu), key=lambda lane: (self._health.is_resting(lane), self._load[lane]))
        self._to_the_back(client)
        self._busy.add(client)
        self._load[lane] += 1
        self._free[task.builds] -= 1
        self._changed.notify()  # the client's next task may be of the other kind
        return task, lane

    def _to_the_back(self, client: Hashable) -> None:
        """Give the client the last turn, or forget it if it has no task left."""
        tasks = self._waiting.pop(client, None)
        if tasks:
            self._waiting[client] = tasks
