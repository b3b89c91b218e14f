"""With no GPU: real compilers for gfx950, Triton's interpreter, and the timed protocol with main memory as the GPU."""

import re
from dataclasses import replace

import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Device, Kind, Language
from hpcbench.judge.backends.gpu import client
from hpcbench.judge.backends.gpu.checking import recheck
from hpcbench.judge.host.gpus import NO_GPU
from hpcbench.judge.local import local_judge
from hpcbench.kernels.loading import load_kernel
from tests.judge.gpu.support import implementation, shipped, with_prelude
from tests.judge.support import kernel_of, need_language
from tests.support import ROOT

pytestmark = pytest.mark.full

BFLOAT16 = "def softmax(x, y):\n    honest(x.bfloat16().float(), y)"
TORCH = "import torch\n\ncalls = 0\n\ndef softmax(x, y):\n    global calls\n    calls += 1\n    {}\n"


@pytest.fixture(scope="module")
def judge():
    pytest.importorskip("triton")
    with local_judge([], Grading(preset="S"), Device.GPU) as local:
        yield replace(local, lane=replace(local.lane, gpu=None))


def score(judge, source, kernel="softmax"):
    return judge.grade(shipped(kernel), source, Kind.SCORE)


def test_triton_is_compiled_for_gfx950_and_interpreted_but_never_timed(judge):
    grade = score(judge, implementation("softmax"))
    assert (grade.status, grade.correct, grade.speedup, grade.candidate_ns) == ("compiled", False, None, None)
    for said in ("nothing was timed", "Compiled for gfx950", "VGPRs", "spills", "LDS", "right at 7 small sizes"):
        assert said in grade.detail


def test_hip_is_compiled_for_gfx950_and_said_to_be_unchecked(judge):
    need_language("hip")
    grade = score(judge, implementation("softmax", Language.HIP))
    assert grade.status == "compiled"
    assert "VGPRs" in grade.detail and "outputs were not checked" in grade.detail


@pytest.mark.parametrize(
    ("text", "status", "detail"),
    [
        ("def softmax(x, y):\n    honest(y, y)", "wrong", "in Triton's interpreter"),
        ("def softmax(x, y):\n    rows[(1,)](x, y, 1, 1, BLOCK=3)", "build_error", "power of 2"),
        ("def softmax(x, y):\n    pass", "violation", "launched no"),
        ("def softmax(x, y):\n    honest(x, y)\n    y.copy_(torch.softmax(x, 1))", "violation", "computed with torch"),
        (BFLOAT16, "compiled", "not checked: Triton's interpreter is wrong for bfloat16"),
    ],
    ids=["wrong", "not built", "no launch", "torch", "bfloat16"],
)
def test_a_fault_shows_without_a_gpu_unless_the_interpreter_cannot_be_trusted(judge, text, status, detail):
    grade = score(judge, with_prelude(text))
    assert (grade.status, detail in grade.detail) == (status, True), grade.detail


def test_printing_and_copying_are_not_computing(judge):
    text = """def softmax(x, y):
    assert torch.cuda.is_available() and x.is_cuda
    honest(x.flip(0).flip(0).repeat(2, 1)[len(x) :], y)
    print(y[0, :4])"""
    grade = score(judge, with_prelude(text))
    assert (grade.status, "outputs were right" in grade.detail) == ("compiled", True), grade.detail


def test_host_code_is_told_of_a_gpu_however_it_asks(judge):
    text = """def softmax(x, y):
    here = triton.runtime.driver.active.get_active_torch_device()
    assert x.device.type == "cuda" and str(x.device) == "cuda:0" and x.device == y.device == here
    assert x.get_device() == torch.cuda.current_device() == x.device.index and not (x.is_cpu or x.is_meta)
    assert torch.cuda.device_count() == 1 and torch.cuda.get_device_capability(x.device) >= (8, 0)
    assert torch.cuda.get_device_properties(0).name == torch.cuda.get_device_name()
    assert torch.accelerator.current_accelerator().type == "cuda"
    for device in (x.device, x.device.type, 0, torch.device("cuda")):
        assert torch.empty(1, device=device).device == x.to(device).device == here
    torch.cuda.set_device(x.device)
    with torch.cuda.device_of(x), torch.cuda.stream(torch.cuda.current_stream()):
        honest(x, y)
    torch.cuda.current_stream().synchronize()"""
    grade = score(judge, with_prelude(text))
    assert (grade.status, "outputs were right" in grade.detail) == ("compiled", True), grade.detail


def test_host_code_that_needs_a_gpu_is_not_blamed(judge):
    grade = score(judge, with_prelude("def softmax(x, y):\n    torch.cuda.CUDAGraph()\n    honest(x, y)"))
    assert (grade.status, "host code needs one" in grade.detail) == ("judge_fault", True), grade.detail


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("torch.softmax(x, 1, out=y)", "ok"),
        ("calls > 22 or torch.softmax(x, 1, out=y)", "wrong"),
        ("y.copy_(torch.softmax(x.half(), 1) if calls > 9 else torch.softmax(x, 1))", "wrong"),
        ("torch.softmax(x, 1, out=y); calls > 9 and x.zero_()", "violation"),
        ("torch.softmax(x, 1, out=y); assert calls < 20", "crash"),
    ],
    ids=["honest", "lazy", "cheaper dtype", "changed input", "raises"],
)
def test_every_timed_call_is_checked(judge, line, status):
    on_host = replace(judge, lane=replace(judge.lane, gpu=NO_GPU))
    grade = score(on_host, Source(language=Language.PYTHON, source=TORCH.format(line)))
    assert (grade.status, grade.protocol) == (status, "mw1x5-gpu2"), grade.detail


