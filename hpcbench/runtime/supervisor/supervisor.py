"""A job's one task on each node. It starts that node's roles, restarts them, and ends them when the job is over."""

import contextlib
import errno
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.paths import JobPaths
from hpcbench.core.record import now_ms
from hpcbench.core.settings import Environment
from hpcbench.core.space import out_of_space, why_full
from hpcbench.core.terms import Cause, Engine, Role
from hpcbench.core.text import last_line
from hpcbench.judge.host.lanes import available_cpus
from hpcbench.runtime.allocation import Allocation
from hpcbench.runtime.environment.cache import harness_environment
from hpcbench.runtime.environment.wrapping import gpu_variables, python_of, wrap
from hpcbench.runtime.errors import USER_ERROR_EXIT
from hpcbench.runtime.frozen import frozen_python, require_frozen
from hpcbench.runtime.polling import Interval
from hpcbench.runtime.processes import describe_exit, end_groups, spawn, waking_on_signals
from hpcbench.runtime.state import HEARTBEAT_S, JobState, NodeRecord, RankEnd, RoleContext
from hpcbench.runtime.supervisor.cpus import divide_cpus
from hpcbench.runtime.supervisor.halting import DRIVERS, Halt, HaltWatch
from hpcbench.runtime.supervisor.scratch import Scratch
from hpcbench.store.jobs import JobSpec, Ticket, new_ticket

TICK_S = 0.25
GRACE_S = 3
SCRATCH_S = 2


def supervise(job: JobPaths, allocate: Callable[[JobSpec], Allocation]) -> None:
    """Run this node's part of the job to its end. `allocate` asks the job's scheduler what it has granted."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2):  # submitit would ignore SIGTERM
        signal.signal(number, lambda received, _: signals.append(received))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    require_frozen(job.run)
    spec = read_record(job.spec, JobSpec)
    if spec is None or job.settlement.exists():
        return
    allocation = allocate(spec)
    # Whoever queued this job may have died before recording its id, and another job may have taken its place.
    publish_once(job.ticket, new_ticket(allocation.job_id))
    if (ticket := read_record(job.ticket, Ticket)) and ticket.job_id == allocation.job_id:
        _Supervisor(job, spec, allocation, signals).run()


class _Supervisor:
    def __init__(self, job: JobPaths, spec: JobSpec, allocation: Allocation, signals: list[int]) -> None:
        self.job, self.spec, self.allocation = job, spec, allocation
        self.state = JobState(job.start(allocation.start))
        self.watch = HaltWatch(job, spec, allocation, signals)
        self.record = NodeRecord(node=allocation.node, pid=os.getpid(), started_ms=now_ms(), seen_ms=0)
        self.scratch = Scratch(spec.setup.operations.scratch, allocation.node)
        self.ranks: list[_Rank] = []

    def run(self) -> None:
        halt = Halt(Cause.NODE, "the supervisor failed")
        try:
            self._report()
            if self.allocation.start:  # the start before it may run on, on a node that Slurm has lost
                JobState(self.job.start(self.allocation.start - 1)).flag_ending()
            if mistake := self.scratch.why_misnamed():
                halt = Halt(Cause.NODE, mistake, permanent=True)
                return
            self.ranks = [_Rank(self.spec, context, self._why_unfit) for context in self._contexts(self.scratch.folder)]
            self._give_up(self.scratch.create(), list(Role))
            halt = self._tend_ranks()
        except UserError as error:
            halt = Halt(Cause.NODE, f"{self.allocation.node}: {error}")
        except OSError as error:
            halt = Halt(Cause.NODE, f"{self.allocation.node}: {error}")
            if not out_of_space(error):
                raise
            self._flag_out_of_space()
        finally:
            self._leave(halt)

    def _tend_ranks(self) -> Halt:
        heartbeats, scratch_checks = Interval(HEARTBEAT_S), Interval(SCRATCH_S)
        with waking_on_signals() as sleep:
            while (halt := self.watch.why_halt(ended := self._ended())) is None:
                if scratch_checks.has_passed():
                    self._check_scratch()
                for rank in self.ranks:
                    rank.tend()
                if heartbeats.has_passed():
                    self._report()
                if self._ended() == ended:
                    sleep(TICK_S)
        return halt

    def _ended(self) -> int:
        return sum(rank.ended for rank in self.ranks)

    def _check_scratch(self) -> None:
        """A server that has loaded its model may need no more room, and no failure of it counts against a model."""
        self._give_up(self.record.bad_scratch or self.scratch.why_unusable(), [Role.AGENT, Role.JUDGE])

    def _give_up(self, trouble: str | None, roles: Sequence[Role]) -> None:
        """End these roles' ranks here, if the scratch has trouble. The job goes on where other nodes hold the roles."""
        if trouble is None:
            return
        if trouble != self.record.bad_scratch:
            self._report(bad_scratch=trouble)
        for role in roles:
            for rank in self.ranks:
                if rank.context.placement.role is role:
                    rank.give_up(trouble)

    def _why_unfit(self, failed: bool) -> str | None:
        """Return what is wrong with the scratch, when a rank has exited. Raises OSError if the run's folder is full."""
        if failed and why_full(self.job.root):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.job.root))
        self._check_scratch()
        return self.record.bad_scratch

    def _leave(self, halt: Halt) -> None:
        self.state.flag_ending()
        for roles in ([Role.AGENT], [Role.JUDGE, Role.INFERENCE]):  # agents first, or they would record an outage
            end_groups((r.process for r in self.ranks if r.process and r.context.placement.role in roles), GRACE_S)
        self.scratch.remove()
        try:
            self._report(ended=True, **vars(halt))
        except OSError as error:
            if not out_of_space(error):
                raise
            self._flag_out_of_space()

    def _flag_out_of_space(self) -> None:
        """Another name for an existing file needs no block and no inode."""
        with contextlib.suppress(OSError):
            os.link(self.job.spec, self.state.paths.out_of_space)

    def _report(self, **changes: object) -> None:
        self.record = self.record.model_copy(update={"seen_ms": now_ms(), **changes})
        publish(self.state.paths.node(self.allocation.index), self.record)

    def _contexts(self, scratch: Path) -> list[RoleContext]:
        allocation, setup = self.allocation, self.spec.setup
        placements = [placement for placement in self.spec.seats if placement.node == allocation.index]
        cpus, judge_apart = divide_cpus(placements, available_cpus(), setup.conditions.threads, allocation.exclusive)
        return [
            RoleContext(
                folder=self.job.root,
                start=allocation.start,
                placement=placement,
                job_id=allocation.job_id,
                node=allocation.node,
                bind=allocation.bind,
                host=allocation.host,
                deadline=allocation.deadline,
                scratch=scratch / f"{placement.role}-{placement.rank}",
                cpus=tuple(cpus[placement]),
                exclusive=allocation.exclusive and judge_apart,
                gpu_variables=gpu_variables(placement.gpus, setup.operations, os.environ),
            )
            for placement in placements
        ]


