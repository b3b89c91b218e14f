"""Moving a run on: settle what has ended, and queue what is owed.

On this machine `submit` does that in a loop. On Slurm the steward does: a one-CPU job that waits in the queue until
any job of the run ends, so that no process stays on the login node.
"""

import contextlib
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.paths import JobPaths, RunPaths
from hpcbench.core.settings import Operations
from hpcbench.launch.executors import Executor, executor_for, new_ticket
from hpcbench.launch.executors.slurm import Slurm
from hpcbench.launch.locking import locked
from hpcbench.launch.serving.sharing import Servers
from hpcbench.launch.waves.endings import node_hours_spent, settle_ended
from hpcbench.launch.waves.owed import Trouble, next_jobs, read_orders
from hpcbench.store.jobs import Job, JobSpec, Ticket, read_jobs
from hpcbench.store.plan import Plan, read_plan

STEWARDS_IN_QUEUE = 2  # the running one and its successor
MAX_STRIKES = 12  # stewards in a row that fail, ten minutes apart, before the run waits for its user
MAX_WAITED_FOR = 200  # job ids in one dependency
QUEUEING_TRIES = 5


@dataclass
class Step:
    launched: list[Job] = field(default_factory=list)
    active: list[Job] = field(default_factory=list)  # with the launched ones
    deferred: int = 0  # jobs that wait for room under max_queued_jobs, or follow a refusal
    holds: dict[str, str] = field(default_factory=dict)
    refusal: str | None = None


def launch(paths: JobPaths, spec: JobSpec, executor: Executor, dependency: str | None = None) -> Job:
    """A job that is refused leaves no trace, so the next attempt takes its name."""
    paths.logs.mkdir(parents=True, exist_ok=True)
    publish(paths.spec, spec)
    try:
        job_id = executor.submit(paths, spec, dependency)
    except UserError:
        if not paths.ticket.exists():  # sbatch can time out on a job that it did queue
            shutil.rmtree(paths.root)
        raise
    publish_once(paths.ticket, new_ticket(job_id))
    return Job(paths, spec, read_record(paths.ticket, Ticket), None, None)


def advance(run: RunPaths, plan: Plan, dependency: str | None = None) -> Step:
    """Call it under the run's lock. `dependency` holds back the jobs of this call alone."""
    operations = plan.operations
    executor = executor_for(operations)
    jobs = settle_ended(read_jobs(run), executor)
    servers = Servers(run.servers, executor)
    orders = read_orders(run)
    needed = next_jobs(plan, jobs, orders, node_hours_spent(jobs), servers.usable)
    step = Step(active=[job for job in jobs if not job.settlement], holds=needed.holds)
    room = len(needed.specs)
    if cap := operations.max_queued_jobs:
        room = max(1, cap - (STEWARDS_IN_QUEUE if isinstance(executor, Slurm) else 0)) - len(step.active)
    # The steward is queued first, so that it gets a place under the site's limits, and outlives a crash of this call.
    steward = _queue_steward(run, operations) if isinstance(executor, Slurm) and (needed.specs or step.active) else None
    for spec in needed.specs[: max(room, 0)]:
        waits_for = ",".join(filter(None, (dependency, servers.register(run.job(spec.job), spec))))
        try:
            step.launched.append(launch(run.job(spec.job), spec, executor, waits_for or None))
        except UserError as refusal:
            step.refusal = str(refusal)
            break
    step.active += step.launched
    step.deferred = len(needed.specs) - len(step.launched)
    if steward and step.active:
        _wake_after(steward, step.active)
    return step


def dismiss(run: RunPaths) -> None:
    """Cancels the pending steward, if there is one."""
    if ticket := _pending_steward(run):
        Slurm().cancel({run.steward: ticket})


def tend(folder: str) -> None:
    """The steward job."""
    run = RunPaths(Path(folder))
    plan = read_plan(run)
    with locked(run.lock):
        strikes = 1 + (read_record(run.steward_trouble, Trouble) or Trouble(message="")).strikes
        message = f"the steward failed. See: hpcbench logs {run.name}"
        publish(run.steward_trouble, Trouble(message=message, strikes=strikes))
        if strikes > MAX_STRIKES:
            return
        _queue_successor(run, plan.operations)
        step = advance(run, read_plan(run))
        if step.refusal:
            publish(run.steward_trouble, Trouble(message=step.refusal, strikes=0 if step.active else strikes))
            return
        run.steward_trouble.unlink()
        if step.active:
            return
        dismiss(run)
    from hpcbench.analysis.extract import extract

    extract(run)


def _pending_steward(run: RunPaths) -> Ticket | None:
    ticket = read_record(run.steward_ticket, Ticket)
    return ticket if ticket and Slurm().states({run.steward: ticket})[run.steward].word == "PENDING" else None


def _queue_steward(run: RunPaths, operations: Operations) -> Ticket:
    """Unless one is pending already."""
    from hpcbench.launch.executors.sbatch import steward_script

    if not (ticket := _pending_steward(run)):
        ticket = new_ticket(steward_script(run, operations).queue(tend, run.root))
        publish(run.steward_ticket, ticket)
    return ticket


def _queue_successor(run: RunPaths, operations: Operations) -> None:
    """A steward that cannot queue its successor is the end of the chain, so it waits out a busy controller."""
    for attempt in range(QUEUEING_TRIES - 1):
        with contextlib.suppress(UserError):
            _queue_steward(run, operations)
            return
        time.sleep(5 * 2**attempt)
    _queue_steward(run, operations)


def _wake_after(steward: Ticket, jobs: Sequence[Job]) -> None:
    # This fails if the steward has started meanwhile. It then waits for the lock, and sees these jobs itself.
    with contextlib.suppress(UserError):
        Slurm().wake_after(steward.job_id, [job.ticket.job_id for job in jobs[:MAX_WAITED_FOR] if job.ticket])
