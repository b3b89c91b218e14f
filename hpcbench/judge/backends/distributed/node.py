"""One grade's ranks on one node. The judge calls each public method on every node at once, through links.py."""

import socket
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Isolation, Status
from hpcbench.judge.backends.cpu.arena import HostArena
from hpcbench.judge.backends.cpu.worker import START_LIMIT_S, program_file
from hpcbench.judge.backends.distributed.device_copier import DeviceCopier, Direction, carry, start_porter
from hpcbench.judge.backends.distributed.placement import NodeResources, Spot
from hpcbench.judge.backends.distributed.rank import Rank, Starting, start_rank
from hpcbench.judge.backends.distributed.runtimes import RankProgram, Runtimes, Wiring
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.host.gpus import find_gpus, hold_gpus
from hpcbench.judge.host.lanes import Cpu, Lane, pinned
from hpcbench.judge.host.machine import detect_platform
from hpcbench.kernels.manifest import Kernel, Sizes
from hpcbench.kernels.reference import Array, Draw
from hpcbench.kernels.split import part_of
from hpcbench.sandbox.process import PATIENCE_S, WATCH_S, Event

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
GRACE_S = 0.2  # a rank may fail only because another has, so the others get this long to show theirs


@dataclass
class _Side:
    source: Source
    program: RankProgram
    folder: Path
    starting: list[Starting]
    stopped: set[int] = field(default_factory=set)
    ranks: list[Rank] = field(default_factory=list)


