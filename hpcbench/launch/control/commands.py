"""What users do to a run: submit it, order a pass, cancel it, void a job, and wait for it."""

import getpass
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hpcbench.core.errors import UserError, mistake_at, unknown
from hpcbench.core.files import publish, publish_once, read_record
from hpcbench.core.locking import locked
from hpcbench.core.paths import RunPaths, Workspace
from hpcbench.core.terms import LIVE_PASS
from hpcbench.core.units import check_name
from hpcbench.launch.control.freeze import check_can_start_jobs, check_extensions, freeze, is_other_release, new_folder
from hpcbench.launch.control.steward.advance import StewardStep, advance
from hpcbench.launch.control.steward.successor import Successor, dismiss
from hpcbench.launch.control.steward.trouble import StewardTrouble
from hpcbench.launch.control.waves.endings import settle_ended, states_of, stop_jobs
from hpcbench.launch.control.waves.next_jobs import is_superseded
from hpcbench.launch.control.waves.orders import (
    Order,
    Orders,
    by_series,
    last_settled_wave,
    orders_after_submitting,
    pass_series,
    read_orders,
)
from hpcbench.launch.control.waves.shared_servers import SharedServers, serves
from hpcbench.launch.plan.preflight import check_one_judge, obstacles
from hpcbench.launch.plan.proposal import Proposal
from hpcbench.launch.plan.reconcile import reconcile
from hpcbench.launch.plan.trials import try_out
from hpcbench.launch.schedulers import scheduler_for
from hpcbench.launch.schedulers.slurm.commands import SchedulerError
from hpcbench.store.jobs import Job, Void, read_jobs
from hpcbench.store.plan import Plan, read_plan
from hpcbench.store.slots.ledger import slot_states
from hpcbench.store.slots.settling import current_jobs

LOCAL_POLL_S = 0.5
FIRST_SLURM_POLL_S = 1.0
LONGEST_SLURM_POLL_S = 30.0


@dataclass(frozen=True)
class Submitted:
    """What a submission did."""

    run: RunPaths
    plan: Plan
    resumed: bool  # the run was there before
    step: StewardStep
    notes: list[str]


def submit(workspace: Workspace, proposal: Proposal, *, redo: Sequence[str] = (), new: bool = False) -> Submitted:
    """Go on with the experiment's newest run, or start one, and queue what it is owed."""
    experiment = proposal.plan.experiment
    if found := obstacles(proposal.plan):
        raise UserError("\n".join(found))
    newest = None if new else workspace.newest_run(experiment)
    try_out(proposal, read_plan(newest) if newest else None)  # it can take long, so it is outside the lock
    with locked(workspace.experiment_lock(experiment)):
        existing = None if new else workspace.newest_run(experiment)
        plan = plan_after_submitting(existing, proposal, redo)
        run = existing or new_folder(workspace.runs, experiment)
        plan = plan.model_copy(update={"run": run.name})
        freeze(run, proposal)
        with locked(run.lock):
            publish(run.plan, plan)
            _stop(run, plan, lambda job: is_superseded(job, plan))
            publish(run.orders, orders_after_submitting(read_orders(run), plan, proposal.plan, read_jobs(run)))
            step = _advance_for_user(run, plan, plan.operations.dependency)
    return Submitted(run, plan, existing is not None, step, list(_notes(run, plan, proposal)))


def plan_after_submitting(run: RunPaths | None, proposal: Proposal, redo: Sequence[str]) -> Plan:
    """Return the plan that the run would go on with, or with no run a new one's. Nothing is written."""
    if run:
        old = _plan_to_go_on(run)
        check_extensions(run, proposal.extensions)
        unfinished = _unfinished_setups(run, old) if redo else set()
        plan = reconcile(old, proposal, redo, unfinished)
    elif redo:
        raise UserError(f"--redo: {proposal.plan.experiment} has no run to redo a setup in. Submit without it.")
    else:
        plan = proposal.plan
    if any(setup.operations.closing for setup in plan.setups):
        check_one_judge(plan.setups)
    return plan


