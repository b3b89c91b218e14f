"""The pure rules: a job's shape, and what an ended job filled or left owed."""

from pathlib import Path

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.paths import JobPaths
from hpcbench.core.settings import Conditions, Operations
from hpcbench.core.setup import Setup
from hpcbench.core.terms import Cause, Kind, Outcome, Role, Status, Stop
from hpcbench.judge.host.lanes import Cpu
from hpcbench.launch.control.waves.endings import ending_of
from hpcbench.launch.plan.shape import place_wave
from hpcbench.launch.schedulers.interface import SchedulerState
from hpcbench.launch.schedulers.slurm.squeue import ENDED
from hpcbench.runtime.environment.gpus import gpu_variables
from hpcbench.runtime.supervisor.cpus import divide_cpus
from hpcbench.store.history import GradeRow, History
from hpcbench.store.jobs import Job, JobSpec, Purpose, Retiming
from hpcbench.store.rows import EndRow, EpisodeRow
from hpcbench.store.slots.outcomes import JobEnding, settle

HOUR = 3_600_000


def setup(engine="vllm", tensor_parallel=1, pipeline_parallel=1, **operations):
    return Setup(
        **{"setup": "s", "model": engine and "m", "language": "c", "packet": "none", "harness": "openai"},
        **{"optimizer": "o", "device": "cpu", "variant": "default", "kernels": ("a", "b", "c"), "repeats": 1},
        conditions=Conditions(engine=engine, tensor_parallel=tensor_parallel, pipeline_parallel=pipeline_parallel),
        operations=Operations(gpus_per_node=8, **operations),
    )


def layout(placements):
    return " ".join(f"{s.role[0]}{s.node}" + (f":{s.gpus[0]}-{s.gpus[-1]}" if s.gpus else "") for s in placements)


@pytest.mark.parametrize(
    ("settings", "slots", "expected"),
    [
        ({}, 99, "i0:0-0 j1 a2"),
        ({"engine": None}, 99, "j0 a1"),
        ({"engine": "endpoint"}, 99, "j0 a1 i1"),
        ({"tensor_parallel": 4, "replicas": 3, "agent_nodes": 0}, 99, "i0:0-3 i0:4-7 i1:0-3 j2 a0"),
        ({"tensor_parallel": 2, "inference_nodes": 2, "inference_gpus": 4}, 99, "i0:0-1 i0:2-3 i1:0-1 i1:2-3 j2 a3"),
        ({"tensor_parallel": 8, "pipeline_parallel": 2, "replicas": 2}, 99, "i0:0-7 i1:0-7 i2:0-7 i3:0-7 j4 a5"),
        ({"tensor_parallel": 4, "judge_gpus": 2, "agent_gpus": 1, "packed": True}, 99, "i0:0-3 j0:4-5 a0:6-6"),
        ({"inference_nodes": 4, "judge_nodes": 2, "agent_nodes": 2}, 99, "i0:0-0 i1:0-0 i2:0-0 i3:0-0 j4 j5 a6 a7"),
        ({"inference_nodes": 4, "judge_nodes": 2, "agent_nodes": 2}, 2, "i0:0-0 j1 a2"),
    ],
)
def test_placements(settings, slots, expected):
    placements = place_wave(setup(**settings), slots)
    assert layout(placements) == expected
    assert sum(each.workers for each in placements) == min(slots, 8)


