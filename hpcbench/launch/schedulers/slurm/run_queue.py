"""What one run has in Slurm's queue beside its open jobs: stewards, spare jobs and duplicates."""

import getpass
from collections.abc import Sequence
from pathlib import Path

from hpcbench.core.files import read_record
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.core.settings import Operations
from hpcbench.launch.schedulers.slurm.commands import chosen_cluster
from hpcbench.launch.schedulers.slurm.squeue import (
    QueueListing,
    QueueOwner,
    QueueRow,
    accounted_rows,
    owner_of,
    queue_rows,
)
from hpcbench.store.jobs import Job, JobReuse, Ticket


class RunQueue:
    """The queue at one moment, as it concerns one run. Without the run's `jobs` it knows only the stewards."""

    def __init__(self, run: RunPaths, operations: Operations, jobs: Sequence[Job] = ()) -> None:
        self._run = run
        self._jobs = jobs
        self._steward_ticket = read_record(run.steward_ticket, Ticket)
        owners = [owner_of(job) for job in jobs if not job.settlement]
        if self._steward_ticket:
            owners.append(QueueOwner(self._steward_ticket.cluster, self._steward_ticket.user))
        if not self._steward_ticket or operations.cluster:
            owners.append(QueueOwner(chosen_cluster(operations), getpass.getuser()))
        self.rows = queue_rows(owners)

    @property
    def stewards(self) -> list[QueueRow]:
        """The stewards that are queued or running, and can reach the run's folder."""
        return [row for row in self.rows if row.active and row.is_in(self._run.steward)]

    @property
    def pending_steward(self) -> QueueRow | None:
        return next((row for row in self.stewards if row.pending), None)

    @property
    def moved_stewards(self) -> list[QueueRow]:
        """The stewards that were queued before the run was moved."""
        elsewhere = [row for row in self.rows if row.active and not row.is_in(self._run.steward)]
        return [row for row in elsewhere if row.was_in(self._run.steward, None, self._steward_ticket)]

    @property
    def live(self) -> list[QueueRow]:
        """The run's jobs, of any kind, that run or will start by themselves."""
        able = [row for row in self.rows if row.active and not row.stuck]
        return [row for row in able if row.is_in(self._run.root / row.folder.name)]

    @property
    def finished_waves(self) -> list[QueueRow]:
        """The waves whose own work has ended, and that do the steward's now or are queued to."""
        return [row for row in self.live if self._has_handed_over(row)]

    @property
    def idle(self) -> list[QueueRow]:
        """The run's queued jobs that no open job is waiting for. One that was just requeued is still completing."""
        queued = QueueListing(row for row in self.rows if row.active and row.word != "RUNNING")
        open_jobs = [job for job in self._jobs if not job.settlement and not job.paths.handed_over.exists()]
        awaited = {queued.row_of(job) for job in open_jobs}
        of_run = dict.fromkeys(row for job in self._jobs for row in queued.rows_for(job))
        return [row for row in of_run if row not in awaited and (row.pending or self._has_handed_over(row))]

    @property
    def spares(self) -> list[QueueRow]:
        """The idle jobs that put themselves on hold for a later wave."""
        return [row for row in self.idle if self._has_handed_over(row)]

    def last_steward(self) -> QueueRow | None:
        """Return the row of the steward that was queued last, if Slurm remembers it."""
        ticket = self._steward_ticket
        if not ticket:
            return None
        rows = [row for row in self.rows if row.job_id == ticket.job_id] or accounted_rows([ticket])
        return next((row for row in rows if row.is_in(self._run.steward)), None)

    def _has_handed_over(self, row: QueueRow) -> bool:
        return current_job(self._run.job(row.folder.name).root).handed_over.exists()


def current_job(folder: Path) -> JobPaths:
    """Return the job that a Slurm job with this working folder is for. It is another once that has been reused."""
    first = JobPaths(folder)
    reuse = read_record(first.reused_for, JobReuse)
    return first.run.job(reuse.job) if reuse else first
