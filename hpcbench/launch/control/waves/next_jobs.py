"""Which jobs a run needs next, given its orders and its jobs so far. All pure but for `read_orders`.

A *line* is the jobs of one setup or one pass. A setup's follow each other, and a pass's may run side by side.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pydantic import Field

from hpcbench.core.files import read_record
from hpcbench.core.paths import RunPaths
from hpcbench.core.record import Record, now_ms
from hpcbench.core.setup import Setup, Slot
from hpcbench.core.terms import CLOSING_PASS, Cause, Outcome
from hpcbench.launch.control.waves.bad_nodes import nodes_to_avoid
from hpcbench.launch.plan.passes import PassPart, divide_pass
from hpcbench.launch.plan.shape import place_wave
from hpcbench.store.jobs import Job, JobSpec, Purpose, Retiming
from hpcbench.store.plan import Plan
from hpcbench.store.slots.ledger import SlotState, pass_grades, slot_states

MAX_STRIKES = 12  # stewards in a row that fail, ten minutes apart, before the run waits for its user


class Order(Record):
    """The user's wish that a setup or a pass be finished. It lifts any pause up to the wave that it follows."""

    after_wave: int = 0
    kernels: tuple[str, ...] | None = None  # None: all that are planned


class Orders(Record):
    """orders.json. `submit` adds to it and `cancel` empties it. Nothing else starts a job."""

    has_spare = is_dispensable = True

    setups: dict[str, Order] = {}
    passes: dict[str, Order] = {}


class StewardTrouble(Record):
    """Why the last attempt to move the run on fell short."""

    is_dispensable = True

    message: str
    strikes: int = 0
    stranded: bool = False  # Slurm's commands failed on a compute node, so that no job could be had to come back
    since_ms: int = Field(default_factory=now_ms)


def read_orders(run: RunPaths) -> Orders:
    return read_record(run.orders, Orders) or Orders()


@dataclass(frozen=True)
class NextJobs:
    specs: list[JobSpec] = field(default_factory=list)
    holds: dict[str, str] = field(default_factory=dict)  # why an ordered setup or pass gets no job


def pass_line(pass_: str) -> str:
    return f"pass.{pass_}"


def by_line(jobs: Sequence[Job]) -> dict[str, list[Job]]:
    lines: dict[str, list[Job]] = {}
    for job in jobs:
        lines.setdefault(pass_line(job.spec.pass_) if job.spec.pass_ else job.spec.setup.setup, []).append(job)
    return lines


def last_settled_wave(waves: Sequence[Job]) -> int:
    return max((job.spec.wave for job in waves if job.settlement), default=0)


def is_superseded(job: Job, plan: Plan) -> bool:
    """Whether the job is for a revision of its setup that `redo` has replaced."""
    own = job.spec.setup
    return not any((setup.setup, setup.revision) == (own.setup, own.revision) for setup in plan.setups)


def orders_after_submitting(before: Orders, plan: Plan, asked: Plan, jobs: Sequence[Job]) -> Orders:
    """Add a submission's orders. `plan` is the run's whole plan, and `asked` is the part that was submitted."""
    lines = by_line(jobs)
    planned = {setup.setup: setup for setup in plan.setups}
    setups = dict(before.setups)
    for setup in asked.setups:
        earlier = setups.get(setup.setup, Order(kernels=())).kernels
        kernels = None if earlier is None else tuple(dict.fromkeys(earlier + setup.kernels))
        if kernels and set(kernels) == set(planned[setup.setup].kernels):
            kernels = None
        setups[setup.setup] = Order(after_wave=last_settled_wave(lines.get(setup.setup, [])), kernels=kernels)
    # A named pass that has ended is not made again for a run that grows, unless it is ordered again.
    unfinished = (name for name in before.passes if not all(job.settlement for job in lines.get(pass_line(name), [])))
    passes = {name: before.passes[name] for name in unfinished if name != CLOSING_PASS}
    if any(setup.operations.closing for setup in plan.setups):
        passes[CLOSING_PASS] = Order(after_wave=last_settled_wave(lines.get(pass_line(CLOSING_PASS), [])))
    return Orders(setups=setups, passes=passes)


def next_jobs(
    plan: Plan,
    jobs: Sequence[Job],
    orders: Orders,
    node_hours: float,
    server_for: Callable[[Setup, Sequence[Job]], str | None] = lambda *_: None,
) -> NextJobs:
    """`node_hours` have been spent so far. A job without a settlement is taken to be queued or running."""
    result, lines, slots = NextJobs(), by_line(jobs), slot_states(plan.setups, jobs)
    owed: dict[str, list[SlotState]] = {}
    for each in slots:
        if each.outcome is Outcome.OWED:
            owed.setdefault(each.setup, []).append(each)
    for setup in plan.setups:
        order, waves = orders.setups.get(setup.setup), lines.get(setup.setup, [])
        wanted = order and [s for s in owed.get(setup.setup, []) if order.kernels is None or s.kernel in order.kernels]
        if order and wanted and all(job.settlement for job in waves):
            if hold := _why_not(setup, waves, order, node_hours):
                result.holds[setup.setup] = hold
            else:
                result.specs.append(wave_spec(plan, setup, wanted, waves, server_for(setup, waves)))
    episodes_go_on = result.specs or any(job.spec.purpose is Purpose.EPISODES and not job.settlement for job in jobs)
    for pass_, order in orders.passes.items():
        if pass_ == CLOSING_PASS and episodes_go_on:
            continue
        waves = lines.get(pass_line(pass_), [])
        needed = _next_of_pass(plan, pass_, slots_to_retime(pass_, slots, jobs), waves, order, node_hours)
        result.specs.extend(needed.specs)
        result.holds.update(needed.holds)
    if avoided := nodes_to_avoid(jobs):
        return NextJobs([spec.model_copy(update={"avoid_nodes": avoided}) for spec in result.specs], result.holds)
    return result


