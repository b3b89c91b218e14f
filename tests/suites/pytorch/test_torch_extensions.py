"""Building torch extensions ahead of a grade, with the real torch, compilers and sandbox, for a made-up GPU."""

import threading
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace

import pytest

from hpcbench.core.grade import Grading, Source
from hpcbench.core.paths import JobPaths
from hpcbench.core.terms import Device, Kind, Status
from hpcbench.judge.backends.gpu.extensions import slots
from hpcbench.judge.backends.gpu.extensions.building import BuildOutcome, check_built, errors_in, place_build
from hpcbench.judge.backends.gpu.inside.prebuilt import suits_light_headers
from hpcbench.judge.backends.gpu.workers.factory import WorkerFactory, stack_for
from hpcbench.judge.build.gpu_sandbox.torch_extensions import RIGHT_ANSWER
from hpcbench.judge.config import JudgeConfig
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.grader import Grader
from hpcbench.judge.host.gpus import AMD, NVIDIA, Gpu
from hpcbench.judge.host.health import LaneHealth
from hpcbench.judge.host.lanes import Lane, available_cpus
from hpcbench.judge.local import local_judge
from hpcbench.judge.passes import PassTask, once_built
from hpcbench.judge.protocol.backend import GradeOrder
from hpcbench.judge.protocol.forms import adapted
from hpcbench.judge.service.queue import GRADES_PER_LANE, FairQueue
from hpcbench.kernels.manifest import Kernel, Manifest
from hpcbench.sandbox.policy import GIB
from tests.judge.gpu import tasks
from tests.lab import Lab
from tests.support import need

GPU = Gpu(NVIDIA, "NVIDIA H100", "0", "0000:00:00.0", "sm_90", 80 * GIB, "/usr/lib/libcuda.so.1")
CORES = tuple(cpu.id for cpu in available_cpus())
LANE = Lane(CORES[:1], CORES, GPU)
# Its extensions do without torch's headers, and so build in a second.
BUILD = '''
import os, torch
from torch.utils.cpp_extension import load_inline

MODULE = """#include <Python.h>
#define JOINED(a, b) a##b
#define INIT(name) JOINED(PyInit_, name)
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "m"};
extern "C" PyObject *INIT(TORCH_EXTENSION_NAME)() {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "value", %s);
    return module;
}"""
LINK = ["-lm"]  # torch adds to this list

def build(name, value, **options):
    return load_inline(name, MODULE % value, no_implicit_headers=True, extra_ldflags=LINK, **options).value
'''
ANSWER = f"""{BUILD}
values = [build(f"named_{{os.getpid()}}", 1)]
os.mkdir("own")
try:
    build("broken", "undeclared")
except RuntimeError as error:
    assert "undeclared" in str(error)
    values.append(build("second", 2, build_directory=os.path.abspath("own")))

def solve(x):
    assert x.is_cuda and x.device.type == "cuda" and torch.cuda.get_device_capability() == (9, 0)
    with torch.cuda.stream(torch.cuda.Stream()):
        x @ torch.ones(x.shape[1], 8).to("cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        build("lazy", 3)

if "HPCBENCH_AHEAD" not in os.environ:
    print(values, build("lazy", 3))
"""
RELU = '''
import torch
from torch.utils.cpp_extension import load_inline

CUDA = """#include <ATen/cuda/CUDAContext.h>
__global__ void clamp_below(const float *x, float *y, long n) {
    long at = blockIdx.x * 256L + threadIdx.x;
    if (at < n) y[at] = x[at] < 0 ? 0 : x[at];
}
torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty_like(x);
    long n = x.numel();
    auto stream = at::cuda::getCurrentCUDAStream();
    clamp_below<<<(n + 255) / 256, 256, 0, stream>>>(x.data_ptr<float>(), y.data_ptr<float>(), n);
    return y;
}"""
FLAGS = ["-O3", "--use_fast_math", "-Xptxas", "-v"]
built = load_inline("relu", "torch::Tensor run(torch::Tensor x);", CUDA, functions=["run"], extra_cuda_cflags=FLAGS)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return built.run(x)
'''


