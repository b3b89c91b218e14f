"""Jobs on this machine. Each is one supervisor process, which lives only as long as the command that started it."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from hpcbench.core.paths import JobPaths
from hpcbench.core.record import now_ms
from hpcbench.core.settings import Operations
from hpcbench.launch.schedulers.interface import NEVER_QUEUED, JobAction, SchedulerState
from hpcbench.runtime.allocation import Allocation
from hpcbench.runtime.state import SILENT_S, has_heartbeat, latest_state
from hpcbench.store.jobs import Job, JobSpec, Ticket, new_ticket

OWNER_VARIABLE = "SUBMITTED_BY_PID"
STARTING_S = 5  # for so long a new process may show no arguments


class LocalScheduler:
    """The `Scheduler` of the system `local`. A job's id is its supervisor's process id."""

    def label(self, job: JobPaths, operations: Operations) -> None:
        """A job needs no label, since it ends with the command that would have written its ticket."""

    def is_beside(self, job: Job) -> bool:
        return job.spec.setup.operations.executor == "local"

    def submit(self, job: JobPaths, spec: JobSpec, dependency: str | None) -> Ticket:
        from hpcbench.runtime.frozen import frozen_python  # it loads kernels, which `status` does not need

        variables = os.environ | frozen_python(job.run) | {OWNER_VARIABLE: str(os.getpid())}
        unnamed_log = job.node_log("starting", 0)
        # The supervisor inherits the mask, so a Ctrl-C waits until it has set its handlers and can clean up.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            with unnamed_log.open("ab") as log:
                command = JobAction.SUPERVISE.command(job.root)
                supervisor = subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            job_id = str(supervisor.pid)
            unnamed_log.rename(job.node_log(job_id, 0))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return new_ticket(job_id)

    def states(self, jobs: Sequence[Job]) -> dict[Path, SchedulerState]:
        return {job.paths.root: _state(job) for job in jobs}

    def cancel(self, jobs: Sequence[Job]) -> None:
        """There is nothing to do: a supervisor stops when it sees its job's `cancelled` file."""

    def allocation(self, spec: JobSpec) -> Allocation:
        owner = int(os.environ[OWNER_VARIABLE])
        limit = spec.setup.operations.time_limit
        return Allocation(
            job_id=str(os.getpid()),
            index=0,
            start=0,
            node=socket.gethostname(),
            deadline=time.time() + limit if limit else None,
            exclusive=False,
            abandoned=lambda: os.getppid() != owner,
        )


def _state(job: Job) -> SchedulerState:
    if job.ticket is None:
        return NEVER_QUEUED
    if _is_running(job.paths, job.ticket):
        return SchedulerState(True, "RUNNING")
    return SchedulerState(False, "ENDED")


def _is_running(job: JobPaths, ticket: Ticket) -> bool:
    """Look for the job's process. Of a job on another machine, only the heartbeat can be seen."""
    nodes = latest_state(job).nodes()
    if ticket.host == socket.gethostname():
        pids = {int(ticket.job_id), *(node.pid for node in nodes)}
        return any(_belongs_to(job, pid) for pid in pids)
    if nodes:
        return has_heartbeat(job)
    return now_ms() - ticket.ts_ms < 1000 * SILENT_S


def _belongs_to(job: JobPaths, pid: int) -> bool:
    """Process ids are reused, but only the job's own process has an argument that lies in the job's folder."""
    import psutil  # `status` needs it only while a job is open

    try:
        process = psutil.Process(pid)
        arguments = process.cmdline()
        if not arguments:
            return process.status() != psutil.STATUS_ZOMBIE and time.time() - process.create_time() < STARTING_S
    except psutil.Error:
        return False
    return any(Path(argument).is_relative_to(job.root) for argument in arguments)
