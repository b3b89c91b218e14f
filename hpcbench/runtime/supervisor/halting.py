"""When a supervisor stops. Every node comes to the same conclusion from the same files.

An idle node watches only one of them, its start's `ending` flag, which whoever ends the job raises. It reads the others
when that is up, when one of its own ranks has ended, and at each heartbeat in case the flag could not be raised.
"""

import os
import signal
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.paths import JobPaths
from hpcbench.core.terms import Cause, Role
from hpcbench.runtime.allocation import Allocation
from hpcbench.runtime.polling import Interval
from hpcbench.runtime.state import HEARTBEAT_S, JobState, RankEnd
from hpcbench.store.jobs import JobSpec, Placement, Purpose

FLAG_S = 0.5
CLIENTS_S = 30
CAUSES = {Role.INFERENCE: Cause.SERVER, Role.JUDGE: Cause.JUDGE, Role.AGENT: Cause.AGENT_ROLE}
DRIVERS = {Purpose.EPISODES: [Role.AGENT], Purpose.PASS: [Role.JUDGE], Purpose.SERVE: [], Purpose.DOCTOR: list(Role)}


@dataclass(frozen=True)
class Halt:
    cause: Cause | None = None
    detail: str = ""
    permanent: bool = False


class HaltWatch:
    """One node's view of whether its job goes on. `signals` gains each one that the supervisor receives."""

    def __init__(self, job: JobPaths, spec: JobSpec, allocation: Allocation, signals: Sequence[int]) -> None:
        self._job, self._spec, self._allocation, self._signals = job, spec, allocation, signals
        self._state = JobState(job.start(allocation.start))
        self._flag_looks, self._full_looks = Interval(FLAG_S), Interval(HEARTBEAT_S)
        self._is_ending = False
        self._ended_here: int | None = None
        self._ends: dict[Placement, RankEnd] = {}
        decides_idleness = spec.purpose is Purpose.SERVE and allocation.index == 0
        self._demand = _Demand(job, self._state, spec.setup.operations.serve_idle) if decides_idleness else None

    def why_halt(self, ended_here: int) -> Halt | None:
        """Say why to stop now, if at all. `ended_here` counts this node's ranks that have ended for good."""
        if halt := self._halt_by_node():
            return Halt(Cause.CANCELLED) if self._job.cancelled.exists() else halt
        if self._demand and self._demand.has_ceased():
            return Halt()
        if not self._is_ending and self._flag_looks.has_passed():
            self._is_ending = self._state.paths.ending.exists()
        if not (self._is_ending or ended_here != self._ended_here or self._full_looks.has_passed()):
            return None
        self._ended_here = ended_here
        halt = self._halt_by_job()
        if self._is_ending:
            return halt or self._halt_by_ends() or self._halt_by_peers()
        return halt or (self._halt_by_ends() if ended_here else None)

    def _halt_by_node(self) -> Halt | None:
        allocation = self._allocation
        if allocation.abandoned():
            return Halt(Cause.CANCELLED)
        if allocation.deadline and time.time() > allocation.deadline:
            return Halt(Cause.TIME_LIMIT, "the job reached its time limit")
        if self._signals:
            return Halt(Cause.NODE, f"{allocation.node} got {signal.Signals(self._signals[0]).name}")
        return None

    def _halt_by_job(self) -> Halt | None:
        job, allocation = self._job, self._allocation
        if job.cancelled.exists():
            return Halt(Cause.CANCELLED)
        if job.settlement.exists() or not job.spec.exists() or job.start(allocation.start + 1).root.exists():
            return Halt(Cause.NODE, f"the scheduler had given {allocation.node} up")
        if allocation.start > self._spec.setup.operations.max_reruns:
            return Halt(Cause.NODE, f"the job was requeued {allocation.start} times")
        return None

    def _halt_by_peers(self) -> Halt | None:
        if self._state.paths.out_of_space.exists():  # that node may have been unable to say that it ended
            return Halt(Cause.NODE, "the run's folder is full")
        gone = sorted((node for node in self._state.nodes() if node.ended), key=lambda node: node.cause is None)
        return Halt(gone[0].cause, gone[0].detail, gone[0].permanent) if gone else None

    def _halt_by_ends(self) -> Halt | None:
        """Each question stops at the first placement that lives, so few files are read however many placements there are."""
        spec = self._spec
        drivers = [placement for placement in spec.seats if placement.role in DRIVERS[spec.purpose]]
        if spec.purpose is not Purpose.DOCTOR:
            drivers = [
                placement for placement in drivers if placement.lends_to is None
            ]  # a node is lent until the job ends
            for role in Role:
                if end := self._loss_of(role):
                    return Halt(CAUSES[role], f"the {role} role failed: {end.failure}", end.permanent)
        return Halt() if drivers and all(map(self._end, drivers)) else None

    def _loss_of(self, role: Role) -> RankEnd | None:
        """Return the first failure, if all of the role's replicas or judges are lost.

        A replica is lost with any of its stages, and a judge with any node that is lent to it.
        """
        size = self._spec.setup.conditions.pipeline_parallel if role is Role.INFERENCE else 1
        units: dict[int, list[Placement]] = {}
        for placement in self._spec.seats:
            if placement.role is role:
                units.setdefault(
                    placement.rank // size if placement.lends_to is None else placement.lends_to, []
                ).append(placement)
        first = None
        for placements in units.values():
            if (failure := self._failure_among(placements)) is None:
                return None
            first = first or failure
        return first

    def _failure_among(self, placements: Iterable[Placement]) -> RankEnd | None:
        return next((end for end in map(self._end, placements) if end and end.failure), None)

    def _end(self, placement: Placement) -> RankEnd | None:
        if placement not in self._ends and (end := self._state.end(placement)):
            self._ends[placement] = end
        return self._ends.get(placement)


class _Demand:
    """A shared server ends itself once no wave has needed it for `serve_idle`."""

    def __init__(self, job: JobPaths, state: JobState, idle_s: float) -> None:
        self._job, self._state, self._idle_s = job, state, idle_s
        self._looks = Interval(min(idle_s / 10, CLIENTS_S))
        self._last_needed = time.monotonic()
        self._served: set[Path] = set()

    def has_ceased(self) -> bool:
        if not self._looks.has_passed():
            return False
        if self._had_a_client() or not self._state.paths.rank_files(Role.INFERENCE, "address"):
            self._last_needed = time.monotonic()
        return time.monotonic() - self._last_needed > self._idle_s

    def _had_a_client(self) -> bool:
        """Whether a wave needs the server, or has since the last look."""
        had_one = False
        for file in set(self._job.clients.glob("[!.]*")) - self._served:
            with suppress(OSError):  # a damaged file names no wave
                client = JobPaths(Path(os.fsdecode(file.read_bytes())))
                if client.settlement.exists():
                    self._served.add(file)
                    had_one = True
                elif client.spec.exists():
                    return True
        return had_one
