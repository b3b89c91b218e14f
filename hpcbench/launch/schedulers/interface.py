"""What hpcbench asks of a scheduler."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from hpcbench.core.paths import JobPaths
from hpcbench.core.settings import Operations
from hpcbench.runtime.allocation import Allocation
from hpcbench.store.jobs import Job, JobSpec, QueueLabel, Ticket


class JobAction(StrEnum):
    """What a job can be started to do. `hpcbench/launch/__main__.py` does each."""

    SUPERVISE = "supervise"  # run this node's roles
    HAND_OVER = "hand-over"  # after a wave, see to it that the run goes on
    TEND = "tend"  # be the run's steward
    PROBE = "probe"  # try for `doctor` whether a steward would work

    def command(self, folder: Path) -> list[str]:
        """Return the command that does this for a job's folder, or for a run's."""
        return [sys.executable, "-u", "-m", "hpcbench.launch", self.value, str(folder)]


@dataclass(frozen=True)
class SchedulerState:
    """What the scheduler says of one job."""

    active: bool  # it is queued or running
    word: str  # as Slurm spells it, such as PENDING
    reason: str = ""  # why it is pending
    moved: bool = False  # it was queued for a folder that the run has left


NEVER_QUEUED = SchedulerState(False, "NEVER_QUEUED")


class Scheduler(Protocol):
    """Runs jobs, each of which is `JobAction.SUPERVISE` once on every node, with the run's frozen code."""

    def label(self, job: JobPaths, operations: Operations) -> QueueLabel | None:
        """Return what finds the job again if its ticket is never written. It is stored before `submit` is called."""

    def is_beside(self, job: Job) -> bool:
        """Whether the job is on the machine or the cluster that this scheduler's new jobs go to."""

    def submit(self, job: JobPaths, spec: JobSpec, dependency: str | None) -> Ticket:
        """Queue the job, after a Slurm `dependency` if any. A refusal is a UserError with the scheduler's reason."""

    def states(self, jobs: Sequence[Job]) -> dict[Path, SchedulerState]:
        """Return each job's state, by its folder.

        A scheduler that does not answer is a UserError, and never a reason to call a job ended.
        """

    def cancel(self, jobs: Sequence[Job]) -> None:
        """Ask for the jobs to end, and do not wait for that."""

    def allocation(self, spec: JobSpec) -> Allocation:
        """Return what the job around this process was given. This is called inside the job, on each node."""
