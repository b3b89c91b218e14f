"""A job's one task on each node. It starts that node's roles, restarts them, and ends them when the job is over."""

import contextlib
import errno
import os
import signal
from collections.abc import Callable, Sequence

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.paths import JobPaths
from hpcbench.core.record import now_ms
from hpcbench.core.space import out_of_space, why_full
from hpcbench.core.terms import Cause, Role
from hpcbench.judge.host.lanes import available_cpus
from hpcbench.runtime.allocation import Allocation
from hpcbench.runtime.environment.gpus import gpu_variables
from hpcbench.runtime.frozen import require_frozen
from hpcbench.runtime.polling import Interval
from hpcbench.runtime.processes import end_groups, waking_on_signals
from hpcbench.runtime.state import HEARTBEAT_S, JobState, NodeRecord, RoleContext
from hpcbench.runtime.supervisor.cpus import divide_cpus
from hpcbench.runtime.supervisor.halting import Halt, HaltWatch
from hpcbench.runtime.supervisor.rank import GRACE_S, RankProcess
from hpcbench.runtime.supervisor.scratch import Scratch
from hpcbench.store.jobs import JobSpec, Ticket, new_ticket

TICK_S = 0.25
SCRATCH_CHECK_S = 2
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2)


def supervise(job: JobPaths, allocate: Callable[[JobSpec], Allocation]) -> None:
    """Run this node's part of the job to its end. `allocate` asks the job's scheduler what it has granted."""
    signals = _collect_signals()
    require_frozen(job.run)
    spec = read_record(job.spec, JobSpec)
    if spec is None or job.settlement.exists():
        return
    allocation = allocate(spec)
    # Whoever queued this job may have died before recording its id, and another job may have taken its place.
    publish_once(job.ticket, new_ticket(allocation.job_id))
    ticket = read_record(job.ticket, Ticket)
    if ticket and ticket.job_id == allocation.job_id:
        _Supervisor(job, spec, allocation, signals).run()


def _collect_signals() -> list[int]:
    """Return a list that gains each signal to stop. Whoever started this process may have blocked or ignored some."""
    signals: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    return signals


class _Supervisor:
    def __init__(self, job: JobPaths, spec: JobSpec, allocation: Allocation, signals: list[int]) -> None:
        self._job = job
        self._spec = spec
        self._allocation = allocation
        self._state = JobState(job.start(allocation.start))
        self._watch = HaltWatch(job, spec, allocation, signals)
        self._record = NodeRecord(node=allocation.node, pid=os.getpid(), started_ms=now_ms(), seen_ms=0)
        self._scratch = Scratch(spec.setup.operations.scratch, allocation.node)
        self._ranks: list[RankProcess] = []

    def run(self) -> None:
        """Run the node's ranks. However that ends, stop them and record why."""
        halt = Halt(Cause.NODE, "the supervisor failed")
        try:
            halt = self._run_ranks()
        except UserError as error:
            halt = Halt(Cause.NODE, f"{self._allocation.node}: {error}")
        except OSError as error:
            halt = Halt(Cause.NODE, f"{self._allocation.node}: {error}")
            if not out_of_space(error):
                raise
            self._flag_out_of_space()
        finally:
            self._shut_down(halt)

    def _run_ranks(self) -> Halt:
        self._report()
        if self._allocation.start:  # the start before it may run on, on a node that Slurm has lost
            JobState(self._job.start(self._allocation.start - 1)).flag_ending()
        if mistake := self._scratch.why_misnamed():
            return Halt(Cause.NODE, mistake, permanent=True)
        self._ranks = [RankProcess(self._spec, context, self._check_disks) for context in self._contexts()]
        if trouble := self._scratch.create():
            self._give_up(trouble, list(Role))
        return self._poll_until_halt()

    def _poll_until_halt(self) -> Halt:
        heartbeats = Interval(HEARTBEAT_S)
        scratch_checks = Interval(SCRATCH_CHECK_S)
        with waking_on_signals() as sleep:
            while True:
                ended = self._count_ended()
                if halt := self._watch.why_halt(ended):
                    return halt
                if scratch_checks.has_passed():
                    self._check_scratch()
                for rank in self._ranks:
                    rank.poll()
                if heartbeats.has_passed():
                    self._report()
                if self._count_ended() == ended:  # otherwise the job may be over, so look at once
                    sleep(TICK_S)

    def _count_ended(self) -> int:
        return sum(rank.ended for rank in self._ranks)

    def _check_scratch(self) -> None:
        """Give up this node's agents and judges if its scratch is full, or has been.

        A server stays: once it has loaded it may need no more room, and no failure of it counts against a model.
        """
        trouble = self._record.bad_scratch or self._scratch.why_unusable()
        if trouble:
            self._give_up(trouble, [Role.AGENT, Role.JUDGE])

    def _give_up(self, scratch_trouble: str, roles: Sequence[Role]) -> None:
        """End these roles' ranks here, in this order. The job goes on if other nodes hold the roles too."""
        if scratch_trouble != self._record.bad_scratch:
            self._report(bad_scratch=scratch_trouble)
        for role in roles:
            for rank in self._ranks:
                if rank.role is role:
                    rank.give_up(scratch_trouble)

    def _check_disks(self, *, has_failed: bool) -> str | None:
        """Implement the ranks' DiskCheck."""
        if has_failed and why_full(self._job.root):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._job.root))
        self._check_scratch()
        return self._record.bad_scratch

    def _shut_down(self, halt: Halt) -> None:
        self._state.flag_ending()
        for roles in ([Role.AGENT], [Role.JUDGE, Role.INFERENCE]):  # agents first, or they would record an outage
            processes = [rank.process for rank in self._ranks if rank.process and rank.role in roles]
            end_groups(processes, GRACE_S)
        self._scratch.remove()
        try:
            self._report(ended=True, cause=halt.cause, detail=halt.detail, permanent=halt.permanent)
        except OSError as error:
            if not out_of_space(error):
                raise
            self._flag_out_of_space()

    def _flag_out_of_space(self) -> None:
        """Record that the run's folder is full. The flag is a hard link, which needs no block and no inode."""
        with contextlib.suppress(OSError):
            os.link(self._job.spec, self._state.paths.out_of_space)

    def _report(self, **changes: object) -> None:
        """Publish the node's record with these changes. That is also its heartbeat."""
        self._record = self._record.model_copy(update={"seen_ms": now_ms(), **changes})
        publish(self._state.paths.node(self._allocation.index), self._record)

    def _contexts(self) -> list[RoleContext]:
        """Return what to tell each rank that is placed on this node."""
        allocation = self._allocation
        setup = self._spec.setup
        placements = [placement for placement in self._spec.seats if placement.node == allocation.index]
        cpus, roles_apart = divide_cpus(placements, available_cpus(), setup.conditions.threads, allocation.exclusive)
        return [
            RoleContext(
                folder=self._job.root,
                start=allocation.start,
                placement=placement,
                job_id=allocation.job_id,
                node=allocation.node,
                bind=allocation.bind,
                host=allocation.host,
                deadline=allocation.deadline,
                scratch=self._scratch.folder / f"{placement.role}-{placement.rank}",
                cpus=tuple(cpus[placement]),
                exclusive=allocation.exclusive and roles_apart,
                gpu_variables=gpu_variables(placement.gpus, setup.operations, os.environ),
            )
            for placement in placements
        ]
