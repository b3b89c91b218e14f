"""Jobs on Slurm. Their state comes from one squeue call, and from sacct where the cluster has it."""

import contextlib
import getpass
import os
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_record
from hpcbench.core.paths import JobPaths
from hpcbench.core.settings import Operations
from hpcbench.core.units import parse_duration
from hpcbench.launch.schedulers import NEVER_QUEUED, SchedulerState
from hpcbench.launch.schedulers.slurm.commands import chosen_cluster, slurm
from hpcbench.launch.schedulers.slurm.squeue import QueueRow, accounted_rows, cancel_rows, queue_rows
from hpcbench.runtime.allocation import Allocation
from hpcbench.runtime.state import has_heartbeat
from hpcbench.store.jobs import HandOver, Job, JobSpec, Purpose, QueueLabel, Ticket


class Slurm:
    def __init__(self, operations: Operations) -> None:
        self._operations = operations

    def label(self, job: JobPaths, operations: Operations) -> QueueLabel:
        return QueueLabel(folder=str(job.root), user=getpass.getuser(), cluster=chosen_cluster(operations))

    def is_beside(self, job: Job) -> bool:
        if job.spec.setup.operations.executor != "slurm":
            return False
        cluster, _ = owner_of(job)
        return cluster is None or cluster == chosen_cluster(self._operations)

    def submit(self, job: JobPaths, spec: JobSpec, dependency: str | None) -> Ticket:
        from hpcbench.launch.schedulers.slurm.sbatch import job_script

        script, cluster = job_script(job, spec, dependency), spec.label.cluster if spec.label else None
        if spec.avoid_nodes and script.refusal(cluster):  # too few other nodes may be left
            anywhere = job_script(job, spec.model_copy(update={"avoid_nodes": ()}), dependency)
            script = script if anywhere.refusal(cluster) else anywhere
        return script.queue(cluster)

    def states(self, jobs: Sequence[Job]) -> dict[Path, SchedulerState]:
        queued = Listing(queue_rows(map(owner_of, jobs)))
        found = {job.paths.root: queued.row_of(job) for job in jobs}
        forgotten = [job for job in jobs if not found[job.paths.root]]
        # An id that sacct still calls active is stale, unless squeue hides the job. Its heartbeat tells which.
        tickets = [job.ticket for job in forgotten if job.ticket]
        accounted = Listing(row for row in accounted_rows(tickets) if not row.active)
        found |= {job.paths.root: accounted.row_of(job) for job in forgotten}
        return {job.paths.root: _state(job, found[job.paths.root]) for job in jobs}

    def cancel(self, jobs: Sequence[Job]) -> None:
        active = Listing(row for row in queue_rows(map(owner_of, jobs)) if row.active)
        cancel_rows({row for job in jobs for row in active.rows_for(job)})

    def allocation(self, spec: JobSpec) -> Allocation:
        job_id, node = os.environ["SLURM_JOB_ID"], os.environ["SLURMD_NODENAME"]  # nodes may share a host name
        host = _node_address(node) if spec.nodes > 1 or spec.purpose is Purpose.SERVE else "127.0.0.1"
        return Allocation(
            job_id=job_id,
            index=int(os.environ["SLURM_PROCID"]),
            start=restart_count() - (spec.label.restarts if spec.label else 0),
            node=node,
            bind=host if host.startswith("127.") else "0.0.0.0",
            host=host,
            deadline=time.time() + (_seconds_left(job_id) or spec.setup.operations.time_limit or 0),
            exclusive=spec.setup.operations.exclusive,
        )


def restart_count() -> int:
    """Return how often the Slurm job around this process has been requeued."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


def owner_of(job: Job) -> tuple[str | None, str]:
    """Return the cluster and the user whose queue holds the job."""
    label, ticket = job.spec.label, job.ticket
    cluster = (ticket and ticket.cluster) or (label and label.cluster) or None
    known = label or ticket
    return cluster, known.user if known else getpass.getuser()


class Listing:
    """Rows of squeue or sacct, in which to look up many jobs."""

    def __init__(self, rows: Iterable[QueueRow]) -> None:
        self._by_name: dict[str, list[QueueRow]] = {}
        for row in rows:
            self._by_name.setdefault(row.folder.name, []).append(row)

    def rows_for(self, job: Job) -> list[QueueRow]:
        """Return each row that was queued for the job. There are two if an sbatch outlived its killed `submit`."""
        folder = _working_folder(job)
        named = self._by_name.get(folder.name, [])
        return [row for row in named if row.is_in(folder) or row.was_in(folder, job.spec.label, job.ticket)]

    def row_of(self, job: Job) -> QueueRow | None:
        """Return the row on the job's ticket. A job with none has not started, so only an active row can be its own."""
        for row in self.rows_for(job):
            if (row.job_id == job.ticket.job_id) if job.ticket else row.active:
                return row
        return None


def _working_folder(job: Job) -> Path:
    """It is an earlier job's, if that job was requeued for this one."""
    label = job.spec.label
    return job.paths.root.with_name(Path(label.folder).name) if label else job.paths.root


def _state(job: Job, row: QueueRow | None) -> SchedulerState:
    if handed_over := read_record(job.paths.handed_over, HandOver):
        return SchedulerState(False, handed_over.state)
    if row:
        return SchedulerState(row.active, row.word, row.reason, moved=not row.is_in(_working_folder(job)))
    # The controller has forgotten the job, unless it only hides it from this user.
    alive = has_heartbeat(job.paths)
    return SchedulerState(alive, "UNKNOWN") if job.ticket or alive else NEVER_QUEUED


def _node_address(node: str) -> str:
    with contextlib.suppress(UserError):
        if match := re.search(r"NodeAddr=(\S+)", slurm("scontrol", "show", "node", node)):
            return match[1]
    return node


def _seconds_left(job_id: str) -> int | None:
    """From Slurm, which may have granted less than was asked."""
    with contextlib.suppress(UserError, ValueError, IndexError):  # it may say UNLIMITED
        left = slurm("squeue", "--noheader", f"--jobs={job_id}", "--format=%L").split()[-1]
        return int(parse_duration(f"0:{left:0>5}" if left.count(":") == 1 else left))
    return None
