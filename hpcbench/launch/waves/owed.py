"""Which jobs a run needs next, given its orders and its jobs so far. All pure but for `read_orders`.

A *line* is the waves of one setup or one pass, which follow each other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hpcbench.core.files import read_record
from hpcbench.core.paths import RunPaths
from hpcbench.core.record import Record
from hpcbench.core.setup import Setup, Slot
from hpcbench.core.terms import CLOSING_PASS, Cause, Outcome
from hpcbench.launch.planning.shape import pass_seats, wave_seats
from hpcbench.store.jobs import Job, JobSpec, Purpose, Retiming
from hpcbench.store.ledger import Standing, pass_grades, standings
from hpcbench.store.plan import Plan


class Order(Record):
    """The user's wish that a setup or a pass be finished. It lifts any pause up to the wave that it follows."""

    after_wave: int = 0
    kernels: tuple[str, ...] | None = None  # None: all that are planned


class Orders(Record):
    """orders.json. `submit` adds to it and `cancel` empties it. Nothing else starts a job."""

    setups: dict[str, Order] = {}
    passes: dict[str, Order] = {}


class Trouble(Record):
    """Why the last attempt to move the run on fell short."""

    message: str
    strikes: int = 0


def read_orders(run: RunPaths) -> Orders:
    return read_record(run.orders, Orders) or Orders()


@dataclass(frozen=True)
class Next:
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


def next_jobs(
    plan: Plan,
    jobs: Sequence[Job],
    orders: Orders,
    node_hours: float,
    server_for: Callable[[Setup, Sequence[Job]], str | None] = lambda *_: None,
) -> Next:
    """`node_hours` have been spent so far. A job without a settlement is taken to be queued or running."""
    result, lines, slots = Next(), by_line(jobs), standings(plan.setups, jobs)
    owed: dict[str, list[Standing]] = {}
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
        waves = lines.get(pass_line(pass_), [])
        if (pass_ == CLOSING_PASS and episodes_go_on) or not all(job.settlement for job in waves):
            continue
        if retimings := owed_retimings(pass_, slots, jobs):
            spec = _pass_spec(plan, pass_, retimings, waves)
            if hold := _why_not(spec.setup, waves, order, node_hours) or _stalled(spec.setup, waves, order):
                result.holds[pass_line(pass_)] = hold
            else:
                result.specs.append(spec)
    return result


def _why_not(setup: Setup, waves: Sequence[Job], order: Order, node_hours: float) -> str | None:
    if waves and waves[-1].spec.wave > order.after_wave and (last := waves[-1].settlement) and last.paused:
        return f"paused: {last.paused}"
    if (most := setup.operations.max_node_hours) and node_hours >= most:
        return f"the run has used {node_hours:.3g} node-hours, and max_node_hours is {most:g}"
    return None


def _stalled(setup: Setup, waves: Sequence[Job], order: Order) -> str | None:
    """A pass has no slots to count failures on, so its waves that completed no kernel are counted."""
    ended = [job.settlement for job in waves if job.spec.wave > order.after_wave and job.settlement]
    futile = [each for each in ended if not each.fills and each.cause is not Cause.CANCELLED]
    if len(futile) > setup.operations.max_reruns:
        return f"{len(futile)} jobs completed no kernel: {futile[-1].detail or 'the judge reported faults'}"
    return None


def wave_spec(
    plan: Plan, setup: Setup, owed: Sequence[Standing | Slot], waves: Sequence[Job], server: str | None
) -> JobSpec:
    wave, kernels = 1 + last_settled_wave(waves), {each.kernel for each in owed}
    own = (job for job in waves if job.spec.setup.revision == setup.revision and not job.void)
    return JobSpec(
        job=f"{setup.setup}.wave{wave}",
        purpose=Purpose.EPISODES,
        wave=wave,
        setup=setup,
        seats=wave_seats(setup, len(owed), shared_server=server is not None),
        kernels=tuple(kernel for kernel in plan.kernels if kernel.kernel in kernels),
        slots=tuple(Slot(kernel=each.kernel, slot=each.slot) for each in owed),
        may_pause=not any(job.settlement and job.settlement.reached_judge for job in own),
        server=server,
    )


def owed_retimings(pass_: str, slots: Sequence[Standing], jobs: Sequence[Job]) -> list[Retiming]:
    """The solved slots of each kernel that the pass has not completed. An unsolved slot has no time to take again."""
    done = pass_grades(pass_, slots, jobs)
    return [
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
        if each.has_time and each.job and each.fill and each.fill.grade
        if each.fill.episode_id not in done
    ]


def _pass_spec(plan: Plan, pass_: str, retimings: Sequence[Retiming], waves: Sequence[Job]) -> JobSpec:
    wave, kernels = 1 + last_settled_wave(waves), {each.kernel for each in retimings}
    names = {each.setup for each in retimings}
    setup = max((each for each in plan.setups if each.setup in names), key=lambda each: each.conditions.threads or 0)
    return JobSpec(
        job=f"{pass_line(pass_)}.wave{wave}",
        purpose=Purpose.PASS,
        wave=wave,
        setup=setup,
        seats=pass_seats(setup, len(kernels), [each for each in plan.setups if each.setup in names]),
        kernels=tuple(kernel for kernel in plan.kernels if kernel.kernel in kernels),
        pass_=pass_,
        retimings=tuple(retimings),
    )
