"""The Slurm job around this process: whether it is still wanted, and putting it back in the queue."""

import getpass
import os
import signal
import time
from pathlib import Path
from types import FrameType

from hpcbench.launch.schedulers.slurm.commands import NoAnswerError, SchedulerError, slurm
from hpcbench.launch.schedulers.slurm.squeue import QueueRow, queue_rows

RETRY_S = 10  # well within the 30 s that Slurm leaves between a job's SIGTERM and its SIGKILL


def await_own_job() -> QueueRow | None:
    """Wait for the controller, however long it is away, and return this job's row. None if the job was cancelled.

    Only the controller enforces a time limit, so no job is ended while it is away. When it comes back and sends
    SIGTERM for the limit, the process goes on until SIGKILL. Any other SIGTERM ends it.
    """
    signal.signal(signal.SIGTERM, _exit_unless_timed_out)
    said = None
    while True:
        try:
            row = _own_row()
        except NoAnswerError as error:
            if str(error) != said:
                print(f"Waiting for the controller. {error}", flush=True)
            said = str(error)
            time.sleep(RETRY_S)
        else:
            return row if row.word == "RUNNING" or timed_out(row) else None


def timed_out(row: QueueRow) -> bool:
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
    job_id = os.environ.get("SLURM_JOB_ID", "")
    try:
        rows = queue_rows([(None, getpass.getuser())])
    except NoAnswerError:
        raise
    except SchedulerError:  # whatever needs the queue next reports this
        rows = []
    unlisted = QueueRow(job_id, "RUNNING", "", Path(), None)
    return next((row for row in rows if row.job_id == job_id and not row.pending), None) or unlisted


def _exit_unless_timed_out(number: int, _: FrameType | None) -> None:
    try:
        wanted = timed_out(_own_row())
    except NoAnswerError:
        wanted = False
    if not wanted:
        raise SystemExit(128 + number)
