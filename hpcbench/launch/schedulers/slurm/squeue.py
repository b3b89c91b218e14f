"""Reading Slurm's queue, and telling which of its rows belong to a job of ours.

A job is known by the folder that it was queued in. That is recorded before sbatch is called, and both squeue and
sacct report it. Slurm's own number is recycled, differs between clusters, and is lost if the caller of sbatch dies.
"""

import getpass
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from hpcbench.core.paths import RunPaths
from hpcbench.launch.schedulers.slurm.commands import SchedulerError, local_cluster, slurm
from hpcbench.store.jobs import Job, QueueLabel, Ticket

# Any other state, known or not, may still run. REQUEUED and SUSPENDED are among those.
ENDED = frozenset(
    ("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT")
)
# A job that is pending for one of these reasons does not start until someone changes it.
STUCK = re.compile(
    r"^(QOS|Assoc)Min|PerJob|^Partition(Config|NodeLimit|TimeLimit)|^Invalid|NotAllowed|not.permitted|BadConstraints"
    r"|NeverSatisfied|held",
    re.IGNORECASE,
)
FORMAT = "%i|%T|%r|%Z"  # the id, the state, the reason and the working folder
HEADING = re.compile(r"^CLUSTER: (\S+)$", re.MULTILINE)
ROW = re.compile(r"^\s*(\d+)\|(\w+)[^|\n]*\|([^|\n]*)\|(.+)$", re.MULTILINE)  # sacct says "CANCELLED by 0"


class QueueOwner(NamedTuple):
    """Whose queue holds a job."""

    cluster: str | None  # None: this one
    user: str


@dataclass(frozen=True)
class QueueRow:
    """One job, as squeue or sacct lists it."""

    job_id: str
    word: str  # its state, such as PENDING
    reason: str
    folder: Path
    cluster: str | None

    @property
    def active(self) -> bool:
        return self.word not in ENDED

    @property
    def pending(self) -> bool:
        return self.word == "PENDING"

    @property
    def stuck(self) -> bool:
        """Whether the job will stay pending until someone changes it."""
        return self.pending and bool(STUCK.search(self.reason))

    def is_in(self, folder: Path) -> bool:
        """Whether the job works in this folder, by any path to it."""
        if self.folder.name != folder.name:
            return False
        return self.folder == folder or os.path.realpath(self.folder) == os.path.realpath(folder)

    def was_in(self, folder: Path, label: QueueLabel | None, ticket: Ticket | None) -> bool:
        """Whether the job was queued for this folder before its run was moved.

        If the run is still at the old place, `folder` is in a copy, and a copy has no jobs.
        """
        if label:
            is_named = str(self.folder) == label.folder
        else:
            is_named = ticket is not None and self.job_id == ticket.job_id and self.folder.name == folder.name
        return is_named and not os.access(RunPaths(self.folder.parent).code, os.F_OK)


class QueueListing:
    """Rows of squeue or sacct, in which to look up many jobs."""

    def __init__(self, rows: Iterable[QueueRow]) -> None:
        self._by_folder_name: dict[str, list[QueueRow]] = defaultdict(list)
        for row in rows:
            self._by_folder_name[row.folder.name].append(row)

    def rows_for(self, job: Job) -> list[QueueRow]:
        """Return each row that was queued for the job. There are two if an sbatch outlived its killed `submit`."""
        folder = working_folder(job)
        rows = self._by_folder_name[folder.name]
        return [row for row in rows if row.is_in(folder) or row.was_in(folder, job.spec.label, job.ticket)]

    def row_of(self, job: Job) -> QueueRow | None:
        """Return the row on the job's ticket. A job with none has not started, so only an active row can be its own."""
        rows = self.rows_for(job)
        if job.ticket:
            return next((row for row in rows if row.job_id == job.ticket.job_id), None)
        return next((row for row in rows if row.active), None)


def working_folder(job: Job) -> Path:
    """Return the folder that Slurm knows the job by. It is an earlier job's, if that job was requeued for this one."""
    label = job.spec.label
    return job.paths.root.with_name(Path(label.folder).name) if label else job.paths.root


def owner_of(job: Job) -> QueueOwner:
    """Return whose queue holds the job. The ticket knows the cluster best, since a site's wrapper may choose it."""
    label = job.spec.label
    ticket = job.ticket
    cluster = label.cluster if label else None
    if ticket and ticket.cluster:
        cluster = ticket.cluster
    record = label or ticket
    return QueueOwner(cluster, record.user if record else getpass.getuser())


def queue_rows(owners: Iterable[QueueOwner]) -> list[QueueRow]:
    """List these owners' jobs, with one call of squeue for each cluster."""
    users: dict[str | None, set[str]] = defaultdict(set)
    for owner in owners:
        users[owner.cluster or local_cluster()].add(owner.user)
    rows = []
    for cluster, names in users.items():
        options = ("--noheader", "--all", "--states=all", f"--user={','.join(sorted(names))}", f"--format={FORMAT}")
        rows += _parse(slurm("squeue", *options, cluster=cluster), cluster)
    return rows


def my_queue_rows(cluster: str | None = None) -> list[QueueRow]:
    """List this user's jobs."""
    return queue_rows([QueueOwner(cluster, getpass.getuser())])


def find_cluster(folder: Path) -> str | None:
    """Return which of the site's clusters has an active job in this folder. A wrapper may choose one and not say so."""
    try:
        printed = slurm("squeue", "--all", f"--user={getpass.getuser()}", f"--format={FORMAT}", cluster="all")
    except SchedulerError:  # without slurmdbd a site has one cluster
        return None
    _, *sections = HEADING.split(printed)  # a cluster's name, its rows, the next name, and so on
    for cluster, rows in zip(sections[::2], sections[1::2], strict=True):
        if any(row.active and row.is_in(folder) for row in _parse(rows, cluster)):
            return cluster
    return None


def accounted_rows(tickets: Iterable[Ticket]) -> list[QueueRow]:
    """List what sacct knows of these jobs. Without accounting that is nothing, and a job's own records tell its end."""
    by_cluster: dict[str | None, list[Ticket]] = defaultdict(list)
    for ticket in tickets:
        by_cluster[ticket.cluster].append(ticket)
    rows = []
    for cluster, asked in by_cluster.items():
        since = datetime.fromtimestamp(min(ticket.ts_ms for ticket in asked) / 1000) - timedelta(days=1)
        options = [
            *("--noheader", "--parsable2", "--allocations", "--format=JobID,State,Reason,WorkDir"),
            f"--jobs={','.join(ticket.job_id for ticket in asked)}",
            f"--user={','.join({ticket.user for ticket in asked})}",
            f"--starttime={since:%Y-%m-%d}",
        ]
        with suppress(SchedulerError):
            rows += _parse(slurm("sacct", *options, cluster=cluster), cluster)
    return rows


def cancel_rows(rows: Iterable[QueueRow]) -> None:
    """Cancel these jobs, with one call of scancel for each cluster."""
    ids_by_cluster: dict[str | None, list[str]] = defaultdict(list)
    for row in rows:
        ids_by_cluster[row.cluster].append(row.job_id)
    for cluster, ids in ids_by_cluster.items():
        slurm("scancel", *ids, cluster=cluster)


def _parse(text: str, cluster: str | None) -> list[QueueRow]:
    """Return the rows in the text. Its other lines are a wrapper's banner, or the heading that --clusters adds."""
    return [QueueRow(job_id, word, reason, Path(folder), cluster) for job_id, word, reason, folder in ROW.findall(text)]