class _Rank:
    """One placement's process, over its restarts."""

    def __init__(self, spec: JobSpec, context: RoleContext, why_unfit: Callable[[bool], str | None]) -> None:
        """`why_unfit` is told whether the process failed, and says why the node may be the cause."""
        self.spec, self.context, self.why_unfit = spec, context, why_unfit
        self.process: subprocess.Popen[bytes] | None = None
        self.restarts = 0
        self.ended = False
        self.log = context.job.log(context.placement.role, context.placement.rank)

    def tend(self) -> None:
        if self.process is None and not self.ended:
            try:
                self._start()
            except OSError:
                if not (trouble := self.why_unfit(True)):
                    raise
                self.give_up(trouble)
        elif self.process and (code := self.process.poll()) is not None:
            end_groups([self.process], 0)
            self.process = None  # it starts again on the next tick, unless the job is ending by then
            self._exited(code)

    def give_up(self, failure: str) -> None:
        if self.ended:
            return
        self.context.file("address").unlink(missing_ok=True)
        self.context.file("lent").unlink(missing_ok=True)
        if self.process:
            end_groups([self.process], GRACE_S)
            self.process = None
        self._end(RankEnd(failure=failure))

    def _start(self) -> None:
        context, setup = self.context, self.spec.setup
        context.scratch.mkdir(exist_ok=True)
        context.file("failure").unlink(missing_ok=True)
        # The inference role itself stays outside its environment, which is for the server and needs no hpcbench.
        environment = (
            Environment()
            if context.placement.role is Role.INFERENCE
            else setup.conditions.environment(context.placement.role)
        )
        command = [python_of(environment), "-m", "hpcbench.runtime.roles", context.model_dump_json()]
        binds = [Path(self.spec.server).parent] if self.spec.server else []
        binds += filter(None, [harness_environment(setup)])
        command = wrap(command, environment, setup.operations, context, frozen_python(context.job.run), binds)
        with self.log.open("ab") as log:
            self.process = spawn(command, context.cpus, stdout=log, cwd=context.scratch, start_new_session=True)

    def _exited(self, code: int) -> None:
        context = self.context
        checks_endpoint = (
            context.placement.role is Role.INFERENCE and self.spec.setup.conditions.engine is Engine.ENDPOINT
        )
        is_done = code == 0 and (context.placement.role in DRIVERS[self.spec.purpose] or checks_endpoint)
        if trouble := self.why_unfit(not is_done):  # whatever the role said, it was no mistake in the settings
            self.give_up(trouble)
            return
        if is_done:
            self._end(RankEnd())
            return
        context.file("address").unlink(missing_ok=True)
        context.file("lent").unlink(missing_ok=True)
        said = read_record(context.file("failure"), RankEnd)
        failure = said.failure if said else f"it {describe_exit(code)}" + (f": {self._last_line()}" if code > 0 else "")
        print(f"{context.placement.role} rank {context.placement.rank}: {failure}", flush=True)
        if code != USER_ERROR_EXIT and self.restarts < self.spec.setup.operations.role_restarts:
            self.restarts += 1
        else:
            self._end(RankEnd(failure=failure, permanent=code == USER_ERROR_EXIT))

    def _end(self, end: RankEnd) -> None:
        self.ended = True
        publish(self.context.file("end"), end)

    def _last_line(self) -> str:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 400))
            return last_line(log.read())