@pytest.fixture
def order(tmp_path):
    pytest.importorskip("torch")
    need("ninja", "nvcc")
    (folder := tmp_path / "task").mkdir()
    (folder / "adapter.py").write_text("_hpcbench_solve = solve\ndef task(x, y):\n    _hpcbench_solve(x)\n")
    array = {"dtype": "float32", "shape": ["N", "N"]}
    manifest = Manifest(
        level=1,
        summary="",
        form={"signature": "", "torch_computes": True},
        sizes={"M": {"N": 2**20}},  # far too large to compute
        args={"x": array, "y": array | {"intent": "out"}},
    )
    source = Source(language="python", source=ANSWER)
    return GradeOrder(Kernel(folder, manifest), source, Grading(preset="M"), Kind.SCORE, on=Device.GPU)


def judge(tmp_path):
    judge_config = JudgeConfig(secret=b"s", scratch=tmp_path / "scratch", job=JobPaths(tmp_path / "runs/run/job"))
    return closing(Grader(judge_config))


def built(grader, order, text=ANSWER):
    order = replace(order, source=Source(language="python", source=text))
    context = grader.context(order.grading, LANE)
    return grader.start_build(order, context).result(), context


@pytest.mark.full
def test_a_source_builds_once_in_a_run_and_a_worker_compiles_nothing(tmp_path, order):
    with judge(tmp_path) as first:
        assert built(first, order)[1].phases.build > 0
        assert built(first, replace(order, kind=Kind.SUBMIT))[1].phases.build == 0
    with judge(tmp_path) as second, second.toolkit.sandbox.folder() as folder:
        prebuilt, context = built(second, replace(order, kind=Kind.FINAL))
        assert context.phases.build == 0 and len(errors_in(prebuilt)) == 1
        check_built(prebuilt)
        source = adapted(order.kernel, order.source)
        (folder / "answer.py").write_text(source.source)
        place_build(prebuilt, folder)
        stack = stack_for(source)
        with (
            closing(WorkerFactory(second.toolkit, GPU)) as workers,
            workers.start(stack, context, workers.policy(stack, context, folder)) as worker,
        ):
            worker.load(folder / "answer.py", order.kernel)
            assert worker.process.output().endswith("[1, 2] 3")
        assert not list(folder.rglob("build.ninja"))


@pytest.mark.full
def test_an_error_that_the_source_does_not_catch_is_a_build_error_and_no_link_is_kept(tmp_path, order):
    (tmp_path / "secret").write_text("hidden")
    linking = f"os.makedirs('.extensions/a/b'); os.symlink({str(tmp_path / 'secret')!r}, '.extensions/a/b/c.so')"
    with judge(tmp_path) as grader:
        prebuilt, _ = built(grader, order, f"{BUILD}\n{linking}\ndef solve(x):\n    build('lazy', 'undeclared')\n")
        assert not list(prebuilt.rglob("*.so"))
        with pytest.raises(SubmissionError, match=r"main.cpp:7:\d+: error: 'undeclared'") as refused:
            check_built(prebuilt)
    assert refused.value.status is Status.BUILD_ERROR


@pytest.mark.full
def test_on_amd_an_error_stands_only_where_a_right_extension_builds(monkeypatch, tmp_path, order):
    compiled, whole = [], False

    def build_extensions(order, gpu, workers, context, into):
        compiled.append(order.source.source == RIGHT_ANSWER)
        (entry := into / "request/name").mkdir(parents=True)
        (entry / ("right.so" if whole and compiled[-1] else "error.txt")).write_text("error: no thrust/complex.h")
        return BuildOutcome.FINISHED

    monkeypatch.setattr("hpcbench.judge.backends.gpu.extensions.cache.build_extensions", build_extensions)
    monkeypatch.setattr("hpcbench.judge.backends.gpu.extensions.cache.compiler_versions", lambda gpu: ())
    with judge(tmp_path) as grader:
        context = grader.context(order.grading, replace(LANE, gpu=replace(GPU, vendor=AMD, architecture="gfx950")))
        with pytest.raises(JudgeError, match=r"Even a right torch extension does not build here: no thrust/complex\.h"):
            grader.start_build(order, context).result()
        whole = True
        other = replace(order, source=Source(language="python", source=ANSWER + "\n"))
        assert [len(errors_in(grader.start_build(each, context).result())) for each in (order, other)] == [1, 1]
    assert compiled == [False, True, False, True, False], "the fault is not kept, and a success is"


