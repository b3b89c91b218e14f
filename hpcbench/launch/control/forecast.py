"""What a submission would launch: its waves, and the passes that follow them. Nothing is written here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcbench.core.paths import RunPaths
from hpcbench.core.terms import CLOSING_PASS, Outcome
from hpcbench.launch.control.waves.endings import as_settled, node_hours_spent, states_of
from hpcbench.launch.control.waves.next_jobs import (
    Orders,
    is_superseded,
    next_jobs,
    orders_after_submitting,
    read_orders,
    slots_to_retime,
)
from hpcbench.launch.control.waves.shared_servers import SharedServers
from hpcbench.launch.plan.passes import PassPart, divide_pass
from hpcbench.launch.schedulers import NEVER_QUEUED, Scheduler, scheduler_for
from hpcbench.store.jobs import Job, JobSpec, Purpose, read_jobs
from hpcbench.store.plan import Plan
from hpcbench.store.slots.ledger import SlotState, slot_states


@dataclass(frozen=True)
class Forecast:
    waves: list[JobSpec]
    closing: list[PassPart]  # if every slot that is still to be done gets solved
    retimed: list[SlotState]  # the slots of that pass
    slots: list[SlotState]  # all of the run's, as they stand now
    open_jobs: int  # queued or running already
    holds: dict[str, str]
    node_hours_spent: float


def forecast(plan: Plan, asked: Plan, run: RunPaths | None = None, servers: Path | None = None) -> Forecast:
    """`plan` is the one that `run` would go on with, and `asked` is the part of it that would be submitted.

    `servers` is the folder of shared servers. Given neither it nor a run, the scheduler is not asked anything.
    """
    executor = scheduler_for(plan.operations)
    jobs = _as_if_settled(read_jobs(run), plan, executor) if run else []
    orders = orders_after_submitting(read_orders(run) if run else Orders(), plan, asked, jobs)
    spent = node_hours_spent(jobs)
    if servers:
        needed = next_jobs(plan, jobs, orders, spent, SharedServers(servers, executor).usable)
    else:
        needed = next_jobs(plan, jobs, orders, spent)
    waves = [spec for spec in needed.specs if spec.purpose is Purpose.EPISODES]
    open_specs = [job.spec for job in jobs if not job.settlement]
    slots = slot_states(plan.setups, jobs)
    retimed = _closing_slots(slots, jobs, waves, open_specs) if CLOSING_PASS in orders.passes else []
    return Forecast(waves, divide_pass(plan.setups, retimed), retimed, slots, len(open_specs), needed.holds, spent)


def _as_if_settled(jobs: Sequence[Job], plan: Plan, executor: Scheduler) -> list[Job]:
    """Give each job that has ended, or that a submission would cancel, the settlement that it would write."""
    states = states_of(jobs, executor)
    for job in jobs:
        state = states.get(job.paths.root)
        if state and state.active and (state.moved or is_superseded(job, plan)):
            states[job.paths.root] = NEVER_QUEUED
    return [as_settled(job, states.get(job.paths.root), jobs) for job in jobs]


def _closing_slots(
    slots: Sequence[SlotState], jobs: Sequence[Job], waves: Sequence[JobSpec], open_specs: Sequence[JobSpec]
) -> list[SlotState]:
    """A kernel that gains a solved slot is re-timed as a whole."""
    coming = {
        (spec.setup.setup, spec.setup.revision, slot.kernel, slot.slot)
        for spec in (*waves, *open_specs)
        for slot in spec.slots
    }
    to_solve = [
        each
        for each in slots
        if each.timed and each.outcome is Outcome.OWED
        if (each.setup, each.revision, each.kernel, each.slot) in coming
    ]
    under_way = {each.kernel for spec in open_specs if spec.pass_ == CLOSING_PASS for each in spec.kernels}
    kernels = {each.kernel for each in slots_to_retime(CLOSING_PASS, slots, jobs)} - under_way
    kernels |= {each.kernel for each in to_solve}
    return [each for each in slots if each.has_time and each.kernel in kernels] + to_solve
