"""The steward job. It takes one turn at moving the run on, and records whatever kept it from doing so."""

import contextlib
import time

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, read_record
from hpcbench.core.locking import locked
from hpcbench.core.paths import RunPaths
from hpcbench.core.record import now_ms
from hpcbench.launch.control.steward.advance import StewardStep, advance
from hpcbench.launch.control.steward.successor import Successor, dismiss
from hpcbench.launch.control.steward.trouble import MAX_STRIKES, StewardTrouble
from hpcbench.launch.schedulers.slurm.commands import NoAnswerError, SchedulerError
from hpcbench.launch.schedulers.slurm.options import STEWARD_MINUTES
from hpcbench.launch.schedulers.slurm.own_job import RETRY_S, await_own_job
from hpcbench.launch.schedulers.slurm.squeue import QueueRow
from hpcbench.store.jobs import read_jobs
from hpcbench.store.plan import Plan, read_plan

REFUSED_MS = 48 * 3_600_000  # of refusals, with no job in the queue, before the run waits for its user


def tend(run: RunPaths) -> None:
    """Be the run's steward, unless this job has been cancelled."""
    if own := await_own_job():
        tend_as(run, own, 60 * STEWARD_MINUTES)


def tend_as(run: RunPaths, own: QueueRow, patience_s: int) -> None:
    """Take a turn in the job `own`, and write the run's tables if it has ended.

    A turn in which Slurm's commands fail is tried again, for up to `patience_s`.
    """
    while True:
        try:
            has_ended = _take_turn(run, own)
            break
        except SchedulerError as error:
            print(error, flush=True)
            if not isinstance(error, NoAnswerError):  # while the controller is away, it could not free these nodes
                patience_s -= RETRY_S
            if patience_s <= 0:
                raise
        time.sleep(RETRY_S)
    if has_ended:
        from hpcbench.analysis.tables.extract import extract

        extract(run)


def _take_turn(run: RunPaths, own: QueueRow) -> bool:
    """Move the run on under its lock, and return whether it has ended."""
    successor = Successor(run, read_plan(run).operations, own)
    try:
        with locked(run.lock):
            try:
                return _move_on(run, successor)
            except SchedulerError as error:
                _record_stranded(run, error)
                raise
    except SchedulerError:
        raise
    except Exception:  # such as a full folder, where a requeue still works, as it writes nothing
        with contextlib.suppress(UserError, OSError):
            successor.requeue_after_failure()
        raise


def _record_stranded(run: RunPaths, error: SchedulerError) -> None:
    """Record that no job will come back to the run. A controller that is away is waited for, and strands nothing."""
    if not isinstance(error, NoAnswerError):
        trouble = read_record(run.steward_trouble, StewardTrouble) or StewardTrouble(message=str(error))
        publish(run.steward_trouble, trouble.model_copy(update={"stranded": True}))


def _move_on(run: RunPaths, successor: Successor) -> bool:
    """Advance the run, see to it that a job comes back to it, and return whether it has ended."""
    plan = read_plan(run)
    earlier = read_record(run.steward_trouble, StewardTrouble) or StewardTrouble(message="")
    if earlier.strikes >= MAX_STRIKES:
        _give_up(run, plan, earlier)
        return False
    # This record stands if the turn is killed, or fails in a way that nobody foresaw.
    message = f"the steward failed. See: hpcbench logs {run.name}"
    failure = earlier.model_copy(update={"message": message, "strikes": earlier.strikes + 1})
    publish(run.steward_trouble, failure)
    try:
        successor.queue_steward()
        step = advance(run, plan, successor)
    except SchedulerError as error:
        step = StewardStep(refusal=error)
    except UserError as error:
        publish(run.steward_trouble, failure.model_copy(update={"message": str(error)}))
        raise
    if step.refusal:
        _retry_later(run, plan, successor, step, earlier)
        return False
    run.steward_trouble.unlink()
    if step.active:
        successor.come_back(step.active, None)
        return False
    dismiss(run, plan.operations)
    return True


def _retry_later(run: RunPaths, plan: Plan, successor: Successor, step: StewardStep, earlier: StewardTrouble) -> None:
    """Record a refusal, and come back after a while unless nothing has run for too long."""
    since_ms = now_ms() if step.launched else earlier.since_ms
    trouble = StewardTrouble(message=str(step.refusal), since_ms=since_ms)
    if not step.active and now_ms() - max(since_ms, _last_end_ms(run)) > REFUSED_MS:
        _give_up(run, plan, trouble)
        return
    publish(run.steward_trouble, trouble)
    successor.come_back(step.active, trouble.retry_s())


def _give_up(run: RunPaths, plan: Plan, trouble: StewardTrouble) -> None:
    publish(run.steward_trouble, trouble.given_up())
    dismiss(run, plan.operations)


def _last_end_ms(run: RunPaths) -> int:
    return max((job.settlement.ts_ms for job in read_jobs(run) if job.settlement), default=0)
