"""Grading many sources at once: they are compiled on spare cores, ahead of the lanes that time them."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from hpcbench.core.grade import Grade
from hpcbench.judge.errors import JudgeClosingError
from hpcbench.judge.grader import Grader
from hpcbench.judge.host.health import LaneHealth
from hpcbench.judge.host.lanes import Lane, pinned
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.service.queue import FairQueue

BUILDS_PER_CORE = 2  # the second fills the gaps of the first, and goes on if the first never ends
ENOUGH_SPARE_CORES = 4  # for each lane. They compile small sources as fast as the lane grades them
BUILT_AHEAD = 8  # for each lane: the programs that may wait for it


class BatchGrader:
    """Grades orders on all of these lanes. Any number of threads may call it.

    Batches take turns, so a large one delays a small one by only the few orders that have been built ahead.
    `grade` does each grade, on a thread of its own, and tells `health` how it went.
    """

    def __init__(
        self, grader: Grader, lanes: Sequence[Lane], health: LaneHealth, grade: Callable[[GradeOrder, Lane], Grade]
    ) -> None:
        self._grader = grader
        self._grade = grade
        self._waiting: dict[str | None, deque[tuple[GradeOrder, Future[Grade]]]] = {}  # by batch, in turn
        self._unfinished: set[Future[Grade]] = set()
        self._changed = threading.Condition()
        self._closed = False
        builders = building_lanes(lanes)
        self._room = threading.Semaphore(len(builders) + BUILT_AHEAD * len(lanes))
        with pinned({core for lane in lanes for core in lane.build_cores}):  # these threads keep off the lanes
            self._queue = FairQueue(lanes, health)
            self._builders = [threading.Thread(target=self._build, args=(lane,), daemon=True) for lane in builders]
            for thread in self._builders:
                thread.start()

    @property
    def unfinished(self) -> int:
        """Return how many orders are waiting, being built or being graded."""
        return len(self._unfinished)

    def submit(self, order: GradeOrder) -> Future[Grade]:
        """Queue an order, and return at once. Its future can be cancelled until a lane takes it."""
        future: Future[Grade] = Future()
        with self._changed:
            if self._closed:
                raise JudgeClosingError
            self._unfinished.add(future)
            future.add_done_callback(self._unfinished.discard)
            self._waiting.setdefault(order.batch, deque()).append((order, future))
            self._changed.notify()
        return future

    def close(self) -> None:
        """Cancel the orders that no lane has taken. Closing the grader ends the others."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._queue.close()
        self._room.release(len(self._builders))
        for future in self._unfinished.copy():
            future.cancel()

    def _build(self, lane: Lane) -> None:
        """Compile one order after another on this lane's build core, and pass each on to the lanes' queue."""
        while taken := self._take():
            order, future = taken
            if not future.cancelled():
                order = self._grader.built_ahead(order, lane)
            work = partial(self._finish, order, future)
            self._queue.put(None, work, gpu=order.device.is_gpu, builds=self._grader.builds_long(order))

    def _take(self) -> tuple[GradeOrder, Future[Grade]] | None:
        """Wait for room, and for an order of the batch whose turn it is. Return None once this is closed."""
        self._room.acquire()
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting)
            if self._closed:
                return None
            batch = next(iter(self._waiting))
            orders = self._waiting.pop(batch)
            taken = orders.popleft()
            if orders:
                self._waiting[batch] = orders
            return taken

    def _finish(self, order: GradeOrder, future: Future[Grade], lane: Lane) -> None:
        self._room.release()
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(self._grade(order, lane))
        except Exception as error:
            future.set_exception(error)


def building_lanes(lanes: Sequence[Lane]) -> list[Lane]:
    """Return a lane for each build that may run at once, with that build's core as its only build core.

    With few spare cores, those of the lanes on the CPU compile too. A timing freezes such a build while it lasts.
    A spare core then has a single build, since the judge's own threads would wait behind two, and the lanes for them.
    """
    spare = {core: lane for lane in lanes for core in lane.build_cores}
    timed = {core: lane for lane in lanes if lane.gpu is None for core in lane.cores}
    if timed and len(spare) < ENOUGH_SPARE_CORES * len(lanes):
        builds = [(core, lane) for core, lane in spare.items() if core not in timed]
        builds += list(timed.items()) * BUILDS_PER_CORE
    else:
        builds = list(spare.items()) * BUILDS_PER_CORE
    sharing = Counter(core for core, _ in builds)
    return [replace(lane, build_cores=(core,), builds_per_core=sharing[core]) for core, lane in builds]
