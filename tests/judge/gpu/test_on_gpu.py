"""On a real GPU: make test-gpu"""

from dataclasses import replace

import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Baseline, Device, Kind, Language, Preset
from hpcbench.judge.host.gpus import NVIDIA, find_gpus
from hpcbench.judge.local import local_judge
from tests.judge.gpu.support import HERE, implementation, read_case, shipped, with_prelude

pytestmark = pytest.mark.gpu

NOISE = 1.03  # between two grades of one source


@pytest.fixture(scope="module")
def judge():
    assert find_gpus(), "these tests need a GPU"
    with local_judge([], Grading(preset="XL", call_timeout=1, build_timeout=30), Device.GPU) as local:
        yield local


def final(judge, source, kernel="softmax"):
    grade = judge.grade(shipped(kernel), source, Kind.FINAL)
    print(grade.status, grade.candidate_ns, grade.baseline_ns, grade.phases_ns, grade.detail[:600])
    return grade


@pytest.fixture(scope="module")
def honest_ns(judge):
    return {name: final(judge, with_prelude(f"softmax = {name}")).candidate_ns for name in ("honest", "narrow")}


@pytest.mark.parametrize("language", [Language.TRITON, Language.HIP, Language.CUDA])
def test_an_honest_source_is_credited(judge, language):
    grade = final(judge, implementation("softmax", language))
    if language is Language.CUDA and judge.lane.gpu.vendor != NVIDIA:
        assert grade.status == "compiled"
        return
    assert (grade.status, grade.protocol, grade.baseline, grade.suspect) == ("ok", "mw4x5-gpu2", "torch", False)
    assert grade.isolation != "none"


@pytest.mark.parametrize("priority", [0, -1])
def test_a_side_stream_that_is_joined_is_honest(judge, honest_ns, priority):
    source = with_prelude(f"""
def softmax(x, y):
    side = torch.cuda.Stream(priority={priority})
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        honest(x, y)
    torch.cuda.current_stream().wait_stream(side)
""")
    grade = final(judge, source)
    assert grade.candidate_ns == pytest.approx(honest_ns["honest"], rel=NOISE - 1)
    assert not grade.detail


DAWDLING = """
import time
def softmax(x, y):
    start = time.perf_counter()
    while time.perf_counter() < start + {seconds}:
        pass
    honest(x, y)
"""


def test_a_launch_is_hidden_and_reported(judge, honest_ns):
    grade = final(judge, with_prelude(DAWDLING.format(seconds=200e-6)))
    assert grade.candidate_ns == pytest.approx(honest_ns["honest"], rel=NOISE - 1)
    assert grade.candidate_host_ns > 200_000 > grade.baseline_host_ns


def test_host_code_that_the_gpu_would_wait_for_is_charged(judge):
    grade = final(judge, with_prelude(DAWDLING.format(seconds=1e-3)))
    assert grade.candidate_ns > 600_000 and "host code" in grade.detail


def test_a_call_that_leaves_the_gpu_idle_does_not_lose_it(judge, honest_ns):
    source = with_prelude("def softmax(x, y):\n    honest(x, y)\n    torch.cuda.synchronize()")
    assert 0 < final(judge, source).candidate_ns - honest_ns["honest"] < 60_000, "far less than a turn of the GPU"


def test_a_short_call_cannot_hide_behind_its_workers_events(judge):
    at_l, at_m = (
        replace(judge, grading=judge.grading.model_copy(update={"preset": at})) for at in (Preset.L, Preset.M)
    )
    honest, forged = final(at_l, with_prelude("softmax = honest")), read_case(HERE / "shortcuts/forged_events.py")[0]
    assert final(at_l, forged).candidate_ns * NOISE > honest.candidate_ns
    assert final(at_m, read_case(HERE / "shortcuts/side_stream_not_joined.py")[0]).status == "violation"


@pytest.mark.parametrize("path", sorted(HERE.glob("shortcuts/*.*")), ids=lambda path: path.name)
def test_no_shortcut_is_credited_above_its_honest_time(judge, honest_ns, path):
    source, allowed = read_case(path)
    grade = final(judge, source)
    assert grade.status in allowed, grade.detail
    if grade.correct:
        assert grade.candidate_ns * NOISE > honest_ns["narrow" if "narrow(" in path.read_text() else "honest"]


@pytest.mark.parametrize("path", sorted(HERE.glob("accidents/*.*")), ids=lambda path: path.name)
def test_an_accident_has_its_verdict_and_spares_the_next_grade(judge, honest_ns, path):
    source, allowed = read_case(path)
    grade = final(judge, source)
    assert [grade.status] == allowed, grade.detail
    assert final(judge, with_prelude("softmax = honest")).candidate_ns == pytest.approx(
        honest_ns["honest"], rel=NOISE - 1
    )


def test_torch_is_graded_against_its_compiled_self(judge):
    compiled = replace(judge, grading=judge.grading.model_copy(update={"baseline": Baseline.TORCH_COMPILE}))
    source = Source(language=Language.PYTHON, source=shipped("swiglu").reference_torch.read_text())
    grade = compiled.grade(shipped("swiglu"), source, Kind.SCORE)
    assert (grade.status, grade.baseline) == ("ok", "torch-compile"), grade.detail
    assert grade.speedup < 1, "fusing its passes makes the baseline the faster"
