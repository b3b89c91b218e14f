"""Starting, finding and cancelling jobs, on Slurm or on this machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hpcbench.core.paths import JobPaths
from hpcbench.core.settings import Operations
from hpcbench.runtime.allocation import Allocation
from hpcbench.store.jobs import Job, JobSpec, QueueLabel, Ticket


@dataclass(frozen=True)
class SchedulerState:
    active: bool
    word: str  # as Slurm spells it
    reason: str = ""  # why it is pending
    moved: bool = False  # it was queued for a folder that the run has left


NEVER_QUEUED = SchedulerState(False, "NEVER_QUEUED")


class Scheduler(Protocol):
    def label(self, job: JobPaths, operations: Operations) -> QueueLabel | None:
        """Return what finds the job again if its ticket is never written."""

    def is_beside(self, job: Job) -> bool:
        """Whether the job is on the machine or the cluster that this executor's new jobs go to."""

    def submit(self, job: JobPaths, spec: JobSpec, dependency: str | None) -> Ticket:
        """Queue the job. A refusal is a UserError with the scheduler's reason."""

    def states(self, jobs: Sequence[Job]) -> dict[Path, SchedulerState]:
        """By job folder. A scheduler that does not answer is a UserError, never a reason to call a job ended."""

    def cancel(self, jobs: Sequence[Job]) -> None:
        """Ask for the jobs to end, and do not wait for that."""

    def allocation(self, spec: JobSpec) -> Allocation:
        """Called inside the job."""


def scheduler_for(operations: Operations) -> Scheduler:
    from hpcbench.launch.schedulers import local
    from hpcbench.launch.schedulers.slurm import scheduler as slurm

    return local.Local() if operations.executor == "local" else slurm.Slurm(operations)
