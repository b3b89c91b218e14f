"""Where a run stands, from its folder and the scheduler. Reads only, and takes no lock."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_record
from hpcbench.core.paths import RunPaths
from hpcbench.core.record import Record
from hpcbench.core.setup import Setup
from hpcbench.core.terms import CLOSING_PASS, Engine, Outcome
from hpcbench.launch.control.views.queue_notes import Outlook, unanswered
from hpcbench.launch.control.waves.endings import as_settled, node_hours_spent, spans_of, states_of
from hpcbench.launch.control.waves.next_jobs import Orders, by_line, next_jobs, pass_line, read_orders, slots_to_retime
from hpcbench.launch.schedulers import SchedulerState, scheduler_for
from hpcbench.launch.schedulers.slurm.commands import NoAnswerError
from hpcbench.launch.schedulers.slurm.run_queue import RunQueue
from hpcbench.store.jobs import Job, NodeHours, Ticket
from hpcbench.store.plan import read_plan
from hpcbench.store.slots.ledger import SlotState, slot_states
from hpcbench.store.slots.outcomes import JobEnding
from hpcbench.store.slots.settling import current_jobs, settle_from_shards

SHOWN_CAUSES = 5  # a server's errors may all differ, by the ids of their requests


class SetupStatus(Record):
    """`planned` is the sum of the six counts after it."""

    setup: str
    revision: int
    scripted: bool
    planned: int
    running: int
    solved: int
    failed: int
    unchecked: int
    owed: int
    abandoned: int
    why: str
    node_hours: NodeHours


class PassStatus(Record):
    name: str
    kernels: int
    done: int
    why: str
    node_hours: NodeHours


class JobStatus(Record):
    job: str
    job_id: str | None
    nodes: int
    state: str
    cause: str | None
    detail: str
    void: str | None


class RunStatus(Record):
    run: str
    folder: str
    state: str  # running, complete, or stopped with something owed
    note: str
    setups: list[SetupStatus]
    passes: list[PassStatus]
    jobs: list[JobStatus]


def run_status(run: RunPaths) -> RunStatus:
    plan, orders = read_plan(run), read_orders(run)
    executor = scheduler_for(plan.operations)
    # A job that is queued after the folder has been read still shows in the queue, so the run is not called stopped.
    steward, jobs, unknown = read_record(run.steward_ticket, Ticket), current_jobs(run), False
    try:
        queue = RunQueue(run, plan.operations, jobs) if _may_be_queued(run) else None
        states = states_of(jobs, executor)
        changed = steward != read_record(run.steward_ticket, Ticket)
        tended = changed or bool(queue and queue.may_move_on)
        note = "\n".join(Outlook(run, queue, jobs, states).sentences()) if queue and not changed else ""
    except UserError as error:
        tended, note = False, unanswered(error)
        unknown = isinstance(error, NoAnswerError) and orders != Orders()
        states = {job.paths.root: SchedulerState(True, "UNKNOWN") for job in jobs if not job.settlement}
    active = {folder: state for folder, state in states.items() if state.active}
    previews = {job.paths.root: _preview(job, states[job.paths.root], jobs) for job in jobs if not job.settlement}
    shown = [previews[job.paths.root][0] if job.paths.root in previews else job for job in jobs]
    ended = [job if job.paths.root in active else preview for job, preview in zip(jobs, shown, strict=True)]
    holds = next_jobs(plan, ended, orders, node_hours_spent(jobs)).holds
    slots, lines = slot_states(plan.setups, shown), by_line(shown)

    def why(line: str, ordered: bool, debts: Sequence[SlotState]) -> str:
        if open_jobs := [job for job in lines.get(line, []) if job.paths.root in active]:
            return _describe_open(open_jobs, active[open_jobs[0].paths.root])
        causes = Counter(f"{each.debt.cause}: {each.debt.detail}".rstrip(": ") for each in debts if each.debt)
        commonest = "; ".join(cause for cause, _ in causes.most_common(SHOWN_CAUSES))
        return holds.get(line) or commonest or ("waiting" if ordered and (active or tended) else "not launched")

    by_setup: dict[str, list[SlotState]] = {}
    for each in slots:
        by_setup.setdefault(each.setup, []).append(each)
    setups = []
    for setup in plan.setups:
        waves = lines.get(setup.setup, [])
        running = sum(previews[job.paths.root][1] for job in waves if job.paths.root in active)
        debts = [each for each in by_setup[setup.setup] if each.fill is None]
        reason = why(setup.setup, setup.setup in orders.setups, debts) if debts else ""
        setups.append(_setup_status(setup, by_setup[setup.setup], waves, running, reason))
    names = {job.spec.pass_ for job in jobs if job.spec.pass_} | orders.passes.keys()
    names |= {CLOSING_PASS} if any(setup.operations.closing for setup in plan.setups) else set()
    kernels = len({each.kernel for each in slots if each.has_time})
    passes = []
    for name in sorted(names):
        left = len({each.kernel for each in slots_to_retime(name, slots, shown)})
        reason = why(pass_line(name), name in orders.passes, []) if left else ""
        hours = _hours(lines.get(pass_line(name), []))
        passes.append(PassStatus(name=name, kernels=kernels, done=kernels - left, why=reason, node_hours=hours))
    owes = any(each.owed or each.abandoned for each in setups)
    owes = owes or any(each.why for each in passes if each.name == CLOSING_PASS or each.name in orders.passes)
    return RunStatus(
        run=run.name,
        folder=str(run.root),
        state="running" if active or tended or (unknown and owes) else "stopped" if owes or states else "complete",
        note=note,
        setups=setups,
        passes=passes,
        jobs=[_job_status(job, states.get(job.paths.root)) for job in shown],
    )


def _describe_open(jobs: Sequence[Job], state: SchedulerState) -> str:
    """`state` is that of the first job. Only a pass has more than one at a time."""
    first = jobs[0].spec
    words = f"wave {first.wave} " + (f"queued ({state.reason})" if state.word == "PENDING" else state.word.lower())
    if first.server:
        words += " on a shared server"
    if len(jobs) > 1:
        words += f", and {len(jobs) - 1} more"
    return words


def _may_be_queued(run: RunPaths) -> bool:
    """A run has this folder once a steward has been asked for. An artifact has none."""
    return run.steward.exists()


def _preview(job: Job, state: SchedulerState, jobs: Sequence[Job]) -> tuple[Job, int]:
    """The job as it would be settled now, and its open episodes. One that still runs has no debts yet."""
    if not state.active:
        return as_settled(job, state, jobs), 0
    spans = spans_of(job.paths, running=state.word == "RUNNING")
    settlement, history = settle_from_shards(job, JobEnding(state.word, spans=spans))
    settlement = settlement.model_copy(update={"debts": ()})
    began = spans[-1][0] if spans and state.word == "RUNNING" else float("inf")
    still_open = {
        (e.kernel, e.slot) for key, e in history.episodes.items() if key not in history.ends and e.ts_ms >= began
    }
    return replace(job, settlement=settlement), len(still_open - {(f.kernel, f.slot) for f in settlement.fills})


def _setup_status(
    setup: Setup, slots: Sequence[SlotState], waves: Sequence[Job], running: int, why: str
) -> SetupStatus:
    counts = Counter(each.outcome for each in slots)
    running = min(running, counts[Outcome.OWED])
    return SetupStatus(
        setup=setup.setup,
        revision=setup.revision,
        scripted=setup.conditions.engine is Engine.SCRIPTED,
        planned=len(slots),
        running=running,
        solved=counts[Outcome.SOLVED],
        failed=counts[Outcome.FAILED] + counts[Outcome.UNSUPPORTED],
        unchecked=counts[Outcome.UNCHECKED],
        owed=counts[Outcome.OWED] - running,
        abandoned=counts[Outcome.ABANDONED],
        why=why,
        node_hours=_hours(waves),
    )


def _hours(jobs: Sequence[Job]) -> NodeHours:
    spent = [job.settlement.node_hours for job in jobs if job.settlement]
    return NodeHours(**{key: sum(getattr(each, key) for each in spent) for key in NodeHours.model_fields})


def _job_status(job: Job, state: SchedulerState | None) -> JobStatus:
    settlement = job.settlement
    return JobStatus(
        job=job.spec.job,
        job_id=job.ticket.job_id if job.ticket else None,
        nodes=job.spec.nodes,
        state=state.word if state else settlement.state if settlement else "",
        cause=settlement.cause if settlement else None,
        detail=settlement.detail if settlement else "",
        void=job.void.reason if job.void else None,
    )
