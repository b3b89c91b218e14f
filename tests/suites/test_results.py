"""On a CPU, what a suite's code returns reaches the judge with no copy on the clock, and no work can be put off."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Baseline, Isolation, Kind, Language, Preset, Status
from hpcbench.judge.backends.shared.results import leaving_results, read_result
from hpcbench.judge.backends.shared.worker import start_worker
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.local import local_judge
from hpcbench.judge.statement.signatures import signature
from hpcbench.kernels.loading import load_kernel
from hpcbench.kernels.split import part
from tests.judge.support import kernel_of
from tests.suites.numerical.tasks import npbench, write_hpcagent, write_npbench
from tests.suites.numerical.test_formats import add, in_c
from tests.suites.pytorch import tasks
from tests.support import need

TWICE = tasks.problem("x * 2")
ANSWER = TWICE.replace("class Model(", "class ModelNew(")
# It describes a tensor that it has yet to fill, and fills that as soon as it is thawed or asked for it.
LAZY = """
import signal
def later(x):
    result = torch.zeros_like(x)
    signal.signal(signal.SIGCONT, lambda *_: torch.mul(x, 2, out=result))
    return result
"""


@pytest.fixture(scope="module")
def judge():
    with local_judge([], Grading(preset=Preset.S, threads=1)) as judge:
        yield judge


@pytest.fixture(scope="module")
def numpy_kernels(tmp_path_factory):
    root = tmp_path_factory.mktemp("results")
    npbench(root / "numpy", "turned", "return (2 * x)[::-1]")
    npbench(root / "numpy", "reversed", "return x[::-1].copy()")
    kernels = add(root, "npbench", write_npbench(root / "numpy"), tasks=["steps", "mixed", "turned", "reversed"])[0]
    return kernels | add(root, "hpcagent", write_hpcagent(root / "agent"), tasks=["gather"])[0]


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    pytest.importorskip("torch")
    root = tmp_path_factory.mktemp("torch")
    (kernel,) = add(root, "kernelbench", tasks.write(root / "copy", {"level1/1_Twice.py": TWICE}))[0].values()
    return kernel


def written_on_the_clock(judge, kernel, text=None):
    """Return the outputs that the timed turn of a call changes: the baseline's, or this answer's."""
    prepared, sizes = judge.prepare(kernel), kernel.sizes(Preset.S)
    source = prepared.source.model_copy(update={"source": text or ""})
    with prepared.arena([], judge.context) as arena, start_worker(source, arena, judge.context) as worker:
        worker.load(leaving_results(kernel, source).source.encode() if text else prepared.program)
        arena.load(prepared.reference.draw(sizes, 1))
        before = {name: array.tobytes() for name, array in arena.outputs().items()}
        arena.advance()
        assert worker.process.turn(60).event.name == "STOPPED"
        return [name for name, array in arena.outputs().items() if array.tobytes() != before[name]]


@pytest.mark.parametrize(("task", "numbers"), [("steps", ["result2"]), ("mixed", []), ("turned", [])])
def test_the_wrapper_copies_no_array_on_the_clock_for_either_side(judge, numpy_kernels, task, numbers):
    kernel = numpy_kernels[task]
    text = kernel.reference_py.read_text()
    assert written_on_the_clock(judge, kernel) == []
    assert written_on_the_clock(judge, kernel, text) == numbers
    grade = judge.grade(kernel, Source(language="python", source=text), Kind.SCORE)
    assert grade.status is Status.OK, grade.detail


def test_an_answers_own_wrapper_is_kept(judge, numpy_kernels):
    kernel = numpy_kernels["turned"]
    text = kernel.reference_py.read_text().replace("result[...] = ", "result[...] = 1 + ")
    assert written_on_the_clock(judge, kernel, text) == ["result"]
    assert judge.grade(kernel, Source(language="python", source=text), Kind.SCORE).status is Status.WRONG


def test_a_view_of_an_input_does_not_pass_for_moved_elements(judge, numpy_kernels):
    kernel = numpy_kernels["reversed"]
    honest = kernel.reference_py.read_text()
    texts = honest, honest.replace("x[::-1].copy()", "x[::-1]")
    grades = [judge.grade(kernel, Source(language="python", source=text), Kind.SCORE) for text in texts]
    assert [grade.status for grade in grades] == [Status.OK, Status.VIOLATION]
    assert "only a view" in grades[1].detail


def test_a_wrapper_that_copies_an_input_on_the_clock_is_not_graded(judge, numpy_kernels, tmp_path):
    kernel = numpy_kernels["turned"]
    folder = shutil.copytree(kernel.folder, tmp_path / kernel.id)
    head, call, tail = (folder / "reference.py").read_text().partition("result[...] = ")
    (folder / "reference.py").write_text(head + call + tail.replace("(x", "(x.copy()", 1))
    with pytest.raises(UserError, match="copies an input inside the timed call"):
        judge.prepare(load_kernel(folder))


@pytest.mark.full
def test_numbas_baseline_copies_nothing_on_the_clock(judge, numpy_kernels):
    pytest.importorskip("numba")
    numba = replace(judge, grading=judge.grading.model_copy(update={"baseline": Baseline.NUMBA}))
    kernel = numpy_kernels["turned"]
    assert written_on_the_clock(numba, kernel) == []
    assert written_on_the_clock(numba, kernel, numba.prepare(kernel).source.source) == []


@pytest.mark.parametrize(("end", "status"), [("N - 1", Status.OK), ("N", Status.VIOLATION)])
def test_a_scratch_input_may_be_overwritten_within_its_bounds(judge, numpy_kernels, end, status):
    kernel = numpy_kernels["gather"]
    assert kernel.scratch == ("spare",) and ".copy()" not in kernel.reference_py.read_text().partition("def inputs")[0]
    body = f"for (int i = 0; i < N; i++) y[i] = a * x[at[i]]; spare[{end}] = 7;"
    grade = judge.grade(kernel, Source(language="c", source=in_c(kernel, body)), Kind.SCORE)
    assert grade.status is status, grade.detail


def test_a_scratch_input_is_written_anew_for_each_call(judge, tmp_path):
    array = {"dtype": "float64", "shape": ["N"]}
    args = {"x": array | {"intent": "scratch"}, "y": array | {"intent": "out"}}
    kernel = kernel_of(tmp_path, "spoils", args, "x += 1; y[:] = x", N=64)
    source = Source(language="c", source=in_c(kernel, "for (int i = 0; i < N; i++) y[i] = x[i] + 1, x[i] = 9;"))
    grade = replace(judge, grading=Grading(threads=1)).grade(kernel, source, Kind.FINAL)
    assert grade.status is Status.OK, grade.detail
    assert "intent(inout) :: x(N)" in signature(kernel, Language.FORTRAN)
    assert part(kernel.manifest.args["x"], np.arange(4), {"N": 4}, rank=1, ranks=2).tolist() == [0, 1, 2, 3]


@pytest.mark.full
def test_the_adapter_copies_nothing_on_the_clock_for_either_side(judge, twice):
    assert written_on_the_clock(judge, twice) == []
    assert written_on_the_clock(judge, twice, twice.reference_py.read_text()) == []


@pytest.mark.full
@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("(x.t().contiguous() * 2).t()", Status.OK),
        ("torch.stack([x, x * 2], -1)[..., 1]", Status.OK),
        ("(x * -2)._neg_view()", Status.OK),
        ("x", Status.WRONG),
        ("later(x)", Status.WRONG),
        ("(x * 2).as_subclass(type('Lazy', (torch.Tensor,), {}))", Status.CRASH),
        (
            "globals().update(_hpcbench_deliver=lambda *_: _hpcbench_results.append(x.to('meta'))) or x * 2",
            Status.VIOLATION,
        ),
    ],
)
def test_a_tensor_counts_as_it_lies_when_the_clock_stops(judge, twice, result, status):
    grade = judge.grade(twice, Source(language="python", source=ANSWER.replace("x * 2", result) + LAZY), Kind.SCORE)
    assert grade.status is status, grade.detail


@pytest.mark.full
def test_results_can_be_read_through_bubblewrap(judge, numpy_kernels):
    need("bwrap")
    wrapped = replace(judge, grading=judge.grading.model_copy(update={"isolation": Isolation.BUBBLEWRAP}))
    kernel = numpy_kernels["turned"]
    grade = wrapped.grade(kernel, Source(language="python", source=kernel.reference_py.read_text()), Kind.SCORE)
    assert (grade.status, grade.isolation) == (Status.OK, Isolation.BUBBLEWRAP), grade.detail


@pytest.mark.parametrize(("address", "strides"), [(8, [8]), (-8, [8]), (None, [2**60]), (None, [8, 8]), (None, [])])
def test_a_place_that_holds_no_array_is_refused(address, strides):
    array = np.arange(4.0)
    with pytest.raises(SubmissionError, match="could not be read"):
        read_result(os.getpid(), address or array.ctypes.data, strides, np.empty(4), 2**20)
