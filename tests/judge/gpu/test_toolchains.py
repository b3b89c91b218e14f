"""Native GPU languages are built by real compilers in the sandbox, for GPUs that are made up."""

import ctypes
import re
from pathlib import Path

import pytest

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading, Source
from hpcbench.core.terms import Isolation, Language
from hpcbench.judge.build.builder import Builder
from hpcbench.judge.build.gpu.build import compile_only, runs_on_gpu
from hpcbench.judge.build.gpu.compilers import gpu_compiler
from hpcbench.judge.build.gpu.resources import amd_resources
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.context import GradeContext, PhaseTimes
from hpcbench.judge.host.gpus import AMD, NO_GPU, NVIDIA, Gpu
from hpcbench.judge.host.lanes import Lane, available_cpus
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.judge.statement.signatures import stub
from hpcbench.kernels.loading import load_kernel
from tests.judge.support import kernel_of, need_language
from tests.support import ROOT

H100 = Gpu(NVIDIA, "NVIDIA H100", "0", "", "sm_90", 2**30)
A100 = Gpu(NVIDIA, "NVIDIA A100", "0", "", "sm_80", 2**30)
MI350 = Gpu(AMD, "AMD Instinct MI350X", "0", "", "gfx950", 2**30)
HEADERS = {"cuda": "#include <cuda_runtime.h>\n", "hip": "#include <hip/hip_runtime.h>\n"}
KERNEL = "__global__ void k(float *x) { x[threadIdx.x] = 1; }\n"
ENTRY = 'extern "C" void entry(float *x) { k<<<1, 32>>>(x); }\n'
BLAS = 'extern "C" float cblas_sasum(int, float *, int);\nfloat total(float *x) { return cblas_sasum(1, x, 1); }\n'
# 160 live values in each of 1,024 threads fit in no register file.
SPILLING = """
__global__ void __launch_bounds__(1024) k(volatile float *x) {
    __shared__ float tile[1000];
    float held[160];
    _Pragma("unroll") for (int i = 0; i < 160; i++) held[i] = x[threadIdx.x + i];
    tile[threadIdx.x] = held[0];
    __syncthreads();
    _Pragma("unroll") for (int i = 0; i < 160; i++) x[threadIdx.x + i] = held[159 - i] + tile[7];
}
"""
full = pytest.mark.full


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    toolkit, cores = Toolkit(tmp_path_factory.mktemp("toolkit"), []), tuple(cpu.id for cpu in available_cpus())

    def context_(gpu=None, isolation=Isolation.AUTO):
        return GradeContext(
            toolkit, Grading(), toolkit.sandbox.choose(isolation), Lane(cores, cores, gpu), PhaseTimes()
        )

    return context_


def source(language, text, gpu=None, **fields):
    need_language(language, gpu)
    return Source(language=language, source=HEADERS.get(language, "") + text, **fields)


def test_a_language_runs_only_on_its_vendors_gpus():
    languages = [each for each in LANGUAGES if each.device.is_gpu]
    running = [{each for each in languages if runs_on_gpu(each, gpu)} for gpu in (H100, MI350, NO_GPU)]
    assert running == [{"triton", "hip", "cuda"}, {"triton", "hip", "opus", "flydsl"}, set()]


@pytest.mark.parametrize(
    ("language", "gpu", "fix"),
    [("cuda", None, "CUDA_HOME"), ("hip", H100, "CUDA_HOME"), ("hip", MI350, "ROCM_PATH"), ("hip", None, "clang-22")],
)
def test_a_missing_compiler_is_named_with_its_fix(monkeypatch, tmp_path, language, gpu, fix):
    for variable in ("PATH", "CUDA_HOME", "ROCM_PATH"):
        monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(UserError, match=f"language {language} needs.*{fix}"):
        gpu_compiler(Language(language), gpu)


@pytest.mark.parametrize("rest", [b"\x91", b"\x91\x01", b"\x91\x80", b"\xdc\xff\xff", b"\x91" * 5000, b"\x91\xc1"])
def test_data_that_only_looks_like_metadata_gives_no_kernel(rest):
    assert amd_resources(b"\xaeamdhsa.kernels" + rest) == []


@full
@pytest.mark.parametrize("isolation", [Isolation.LANDLOCK, Isolation.BUBBLEWRAP])
def test_portable_hip_builds_for_both_vendors_in_each_sandbox(context, tmp_path, isolation):
    text = Path(__file__).with_name("sources").joinpath("portable.hip").read_text()
    (file := tmp_path / "built.so").write_bytes(Builder().build(source("hip", text, H100), context(H100, isolation)))
    library = ctypes.CDLL(str(file))
    assert library.entry and library.hpcbench_last_error
    report = compile_only(source("hip", text), context(None, isolation), "entry")
    assert re.fullmatch(r"Compiled for gfx950\.\n\w*mix\w*: \d+ VGPRs, .* 0 spills, .* 1024 bytes of LDS", report)


@full
def test_a_build_is_for_the_lanes_gpu_and_cached_by_it(context):
    own_feature = "#if __CUDA_ARCH__ && !defined(__CUDA_ARCH_FEAT_SM90_ALL)\n#error not sm_90a\n#endif\n"
    builder, text = Builder(), source("cuda", own_feature + KERNEL + ENTRY)
    assert builder.build(text, context(H100)) is builder.build(text, context(H100))
    with pytest.raises(SubmissionError, match="not sm_90a"):
        builder.build(text, context(A100))