def test_packed_roles_get_disjoint_cores_and_the_judge_whole_numa_domains():
    cpus = [Cpu(id=n, core=n % 64, domain=n % 64 // 16, socket=n % 64 // 32) for n in range(128)]
    shares, apart = divide_cpus(place_wave(setup(packed=True), 9), cpus, 8, may_split=True)

    assert apart
    assert sorted(cpu for share in shares.values() for cpu in share) == list(range(128))
    judge = next(share for placement, share in shares.items() if placement.role is Role.JUDGE)
    assert set(judge) == {*range(32, 64), *range(96, 128)}


def test_too_few_cores_are_shared_and_the_judge_is_not_called_exclusive():
    shares, apart = divide_cpus(place_wave(setup(packed=True), 9), [Cpu(n, n, 0, 0) for n in (0, 1)], 1, True)
    assert (list(shares.values()), apart) == ([[0, 1]] * 3, False)


@pytest.mark.parametrize(("vendor", "name"), [("amd", "ROCR_VISIBLE_DEVICES"), ("nvidia", "CUDA_VISIBLE_DEVICES")])
def test_gpus_are_chosen_at_one_layer_among_those_granted(vendor, name):
    given = dict.fromkeys(("ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), "4,5,6,7")
    variables = gpu_variables([1, 2], Operations(gpus_per_node=8, gpu_vendor=vendor), given)
    assert {key: value for key, value in variables.items() if value is not None} == {name: "5,6"}
    assert variables.keys() >= given.keys()


def test_a_choice_of_gpus_in_the_shell_is_kept_to(monkeypatch, tmp_path):
    two = Operations(gpus_per_node=2)
    monkeypatch.setattr("hpcbench.runtime.environment.gpus.NVIDIA_DRIVER", tmp_path / "driver")
    assert gpu_variables([1], two, {"HIP_VISIBLE_DEVICES": "6,7"})["ROCR_VISIBLE_DEVICES"] == "7"
    stacked = {"ROCR_VISIBLE_DEVICES": "4,5,6,7", "HIP_VISIBLE_DEVICES": "2,3"}
    assert gpu_variables([0, 1], two, stacked)["ROCR_VISIBLE_DEVICES"] == "6,7"
    with pytest.raises(UserError, match=r"and see 0\..*HIP_VISIBLE_DEVICES"):
        gpu_variables([0], two, stacked | {"HIP_VISIBLE_DEVICES": ""})
    (tmp_path / "driver").touch()
    assert gpu_variables([1], two, {"CUDA_VISIBLE_DEVICES": "6,7"})["CUDA_VISIBLE_DEVICES"] == "7"
    with pytest.raises(UserError, match="need 2 GPUs, and see 1"):
        gpu_variables([1], two, {"CUDA_VISIBLE_DEVICES": "6"})
    with pytest.raises(UserError, match="and see 0"):
        gpu_variables([0], two, {"CUDA_VISIBLE_DEVICES": ""})


def spec(**fields):
    one = setup()
    return JobSpec(
        **{"job": "j", "purpose": "episodes", "wave": 1, "setup": one} | fields,
        seats=place_wave(one, 3),
        slots=one.slots,
    )


def history(*episodes):
    """Each is (kernel, stop or None if it never ended, status or None, speedup). They take an hour each, in turn."""
    result = History()
    for number, (kernel, stop, status, speedup) in enumerate(episodes):
        id_, began = f"e{number}", (1 + number) * HOUR
        result.episodes[id_] = EpisodeRow(episode_id=id_, kernel=kernel, ts_ms=began)
        if status:
            result.grades[id_] = GradeRow(id_, id_, kernel, Kind.SUBMIT, status, speedup, began, Path())
        if stop:
            result.ends[id_] = EndRow(episode_id=id_, stop=stop, grade=status and id_, ts_ms=began + HOUR)
    return result


@pytest.mark.parametrize(
    ("stop", "status", "expected"),
    [
        (Stop.FINISHED, Status.OK, Outcome.SOLVED),
        (Stop.TOKENS, Status.OK, Outcome.SOLVED),
        (Stop.FINISHED, Status.WRONG, Outcome.FAILED),
        (Stop.TIME, None, Outcome.FAILED),
        (Stop.CONTEXT, None, Outcome.FAILED),
        (Stop.UNSUPPORTED, None, Outcome.UNSUPPORTED),
        (Stop.FINISHED, Status.UNSUPPORTED, Outcome.UNSUPPORTED),
        (Stop.FINISHED, Status.COMPILED, Outcome.UNCHECKED),
        (Stop.SERVER, Status.OK, Cause.SERVER),
        (Stop.FINISHED, Status.JUDGE_FAULT, Cause.JUDGE),
        (None, Status.OK, Cause.PREEMPTION),
    ],
)
def test_what_is_owed_depends_on_cause_and_never_on_score(stop, status, expected):
    for speedup in (0.1, 50):
        result = settle(spec(), history(("a", stop, status, speedup)), JobEnding("PREEMPTED", Cause.PREEMPTION))
        decided = [fill.outcome for fill in result.fills] + [debt.cause for debt in result.debts if debt.kernel == "a"]
        assert decided == [expected]
        assert [debt.counted for debt in result.debts] == [True] * isinstance(expected, Cause) + [False, False]


def test_of_two_episodes_for_one_slot_the_first_to_end_fills_it_whatever_they_scored():
    both = history(("a", Stop.FINISHED, Status.WRONG, None), ("a", Stop.FINISHED, Status.OK, 9))
    assert [(fill.episode_id, fill.outcome) for fill in settle(spec(), both, JobEnding("")).fills] == [("e0", "failed")]


def test_a_wave_that_did_nothing_counts_against_all_its_slots_unless_it_was_cancelled():
    assert [debt.counted for debt in settle(spec(), History(), JobEnding("", Cause.NODE)).debts] == [True] * 3
    assert [debt.counted for debt in settle(spec(), History(), JobEnding("", Cause.CANCELLED)).debts] == [False] * 3


@pytest.mark.parametrize(
    ("stops", "ending", "pauses"),
    [
        (["finished", "server", "server", "server"], JobEnding("", Cause.SERVER), True),
        (["finished", "judge", "judge", "judge"], JobEnding("", Cause.JUDGE), True),
        (["finished", "server", "judge", "server"], JobEnding("", Cause.SERVER), False),
        (["server", "server", "server", "finished"], JobEnding("", Cause.SERVER), False),
        (["finished", "server", "server"], JobEnding("", Cause.SERVER), False),
        (["finished", "server", "server", "server"], JobEnding("", Cause.NODE), False),
        (["finished", "server", "server", "server"], JobEnding("", Cause.SERVER, "the shared server ended"), False),
    ],
)
def test_a_run_of_like_failures_pauses_at_any_time_and_uses_up_no_reruns(stops, ending, pauses):
    episodes = [
        ("a", Stop(stop), Status.OK, 1) if stop == "finished" else ("b", Stop(stop), None, None) for stop in stops
    ]
    result = settle(spec(), history(*episodes), ending)
    assert [fill.kernel for fill in result.fills] == ["a"]
    assert (bool(result.paused), any(debt.counted for debt in result.debts)) == (pauses, not pauses)


def test_node_hours_are_split_into_loading_working_and_idle():
    done = history(("a", Stop.FINISHED, Status.OK, 1), ("b", Stop.FINISHED, Status.OK, 1))
    hours = settle(spec(), done, JobEnding("", spans=[(0, int(3.5 * HOUR))])).node_hours
    assert (hours.loading, hours.working, hours.idle) == pytest.approx((3, 6, 1.5))


def test_a_pass_keeps_a_kernel_only_if_one_judge_timed_all_its_sources():
    retimings = [
        Retiming(kernel="a", slot=n, setup="s", revision=1, episode_id=f"e{n}", job="j", grade="g") for n in (1, 2)
    ]

    def fills(*shards):
        grades = (
            GradeRow(f"g{n}", f"e{n}", "a", Kind.FINAL, Status.OK, 1, 0, Path(s)) for n, s in enumerate(shards, 1)
        )
        job = spec(purpose=Purpose.PASS, retimings=retimings)
        return len(settle(job, History(grades={grade.id: grade for grade in grades}), JobEnding("")).fills)

    assert (fills("x", "x"), fills("x", "y"), fills("x")) == (2, 0, 0)


@pytest.mark.parametrize(
    ("word", "cause"),
    [("TIMEOUT", "time_limit"), ("PREEMPTED", "preemption"), ("NODE_FAIL", "node"), ("UNKNOWN", "node")],
)
def test_the_schedulers_word_gives_the_cause(tmp_path, word, cause):
    ending = ending_of(Job(JobPaths(tmp_path), spec(), None, None, None), SchedulerState(False, word))
    assert (ending.cause, ending.paused) == (cause, None)
    assert ENDED.isdisjoint({"SUSPENDED", "CONFIGURING", "REQUEUE_HOLD", "REQUEUED", "COMPLETING"})
