"""A pass: final grades for stored sources, with all those of a kernel on one lane."""

import random
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.grade import Grading, Source
from hpcbench.core.setup import Identity
from hpcbench.core.terms import Device, Kind
from hpcbench.judge.backends.gpu.extensions.slots import slot_count
from hpcbench.judge.config import JudgeConfig
from hpcbench.judge.grader import Grader
from hpcbench.judge.host.gpus import find_gpus
from hpcbench.judge.host.lanes import Lane, available_cpus, lanes_for
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.records import GradeRecorder
from hpcbench.kernels.manifest import Kernel
from hpcbench.store.rows import GradeOwner


@dataclass(frozen=True)
class PassEntry:
    """A stored source, and how it is to be graded."""

    kernel: Kernel
    source: Source
    grading: Grading
    owner: GradeOwner
    device: Device | None = None  # None: the language's own


@dataclass(frozen=True)
class PassTask:
    """An entry that has been given its lane."""

    order: GradeOrder
    lane: Lane
    owner: GradeOwner
    build: Future[Path] | None  # a long build that has begun, if the source needs one


def run_pass(
    config: JudgeConfig, pass_: str, setups: Sequence[Identity], batches: Iterable[Sequence[PassEntry]]
) -> None:
    """Grade and save every entry.

    Each socket or GPU takes the next batch when it is free, and grades it in random order.
    While all of its batches wait for long builds, it takes further ones, so that those build side by side.
    A GPU whose clock fails its check gets none. A fault is retried once.
    A lane that keeps failing takes no more batches, unless it is the last.
    """
    threads = len({cpu.socket for cpu in available_cpus()})
    if any(setup.device is Device.GPU for setup in setups):
        threads = len(find_gpus()) or threads
    # The grader closes first, which ends the grades under way if this thread is interrupted.
    with ThreadPoolExecutor(threads) as pool, closing(Grader(config)) as grader:
        recorder = GradeRecorder(grader, setups)
        shared = _Pass(pass_, grader, recorder, batches, threads)
        running = [pool.submit(shared.work, index) for index in random.sample(range(threads), threads)]
        for done in as_completed(running):
            done.result()
    recorder.shard.close()


class _Pass:
    """What the threads of a pass share. Each thread has an index, which chooses its lane."""

    def __init__(
        self, name: str, grader: Grader, recorder: GradeRecorder, batches: Iterable[Sequence[PassEntry]], threads: int
    ) -> None:
        self._name = name
        self._grader = grader
        self._recorder = recorder
        self._batches = iter(batches)
        self._batches_lock = threading.Lock()
        self._working = set(range(threads))  # the threads that still take batches
        self._resting = dict.fromkeys(range(threads), False)  # whether each thread's lane keeps failing
        self._sound_lanes: list[Lane] = []
        self._sound_lanes_lock = threading.Lock()

    def work(self, index: int) -> None:
        """Grade batches until there is none left for this thread."""
        for batch in once_built(lambda: self._take(index)):
            for task in batch:
                self._recorder.grade(task.order, task.lane, task.owner, retry=True)
                self._resting[index] = self._recorder.health.is_resting(task.lane)

    def _take(self, index: int) -> list[PassTask] | None:
        """Return the next batch, shuffled and with its builds begun, or None if this thread is to stop."""
        with self._batches_lock:
            if self._resting[index] and len(self._working) > 1:
                self._working.discard(index)
            if index not in self._working or self._grader.closed:
                return None
            batch = next(self._batches, None)
        if batch is None:
            return None
        return [self._begin(entry, index) for entry in random.sample(batch, len(batch))]

    def _begin(self, entry: PassEntry, index: int) -> PassTask:
        order = GradeOrder(entry.kernel, entry.source, entry.grading, Kind.FINAL, on=entry.device)
        lanes = lanes_for(order.device, entry.grading.threads)
        if lanes[0].gpu and order.device is Device.GPU and entry.kernel.is_native:
            lanes = self._with_sound_clocks(lanes, entry.grading)
        lane = lanes[index % len(lanes)]
        build = self._grader.start_build(order, self._grader.context(order.grading, lane))
        owner = entry.owner.model_copy(update={"pass_": self._name})
        return PassTask(order, lane, owner, build)

    def _with_sound_clocks(self, lanes: list[Lane], grading: Grading) -> list[Lane]:
        """Return the lanes whose GPU's clock passes its check. The first caller does the checking."""
        with self._sound_lanes_lock:
            if not self._sound_lanes:
                contexts = [self._grader.context(grading, lane) for lane in lanes]
                self._sound_lanes = self._grader.gpu.sound_lanes(contexts)
            return self._sound_lanes


def once_built(take: Callable[[], list[PassTask] | None]) -> Iterator[list[PassTask]]:
    """Yield each batch when its builds are done. `take` begins the builds of another, and gives None at the end."""
    held: list[list[PassTask]] = []
    has_more = True
    while has_more or held:
        unfinished = [_unfinished_builds(batch) for batch in held]
        if set() in unfinished:
            yield held.pop(unfinished.index(set()))
            continue
        builds = {build for of_batch in unfinished for build in of_batch}
        if has_more and (not held or len(builds) < _build_slots(held)):
            batch = take()
            if batch is None:
                has_more = False
            else:
                held.append(batch)
        else:
            wait(builds, return_when=FIRST_COMPLETED)


def _unfinished_builds(batch: list[PassTask]) -> set[Future[Path]]:
    return {task.build for task in batch if task.build and not task.build.done()}


def _build_slots(batches: list[list[PassTask]]) -> int:
    """Return how many long builds can run at once on the lanes of these batches."""
    lanes = [task.lane for batch in batches for task in batch if task.build]
    return max((slot_count(lane.build_cores) for lane in lanes), default=0)