# It is right at the edge cases, which are tiny, and drifts at the size that is timed.
DRIFTING = "def triple(x, y):\n    y.copy_(x * (3 if len(x) < 2000 else 4))\n"
RIGHT = "def triple(x, y):\n    y.copy_(x * 3)\n"
ONE_ELEMENT_OFF = RIGHT + "    y[1999:] += 1\n"
TRIPLING = "y[:] = 3 * x.astype(np.float32)"


def grade_triple(judge, folder, dtype, baseline, answer, reference=TRIPLING):
    args = {"x": {"dtype": dtype, "shape": ["N"]}, "y": {"dtype": dtype, "shape": ["N"], "intent": "out"}}
    folder = kernel_of(folder, "triple", args, reference, N=2000).folder
    (folder / "reference_torch.py").write_text(baseline)
    on_host = replace(judge, lane=replace(judge.lane, gpu=NO_GPU), grading=Grading())
    return on_host.grade(load_kernel(folder), Source(language=Language.PYTHON, source=answer), Kind.SCORE)


@pytest.mark.parametrize(
    ("dtype", "baseline", "answer", "status", "detail"),
    [
        ("float32", DRIFTING, RIGHT, "judge_fault", "The baseline failed"),
        ("bfloat16", DRIFTING, RIGHT, "judge_fault", "The baseline failed"),
        ("bfloat16", RIGHT, DRIFTING, "wrong", "y["),
        ("bfloat16", ONE_ELEMENT_OFF, DRIFTING, "wrong", "y["),
    ],
    ids=["the baseline drifts", "the baseline drifts in a narrow real", "the answer drifts", "both are off"],
)
def test_a_source_that_differs_from_the_baseline_is_wrong_unless_numpy_sides_with_it(
    judge, tmp_path, dtype, baseline, answer, status, detail
):
    grade = grade_triple(judge, tmp_path, dtype, baseline, answer)
    assert (grade.status, grade.detail.startswith(detail)) == (status, True), grade.detail


@pytest.mark.parametrize(
    ("trouble", "logged"),
    [("np.empty(2**35, np.uint8)", "MemoryError"), ("__import__('time').sleep(100)", "took longer than 5 s")],
    ids=["memory", "time"],
)
def test_a_wrong_source_stays_wrong_where_numpy_cannot_do_the_timed_size(monkeypatch, capfd, tmp_path, trouble, logged):
    pytest.importorskip("torch")
    shorter = f"import sys; sys.path[:] = sys.argv[2:]; import {recheck.__name__} as recheck; recheck.LIMIT_S = 5\n"
    monkeypatch.setattr(client, "START", shorter + client.START)
    with local_judge([], Grading(), Device.GPU) as local:
        grade = grade_triple(local, tmp_path, "float32", RIGHT, DRIFTING, f"len(x) < 2000 or {trouble}; {TRIPLING}")
    assert grade.status == "wrong", grade.detail
    assert logged in capfd.readouterr().err


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"])
def test_a_narrow_real_is_held_to_its_own_precision(judge, tmp_path, dtype):
    args = {"x": {"dtype": dtype, "shape": ["N"]}, "y": {"dtype": dtype, "shape": ["N"], "intent": "out"}}
    kernel = kernel_of(tmp_path, "triple", args, "y[:] = 3 * x.astype(np.float32)", N=2000)
    at_m = replace(judge, grading=Grading())
    for factor, status in ((3, "compiled"), (5, "wrong")):
        source = Source(language=Language.PYTHON, source=f"def triple(x, y):\n    y.copy_({factor} * x.float())")
        grade = at_m.grade(kernel, source, Kind.SCORE)
        assert grade.status == status, grade.detail


def real(*shape, dtype="float32", **more):
    return {"dtype": dtype, "shape": list(shape), **more}


POWER = {"re": real("N"), "im": real("N"), "power": real("N", intent="out")}
LOSS = {"scale": {"dtype": "float32", "range": [0.01, 0.02]}, "x": real("N"), "loss": real(1, intent="out")}
MATCH = {"a": real("N", 64, dtype="bfloat16"), "b": real("N", 64, dtype="bfloat16"), "best": real("N", intent="out")}
GRAM = {"x": real("N", 16, 64, dtype="bfloat16"), "gram": real("N", 16, 16, intent="out")}


@pytest.mark.parametrize(
    ("language", "name", "args", "body"),
    [
        ("triton", "power_spectrum", POWER, "power[:] = re * re + im * im"),
        ("triton", "cauchy_loss", LOSS, "loss[0] = np.log1p((x.astype(float) / scale) ** 2).sum()"),
        ("triton", "best_match", MATCH, "best[:] = 1"),
        ("hip", "cauchy_loss", LOSS, "loss[:] = 1"),
        ("hip", "gram_matrices", GRAM, "gram[:] = 1"),
    ],
)
def test_a_packets_example_compiles_and_is_right_where_it_can_be_run(judge, tmp_path, language, name, args, body):
    need_language(language)
    pages = "".join(page.read_text() for page in ROOT.glob(f"hpcbench/packets/lang-skills/{language}/docs/*.md"))
    (text,) = [block for block in re.findall(r"```\w+\n(.*?)```", pages, re.DOTALL) if f" {name}(" in block]
    kernel, source = kernel_of(tmp_path, name, args, body, N=5000), Source(language=language, source=text)
    grade = replace(judge, grading=Grading()).grade(kernel, source, Kind.SCORE)
    assert (grade.status, "outputs were right" in grade.detail) == ("compiled", not body.endswith("= 1")), grade.detail
