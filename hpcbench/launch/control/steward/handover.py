"""What a wave does last on Slurm: it makes sure that the run goes on without it."""

import contextlib
from pathlib import Path

from hpcbench.core.files import publish, read_record
from hpcbench.core.locking import locked
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.core.settings import Operations
from hpcbench.launch.control.steward.successor import Successor, wake
from hpcbench.launch.control.steward.turn import tend_as
from hpcbench.launch.control.waves.next_jobs import Orders, read_orders
from hpcbench.launch.schedulers.slurm.commands import SchedulerError
from hpcbench.launch.schedulers.slurm.own_job import await_own_job, requeue, timed_out
from hpcbench.launch.schedulers.slurm.run_queue import RunQueue, current_job
from hpcbench.launch.schedulers.slurm.scheduler import restart_count
from hpcbench.launch.schedulers.slurm.spares import why_keep
from hpcbench.launch.schedulers.slurm.squeue import QueueRow
from hpcbench.store.jobs import HandOver, Ticket
from hpcbench.store.plan import read_plan

PATIENCE_S = 60  # with Slurm commands that fail. It is short, since the wave holds all of its nodes meanwhile.


def hand_over(folder: str) -> None:
    """Leave the run to its steward, replace a steward that is gone, or do its work. A cancelled job does none of it."""
    job = current_job(Path(folder))
    run = job.run
    if job.cancelled.exists() or read_orders(run) == Orders() or not (own := await_own_job()):
        return
    if (ticket := read_record(job.ticket, Ticket)) and ticket.job_id != own.job_id:
        return  # sbatch queued the wave twice, and the other job is doing its work
    try:
        if _leave_to_steward(job, own):
            return
    except SchedulerError as error:
        print(error, flush=True)
    _finish(job, own)
    tend_as(run, own, PATIENCE_S)


def _leave_to_steward(job: JobPaths, own: QueueRow) -> bool:
    run = job.run
    steward = _steward(run, read_plan(run).operations)
    if steward is None or steward.stuck:
        return False
    if refusal := why_keep(job, own):
        print(f"{refusal}\nThis job goes on hold, so that a later wave can use it.", flush=True)
        _finish(job, own)
        requeue(own, hold=True)
        # The steward may have been replaced meanwhile. One that is running sees the job's record for itself.
        for steward in RunQueue(run, read_plan(run).operations).stewards:
            with contextlib.suppress(SchedulerError):
                wake(run, steward)
    elif steward.reason == "BeginTime":
        with contextlib.suppress(SchedulerError):  # it starts at its time anyway
            wake(run, steward, after=own)
    return True


def _steward(run: RunPaths, operations: Operations) -> QueueRow | None:
    """Return the steward that will see this job's end. It is a new one if the run has none."""
    if steward := RunQueue(run, operations).pending_steward:
        return steward
    with locked(run.lock):
        if read_orders(run) == Orders():
            return None
        succession = Successor(run, operations)
        succession.queue_steward()
        # A steward that has requeued itself is listed as completing for a moment.
        return succession.steward or next(iter(RunQueue(run, operations).stewards), None)


def _finish(job: JobPaths, own: QueueRow) -> None:
    state = "TIMEOUT" if timed_out(own) else "COMPLETED"
    publish(job.handed_over, HandOver(state=state, restarts=restart_count()))
