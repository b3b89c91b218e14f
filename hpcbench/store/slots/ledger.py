"""Where every planned slot stands, from the plan and the jobs' settlements alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from hpcbench.core.setup import Setup
from hpcbench.core.terms import Cause, Outcome
from hpcbench.store.jobs import FilledSlot, Job, OwedSlot, Purpose


@dataclass(frozen=True)
class SlotState:
    """One planned slot. `job` holds the filling episode, or is the last job that left the slot owed."""

    setup: str
    revision: int
    kernel: str
    slot: int
    outcome: Outcome = Outcome.OWED  # by the live grade
    job: str | None = None
    fill: FilledSlot | None = None
    debt: OwedSlot | None = None
    failures: int = 0  # counted debts
    timed: bool = True  # whether its language is

    @property
    def has_time(self) -> bool:
        """Only such a slot is taken again by a pass."""
        return self.timed and self.outcome is Outcome.SOLVED


def slot_states(setups: Iterable[Setup], jobs: Sequence[Job]) -> list[SlotState]:
    """`jobs` are in wave order. A job that has not been settled changes nothing."""
    waves: dict[tuple[str, int], list[Job]] = {}
    for job in jobs:
        if job.spec.purpose is Purpose.EPISODES:
            waves.setdefault((job.spec.setup.setup, job.spec.setup.revision), []).append(job)
    return [each for setup in setups for each in _of_setup(setup, waves.get((setup.setup, setup.revision), []))]


def _of_setup(setup: Setup, waves: Iterable[Job]) -> Iterable[SlotState]:
    timed = setup.language.is_timed
    slots = {
        (each.kernel, each.slot): SlotState(setup.setup, setup.revision, each.kernel, each.slot, timed=timed)
        for each in setup.slots
    }
    for job in waves:
        if job.settlement is None:
            continue
        fills, debts = job.settlement.fills, job.settlement.debts
        if job.void:
            void = {"cause": Cause.VOID, "counted": False, "detail": job.void.reason}
            fills, debts = (), tuple(OwedSlot.model_validate(dict(slot) | void) for slot in job.spec.slots)
        for fill in fills:
            if (before := slots.get((fill.kernel, fill.slot))) and before.fill is None:
                slots[fill.kernel, fill.slot] = replace(
                    before, outcome=fill.outcome, job=job.spec.job, fill=fill, debt=None
                )
        for debt in debts:
            if (before := slots.get((debt.kernel, debt.slot))) and before.fill is None:
                failures = before.failures + debt.counted
                outcome = Outcome.ABANDONED if failures > setup.operations.max_reruns else Outcome.OWED
                slots[debt.kernel, debt.slot] = replace(
                    before, outcome=outcome, job=job.spec.job, debt=debt, failures=failures
                )
    return slots.values()


def pass_grades(pass_: str, slots: Iterable[SlotState], jobs: Sequence[Job]) -> dict[str, FilledSlot]:
    """A pass's grades by episode_id, for the kernels that it has completed.

    A kernel is complete when one job re-timed all of its solved slots together. So when a run grows, the kernel's
    earlier grades in the pass stop counting until it has been re-timed as a whole.
    """
    solved: dict[str, set[str]] = {}
    for each in slots:
        if each.fill and each.has_time:
            solved.setdefault(each.kernel, set()).add(each.fill.episode_id)
    grades: dict[str, FilledSlot] = {}
    for job in jobs:
        if job.spec.pass_ == pass_ and job.settlement and not job.void:
            fills = {fill.episode_id: fill for fill in job.settlement.fills}
            for episodes in solved.values():
                if episodes <= fills.keys() and episodes.isdisjoint(grades):
                    grades |= {episode_id: fills[episode_id] for episode_id in episodes}
    return grades
