"""The Slurm job around this process: whether it is still wanted, and putting it back in the queue."""

import os
import re
import signal
import time
from pathlib import Path
from types import FrameType

from hpcbench.core.paths import JobPaths
from hpcbench.launch.schedulers.slurm.commands import NoAnswerError, SchedulerError, slurm
from hpcbench.launch.schedulers.slurm.squeue import QueueRow, my_queue_rows
from hpcbench.store.jobs import JobSpec

RETRY_S = 10  # well within the 30 s that Slurm leaves between a job's SIGTERM and its SIGKILL


def is_own(row: QueueRow) -> bool:
    """Whether this is the Slurm job around this process."""
    return row.job_id == os.environ.get("SLURM_JOB_ID")


def restart_count() -> int:
    """Return how often the Slurm job had been requeued when it started this process."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


def start_number(spec: JobSpec) -> int:
    """Return which start of the job this is, from 0. Requeues for earlier waves of the Slurm job do not count."""
    earlier = spec.label.restarts if spec.label else 0
    return restart_count() - earlier


def is_left_behind(own: QueueRow, job: JobPaths, spec: JobSpec) -> bool:
    """Whether Slurm has requeued the job since it started this process, which runs on, on a node that Slurm has lost.

    The job keeps its id, so only the count of restarts tells. If Slurm cannot be asked, a later start's folder does.
    """
    start = start_number(spec)
    if start < 0 or any(each.number > start for each in job.starts()):
        return True
    try:
        match = re.search(r"\bRestarts=(\d+)", slurm("scontrol", "show", "job", own.job_id))
    except SchedulerError:
        return False
    return match is not None and int(match[1]) > restart_count()


def await_own_job() -> QueueRow | None:
    """Wait for the controller, however long it is away, and return this job's row. None if the job was cancelled.

    Only the controller enforces a time limit, so no job is ended while it is away. When it comes back and sends
    SIGTERM for the limit, the process goes on until SIGKILL. Any other SIGTERM ends it.
    """
    signal.signal(signal.SIGTERM, _exit_unless_timed_out)
    last_message = None
    while True:
        try:
            row = _own_row()
        except NoAnswerError as error:
            if str(error) != last_message:
                print(f"Waiting for the controller. {error}", flush=True)
            last_message = str(error)
            time.sleep(RETRY_S)
        else:
            return row if row.word == "RUNNING" or timed_out(row) else None


def timed_out(row: QueueRow) -> bool:
    """Whether Slurm has ended the job for its time limit, or is doing so."""
    return row.word == "TIMEOUT" or row.reason == "TimeLimit"


def requeue(own: QueueRow, *, hold: bool) -> None:
    """Put this job back in the queue. That needs no sbatch, and no new place under a site's limits.

    Slurm then ends this start of the job. The process has until SIGKILL to finish.
    """
    if not own.job_id:
        raise SchedulerError("this is no Slurm job, so it cannot be requeued.")
    handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        slurm("scontrol", "requeuehold" if hold else "requeue", own.job_id)
    except SchedulerError:
        signal.signal(signal.SIGTERM, handler)
        raise


def _own_row() -> QueueRow:
    """Return this job's row. A job that squeue does not list is taken to be running, since this process is."""
    try:
        rows = my_queue_rows()
    except NoAnswerError:
        raise
    except SchedulerError:  # whatever needs the queue next reports this
        rows = []
    for row in rows:
        if is_own(row) and not row.pending:
            return row
    return QueueRow(os.environ.get("SLURM_JOB_ID", ""), "RUNNING", "", Path(), None)


def _exit_unless_timed_out(number: int, _: FrameType | None) -> None:
    try:
        goes_on = timed_out(_own_row())
    except NoAnswerError:
        goes_on = False
    if not goes_on:
        raise SystemExit(128 + number)