@pytest.mark.gpu
@pytest.mark.timeout(900)
def test_an_answer_with_nvccs_flags_is_built_and_graded_on_this_gpu(tmp_path):
    for name in ("lab", "copy"):
        (tmp_path / name).mkdir()
    problems = {"relu": tasks.problem(*tasks.PROBLEMS["relu"])}
    kernel = tasks.add_problems(Lab(tmp_path / "lab"), tmp_path / "copy", problems)["relu"]
    with local_judge([], Grading(), Device.GPU) as local:
        grade = local.grade(kernel, Source(language="python", source=RELU), Kind.FINAL)
    assert grade.status is Status.OK, grade.detail


@pytest.mark.parametrize(
    ("cuda", "light"),
    [
        ("\n// ReLU\n#include <cuda.h>\n#include <torch/extension.h>\n#define N 4\ntorch::Tensor f();", True),
        ("#define N 4\n#include <torch/extension.h>", False),
        ("#include <torch/extension.h>\n#if TORCH_VERSION_MAJOR > 1\n#endif", False),
        ("#include <torch/extension.h>\nPYBIND11_MODULE(a, m) {}", False),
    ],
)
def test_headers_are_cut_down_only_where_no_macro_could_differ(cuda, light):
    assert suits_light_headers(cuda) is light


@pytest.mark.parametrize(("memory_gib", "cores", "count"), [(128, 13, 13), (32, 13, 4), (2, 13, 1), (512, 3, 3)])
def test_builds_are_bounded_by_cores_and_memory(monkeypatch, memory_gib, cores, count):
    monkeypatch.setattr(slots, "memory_bytes", lambda: memory_gib * GIB)
    assert slots.slot_count(range(cores)) == count


def test_a_pass_begins_further_builds_and_grades_what_is_ready_meanwhile(monkeypatch):
    monkeypatch.setattr(slots, "memory_bytes", lambda: 128 * GIB)
    lane, builds = Lane((0,), (1, 2, 3), GPU), [Future(), Future(), None, Future(), Future()]
    waiting = [[PassTask(number, lane, None, build)] for number, build in enumerate(builds)]

    def take():
        if len(waiting) == 2:  # the third build is about to begin
            builds[1].set_result(None)
        return waiting.pop(0) if waiting else None

    batches = once_built(take)
    assert (next(batches)[0].order, len(waiting)) == (2, 2)
    assert (next(batches)[0].order, len(waiting)) == (1, 1)
    for build in (builds[0], builds[3], builds[4]):
        build.set_result(None)
    assert [batch[0].order for batch in batches] == [0, 3, 4]


def test_grades_that_build_run_side_by_side_and_keep_no_other_from_the_gpu(monkeypatch):
    monkeypatch.setattr(slots, "memory_bytes", lambda: 128 * GIB)
    count = 2 * GRADES_PER_LANE
    together = threading.Barrier(count + 1, timeout=60)
    with closing(FairQueue([Lane((0,), tuple(range(1, 1 + count)), GPU)], LaneHealth())) as queue:
        grades = [queue.put(client, lambda lane: together.wait(), gpu=True, builds=True) for client in range(count)]
        grades.append(queue.put("triton", lambda lane: together.wait(), gpu=True))
        assert len({grade.result() for grade in grades}) == count + 1
