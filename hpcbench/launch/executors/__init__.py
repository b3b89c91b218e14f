"""Starting, finding and cancelling jobs, on Slurm or on this machine. Both go through submitit."""

import getpass
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hpcbench.core.paths import JobPaths
from hpcbench.core.settings import Operations
from hpcbench.store.jobs import JobSpec, Ticket


@dataclass(frozen=True)
class State:
    active: bool
    word: str  # as Slurm spells it
    reason: str = ""  # why it is pending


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
    def submit(self, job: JobPaths, spec: JobSpec, dependency: str | None) -> str:
        """Returns the job's id. A refusal is a UserError with the scheduler's reason."""

    def states(self, tickets: Mapping[Path, Ticket]) -> dict[Path, State]:
        """By job folder. A scheduler that does not answer is a UserError, never a reason to call a job ended."""

    def cancel(self, tickets: Mapping[Path, Ticket]) -> None: ...

    def allocation(self, spec: JobSpec) -> Allocation:
        """Called inside the job."""


def new_ticket(job_id: str) -> Ticket:
    return Ticket(job_id=job_id, user=getpass.getuser(), host=socket.gethostname())


def executor_for(operations: Operations) -> Executor:
    from hpcbench.launch.executors import local, slurm

    return local.Local() if operations.executor == "local" else slurm.Slurm()