@full
@pytest.mark.parametrize(("language", "gpu"), [("cuda", None), ("hip", None), ("hip", H100)])
def test_a_stub_builds_with_every_narrow_type_and_allowed_flag(context, tmp_path, language, gpu):
    dtypes = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"]
    args = {f"x{i}": {"dtype": dtype, "shape": ["N"], "intent": "inout"} for i, dtype in enumerate(dtypes)}
    need_language(language, gpu)
    flags = [flag.replace("=N", "=64") for flag in LANGUAGES[language].allowed_flags]
    text = Source(
        language=language, source=stub(kernel_of(tmp_path, "entry", args, N=8), Language(language)), flags=flags
    )
    if gpu:
        assert Builder().build(text, context(gpu)).startswith(b"\x7fELF")
    else:
        assert "entry_kernel" in compile_only(text, context(), "entry")


@full
@pytest.mark.parametrize("language", [Language.CUDA, Language.HIP])
def test_no_shipped_kernel_has_a_name_that_a_vendors_header_takes(context, language):
    kernels = [load_kernel(file.parent) for file in ROOT.glob("hpcbench/benchmarks/*/*/reference_torch.py")]
    text = "".join(stub(kernel, language) for kernel in kernels)
    assert "_kernel" in compile_only(source(language, text), context(), kernels[0].id)


@full
@pytest.mark.parametrize("language", ["cuda", "hip"])
def test_the_report_counts_spills_and_shared_memory(context, language):
    report = compile_only(source(language, SPILLING + ENTRY), context(), "entry")
    spills, scratch, shared = map(int, re.search(r"(\d+) spills, (\d+) bytes of scratch, (\d+) bytes", report).groups())
    assert spills > 20 and scratch > 80 and shared == 4000


@full
@pytest.mark.parametrize("language", ["cuda", "hip"])
@pytest.mark.parametrize(
    ("text", "status", "detail"),
    [
        (KERNEL.replace("= 1", "= oops") + ENTRY, "build_error", "oops"),
        (KERNEL + ENTRY.replace('extern "C" ', ""), "build_error", "does not export entry"),
        ('extern "C" ' + KERNEL.replace("k(", "entry("), "build_error", "does not export entry"),
        ('extern "C" void entry(float *x) {}', "violation", "no device kernel"),
        ('#pragma comment(lib, "openblas")\n' + BLAS + KERNEL + ENTRY, "build_error", "undefined.*cblas_sasum"),
        (f'#include "{__file__}"', "build_error", "Permission denied|not found|No such file"),
    ],
    ids=["mistake", "mangled", "device-entry", "host-only", "blas", "private-file"],
)
def test_a_faulty_source_is_refused(context, language, text, status, detail):
    with pytest.raises(SubmissionError, match=detail) as refusal:
        compile_only(source(language, text), context(), "entry")
    assert refusal.value.status == status
    assert "ptxas info" not in refusal.value.detail


@full
def test_an_error_says_when_hips_headers_were_stand_ins(context):
    with pytest.raises(SubmissionError, match="oops") as refusal:
        compile_only(source("hip", "#include <hip/hip_fp16.h>\noops"), context(), "entry")
    assert ("no ROCm here" in refusal.value.detail) == (gpu_compiler(Language.HIP, None).name != "hipcc")


@full
def test_a_rocm_that_builds_no_source_is_the_judges_fault(context, monkeypatch, tmp_path):
    """This hipcc starts, and has no device libraries."""
    (hipcc := tmp_path / "bin/hipcc").parent.mkdir()
    version = f'echo "HIP version: 7.0"; echo "InstalledDir: {hipcc.parent}"'
    failure = "echo 'error: cannot find ROCm device library for gfx950'; exit 1"
    hipcc.write_text(f'#!/bin/sh\nif [ "$1" = --version ]; then {version}; else {failure}; fi\n')
    hipcc.chmod(0o755)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    with pytest.raises(JudgeError, match=r"(?s)cannot build even a right hip source.*device library for gfx950"):
        Builder().build(Source(language=Language.HIP, source=HEADERS["hip"] + KERNEL + ENTRY), context(MI350))


@full
def test_opus_sees_its_header_and_none_of_aiters_kernels(context, monkeypatch, tmp_path):
    need_language("hip")
    monkeypatch.setenv("AITER_META_DIR", str(tmp_path))
    text = Source(language=Language.OPUS, source="#include <opus/opus.hpp>\n" + ENTRY)
    with pytest.raises(UserError, match="AITER_META_DIR"):
        compile_only(text, context(), "entry")
    (folder := tmp_path / "csrc/include/opus").mkdir(parents=True)
    for name in ("opus.hpp", "finished.hpp"):
        (folder / name).write_text(HEADERS["hip"] + KERNEL)
    assert "VGPRs" in compile_only(text, context(), "entry")
    with pytest.raises(SubmissionError, match=r"finished\.hpp"):
        compile_only(
            Source(language=Language.OPUS, source=text.source.replace("opus.", "finished.")), context(), "entry"
        )
