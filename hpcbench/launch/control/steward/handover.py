"""What a wave does last on Slurm: it makes sure that the run goes on without it."""

import contextlib
from pathlib import Path

from hpcbench.core.files import publish, read_record
from hpcbench.core.locking import locked
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.core.settings import Operations
from hpcbench.launch.control.steward.successor import Successor, wake
from hpcbench.launch.control.steward.turn import tend_as
from hpcbench.launch.control.waves.orders import read_orders
from hpcbench.launch.schedulers.slurm.commands import SchedulerError
from hpcbench.launch.schedulers.slurm.own_job import await_own_job, is_left_behind, requeue, restart_count, timed_out
from hpcbench.launch.schedulers.slurm.run_queue import RunQueue, current_job
from hpcbench.launch.schedulers.slurm.spares import why_keep
from hpcbench.launch.schedulers.slurm.squeue import QueueRow
from hpcbench.store.jobs import HandOver, JobSpec, Ticket
from hpcbench.store.plan import read_plan

PATIENCE_S = 60  # with Slurm commands that fail. It is short, since the wave holds all of its nodes meanwhile.


def hand_over(folder: Path) -> None:
    """Leave the run to its steward, replace a steward that is gone, or do its work. A cancelled job does none of it."""
    job = current_job(folder)
    if job.cancelled.exists() or read_orders(job.run).is_empty:
        return
    own = await_own_job()
    if own is None or _is_run_by_another(job, own):
        return
    try:
        if _leave_to_steward(job, own):
            return
    except SchedulerError as error:
        print(error, flush=True)
    _record_end(job, own)
    tend_as(job.run, own, PATIENCE_S)


def _is_run_by_another(job: JobPaths, own: QueueRow) -> bool:
    """Whether another batch script does the wave's work, so that this one must not declare it ended."""
    ticket = read_record(job.ticket, Ticket)
    if ticket and ticket.job_id != own.job_id:  # sbatch queued the wave twice
        return True
    spec = read_record(job.spec, JobSpec)
    return spec is not None and is_left_behind(own, job, spec)


def _leave_to_steward(job: JobPaths, own: QueueRow) -> bool:
    """Return whether a steward will see this job's end. If so, make it start then."""
    run = job.run
    steward = _find_or_queue_steward(run, read_plan(run).operations)
    if steward is None or steward.stuck:
        return False
    if refusal := why_keep(job, own):
        print(f"{refusal}\nThis job goes on hold, so that a later wave can use it.", flush=True)
        _record_end(job, own)
        requeue(own, hold=True)
        # The steward may have been replaced meanwhile. One that is running sees the job's record for itself.
        for current in RunQueue(run, read_plan(run).operations).stewards:
            with contextlib.suppress(SchedulerError):
                wake(run, current)
    elif steward.reason == "BeginTime":
        with contextlib.suppress(SchedulerError):  # it starts at its time anyway
            wake(run, steward, after=own)
    return True


def _find_or_queue_steward(run: RunPaths, operations: Operations) -> QueueRow | None:
    if steward := RunQueue(run, operations).pending_steward:
        return steward
    with locked(run.lock):
        if read_orders(run).is_empty:
            return None
        successor = Successor(run, operations)
        successor.queue_steward()
        # A steward that has requeued itself is listed as completing for a moment.
        return successor.steward or next(iter(RunQueue(run, operations).stewards), None)


def _record_end(job: JobPaths, own: QueueRow) -> None:
    """Say that the wave has ended, which Slurm will not, since its Slurm job goes on."""
    state = "TIMEOUT" if timed_out(own) else "COMPLETED"
    publish(job.handed_over, HandOver(state=state, restarts=restart_count()))
