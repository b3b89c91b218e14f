"""A pass is divided between jobs that fit the time limit, by what its slots' live grades took."""

import random
from dataclasses import replace

import pytest

from hpcbench.core.terms import Cause, Device, Outcome
from hpcbench.launch.control.waves.next_jobs import next_jobs
from hpcbench.launch.control.waves.orders import Order, Orders
from hpcbench.launch.plan.proposal import LaunchRequest, propose
from hpcbench.store.jobs import FilledSlot, Job, Settlement
from hpcbench.store.plan import PlannedKernel

HOUR = 3600
CLOSING = Orders(passes={"closing": Order()})


@pytest.fixture
def finished(lab):
    """Returns a plan and its ended waves, in which each slot of a kernel took that many seconds to grade."""
    lab.experiment(compilers="gcc gcc-autopar", repeats=5)
    lab.write("systems.yaml", "s: {time_limit: 1h, gpus_per_node: 8}")

    def make(seconds, device=Device.CPU, **settings):
        plan = propose(lab.workspace, LaunchRequest("x", "s", settings=settings)).plan
        kernels = tuple(PlannedKernel(kernel=name, track=None, level=1, sha256="0") for name in seconds)
        setups = tuple(each.model_copy(update={"kernels": tuple(seconds), "device": device}) for each in plan.setups)
        plan = plan.model_copy(update={"setups": setups, "kernels": kernels})
        orders = Orders(setups={each.setup: Order() for each in setups})
        jobs = []
        for spec in next_jobs(plan, [], orders, 0).specs:
            ids = [f"{spec.job}-{slot.kernel}-{slot.slot}" for slot in spec.slots]
            fills = [
                FilledSlot(
                    **dict(slot), episode_id=id_, grade=id_, outcome=Outcome.SOLVED, grade_s=seconds[slot.kernel]
                )
                for slot, id_ in zip(spec.slots, ids, strict=True)
            ]
            jobs.append(Job(None, spec, None, Settlement(state="COMPLETED", fills=fills), None))
        return plan, jobs

    return make


def queued(specs):
    return [Job(None, spec, None, None, None) for spec in specs]


def completed(job):
    fills = [
        FilledSlot(
            kernel=each.kernel, slot=each.slot, episode_id=each.episode_id, grade="again", outcome=Outcome.SOLVED
        )
        for each in job.spec.retimings
    ]
    return replace(job, settlement=Settlement(state="COMPLETED", fills=fills))


def failed(job, cause, **more):
    return replace(job, settlement=Settlement(state="FAILED", cause=cause, detail="it broke", **more))


def kernels_of(specs):
    return [[each.kernel for each in spec.kernels] for spec in specs]


@pytest.mark.parametrize(
    ("device", "judge_nodes", "lanes", "most_jobs"),
    [(Device.CPU, 1, 1, 48), (Device.CPU, 4, 4, 12), (Device.GPU, 1, 8, 6)],
)
def test_seventeen_lane_hours_fit_a_limit_of_one_hour(finished, device, judge_nodes, lanes, most_jobs):
    rng = random.Random(0)
    seconds = {f"k{index}": rng.uniform(1, 120) for index in range(100)}
    plan, jobs = finished(seconds, device, judge_nodes=judge_nodes)
    specs = next_jobs(plan, jobs, CLOSING, 0).specs

    assert 10 * sum(seconds.values()) > 17 * HOUR
    assert 1 < len(specs) <= most_jobs
    assert len({spec.job for spec in specs}) == len(specs)
    assert sorted(kernel for kernels in kernels_of(specs) for kernel in kernels) == sorted(seconds)
    for spec, kernels in zip(specs, kernels_of(specs), strict=True):
        assert spec.nodes <= judge_nodes
        assert sorted(each.kernel for each in spec.retimings) == sorted(kernels * 10)
        busy = [0] * lanes
        for kernel in kernels:  # as the judges take them
            busy[busy.index(min(busy))] += 10 * seconds[kernel]
        assert max(busy) < 0.7 * HOUR


def test_a_short_pass_and_a_local_one_are_one_job(finished):
    plan, jobs = finished({"a": 1, "b": 3, "c": 2})
    assert kernels_of(next_jobs(plan, jobs, CLOSING, 0).specs) == [["b", "c", "a"]]
    plan, jobs = finished({"a": 300, "b": 300}, executor="local")
    assert kernels_of(next_jobs(plan, jobs, CLOSING, 0).specs) == [["a", "b"]]


def test_slots_that_were_settled_without_a_time_take_their_presets_usual_one(finished):
    plan, jobs = finished({f"k{index}": None for index in range(1000)})
    assert len(next_jobs(plan, jobs, CLOSING, 0).specs) > 1


def test_only_the_kernels_of_a_lost_job_get_another(finished):
    plan, jobs = finished({"a": 150, "b": 140, "c": 130})
    first, second, third = queued(next_jobs(plan, jobs, CLOSING, 0).specs)
    assert next_jobs(plan, [*jobs, first, second, third], CLOSING, 0).specs == []

    (again,) = next_jobs(plan, [*jobs, completed(first), failed(second, Cause.NODE), third], CLOSING, 0).specs
    assert (again.job, kernels_of([again])) == ("pass.closing.wave4", [["b"]])


def test_jobs_that_fail_together_use_one_rerun_each(finished):
    plan, jobs = finished(dict.fromkeys("abcde", 150), max_reruns=1)
    for _ in range(2):
        specs = next_jobs(plan, jobs, CLOSING, 0).specs
        assert len(specs) == 5
        jobs += [failed(job, Cause.NODE) for job in queued(specs)]
    needed = next_jobs(plan, jobs, CLOSING, 0)
    assert (needed.specs, needed.holds) == ([], {"pass.closing": "2 jobs completed no kernel: it broke"})


def test_a_kernel_that_outlasts_a_whole_job_waits_for_a_higher_limit_and_the_others_go_on(finished):
    plan, jobs = finished({"slow": 500, "quick": 1})
    slow, quick = queued(next_jobs(plan, jobs, CLOSING, 0).specs)
    jobs += [failed(slow, Cause.TIME_LIMIT), failed(quick, Cause.NODE)]

    needed = next_jobs(plan, jobs, CLOSING, 0)
    assert kernels_of(needed.specs) == [["quick"]]
    assert "too short to re-time slow. Submit with a higher TIME_LIMIT" in needed.holds["pass.closing"]
    ordered_again = Orders(passes={"closing": Order(after_wave=2)})
    assert kernels_of(next_jobs(plan, jobs, ordered_again, 0).specs) == [["slow"], ["quick"]]


def test_cancelling_any_one_of_its_jobs_pauses_a_pass(finished):
    plan, jobs = finished({"a": 150, "b": 140})
    first, second = queued(next_jobs(plan, jobs, CLOSING, 0).specs)
    needed = next_jobs(plan, [*jobs, failed(first, Cause.CANCELLED, paused="by hand"), completed(second)], CLOSING, 0)
    assert (needed.specs, needed.holds) == ([], {"pass.closing": "paused: by hand"})
