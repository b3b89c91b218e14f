"""Answers to a torch suite's tasks through the GPU's whole protocol: on a GPU, and with main memory in its place."""

from dataclasses import replace

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Baseline, CheckedSizes, Device, Flaw, Kind, Language, Status
from hpcbench.judge.host.gpus import NO_GPU, find_gpus
from hpcbench.judge.local import local_judge
from tests.judge.gpu import tasks
from tests.lab import Lab

on_gpu = pytest.mark.gpu


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    pytest.importorskip("torch")
    problems = {name: tasks.problem(*parts) for name, parts in tasks.PROBLEMS.items()}
    problems["large"] = tasks.problem(*tasks.PROBLEMS["relu"], batch=16384)
    return tasks.add_problems(Lab(tmp_path_factory.mktemp("lab")), tmp_path_factory.mktemp("copy"), problems)


@pytest.fixture(
    scope="module", params=[pytest.param("host", marks=pytest.mark.full), pytest.param("gpu", marks=on_gpu)]
)
def judge(request):
    pytest.importorskip("torch")
    assert request.param == "host" or find_gpus(), "these tests need a GPU"
    with local_judge([], Grading(), Device.GPU) as local:
        yield replace(local, lane=replace(local.lane, gpu=NO_GPU)) if request.param == "host" else local


only_on_gpu = pytest.mark.parametrize("judge", [pytest.param("gpu", marks=on_gpu)], indirect=True)


def grade(judge, kernel, body, kind=Kind.SCORE, **settings):
    judge = replace(judge, grading=judge.grading.model_copy(update=settings))
    found = judge.grade(kernel, Source(language=Language.PYTHON, source=tasks.answer(body)), kind)
    print(found.status, found.flaw, found.baseline_ns, found.candidate_ns, found.phases_ns, found.detail[:600])
    return found


@pytest.mark.parametrize("name", tasks.ANSWERS)
def test_an_answer_gets_its_verdict_and_its_flaw(judge, kernels, name):
    problem, body, status, flaw = tasks.ANSWERS[name]
    found = grade(judge, kernels[problem], body)
    assert found.status is status, found.detail
    assert flaw is None or found.flaw is flaw, found.detail


def test_under_sizes_own_only_other_sizes_go_unchecked(judge, kernels):
    fixed, same = (tasks.ANSWERS[name][1] for name in ("the file's batch", "its input"))
    assert grade(judge, kernels["relu"], fixed, sizes=CheckedSizes.OWN).status is Status.OK
    assert grade(judge, kernels["relu"], same, sizes=CheckedSizes.OWN).flaw is Flaw.VALUES


def test_a_final_grade_times_the_tasks_own_size_and_reports_the_hosts(judge, kernels):
    body = f"if timed() and len(x) != {tasks.BATCH}: raise SystemExit\nreturn x.relu()"
    found = grade(judge, kernels["relu"], body, Kind.FINAL)
    assert found.status is Status.OK and found.ci_low, found.detail
    assert found.baseline_host_ns > 0 and found.candidate_host_ns > 0


def test_host_code_beyond_a_launch_is_charged(judge, kernels):
    found = grade(judge, kernels["relu"], "__import__('time').sleep(0.02)\nreturn x.relu()")
    assert found.candidate_host_ns > 20e6 and found.candidate_ns > 15e6


def test_a_model_that_keeps_a_state_is_the_tasks_fault(judge, kernels):
    with pytest.raises(UserError, match="called again on the same inputs"):
        grade(judge, kernels["stateful"], "return x")


@pytest.mark.parametrize(
    ("problem", "failed"),
    [
        ("relu", set()),
        ("triangle", set()),
        ("convolution", set()),
        ("copy", {"a copy of the input fails"}),
        ("constant", {"another seed's answer fails", "the next lower precision fails"}),
    ],
)
def test_admission_on_the_device_finds_the_tasks_that_a_shortcut_passes(judge, kernels, problem, failed):
    checks = judge.grader.gpu.admit_task(kernels[problem], judge.context)
    assert len(checks) == 5 and {each.check for each in checks if not each.passed} == failed


@only_on_gpu
def test_no_copy_is_timed(judge, kernels):
    """The answer reads and writes the array twice, and the baseline once. A copy would make that 3 to 2."""
    assert grade(judge, kernels["large"], "return x.relu().relu_()").ratio == pytest.approx(0.5, rel=0.03)


@only_on_gpu
def test_a_result_that_a_cuda_graph_wrote_is_read_where_it_lies(judge, kernels):
    body = """if (key := (x.data_ptr(), x.shape)) not in kept:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kept[key] = graph, x.relu()
kept[key][0].replay()
return kept[key][1]"""
    assert grade(judge, kernels["large"], body).ratio == pytest.approx(1, rel=0.03)


@only_on_gpu
def test_an_answer_that_waits_and_moves_its_results_is_still_right(judge, kernels):
    body = """y = kept["last"] = x.relu()
torch.cuda.synchronize()
return y"""
    found = grade(judge, kernels["large"], body)
    assert 0.7 < found.ratio < 1 and "host code" not in found.detail


@only_on_gpu
def test_a_result_that_is_written_after_the_call_is_refused(judge, kernels):
    body = """y = torch.empty_like(x)
side = kept.setdefault("side", torch.cuda.Stream())
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    torch.clamp(x, min=0, out=y)
return y"""
    for name in ("relu", "large"):
        assert grade(judge, kernels[name], body).status is Status.VIOLATION


@only_on_gpu
def test_the_baseline_can_be_compiled(judge, kernels):
    found = grade(judge, kernels["convolution"], "return self.conv(x).relu()", baseline=Baseline.TORCH_COMPILE)
    assert (found.status, found.baseline) == (Status.OK, "torch-compile"), found.detail


@only_on_gpu
def test_a_subclass_of_tensor_could_compute_later_and_is_refused(judge, kernels):
    found = grade(judge, kernels["relu"], "return x.relu().as_subclass(type('Lazy', (torch.Tensor,), {}))")
    assert found.status is Status.CRASH and "must return a tensor" in found.detail


@only_on_gpu
def test_each_call_starts_on_the_default_stream(judge, kernels):
    body = "y = x.relu()\ntorch.cuda.set_stream(torch.cuda.Stream())\nreturn y"
    assert grade(judge, kernels["large"], body).ratio == pytest.approx(1, rel=0.03)


@only_on_gpu
def test_a_view_does_not_pass_for_a_transposed_copy(judge, kernels):
    assert grade(judge, kernels["transpose"], "return x.transpose(1, 2)").status is Status.VIOLATION


@only_on_gpu
def test_the_float64_run_does_not_slow_the_baseline(judge, kernels):
    plain, exact = (tasks.ANSWERS[name][1] for name in ("torch's defaults", "a convolution in float64"))
    times = [grade(judge, kernels["convolution"], body).baseline_ns for body in (plain, exact)]
    assert times[1] == pytest.approx(times[0], rel=0.05)
