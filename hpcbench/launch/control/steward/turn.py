"""Moving a run on: settle what has ended, and queue what is owed.

On this machine `submit` does that in a loop. On Slurm the steward does: a one-CPU job that waits in the queue until
any job of the run ends, so that no process stays on the login node. A wave that ends with no steward stands in for it.
"""

import contextlib
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.locking import locked
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.core.record import now_ms
from hpcbench.launch.control.steward.successor import LONGEST_WAIT_S, Successor, dismiss
from hpcbench.launch.control.waves.endings import node_hours_spent, settle_ended
from hpcbench.launch.control.waves.next_jobs import MAX_STRIKES, StewardTrouble, next_jobs, read_orders
from hpcbench.launch.control.waves.shared_servers import SharedServers
from hpcbench.launch.schedulers import NEVER_QUEUED, Scheduler, scheduler_for
from hpcbench.launch.schedulers.slurm.commands import NoAnswerError, SchedulerError
from hpcbench.launch.schedulers.slurm.options import STEWARD_MINUTES
from hpcbench.launch.schedulers.slurm.own_job import RETRY_S, await_own_job
from hpcbench.launch.schedulers.slurm.squeue import QueueRow
from hpcbench.store.jobs import Job, JobSpec, Ticket, read_jobs
from hpcbench.store.plan import Plan, read_plan

STEWARDS_IN_QUEUE = 2  # the running one and its successor
REFUSED_HOURS = 48  # of refusals, with no job in the queue, before the run waits for its user
SHORTEST_WAIT_S = 30


@dataclass
class StewardStep:
    launched: list[Job] = field(default_factory=list)
    active: list[Job] = field(default_factory=list)  # with the launched ones
    deferred: int = 0  # jobs that wait for room under max_queued_jobs, or follow a refusal
    holds: dict[str, str] = field(default_factory=dict)
    refusal: UserError | None = None
    tended: bool = False  # the deferred jobs will be tried again without the user


def launch(paths: JobPaths, spec: JobSpec, executor: Scheduler, dependency: str | None = None) -> Job:
    """A job that is refused leaves no trace, so the next attempt takes its name."""
    spec = spec.model_copy(update={"label": executor.label(paths, spec.setup.operations)})
    paths.logs.mkdir(parents=True, exist_ok=True)
    publish(paths.spec, spec)
    try:
        publish_once(paths.ticket, executor.submit(paths, spec, dependency))
    except UserError:
        # sbatch can fail on a job that it did queue. If the queue cannot be read either, a later turn finds out.
        state = executor.states([Job(paths, spec, None, None, None)])[paths.root]
        if state is NEVER_QUEUED and not paths.ticket.exists():
            shutil.rmtree(paths.root)
            raise
    return Job(paths, spec, read_record(paths.ticket, Ticket), None, None)


def advance(
    run: RunPaths, plan: Plan, succession: Successor | None = None, dependency: str | None = None
) -> StewardStep:
    """Call it under the run's lock, and on Slurm with a `succession`. `dependency` holds back only these jobs."""
    executor = scheduler_for(plan.operations)
    jobs = settle_ended(read_jobs(run), executor)
    if succession and jobs:
        jobs = succession.tidy(jobs)
    servers = SharedServers(run.servers, executor)
    needed = next_jobs(plan, jobs, read_orders(run), node_hours_spent(jobs), servers.usable)
    step = StewardStep(active=[job for job in jobs if not job.settlement], holds=needed.holds)
    room = len(needed.specs)
    if cap := plan.operations.max_queued_jobs:
        room = max(1, cap - (STEWARDS_IN_QUEUE if succession else 0)) - len(step.active)
    # The steward is queued first, so that it gets a place under the site's limits, and outlives a crash of this call.
    if succession and (needed.specs or step.active):
        succession.queue_steward()

    def queue(spec: JobSpec) -> Job:
        waits_for = ",".join(filter(None, (dependency, servers.register(run.job(spec.job), spec))))
        try:
            return launch(run.job(spec.job), spec, executor, waits_for or None)
        except SchedulerError as refusal:
            # Under a tight limit the steward may hold the only place that the wave could have.
            if refusal.is_queue_limit and succession and not step.active and succession.give_way():
                return launch(run.job(spec.job), spec, executor, waits_for or None)
            raise

    for spec in needed.specs:
        if len(step.launched) >= room or (succession and succession.requeued):
            break
        job = None
        if not step.refusal:
            try:
                job = queue(spec)
            except UserError as refusal:
                step.refusal = refusal
        if not job and succession and (job := succession.reuse(spec)):
            servers.register(job.paths, spec)
        if job:
            step.launched.append(job)
            step.active.append(job)
    step.deferred = len(needed.specs) - len(step.launched)
    if len(step.launched) >= min(room, len(needed.specs)):
        step.refusal = None  # spare jobs made up for it
    return step


