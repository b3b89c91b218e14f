"""Telling the GPU languages apart, describing them, and compiling FlyDSL with no GPU."""

import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.settings import Conditions
from hpcbench.core.terms import Device, Kind, Language, StartFrom, SubmissionMode
from hpcbench.judge.build.languages import language_of
from hpcbench.judge.host.gpus import NVIDIA, Gpu
from hpcbench.judge.local import local_judge
from hpcbench.judge.statement import describe as describing
from hpcbench.judge.statement.signatures import starting_point, stub
from hpcbench.kernels.loading import load_kernel
from hpcbench.optimizers.prompts import PROMPTS, render
from tests.judge.support import need_language
from tests.support import ROOT

SOFTMAX = ROOT / "hpcbench/benchmarks/machine_learning/softmax"
H100 = Gpu(NVIDIA, "NVIDIA H100", "0", "", "sm_90", 2**30)
FLYDSL = """
import flydsl.compiler as flyc
import flydsl.expr as fx
import torch

@fx.struct
class Shared:
    tile: fx.Array[fx.Float32, 256, 16]

@flyc.kernel
def turn(x: fx.Tensor, y: fx.Tensor):
    i = fx.thread_idx.x
    tile = fx.SharedAllocator().allocate(Shared).peek().tile.view(fx.make_layout(256, 1))
    tile[i] = x[0, i]
    fx.barrier()
    y[0, i] = abs(tile[255 - i])

@flyc.jit
def launch(x: fx.Tensor, y: fx.Tensor, stream: fx.Stream):
    turn(x, y).launch(grid=(1, 1, 1), block=(256, 1, 1), stream=stream)

def softmax(x, y):
    launch(flyc.from_dlpack(x), y, torch.cuda.current_stream())
"""


@pytest.mark.parametrize(
    ("name", "text", "language"),
    [
        ("k.py", "import numpy  # , triton\nimport tritonclient\n", "python"),
        ("k.py", "import torch, triton\n", "triton"),
        ("k.py", "def k():\n    from triton.language import load\n", "triton"),
        ("k.py", "import triton\nimport flydsl.expr as fx\n", "flydsl"),
        ("k.cu", "", "cuda"),
        ("k.hip", "// import triton\n", "hip"),
        ("k.hip", '#include "opus/opus.hpp"\n', "opus"),
    ],
)
def test_a_file_names_its_language(tmp_path, name, text, language):
    (tmp_path / name).write_text(text)
    assert language_of(tmp_path / name) == language


@pytest.mark.parametrize("language", ["triton", "flydsl", "cuda", "hip", "opus"])
def test_the_torch_reference_is_only_a_comment_where_torch_may_not_compute(language):
    kernel, language = load_kernel(SOFTMAX), Language(language)
    added = starting_point(kernel, language, Device.GPU, StartFrom.REFERENCE).removeprefix(stub(kernel, language))
    assert "def softmax" in added
    assert all(line.startswith(("# ", "// ")) for line in added.splitlines() if line)


@pytest.mark.parametrize(
    ("language", "device", "said", "unsaid"),
    [
        ("c", "cpu", ["timed on 3 core(s), at sizes near M=", "Finish all work"], ["GPU"]),
        ("python", "gpu", ["one NVIDIA H100 (sm_90)", "import torch", "default) stream"], ["numba", "may only"]),
        ("triton", "gpu", ["torch may only allocate", "start cold", "baseline is torch"], ["core(s)", "BLAS"]),
        ("hip", "gpu", ["32 lanes", "BLAS", 'extern "C" void softmax(const float *x, float *y, int64_t M'], ["only"]),
        ("opus", "gpu", ["never timed. Write for gfx950"], ["H100", "32 lanes"]),
    ],
)
def test_the_prompt_gives_the_device_and_its_rules(monkeypatch, language, device, said, unsaid):
    monkeypatch.setattr(describing, "find_gpus", lambda: (H100,))
    setup = Language(language), Device(device), Grading(), StartFrom.STUB, SubmissionMode.MULTI
    description = describing.describe(load_kernel(SOFTMAX), *setup, threads=3)
    text = "\n".join(render(PROMPTS, [], description, Conditions(), name) for name in ("system", "task"))
    assert [each for each in said if each not in text] + [each for each in unsaid if each in text] == []


@pytest.fixture(scope="module")
def gpu_judge():
    with local_judge([], Grading(), Device.GPU) as local:
        yield local


@pytest.mark.full
@pytest.mark.parametrize(
    ("old", "new", "status", "detail"),
    [
        ("", "", "compiled", "0 spills, 0 bytes of scratch, 1024 bytes of LDS"),
        ("abs(", "fx.gpu.oops(", "build_error", "oops"),
        ("Float32, 256", "Float32, 50000", "build_error", "exceeds"),
        ("abs(", "fx.math.tanh(", "build_error", "ftanh"),  # FlyDSL 0.5 prints this error, and drops the store
        ("    launch(flyc", "    (flyc", "violation", "launched no flydsl kernel"),
    ],
)
def test_flydsl_is_compiled_for_gfx950(gpu_judge, old, new, status, detail):
    need_language("flydsl")
    result = gpu_judge.grade(
        load_kernel(SOFTMAX), Source(language=Language.FLYDSL, source=FLYDSL.replace(old, new)), Kind.SCORE
    )
    assert (result.status, detail in result.detail) == (status, True), result.detail
