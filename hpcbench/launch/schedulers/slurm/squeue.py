"""Reading Slurm's queue, and telling which of its rows are a job of ours.

A job's id of ours is the folder that it was queued in. That is recorded before sbatch is called, and both squeue and
sacct report it. Slurm's own number is recycled, differs between clusters, and is lost if the caller of sbatch dies.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from hpcbench.core.paths import RunPaths
from hpcbench.launch.schedulers.slurm.commands import SchedulerError, local_cluster, slurm
from hpcbench.store.jobs import QueueLabel, Ticket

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
FORMAT = "%i|%T|%r|%Z"
HEADING = re.compile(r"^CLUSTER: (\S+)$", re.MULTILINE)
ROW = re.compile(r"^\s*(\d+)\|(\w+)[^|\n]*\|([^|\n]*)\|(.+)$", re.MULTILINE)  # sacct says "CANCELLED by 0"


@dataclass(frozen=True)
class QueueRow:
    job_id: str
    word: str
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
        return self.pending and bool(STUCK.search(self.reason))

    def is_in(self, folder: Path) -> bool:
        """Whether the job works in this folder, by any path to it."""
        if self.folder.name != folder.name:
            return False
        return self.folder == folder or os.path.realpath(self.folder) == os.path.realpath(folder)

    def was_in(self, folder: Path, label: QueueLabel | None, ticket: Ticket | None) -> bool:
        """Whether the job was queued for this folder before its run was moved. A copy of a run has no jobs."""
        if label:
            named = str(self.folder) == label.folder
        else:
            named = ticket is not None and (self.job_id, self.folder.name) == (ticket.job_id, folder.name)
        return named and not os.access(RunPaths(self.folder.parent).code, os.F_OK)


def queue_rows(owners: Iterable[tuple[str | None, str]]) -> list[QueueRow]:
    """List the jobs of these (cluster, user) pairs, with one call for each cluster. None is this cluster."""
    users: dict[str | None, set[str]] = {}
    for cluster, user in owners:
        users.setdefault(cluster or local_cluster(), set()).add(user)
    rows = []
    for cluster, names in users.items():
        options = ("--noheader", "--all", "--states=all", f"--user={','.join(sorted(names))}", f"--format={FORMAT}")
        rows += _parse(slurm("squeue", *options, cluster=cluster), cluster)
    return rows


def find_cluster(folder: Path, user: str) -> str | None:
    """Return which of the site's clusters has an active job in this folder. A wrapper may choose one and not say so."""
    try:
        printed = slurm("squeue", "--all", f"--user={user}", f"--format={FORMAT}", cluster="all")
    except SchedulerError:  # without slurmdbd a site has one cluster
        return None
    _, *sections = HEADING.split(printed)
    for cluster, rows in zip(sections[::2], sections[1::2], strict=True):
        if any(row.active and row.is_in(folder) for row in _parse(rows, cluster)):
            return cluster
    return None


def accounted_rows(tickets: Iterable[Ticket]) -> list[QueueRow]:
    """List what sacct knows of these jobs. Without accounting that is nothing, and a job's own records tell its end."""
    by_cluster: dict[str | None, list[Ticket]] = {}
    for ticket in tickets:
        by_cluster.setdefault(ticket.cluster, []).append(ticket)
    rows = []
    for cluster, asked in by_cluster.items():
        since = datetime.fromtimestamp(min(ticket.ts_ms for ticket in asked) / 1000) - timedelta(days=1)
        options = [
            *("--noheader", "--parsable2", "--allocations", "--format=JobID,State,Reason,WorkDir"),
            f"--jobs={','.join(ticket.job_id for ticket in asked)}",
            f"--user={','.join({ticket.user for ticket in asked})}",
            f"--starttime={since:%Y-%m-%d}",
        ]
        try:
            rows += _parse(slurm("sacct", *options, cluster=cluster), cluster)
        except SchedulerError:
            continue
    return rows


def cancel_rows(rows: Iterable[QueueRow]) -> None:
    ids: dict[str | None, list[str]] = {}
    for row in rows:
        ids.setdefault(row.cluster, []).append(row.job_id)
    for cluster, each in ids.items():
        slurm("scancel", *each, cluster=cluster)


def _parse(text: str, cluster: str | None) -> list[QueueRow]:
    """Other lines are a wrapper's banner, or the heading that --clusters adds."""
    return [QueueRow(job_id, word, reason, Path(folder), cluster) for job_id, word, reason, folder in ROW.findall(text)]