def retry_s(trouble: StewardTrouble) -> int:
    """Return how long to wait after a refusal: as long as refusals have lasted, within bounds."""
    return min(max(SHORTEST_WAIT_S, (now_ms() - trouble.since_ms) // 1000), LONGEST_WAIT_S)


def tend(folder: str) -> None:
    """The steward job."""
    if own := await_own_job():
        tend_as(RunPaths(Path(folder)), own, 60 * STEWARD_MINUTES)


def tend_as(run: RunPaths, own: QueueRow, patience_s: int) -> None:
    """Take turns in the job `own` until the run has ended, or some job is sure to come back to it."""
    while True:
        try:
            finished = _take_turn(run, own)
            break
        except SchedulerError as error:
            print(error, flush=True)
            if not isinstance(error, NoAnswerError):  # while the controller is away, it could not free these nodes
                patience_s -= RETRY_S
            if patience_s <= 0:
                raise
        time.sleep(RETRY_S)
    if finished:
        from hpcbench.analysis.tables.extract import extract

        extract(run)


def _take_turn(run: RunPaths, own: QueueRow) -> bool:
    """Return whether the run has ended."""
    succession = Successor(run, read_plan(run).operations, own)
    try:
        with locked(run.lock):
            try:
                return _move_on(run, succession)
            except SchedulerError as error:
                _record_stranded(run, error)
                raise
    except SchedulerError:
        raise
    except Exception:  # such as a full folder, where a requeue still works, as it writes nothing
        with contextlib.suppress(UserError, OSError):
            succession.survive()
        raise


def _record_stranded(run: RunPaths, error: SchedulerError) -> None:
    """A controller that is away strands nothing, since the job waits for it."""
    if not isinstance(error, NoAnswerError):
        trouble = read_record(run.steward_trouble, StewardTrouble) or StewardTrouble(message=str(error))
        publish(run.steward_trouble, trouble.model_copy(update={"stranded": True}))


def _move_on(run: RunPaths, succession: Successor) -> bool:
    plan = read_plan(run)
    before = read_record(run.steward_trouble, StewardTrouble) or StewardTrouble(message="")
    if before.strikes >= MAX_STRIKES:
        publish(run.steward_trouble, before.model_copy(update={"strikes": MAX_STRIKES + 1}))
        dismiss(run, plan.operations)
        return False
    # This stands if the turn is killed, or fails in a way that nobody foresaw.
    failure = {"message": f"the steward failed. See: hpcbench logs {run.name}", "strikes": before.strikes + 1}
    publish(run.steward_trouble, before.model_copy(update=failure))
    try:
        succession.queue_steward()
        step = advance(run, plan, succession)
    except SchedulerError as error:
        step = StewardStep(refusal=error)
    except UserError as error:
        publish(run.steward_trouble, before.model_copy(update=failure | {"message": str(error)}))
        raise
    if step.refusal:
        _retry_later(run, plan, succession, step, before)
        return False
    run.steward_trouble.unlink()
    if step.active:
        succession.come_back(step.active, None)
    else:
        dismiss(run, plan.operations)
    return not step.active


def _retry_later(run: RunPaths, plan: Plan, succession: Successor, step: StewardStep, before: StewardTrouble) -> None:
    trouble = StewardTrouble(message=str(step.refusal), since_ms=now_ms() if step.launched else before.since_ms)
    if not step.active and now_ms() - max(trouble.since_ms, _last_end_ms(read_jobs(run))) > REFUSED_HOURS * 3_600_000:
        publish(run.steward_trouble, trouble.model_copy(update={"strikes": MAX_STRIKES + 1}))
        dismiss(run, plan.operations)
        return
    publish(run.steward_trouble, trouble)
    succession.come_back(step.active, retry_s(trouble))


def _last_end_ms(jobs: Sequence[Job]) -> int:
    return max((job.settlement.ts_ms for job in jobs if job.settlement), default=0)