def order_pass(run: RunPaths, pass_: str, operations: dict[str, object]) -> StewardStep:
    """Order a named pass, and queue its jobs. `operations` replace the run's, as another submission's would."""
    with mistake_at("--pass"):
        check_name(pass_)
    if pass_ == LIVE_PASS:
        raise UserError('--pass: "live" is the pass that /submit makes. Choose another name.')
    with locked(run.lock):
        plan = _plan_to_go_on(run)
        check_one_judge(plan.setups)
        if operations:
            setups = tuple(setup.with_operations(**operations) for setup in plan.setups)
            plan = plan.model_copy(
                update={"setups": setups, "operations": plan.operations.model_copy(update=operations)}
            )
            publish(run.plan, plan)
        earlier_jobs = by_series(_settle(run, plan))[pass_series(pass_)]
        orders = read_orders(run)
        passes = orders.passes | {pass_: Order(after_wave=last_settled_wave(earlier_jobs))}
        publish(run.orders, Orders(setups=orders.setups, passes=passes))
        return _advance_for_user(run, plan)


def cancel(run: RunPaths) -> list[Job]:
    """Stop the run's jobs and all later waves, and return the jobs. What was finished stays, and the rest is owed."""
    with locked(run.lock):
        plan = read_plan(run)
        publish(run.orders, Orders())
        dismiss(run, plan.operations)
        return _stop(run, plan, lambda _: True)


def void(run: RunPaths, name_or_id: str, reason: str) -> Job:
    """Make a job's slots owed again, to be run by the next submission. Its rows remain as observations."""
    if not reason.strip():
        raise UserError("--reason: say why the job does not count. It is kept with the run.")
    with locked(run.lock):
        plan = read_plan(run)
        job = _find_job(run, name_or_id)
        if not publish_once(job.paths.void, Void(reason=reason, user=getpass.getuser())):
            raise UserError(f"{job.spec.job} is void already.")
        orders = read_orders(run)
        setups = dict(orders.setups)
        passes = dict(orders.passes)
        if job.spec.pass_:
            passes.pop(job.spec.pass_, None)
        else:
            setups.pop(job.spec.setup.setup, None)
        publish(run.orders, Orders(setups=setups, passes=passes))
        _stop(run, plan, lambda other: other.paths == job.paths)
        return job


def wait(run: RunPaths, on_tick: Callable[[], bool], *, stands_in: bool = False) -> None:
    """Return when the run has no more jobs. `on_tick` is called meanwhile, and says whether it still has any.

    Local jobs start from here. With `stands_in`, so do the Slurm jobs that compute nodes were unable to queue.
    """
    if read_plan(run).operations.executor == "local":
        _run_local_jobs(run, on_tick)
        return
    pause = FIRST_SLURM_POLL_S
    while on_tick() or (stands_in and _resume_stranded(run)):
        pause = min(1.03 * pause, LONGEST_SLURM_POLL_S)
        time.sleep(pause)


def stop_moved_jobs(run: RunPaths, plan: Plan) -> None:
    """Cancel the jobs that were queued for a folder which the run has left. Call it under the run's lock."""
    states = states_of(read_jobs(run), scheduler_for(plan.operations))
    moved = {folder for folder, state in states.items() if state.moved}
    if moved:
        _stop(run, plan, lambda job: job.paths.root in moved)


def _plan_to_go_on(run: RunPaths) -> Plan:
    """Return the plan of a run that this release may queue jobs for."""
    plan = read_plan(run)
    check_can_start_jobs(run)
    if is_other_release(run, plan):
        raise UserError(
            f"hpcbench {plan.release} launched {run.name}, so only the run's own copy of that release can go on with"
            " it. `submit` starts that copy, and `plan` does too unless the run was fetched. --new starts another run."
        )
    return plan


def _unfinished_setups(run: RunPaths, plan: Plan) -> set[str]:
    return {slot.setup for slot in slot_states(plan.setups, current_jobs(run)) if not slot.fill}


