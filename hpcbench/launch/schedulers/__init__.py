"""Starting, finding and cancelling jobs, on Slurm or on this machine."""

import getpass
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hpcbench.core.paths import JobPaths
from hpcbench.core.settings import Operations
from hpcbench.store.jobs import Job, JobSpec, Label, Ticket


@dataclass(frozen=True)
class State:
    active: bool
    word: str  # as Slurm spells it
    reason: str = ""  # why it is pending
    moved: bool = False  # it was queued for a folder that the run has left


NEVER_QUEUED = State(False, "NEVER_QUEUED")


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """What a running job can learn about itself and this node."""

    job_id: str
    index: int  # of this node in the job
    start: int  # 0, and one more after each requeue
    node: str
    bind: str = "127.0.0.1"
    host: str = "127.0.0.1"
    deadline: float | None
    exclusive: bool
    abandoned: Callable[[], bool] = lambda: False


class Executor(Protocol):
    def label(self, job: JobPaths, operations: Operations) -> Label | None:
        """Return what finds the job again if its ticket is never written."""

    def is_beside(self, job: Job) -> bool:
        """Whether the job is on the machine or the cluster that this executor's new jobs go to."""

    def submit(self, job: JobPaths, spec: JobSpec, dependency: str | None) -> Ticket:
        """Queue the job. A refusal is a UserError with the scheduler's reason."""

    def states(self, jobs: Sequence[Job]) -> dict[Path, State]:
        """By job folder. A scheduler that does not answer is a UserError, never a reason to call a job ended."""

    def cancel(self, jobs: Sequence[Job]) -> None:
        """Ask for the jobs to end, and do not wait for that."""

    def allocation(self, spec: JobSpec) -> Allocation:
        """Called inside the job."""


def new_ticket(job_id: str, cluster: str | None = None) -> Ticket:
    return Ticket(job_id=job_id, user=getpass.getuser(), host=socket.gethostname(), cluster=cluster)


def executor_for(operations: Operations) -> Executor:
    from hpcbench.launch.schedulers import local, slurm

    return local.Local() if operations.executor == "local" else slurm.Slurm(operations)