def _next_of_pass(
    plan: Plan, pass_: str, owed: Sequence[SlotState], waves: Sequence[Job], order: Order, node_hours: float
) -> NextJobs:
    """The jobs for those kernels that no job has taken, and that have not failed too often."""
    line = pass_line(pass_)
    taken = {kernel.kernel for job in waves if not job.settlement for kernel in job.spec.kernels}
    waiting = [each for each in owed if each.kernel not in taken]
    stalled = _stalled_kernels(waves, order, plan.operations.max_reruns)
    parts = divide_pass(plan.setups, [each for each in waiting if each.kernel not in stalled])
    if parts and (hold := _why_not(parts[0].setup, waves, order, node_hours)):
        return NextJobs(holds={line: hold})
    first = 1 + max((job.spec.wave for job in waves), default=0)
    specs = [_pass_spec(plan, pass_, wave, part, waiting) for wave, part in enumerate(parts, first)]
    reasons = [stalled[each.kernel] for each in waiting if each.kernel in stalled]
    return NextJobs(specs, {line: reasons[0]} if reasons else {})


def _why_not(setup: Setup, waves: Sequence[Job], order: Order, node_hours: float) -> str | None:
    for job in reversed(waves):
        if job.spec.wave > order.after_wave and job.settlement and job.settlement.paused:
            return f"paused: {job.settlement.paused}"
    if (most := setup.operations.max_node_hours) and node_hours >= most:
        return f"the run has used {node_hours:.3g} node-hours, and max_node_hours is {most:g}"
    return None


def _stalled_kernels(waves: Sequence[Job], order: Order, max_reruns: int) -> dict[str, str]:
    """Say why each kernel gets no further job. A pass has no slots to count failures on, so futile jobs are counted."""
    futile: Counter[str] = Counter()
    stalled = {}
    for job in waves:
        ended = job.settlement
        if job.spec.wave <= order.after_wave or not ended or ended.fills or ended.cause is Cause.CANCELLED:
            continue
        for kernel in (each.kernel for each in job.spec.kernels):
            futile[kernel] += 1
            if ended.cause is Cause.TIME_LIMIT and len(job.spec.kernels) == 1:
                stalled[kernel] = f"a whole job was too short to re-time {kernel}. Submit with a higher TIME_LIMIT"
            elif futile[kernel] > max_reruns:
                why = ended.detail or "the judge reported faults"
                stalled[kernel] = f"{futile[kernel]} jobs completed no kernel: {why}"
    return stalled


def wave_spec(
    plan: Plan, setup: Setup, owed: Sequence[SlotState | Slot], waves: Sequence[Job], server: str | None
) -> JobSpec:
    wave, kernels = 1 + last_settled_wave(waves), {each.kernel for each in owed}
    own = (job for job in waves if job.spec.setup.revision == setup.revision and not job.void)
    return JobSpec(
        job=f"{setup.setup}.wave{wave}",
        purpose=Purpose.EPISODES,
        wave=wave,
        setup=setup,
        seats=place_wave(setup, len(owed), shared_server=server is not None),
        kernels=tuple(kernel for kernel in plan.kernels if kernel.kernel in kernels),
        slots=tuple(Slot(kernel=each.kernel, slot=each.slot) for each in owed),
        may_pause=not any(job.settlement and job.settlement.reached_judge for job in own),
        server=server,
    )


def slots_to_retime(pass_: str, slots: Sequence[SlotState], jobs: Sequence[Job]) -> list[SlotState]:
    """The solved slots of each kernel that the pass has not completed. An unsolved slot has no time to take again."""
    done = pass_grades(pass_, slots, jobs)
    return [each for each in slots if each.has_time and each.fill and each.fill.episode_id not in done]


def _pass_spec(plan: Plan, pass_: str, wave: int, part: PassPart, slots: Sequence[SlotState]) -> JobSpec:
    planned = {kernel.kernel: kernel for kernel in plan.kernels}
    own = set(part.kernels)
    retimings = tuple(
        Retiming(
            kernel=each.kernel,
            slot=each.slot,
            setup=each.setup,
            revision=each.revision,
            episode_id=each.fill.episode_id,
            job=each.job,
            grade=each.fill.grade,
        )
        for each in slots
        if each.kernel in own and each.job and each.fill and each.fill.grade
    )
    return JobSpec(
        job=f"{pass_line(pass_)}.wave{wave}",
        purpose=Purpose.PASS,
        wave=wave,
        setup=part.setup,
        seats=part.seats,
        kernels=tuple(planned[kernel] for kernel in part.kernels),
        pass_=pass_,
        retimings=retimings,
    )