def _find_job(run: RunPaths, name_or_id: str) -> Job:
    jobs = read_jobs(run)
    named = [job for job in jobs if job.is_called(name_or_id)]
    if not named:
        raise unknown("job", name_or_id, [job.spec.job for job in jobs], run.name)
    if len(named) > 1:
        raise UserError(f"{' and '.join(job.spec.job for job in named)} both had id {name_or_id}. Give the name.")
    return named[0]


def _run_local_jobs(run: RunPaths, on_tick: Callable[[], bool]) -> None:
    """Advance the run each time that one of its jobs ends, until it has none."""
    while True:
        with locked(run.lock):
            step = advance(run, read_plan(run))
        on_tick()
        if not step.active:
            return
        scheduler = scheduler_for(step.active[0].spec.setup.operations)
        while all(state.active for state in states_of(step.active, scheduler).values()):
            time.sleep(LOCAL_POLL_S)
            on_tick()


def _resume_stranded(run: RunPaths) -> bool:
    """Do the steward's work if no compute node could, and return whether the run then has jobs. No pause is lifted."""
    with locked(run.lock):
        trouble = read_record(run.steward_trouble, StewardTrouble)
        if not trouble or not trouble.stranded:
            return False
        return _advance_for_user(run, read_plan(run)).tended


def _settle(run: RunPaths, plan: Plan) -> list[Job]:
    """Settle the jobs that have ended, and return all of the run's jobs."""
    return settle_ended(read_jobs(run), scheduler_for(plan.operations))


def _stop(run: RunPaths, plan: Plan, is_chosen: Callable[[Job], bool]) -> list[Job]:
    """Cancel and settle the chosen jobs that are still open, and return them."""
    jobs = [job for job in _settle(run, plan) if not job.settlement and is_chosen(job)]
    if jobs:
        stop_jobs(jobs, scheduler_for(plan.operations))
        _settle(run, plan)
    return jobs


def _advance_for_user(run: RunPaths, plan: Plan, dependency: str | None = None) -> StewardStep:
    """Advance the run from the login node. It forgets its steward's troubles, and gets a new steward."""
    run.steward_trouble.unlink(missing_ok=True)
    run.steward_refusal.unlink(missing_ok=True)
    stop_moved_jobs(run, plan)
    dismiss(run, plan.operations)  # the next steward takes this submission's operations and environment
    if plan.operations.executor == "local":
        return advance(run, plan)
    successor = Successor(run, plan.operations)
    step = advance(run, plan, successor, dependency)
    # A full queue empties by itself. Any other refusal of the run's only job is the user's to mend, now.
    queue_is_full = isinstance(step.refusal, SchedulerError) and step.refusal.is_queue_limit
    if not step.active and not queue_is_full:
        dismiss(run, plan.operations)
        return step
    retry_s = None
    if step.refusal:
        trouble = StewardTrouble(message=str(step.refusal))
        publish(run.steward_trouble, trouble)
        retry_s = trouble.retry_s()
    successor.come_back(step.active, retry_s)
    step.tended = bool(step.active or successor.steward)
    return step


def _notes(run: RunPaths, plan: Plan, proposal: Proposal) -> Iterator[str]:
    """Say what the user may not expect of a submission that went through."""
    if plan.code_sha256 != proposal.plan.code_sha256:
        yield "hpcbench has changed since this run began. Its jobs keep using the run's own copy; --new takes this one."
    refusal = read_record(run.steward_refusal, StewardTrouble)
    if refusal and any(not job.settlement for job in read_jobs(run)):
        yield (
            f"{refusal.message}\nEach wave queues the next as it ends."
            " STEWARD_PARTITION and STEWARD_OPTIONS change what the steward asks for."
        )
    servers = SharedServers(run.servers, scheduler_for(plan.operations))
    by_model = {setup.model: setup for setup in proposal.plan.setups if setup.model}
    for model, setup in by_model.items():
        running = servers.of_model(model)
        if running and not any(serves(job.spec.setup, setup) for job in running):
            yield f"{running[0].paths.run.name} has other serving settings than {setup.setup}, which loads its own."
