"""What users do to a run: submit, order a pass, cancel, void, and wait."""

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
from hpcbench.launch.control.freeze import check_extensions, freeze, new_folder
from hpcbench.launch.control.steward.successor import Successor, dismiss
from hpcbench.launch.control.steward.turn import StewardStep, advance, retry_s
from hpcbench.launch.control.waves.endings import settle_ended, states_of, stop_jobs
from hpcbench.launch.control.waves.next_jobs import (
    Order,
    Orders,
    StewardTrouble,
    by_line,
    is_superseded,
    last_settled_wave,
    orders_after_submitting,
    pass_line,
    read_orders,
)
from hpcbench.launch.control.waves.shared_servers import SharedServers, serves
from hpcbench.launch.plan.preflight import check_one_judge, obstacles
from hpcbench.launch.plan.proposal import Proposal
from hpcbench.launch.plan.reconcile import reconcile
from hpcbench.launch.plan.trials import try_out
from hpcbench.launch.plan.upgrades import as_launched, refuse_later_release
from hpcbench.launch.schedulers import scheduler_for
from hpcbench.launch.schedulers.slurm.commands import SchedulerError
from hpcbench.runtime.frozen import run_secret
from hpcbench.store.jobs import Job, Void, read_jobs
from hpcbench.store.plan import Plan, read_plan
from hpcbench.store.slots.ledger import slot_states
from hpcbench.store.slots.settling import current_jobs

LOCAL_POLL_S = 0.5
SLURM_POLL_S = (1.0, 30.0)  # from, and slowly up to


@dataclass(frozen=True)
class Submitted:
    run: RunPaths
    plan: Plan
    resumed: bool
    step: StewardStep
    notes: list[str]


def submit(workspace: Workspace, proposal: Proposal, *, redo: Sequence[str] = (), new: bool = False) -> Submitted:
    experiment = proposal.plan.experiment
    if found := obstacles(proposal.plan):
        raise UserError("\n".join(found))
    newest = None if new else workspace.newest_run(experiment)
    try_out(proposal, read_plan(newest) if newest else None)  # it can take long, so outside the lock
    with locked(workspace.experiment_lock(experiment)):
        run = None if new else workspace.newest_run(experiment)
        proposal, plan = applied_to(run, proposal, redo)
        resumed, run = run is not None, run or new_folder(workspace.runs, experiment)
        plan = plan.model_copy(update={"run": run.name})
        freeze(run, proposal)
        with locked(run.lock):
            publish(run.plan, plan)
            _stop(run, plan, lambda job: is_superseded(job, plan))
            publish(run.orders, orders_after_submitting(read_orders(run), plan, proposal.plan, read_jobs(run)))
            step = _advance_for_user(run, plan, plan.operations.dependency)
    return Submitted(run, plan, resumed, step, list(_notes(run, plan, proposal)))


def applied_to(run: RunPaths | None, proposal: Proposal, redo: Sequence[str]) -> tuple[Proposal, Plan]:
    """The proposal as it applies to a run, or to a new one, and the plan that the run would go on with."""
    if redo and not run:
        raise UserError(f"--redo: {proposal.plan.experiment} has no run to redo a setup in. Submit without it.")
    proposal, plan = _continued(run, proposal, redo) if run else (proposal, proposal.plan)
    if any(setup.operations.closing for setup in plan.setups):
        check_one_judge(plan.setups)
    return proposal, plan


def _continued(run: RunPaths, proposal: Proposal, redo: Sequence[str]) -> tuple[Proposal, Plan]:
    old = _plan_to_go_on(run)
    check_extensions(run, proposal.extensions)
    proposal = as_launched(old, proposal)
    unfinished = {each.setup for each in slot_states(old.setups, current_jobs(run)) if not each.fill} if redo else ()
    return proposal, reconcile(old, proposal, redo, unfinished)


def _plan_to_go_on(run: RunPaths) -> Plan:
    plan = read_plan(run)
    refuse_later_release(plan)
    if lacking := next((path for path in (run.secret, run.code) if not path.exists()), None):
        raise UserError(
            f"{run.name} can be analysed but can start no job: it has no {lacking.relative_to(run.root)}."
            " Restore that (an artifact has the secret only if packed --with-secret), or submit with --new."
        )
    run_secret(run)  # refuses a damaged one
    return plan


def order_pass(run: RunPaths, pass_: str, operations: dict[str, object]) -> StewardStep:
    """`operations` replace those of the run's setups, as another submission's would."""
    with mistake_at("--pass"):
        check_name(pass_)
    if pass_ == LIVE_PASS:
        raise UserError('--pass: "live" is the pass that /submit makes. Choose another name.')
    with locked(run.lock):
        plan = _plan_to_go_on(run)
        check_one_judge(plan.setups)
        if operations:
            setups = tuple(each.with_operations(**operations) for each in plan.setups)
            plan = plan.model_copy(
                update={"setups": setups, "operations": plan.operations.model_copy(update=operations)}
            )
            publish(run.plan, plan)
        waves = by_line(_settled(run, plan)).get(pass_line(pass_), [])
        orders = read_orders(run)
        passes = orders.passes | {pass_: Order(after_wave=last_settled_wave(waves))}
        publish(run.orders, Orders(setups=orders.setups, passes=passes))
        return _advance_for_user(run, plan)


