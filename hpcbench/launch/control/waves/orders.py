"""orders.json: which setups and passes the user wants finished. Nothing else starts a job.

A *series* is the jobs of one setup or one pass. A setup's jobs follow each other, and a pass's may run side by side.
"""

from collections import defaultdict
from collections.abc import Sequence

from hpcbench.core.files import read_record
from hpcbench.core.paths import RunPaths
from hpcbench.core.record import Record
from hpcbench.core.setup import Setup
from hpcbench.core.terms import CLOSING_PASS
from hpcbench.store.jobs import Job
from hpcbench.store.plan import Plan
from hpcbench.store.slots.ledger import slot_states, slots_to_retime


class Order(Record):
    """The user's wish that a setup or a pass be finished."""

    after_wave: int = 0  # it lifts any pause up to this wave
    kernels: tuple[str, ...] | None = None  # None: all that are planned


class Orders(Record):
    """A run's orders, by name. `submit` and `grade-under` add to them, and `cancel` empties them."""

    has_spare = is_dispensable = True

    setups: dict[str, Order] = {}
    passes: dict[str, Order] = {}

    @property
    def is_empty(self) -> bool:
        return not self.setups and not self.passes


def read_orders(run: RunPaths) -> Orders:
    return read_record(run.orders, Orders) or Orders()


def pass_series(pass_: str) -> str:
    """Return the name of a pass's series. A setup's series has the setup's name."""
    return f"pass.{pass_}"


def by_series(jobs: Sequence[Job]) -> defaultdict[str, list[Job]]:
    """Group the jobs by their series. Any other name gives no jobs."""
    series: defaultdict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        name = pass_series(job.spec.pass_) if job.spec.pass_ else job.spec.setup.setup
        series[name].append(job)
    return series


def last_settled_wave(jobs: Sequence[Job]) -> int:
    """Return the number of the last wave of a series that has been settled, or 0."""
    return max((job.spec.wave for job in jobs if job.settlement), default=0)


def orders_after_submitting(before: Orders, plan: Plan, asked: Plan, jobs: Sequence[Job]) -> Orders:
    """Add a submission's orders. `plan` is the run's whole plan, and `asked` is the part that was submitted."""
    series = by_series(jobs)
    planned = {setup.setup: setup for setup in plan.setups}
    setups = dict(before.setups)
    for setup in asked.setups:
        kernels = _ordered_kernels(setups.get(setup.setup), setup, planned[setup.setup])
        setups[setup.setup] = Order(after_wave=last_settled_wave(series[setup.setup]), kernels=kernels)
    # A named pass that is complete is not made again for a run that grows, unless it is ordered again.
    names = [name for name in before.passes if name != CLOSING_PASS and _is_unfinished(name, plan, jobs)]
    if any(setup.operations.closing for setup in plan.setups):
        names.append(CLOSING_PASS)
    passes = {name: Order(after_wave=last_settled_wave(series[pass_series(name)])) for name in names}
    return Orders(setups=setups, passes=passes)


def _ordered_kernels(earlier: Order | None, asked: Setup, planned: Setup) -> tuple[str, ...] | None:
    """Return the kernels of an earlier order together with those that are asked for now. None stands for all."""
    earlier_kernels = earlier.kernels if earlier else ()
    if earlier_kernels is None:
        return None
    kernels = tuple(dict.fromkeys(earlier_kernels + asked.kernels))
    return None if set(kernels) == set(planned.kernels) else kernels


def _is_unfinished(pass_: str, plan: Plan, jobs: Sequence[Job]) -> bool:
    """Whether the pass has an open job, or kernels that still wait for one."""
    if any(job.spec.pass_ == pass_ and not job.settlement for job in jobs):
        return True
    return bool(slots_to_retime(pass_, slot_states(plan.setups, jobs), jobs))
