"""Jobs on this machine. Each lives only as long as the command that started it."""

import os
import shlex
import signal
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from hpcbench.core.paths import JobPaths
from hpcbench.core.record import now_ms
from hpcbench.core.settings import Operations
from hpcbench.launch.schedulers import NEVER_QUEUED, SchedulerState
from hpcbench.runtime.allocation import Allocation
from hpcbench.runtime.state import SILENT_S, has_heartbeat, latest_state
from hpcbench.store.jobs import Job, JobSpec, Ticket, new_ticket

OWNER_VARIABLE = "SUBMITTED_BY_PID"
NO_TIMEOUT_MIN = 10**7  # the supervisor keeps the time limit itself


class Local:
    def label(self, job: JobPaths, operations: Operations) -> None:
        """It needs none, since it ends with the command that would have written its ticket."""

    def is_beside(self, job: Job) -> bool:
        return job.spec.setup.operations.executor == "local"

    def submit(self, job: JobPaths, spec: JobSpec, dependency: str | None) -> Ticket:
        import submitit

        from hpcbench.launch.job_start import supervise
        from hpcbench.runtime.frozen import frozen_python

        variables = frozen_python(job.run) | {OWNER_VARIABLE: str(os.getpid())}
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES")  # submitit blanks it
        python = ["env", *(["-u", "CUDA_VISIBLE_DEVICES"] if gpus is None else [f"CUDA_VISIBLE_DEVICES={gpus}"])]
        python += [*(f"{name}={value}" for name, value in variables.items()), sys.executable]
        executor = submitit.LocalExecutor(job.logs, python=shlex.join(python))
        executor.update_parameters(timeout_min=NO_TIMEOUT_MIN, stderr_to_stdout=True)
        # submitit's controller inherits the mask. On Ctrl-C it would SIGKILL the supervisor before that had cleaned up.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return new_ticket(executor.submit(supervise, str(job.root)).job_id)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def states(self, jobs: Sequence[Job]) -> dict[Path, SchedulerState]:
        return {job.paths.root: _state(job) for job in jobs}

    def cancel(self, jobs: Sequence[Job]) -> None:
        """Nothing to do: a supervisor stops when it sees its job's `cancelled` file."""

    def allocation(self, spec: JobSpec) -> Allocation:
        import psutil

        owner, limit = int(os.environ[OWNER_VARIABLE]), spec.setup.operations.time_limit
        job_id = os.environ["SUBMITIT_LOCAL_JOB_ID"]

        def abandoned() -> bool:
            try:
                return os.getppid() != int(job_id) or psutil.Process(int(job_id)).ppid() != owner
            except psutil.Error:
                return True

        return Allocation(
            job_id=job_id,
            index=0,
            start=0,
            node=socket.gethostname(),
            deadline=limit and time.time() + limit,
            exclusive=False,
            abandoned=abandoned,
        )


def _state(job: Job) -> SchedulerState:
    if job.ticket is None:
        return NEVER_QUEUED
    return SchedulerState(True, "RUNNING") if _is_running(job.paths, job.ticket) else SchedulerState(False, "ENDED")


def _is_running(job: JobPaths, ticket: Ticket) -> bool:
    nodes = latest_state(job).nodes()
    if ticket.host != socket.gethostname():
        return has_heartbeat(job) if nodes else now_ms() - ticket.ts_ms < 1000 * SILENT_S
    return any(_belongs_to(job, pid) for pid in (int(ticket.job_id), *(node.pid for node in nodes)))


def _belongs_to(job: JobPaths, pid: int) -> bool:
    """Process ids are reused, but only this job's controller and supervisor have its folder as an argument."""
    import psutil  # `status` needs it only while a job is open

    try:
        process = psutil.Process(pid)
        arguments = process.cmdline()
        starting = (
            not arguments and process.status() != psutil.STATUS_ZOMBIE and time.time() - process.create_time() < 5
        )
    except psutil.Error:
        return False
    return starting or str(job.logs) in arguments