def cancel(run: RunPaths) -> list[Job]:
    """Stops the run's jobs and all later waves. What was finished stays, and the rest stays owed."""
    with locked(run.lock):
        plan = read_plan(run)
        publish(run.orders, Orders())
        dismiss(run, plan.operations)
        return _stop(run, plan, lambda _: True)


def void(run: RunPaths, name_or_id: str, reason: str) -> Job:
    """Makes a job's slots owed again, until the next submission. Its files stay, and its rows remain observations."""
    if not reason.strip():
        raise UserError("--reason: say why the job does not count. It is kept with the run.")
    with locked(run.lock):
        plan, jobs = read_plan(run), read_jobs(run)
        named = [job for job in jobs if job.is_called(name_or_id)]
        if not named:
            raise unknown("job", name_or_id, [job.spec.job for job in jobs], run.name)
        if len(named) > 1:
            raise UserError(f"{' and '.join(job.spec.job for job in named)} both had id {name_or_id}. Give the name.")
        if not publish_once(named[0].paths.void, Void(reason=reason, user=getpass.getuser())):
            raise UserError(f"{named[0].spec.job} is void already.")
        orders, spec = read_orders(run), named[0].spec
        setups = {name: order for name, order in orders.setups.items() if spec.pass_ or name != spec.setup.setup}
        publish(run.orders, Orders(setups=setups, passes={n: o for n, o in orders.passes.items() if n != spec.pass_}))
        _stop(run, plan, lambda job: job.paths == named[0].paths)
        return named[0]


def wait(run: RunPaths, on_tick: Callable[[], bool], *, stands_in: bool = False) -> None:
    """Return when the run has no more jobs. `on_tick` says whether it still has any.

    Local jobs start from here. With `stands_in`, so do the Slurm jobs that compute nodes were unable to queue.
    """
    pause, longest = SLURM_POLL_S
    if read_plan(run).operations.executor == "slurm":
        while on_tick() or (stands_in and _resume_stranded(run)):
            time.sleep(pause := min(1.03 * pause, longest))
        return
    while True:
        with locked(run.lock):
            step = advance(run, read_plan(run))
        on_tick()
        if not step.active:
            return
        executor = scheduler_for(step.active[0].spec.setup.operations)
        while all(state.active for state in states_of(step.active, executor).values()):
            time.sleep(LOCAL_POLL_S)
            on_tick()


def _resume_stranded(run: RunPaths) -> bool:
    """Do the steward's work if no compute node could, and return whether the run then has jobs. No pause is lifted."""
    with locked(run.lock):
        trouble = read_record(run.steward_trouble, StewardTrouble)
        if not trouble or not trouble.stranded:
            return False
        return _advance_for_user(run, read_plan(run)).tended


def _settled(run: RunPaths, plan: Plan) -> list[Job]:
    return settle_ended(read_jobs(run), scheduler_for(plan.operations))


def _stop(run: RunPaths, plan: Plan, chosen: Callable[[Job], bool]) -> list[Job]:
    if jobs := [job for job in _settled(run, plan) if not job.settlement and chosen(job)]:
        stop_jobs(jobs, scheduler_for(plan.operations))
        _settled(run, plan)
    return jobs


def _advance_for_user(run: RunPaths, plan: Plan, dependency: str | None = None) -> StewardStep:
    run.steward_trouble.unlink(missing_ok=True)
    run.steward_refusal.unlink(missing_ok=True)
    states = states_of(read_jobs(run), scheduler_for(plan.operations))
    if moved := {folder for folder, state in states.items() if state.moved}:
        _stop(run, plan, lambda job: job.paths.root in moved)
    dismiss(run, plan.operations)  # its successor takes this submission's operations and environment
    if plan.operations.executor == "local":
        return advance(run, plan)
    succession = Successor(run, plan.operations)
    step = advance(run, plan, succession, dependency)
    # A full queue empties by itself. Any other refusal of the run's only job is the user's to mend, now.
    if not step.active and not (isinstance(step.refusal, SchedulerError) and step.refusal.is_queue_limit):
        dismiss(run, plan.operations)
        return step
    trouble = StewardTrouble(message=str(step.refusal)) if step.refusal else None
    if trouble:
        publish(run.steward_trouble, trouble)
    succession.come_back(step.active, retry_s(trouble) if trouble else None)
    step.tended = bool(step.active or succession.steward)
    return step


def _notes(run: RunPaths, plan: Plan, proposal: Proposal) -> Iterator[str]:
    if plan.release != proposal.plan.release:
        yield (
            f"hpcbench {plan.release} launched this run. It keeps that release's code, prompts, packets and kernels;"
            f" --new takes those of {proposal.plan.release}."
        )
    elif plan.code_sha256 != proposal.plan.code_sha256:
        yield "hpcbench has changed since this run began. Its jobs keep using the run's own copy; --new takes this one."
    refused = read_record(run.steward_refusal, StewardTrouble)
    if refused and any(not job.settlement for job in read_jobs(run)):
        then = "Each wave queues the next as it ends" if run.entry_point.exists() else "Submit again after each wave"
        yield f"{refused.message}\n{then}. STEWARD_PARTITION and STEWARD_OPTIONS change what the steward asks for."
    servers = SharedServers(run.servers, scheduler_for(plan.operations))
    for setup in {setup.model: setup for setup in proposal.plan.setups if setup.model}.values():
        if (running := servers.of_model(setup.model)) and not any(serves(job.spec.setup, setup) for job in running):
            yield f"{running[0].paths.run.name} has other serving settings than {setup.setup}, which loads its own."