class Node:
    def __init__(self, runtimes: Runtimes, cpus: Sequence[Cpu], name: str | None = None) -> None:
        self._runtimes, self._cpus, self._name = runtimes, tuple(cpus), name or socket.gethostname()
        self._stack = ExitStack()
        self._sides: dict[int, _Side] = {}
        self.interrupted: Callable[[], bool] = lambda: False  # another node has failed, or the judge has gone

    def close(self) -> None:
        """Ends every rank."""
        self._stack.close()

    def offer(self, gpus: bool) -> NodeResources:
        return NodeResources(
            self._name, BOOT_ID.read_text(), detect_platform(), self._cpus, find_gpus() if gpus else ()
        )

    def open(
        self,
        kernel: Kernel,
        sizes: list[Sizes],
        grading: Grading,
        isolation: Isolation,
        spots: list[Spot],
        wiring: Wiring,
    ) -> None:
        """Both sides' ranks of one number use the same arena."""
        toolkit, self._spots, self._wiring = self._runtimes.toolkit, spots, wiring
        cores = tuple(dict.fromkeys(core for spot in spots for core in spot.cores))
        self._context = GradeContext(
            toolkit, grading, toolkit.sandbox.choose(isolation), Lane(cores, cores), PhaseTimes()
        )
        self._arenas, self._porters = list[HostArena](), list[DeviceCopier]()
        self._stack.enter_context(hold_gpus(spot.gpu for spot in spots if spot.gpu))
        for spot in spots:
            arena = HostArena(part_of(kernel, spot.rank, grading.ranks), sizes, toolkit.routines, spot.cores)
            self._arenas.append(self._stack.enter_context(closing(arena)))
            if spot.gpu:
                self._porters.append(self._stack.enter_context(start_porter(spot.gpu, arena)))

    def start(self, side: int, source: Source) -> None:
        program, enter = self._runtimes.program(source, self._context.grading.toolchain), self._stack.enter_context
        folder = enter(self._context.toolkit.sandbox.folder())
        starting = [
            enter(start_rank(source, program, spot, self._wiring, folder, arena, porter, self._context))
            for spot, arena, porter in zip_longest(self._spots, self._arenas, self._porters)
        ]
        self._sides[side] = _Side(source, program, folder, starting)
        for each in starting:
            each.process.begin(START_LIMIT_S)

    def join(self, side: int, entries: dict[str, str]) -> dict[str, str] | None:
        """Serves the starting ranks up to their next barrier, and returns all that they know. None: all are ready."""
        starting, stopped = self._sides[side].starting, self._sides[side].stopped
        for each in starting:
            each.line.release()
        while not all(each.line.at_barrier for each in starting) and len(stopped) < len(starting):
            running = {at: each for at, each in enumerate(starting) if at not in stopped}
            lines = [each.line for each in running.values() if not each.line.ended]
            ready = _readable([*lines, *(each.process for each in running.values())])
            for at, each in running.items():
                try:
                    if each.line in ready:
                        each.line.serve(entries)
                    if each.process in ready and (turn := each.process.finish()).event is not Event.STOPPED:
                        raise JudgeError(f"It {turn.event.name.lower()} ({turn.code}).")
                except (JudgeError, ConnectionError) as error:
                    raise JudgeError(
                        f"Rank {self._spots[at].rank} did not start. {error} {each.process.output()}"
                    ) from None
                if each.process in ready:
                    stopped.add(at)
            if self.interrupted():
                break
        return None if len(stopped) == len(starting) else entries

    def deliver(self, side: int, program: bytes) -> None:
        own = self._sides[side]
        file = program_file(own.source, own.folder)
        for each, arena in zip(own.starting, self._arenas, strict=True):
            each.line.close()
            own.ranks.append(Rank(own.source, file, each.process, arena, self._context, set(own.program.own)))
        file.write_bytes(program)

    def load(self, side: int, draw: Draw, parts: Sequence[Mapping[str, Array]]) -> None:
        """Every rank of both sides is frozen."""
        for spot, arena, values in zip(self._spots, self._arenas, parts, strict=True):
            with pinned(spot.cores[:1]):  # so that its part lies in its own memory and caches
                arena.load(replace(draw, values=draw.values | dict(values)))
        carry(self._porters, Direction.IN)
        self._each(side, lambda at, rank: rank.check_limits())  # now, or the clock would pay for it

    def turn(self, side: int, limit_s: float, what: str) -> None:
        """Until every rank has frozen itself again, or one has failed."""
        ranks, failures = self._sides[side].ranks, list[SubmissionError]()
        running = {rank.process: at for at, rank in enumerate(ranks)}
        for rank in reversed(ranks):  # the first shares its core with this thread
            rank.begin(limit_s)
        deadline, ending = time.monotonic() + limit_s + PATIENCE_S, False
        while running and time.monotonic() < deadline:
            ready = _readable(list(running))
            for at in [running.pop(process) for process in ready]:
                try:
                    ranks[at].finish(limit_s, what)
                except SubmissionError as refusal:
                    failures.append(self._named(at, refusal))
            if not (ready or ending):
                self._each(side, lambda at, rank: rank.check_limits())
            if not ending and (failures or (not ready and self.interrupted())):
                deadline, ending = time.monotonic() + GRACE_S, True
        if failures:
            raise min(failures, key=blame)
        if running and not ending:
            raise JudgeError("A rank's monitor did not answer.")

    def outputs(self, side: int) -> list[dict[str, Array]]:
        carry(self._porters, Direction.OUT)
        self._each(side, lambda at, rank: self._arenas[at].check_guards())
        return [arena.outputs() for arena in self._arenas]

    def audit(self, side: int) -> None:
        self._each(side, lambda at, rank: rank.audit())

    def _each(self, side: int, check: Callable[[int, Rank], None]) -> None:
        for at, rank in enumerate(self._sides[side].ranks):
            try:
                check(at, rank)
            except SubmissionError as refusal:
                raise self._named(at, refusal) from None

    def _named(self, at: int, refusal: SubmissionError) -> SubmissionError:
        if refusal.status is Status.TIMEOUT:  # the ranks that wait for it look the same
            hint = "Look for a rank that loops, or waits for a message that never comes."
            return SubmissionError(refusal.status, f"{refusal.detail} {hint}")
        return SubmissionError(refusal.status, f"Rank {self._spots[at].rank}: {refusal.detail}", refusal.output)


def _readable(sources: list[Any]) -> list[Any]:
    """`wait` takes anything that has a fileno(), though its annotation does not say so."""
    return wait(sources, WATCH_S)


def blame(failure: Exception) -> int:
    """Lowest for the likeliest first cause. A rank that loses another exits, aborts or waits."""
    if not isinstance(failure, SubmissionError):
        return 0
    if failure.status is Status.TIMEOUT:
        return 4
    if failure.status is not Status.CRASH:
        return 1
    lost = ("closed by peer", "reset by peer", "reset by remote peer", "Broken pipe")
    return 3 if any(words in failure.output for words in lost) else 2
