"""On a real GPU: make test-gpu"""

from dataclasses import replace

import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Baseline, Device, Kind, Language
from hpcbench.judge.gpu.cards import NVIDIA, find_cards
from hpcbench.judge.local import local_judge
from tests.judge.gpu.support import HERE, implementation, read_case, shipped, with_prelude

pytestmark = pytest.mark.gpu

NOISE = 1.03  # between two grades of one source


@pytest.fixture(scope="module")
def judge():
    assert find_cards(), "these tests need a GPU"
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
    if language is Language.CUDA and judge.lane.card.vendor != NVIDIA:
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
    assert grade.candidate_ns == pytest.approx(honest_ns["honest"], rel=0.1)
    assert "before the go" not in grade.detail


DAWDLING = """
import time
ended = 0
def softmax(x, y):
    global ended
    start = time.perf_counter()
    while {when} and time.perf_counter() < start + 300e-6:
        pass
    honest(x, y)
    ended = time.perf_counter()
"""


def test_a_host_that_is_slow_after_a_freeze_is_not_charged(judge, honest_ns):
    grade = final(judge, with_prelude(DAWDLING.format(when="start > ended + 2e-3")))
    if judge.lane.card.vendor == NVIDIA:
        assert grade.candidate_ns == pytest.approx(honest_ns["honest"], rel=NOISE - 1)
    else:
        assert grade.candidate_ns > honest_ns["honest"]


def test_host_code_that_the_gpu_waits_for_in_each_call_is_charged(judge):
    assert final(judge, with_prelude(DAWDLING.format(when="True"))).candidate_ns > 0.9 * 300_000


def test_a_call_that_leaves_the_gpu_idle_does_not_lose_it(judge, honest_ns):
    source = with_prelude("def softmax(x, y):\n    honest(x, y)\n    torch.cuda.synchronize()")
    assert 0 < final(judge, source).candidate_ns - honest_ns["honest"] < 150_000, "less than a turn of the GPU costs"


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
