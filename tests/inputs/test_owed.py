"""The owed rule, over seeded random histories, against a model that only counts. No slot is lost or filled twice."""

import functools
import random
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Cause, Kind, Status, Stop
from hpcbench.launch.control.waves.next_jobs import next_jobs
from hpcbench.launch.control.waves.orders import Order, Orders
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.launch.plan.reconcile import reconcile
from hpcbench.store.history import GradeRow, History
from hpcbench.store.jobs import Job, Void
from hpcbench.store.rows import EndRow, EpisodeRow
from hpcbench.store.slots.ledger import slot_states, slots_to_retime
from hpcbench.store.slots.outcomes import JobEnding, settle

RERUNS = 1
KERNELS, SETUPS = ("twice", "mes noyaux é/again"), ("x-m-c-no", "x-m-c-on")
# What can become of an episode: how it stops, its grade, and the outcome if it fills its slot.
FATES = [
    (Stop.FINISHED, Status.OK, "solved"),
    (Stop.FINISHED, Status.WRONG, "failed"),
    (Stop.TIME, None, "failed"),
    (Stop.SERVER, Status.OK, None),
    (Stop.FINISHED, Status.JUDGE_FAULT, None),
    (None, Status.OK, None),  # cut off with its job
]


@dataclass
class Model:
    """A slot is (setup, revision, kernel, number). Each ended wave has the slots that it filled and that it failed."""

    repeats: int = 1
    kernels: int = 1
    revisions: dict = field(default_factory=lambda: {SETUPS[0]: 1})
    filled: dict = field(default_factory=dict)
    failed: dict = field(default_factory=dict)
    void: set = field(default_factory=set)

    def slots(self):
        """The outcome and the episode of each."""
        counted = [wave for wave in self.filled if wave not in self.void]
        result = {}
        for setup, revision in self.revisions.items():
            for kernel in ("twice", "again")[: self.kernels]:
                for slot in ((setup, revision, kernel, number + 1) for number in range(self.repeats)):
                    fills = [self.filled[wave][slot] for wave in counted if slot in self.filled[wave]]
                    assert len(fills) <= 1, f"{slot} was filled twice"
                    spent = sum(slot in self.failed[wave] for wave in counted) > RERUNS
                    result[slot] = fills[0] if fills else ("abandoned" if spent else "owed", None)
        return result


def slots_of(spec):
    return [(spec.setup.setup, spec.setup.revision, each.kernel, each.slot) for each in spec.slots]


def end(job, model, rng, *, clean=False):
    """Plays the job's episodes. A slot may get none, or two, as when the job is requeued."""
    name, history, filled, last = job.spec.job, History(), {}, {}
    cause = None if clean else rng.choice([None, Cause.NODE, Cause.TIME_LIMIT, Cause.CANCELLED])
    for slot in slots_of(job.spec):
        for _ in range(1 if clean else rng.choice([0, 1, 1, 1, 2])):
            stop, status, outcome = rng.choice(FATES[:3] if clean else FATES)
            id_ = f"{name}_{len(history.episodes)}".replace(".", "_")
            history.episodes[id_] = EpisodeRow(episode_id=id_, kernel=slot[2], slot=slot[3])
            if status:
                history.grades[id_] = GradeRow(id_, id_, slot[2], Kind.SUBMIT, status, rng.random() * 9, 0, Path())
            if stop:
                history.ends[id_] = EndRow(episode_id=id_, stop=stop, grade=status and id_)
            if outcome:
                filled.setdefault(slot, (outcome, id_))
            last[slot] = stop
    # A wave that began nothing fails all its slots, so that waves end. What the user cancelled is no failure.
    tried = last or dict.fromkeys(slots_of(job.spec))
    model.filled[name] = filled
    model.failed[name] = {slot for slot, stop in tried.items() if stop or cause is not Cause.CANCELLED}
    return replace(job, settlement=settle(job.spec, history, JobEnding("", cause)))


def play(seed, proposal):
    rng, model, jobs = random.Random(seed), Model(), {}
    plan, orders = proposal(1, 1, 1).plan, Orders(setups=dict.fromkeys(SETUPS, Order()))

    def launch():
        """Exactly what the model owes, for each setup with no job under way."""
        expected = model.slots()
        found = slot_states(plan.setups, list(jobs.values()))
        assert len(found) == len(expected), seed
        assert expected == {
            (each.setup, each.revision, each.kernel, each.slot): (each.outcome, each.fill and each.fill.episode_id)
            for each in found
        }, seed
        busy = {job.spec.setup.setup for job in jobs.values() if not job.settlement}
        specs = next_jobs(plan, list(jobs.values()), orders, 0).specs
        owed = [slot for slot, (outcome, _) in expected.items() if outcome == "owed" and slot[0] not in busy]
        assert sorted(slot for spec in specs for slot in slots_of(spec)) == sorted(owed), seed
        assert jobs.keys().isdisjoint(spec.job for spec in specs), seed
        jobs.update({spec.job: Job(None, spec, None, None, None) for spec in specs})
        return [name for name, job in jobs.items() if not job.settlement]

    for event in rng.choices(["end", "void", "grow", "redo"], [6, 2, 3, 1], k=16):
        running = launch()
        if event == "end" and running:
            name = rng.choice(running)
            jobs[name] = end(jobs[name], model, rng)
        elif event == "void":
            model.void.add(name := rng.choice(list(jobs)))
            jobs[name] = replace(jobs[name], void=Void(reason="a slow node", user="me"))
        elif event != "end":
            redo = [rng.choice(list(model.revisions))] if event == "redo" else []
            for setup in redo:
                model.revisions[setup] += 1
            model.repeats = min(3, model.repeats + rng.randint(0, 1))
            model.kernels = max(model.kernels, rng.randint(1, 2))
            model.revisions.setdefault(rng.choice(SETUPS), 1)
            plan = reconcile(plan, proposal(model.repeats, model.kernels, len(model.revisions)), redo)
    for _ in range(2):  # the jobs under way, then one more wave each
        jobs |= {name: end(jobs[name], model, rng, clean=True) for name in launch()}
    assert launch() == [], seed

    retimed = slots_to_retime("closing", slot_states(plan.setups, list(jobs.values())), list(jobs.values()))
    solved = [episode for outcome, episode in model.slots().values() if outcome == "solved"]
    assert sorted(each.fill.episode_id for each in retimed) == sorted(solved), seed
    return [outcome for outcome, _ in model.slots().values()]


def test_no_slot_is_lost_or_filled_twice(root, bounded):
    @functools.cache
    def proposal(repeats, kernels, setups):
        settings = {"max_reruns": RERUNS, "pause_after": 0}
        return propose(
            Workspace(root, root),
            LaunchRequest("x", "s", {"repeats": repeats}, settings, SETUPS[:setups], KERNELS[:kernels]),
        )

    outcomes = Counter(outcome for seed in range(100) for outcome in play(seed, proposal))
    assert outcomes.keys() == {"solved", "failed", "abandoned"} and min(outcomes.values()) > 20
