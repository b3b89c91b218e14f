"""One grade's ranks on one node. The judge calls each public method on every node at once, through links.py."""

import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Isolation, Status
from hpcbench.judge.backends.distributed.device_copier import DeviceCopier, Direction, copy_all, start_copier
from hpcbench.judge.backends.distributed.placement import NodeResources, RankPlacement
from hpcbench.judge.backends.distributed.rank import Rank, StartingRank, start_rank
from hpcbench.judge.backends.distributed.runtimes import NodeNetwork, RankProgram, Runtimes
from hpcbench.judge.backends.shared.arena import HostArena
from hpcbench.judge.backends.shared.worker import START_LIMIT_S, program_file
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
GRACE_S = 0.2  # a rank may fail only because another has, so the others get this long to show their own failures
LOST_PEER = ("closed by peer", "reset by peer", "reset by remote peer", "Broken pipe")


@dataclass
class _Side:
    """This node's ranks of the baseline, or of the candidate. Each list is in the order of the placements."""

    source: Source
    program: RankProgram
    folder: Path
    starting: list[StartingRank]
    ready: set[int] = field(default_factory=set)  # the indexes of those whose runtime has started
    ranks: list[Rank] = field(default_factory=list)


class Node:
    """Runs ranks for the judge, which calls its methods in this order:

    resources, open           once
    start, join, deliver      once for each side, which the judge gives a number; then a turn, to load the program
    load, turn, outputs       for each call of a side
    """

    def __init__(self, runtimes: Runtimes, cpus: Sequence[Cpu], name: str | None = None) -> None:
        self._runtimes = runtimes
        self._cpus = tuple(cpus)
        self._name = name or socket.gethostname()
        self._stack = ExitStack()
        self._sides: dict[int, _Side] = {}
        self._arenas: list[HostArena] = []
        self._copiers: list[DeviceCopier] = []
        self.interrupted: Callable[[], bool] = lambda: False  # whether another node has failed, or the judge has gone

    def close(self) -> None:
        """End every rank."""
        self._stack.close()

    def resources(self, with_gpus: bool) -> NodeResources:
        """Return what this node has for ranks."""
        gpus = find_gpus() if with_gpus else ()
        return NodeResources(self._name, BOOT_ID.read_text(), detect_platform(), self._cpus, gpus)

    def open(
        self,
        kernel: Kernel,
        sizes: list[Sizes],
        grading: Grading,
        isolation: Isolation,
        placements: list[RankPlacement],
        network: NodeNetwork,
    ) -> None:
        """Take this node's GPUs, and make an arena for each of its ranks. Both sides use the same arenas."""
        self._placements = placements
        self._network = network
        toolkit = self._runtimes.toolkit
        cores = tuple(dict.fromkeys(core for placement in placements for core in placement.cores))
        lane = Lane(cores, cores)
        self._context = GradeContext(toolkit, grading, toolkit.sandbox.choose(isolation), lane, PhaseTimes())
        self._stack.enter_context(hold_gpus(placement.gpu for placement in placements if placement.gpu))
        for placement in placements:
            own_part = part_of(kernel, placement.rank, grading.ranks)
            arena = self._stack.enter_context(closing(HostArena(own_part, sizes, toolkit.routines, placement.cores)))
            self._arenas.append(arena)
            if placement.gpu:
                self._copiers.append(self._stack.enter_context(start_copier(placement.gpu, arena)))

    def start(self, side: int, source: Source) -> None:
        """Start the processes of one side's ranks. They run only the judge's code until `deliver`."""
        program = self._runtimes.program(source, self._context.grading.toolchain)
        folder = self._stack.enter_context(self._context.toolkit.sandbox.folder())
        starting = []
        for placement, arena, copier in zip_longest(self._placements, self._arenas, self._copiers):
            rank = start_rank(source, program, placement, self._network, folder, arena, copier, self._context)
            starting.append(self._stack.enter_context(rank))
        self._sides[side] = _Side(source, program, folder, starting)
        for started in starting:
            started.process.begin(START_LIMIT_S)

    def join(self, side: int, entries: dict[str, str]) -> dict[str, str] | None:
        """Serve the starting ranks up to their next barrier, and return the PMI entries with theirs added.

        Return None once all of them are ready.
        """
        starting = self._sides[side].starting
        ready = self._sides[side].ready
        for rank in starting:
            rank.pmi.release()
        while len(ready) < len(starting) and not all(rank.pmi.at_barrier for rank in starting):
            running = {index: rank for index, rank in enumerate(starting) if index not in ready}
            connections = [rank.pmi for rank in running.values() if not rank.pmi.ended]
            readable = _readable([*connections, *(rank.process for rank in running.values())])
            for index, rank in running.items():
                try:
                    if rank.pmi in readable:
                        rank.pmi.serve(entries)
                    if rank.process in readable:
                        _expect_frozen(rank)
                        ready.add(index)
                except (JudgeError, ConnectionError) as error:
                    number = self._placements[index].rank
                    raise JudgeError(f"Rank {number} did not start. {error} {rank.process.output()}") from None
            if self.interrupted():
                break
        return None if len(ready) == len(starting) else entries

    def deliver(self, side: int, program: bytes) -> None:
        """Close the ranks' PMI connections, and write the program where their next turn loads it."""
        own = self._sides[side]
        file = program_file(own.source, own.folder)
        for started, arena in zip(own.starting, self._arenas, strict=True):
            started.pmi.close()
            own.ranks.append(Rank(own.source, file, started.process, arena, self._context, set(own.program.own)))
        file.write_bytes(program)

    def load(self, side: int, draw: Draw, parts: Sequence[Mapping[str, Array]]) -> None:
        """Write each rank's part of the inputs, and the draw's scalars. Every rank of both sides is frozen."""
        for placement, arena, arrays in zip(self._placements, self._arenas, parts, strict=True):
            with pinned(placement.cores[:1]):  # so that its part lies in its own memory and caches
                arena.load(replace(draw, values=draw.values | dict(arrays)))
        copy_all(self._copiers, Direction.TO_GPU)
        self._check_limits(side)  # now, or the clock would pay for it

    def turn(self, side: int, limit_s: float, what: str) -> None:
        """Thaw the ranks, and wait until each has frozen itself again or one has failed.

        `what` names the step in a timeout's message.
        """
        ranks = self._sides[side].ranks
        running = {rank.process: index for index, rank in enumerate(ranks)}
        for rank in reversed(ranks):  # the first shares its core with this thread
            rank.begin(limit_s)
        failures: list[SubmissionError] = []
        deadline = time.monotonic() + limit_s + PATIENCE_S
        is_ending = False
        while running and time.monotonic() < deadline:
            finished = _readable(list(running))
            for process in finished:
                index = running.pop(process)
                try:
                    ranks[index].finish(limit_s, what)
                except SubmissionError as error:
                    failures.append(self._with_rank(index, error))
            if is_ending:
                continue
            if not finished:
                self._check_limits(side)
            if failures or (not finished and self.interrupted()):
                deadline = time.monotonic() + GRACE_S
                is_ending = True
        if failures:
            raise first_cause(failures)
        if running and not is_ending:
            raise JudgeError("A rank's monitor did not answer.")

    def outputs(self, side: int) -> list[dict[str, Array]]:
        """Return each rank's outputs. Raises SubmissionError if a rank wrote beside them."""
        copy_all(self._copiers, Direction.FROM_GPU)
        for index, arena in enumerate(self._arenas):
            with self._naming_rank(index):
                arena.check_guards()
        return [arena.outputs() for arena in self._arenas]

    def audit(self, side: int) -> None:
        """Audit each rank: see Callee.audit."""
        for index, rank in enumerate(self._sides[side].ranks):
            with self._naming_rank(index):
                rank.audit()

    def _check_limits(self, side: int) -> None:
        for index, rank in enumerate(self._sides[side].ranks):
            with self._naming_rank(index):
                rank.check_limits()

    @contextmanager
    def _naming_rank(self, index: int) -> Iterator[None]:
        try:
            yield
        except SubmissionError as error:
            raise self._with_rank(index, error) from None

    def _with_rank(self, index: int, error: SubmissionError) -> SubmissionError:
        """Return the error with the rank's number. A timeout gets none, since the ranks that wait look the same."""
        if error.status is Status.TIMEOUT:
            hint = "Look for a rank that loops, or waits for a message that never comes."
            return SubmissionError(error.status, f"{error.detail} {hint}")
        return SubmissionError(error.status, f"Rank {self._placements[index].rank}: {error.detail}", error.output)


def _expect_frozen(rank: StartingRank) -> None:
    """Raise JudgeError unless the rank has frozen itself, as it does when its runtime has started."""
    turn = rank.process.finish()
    if turn.event is not Event.STOPPED:
        raise JudgeError(f"It {turn.event.name.lower()} ({turn.code}).")


def _readable(sources: list[Any]) -> list[Any]:
    """Wait briefly for any of these. `wait` takes anything with a fileno(), though its annotation does not say so."""
    return wait(sources, WATCH_S)


def first_cause(failures: Sequence[Exception]) -> Exception:
    """Return the failure that likeliest caused the others. A rank that loses another exits, aborts or waits."""

    def remoteness(failure: Exception) -> int:
        if not isinstance(failure, SubmissionError):
            return 0
        if failure.status is Status.TIMEOUT:
            return 4
        if failure.status is not Status.CRASH:
            return 1
        return 3 if any(words in failure.output for words in LOST_PEER) else 2

    return min(failures, key=remoteness)
