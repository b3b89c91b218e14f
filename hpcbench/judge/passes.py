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
    kernel: Kernel
    source: Source
    grading: Grading
    owner: GradeOwner
    device: Device | None = None  # None: the language's own


@dataclass(frozen=True)
class PassTask:
    order: GradeOrder
    lane: Lane
    owner: GradeOwner
    build: Future[Path] | None  # one that takes a minute, and has begun


def once_built(take: Callable[[], list[PassTask] | None]) -> Iterator[list[PassTask]]:
    """Yield each batch when its builds are done. `take` begins the builds of another, and gives None at the end."""
    held: list[list[PassTask]] = []
    more = True
    while more or held:
        unbuilt = [[task.build for task in batch if task.build and not task.build.done()] for batch in held]
        builds = {build for each in unbuilt for build in each}
        slots = max((slot_count(task.lane.build_cores) for batch in held for task in batch if task.build), default=0)
        if [] in unbuilt:
            yield held.pop(unbuilt.index([]))
        elif more and (not held or len(builds) < slots):
            if (batch := take()) is None:
                more = False
            else:
                held.append(batch)
        else:
            wait(builds, return_when=FIRST_COMPLETED)


def run_pass(
    config: JudgeConfig, pass_: str, setups: Sequence[Identity], batches: Iterable[Sequence[PassEntry]]
) -> None:
    """Each socket or GPU takes the next batch when it is free, and grades it in random order.

    While all of its batches wait for long builds, it takes further ones, so that those build side by side.
    A GPU whose clock fails its check gets none. A fault is retried once.
    A lane that keeps failing takes no more batches, unless it is the last.
    """
    remaining, taking = iter(batches), threading.Lock()
    at_once = len({cpu.socket for cpu in available_cpus()})
    if any(setup.device is Device.GPU for setup in setups):
        at_once = len(find_gpus()) or at_once
    checking = threading.Lock()
    sound: list[Lane] = []
    working, resting = set(range(at_once)), [False] * at_once

    def take(index: int) -> list[PassTask] | None:
        with taking:
            if resting[index] and len(working) > 1:
                working.discard(index)
            batch = next(remaining, None) if index in working and not grader.closed else None
        if batch is None:
            return None
        return [begin(entry, index) for entry in random.sample(batch, len(batch))]

    def sound_lanes(lanes: list[Lane], grading: Grading) -> list[Lane]:
        with checking:
            if not sound:
                sound.extend(grader.gpu.sound_lanes([grader.context(grading, lane) for lane in lanes]))
        return sound

    def begin(entry: PassEntry, index: int) -> PassTask:
        order = GradeOrder(entry.kernel, entry.source, entry.grading, Kind.FINAL, on=entry.device)
        lanes = lanes_for(order.device, entry.grading.threads)
        if lanes[0].gpu and order.device is Device.GPU and entry.kernel.is_native:
            lanes = sound_lanes(lanes, entry.grading)
        lane = lanes[index % len(lanes)]
        build = grader.start_build(order, grader.context(order.grading, lane))
        return PassTask(order, lane, entry.owner.model_copy(update={"pass_": pass_}), build)

    def work(index: int) -> None:
        for batch in once_built(lambda: take(index)):
            for task in batch:
                records.grade(task.order, task.lane, task.owner, retry=True)
                resting[index] = records.health.is_resting(task.lane)

    # The grader closes first, which ends the grades under way if this thread is interrupted.
    with ThreadPoolExecutor(at_once) as pool, closing(Grader(config)) as grader:
        records = GradeRecorder(grader, setups)
        for done in as_completed([pool.submit(work, index) for index in random.sample(range(at_once), at_once)]):
            done.result()
    records.shard.close()
