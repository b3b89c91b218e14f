"""Building the native GPU languages: for a GPU, or with none, only to see that a source compiles."""

import re
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.terms import Language, Status
from hpcbench.judge.build.compiling import LIBRARY, Compiled, run_compiler
from hpcbench.judge.build.gpu.compilers import gpu_compiler, offline_architecture, runs_on_gpu
from hpcbench.judge.build.gpu.recipes import gpu_recipe
from hpcbench.judge.build.gpu.resources import (
    AMD_KERNELS,
    PTXAS_KERNEL,
    PTXAS_NOTES,
    amd_resources,
    nvidia_resources,
    report,
)
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.errors import JudgeError, SubmissionError
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import AMD, Gpu
from hpcbench.judge.host.vendors.rocm import rocm_paths

__all__ = ["build_for_gpu", "compile_only", "runs_on_gpu", "runtime_paths"]

# Without ROCm, include/bare/ stands in for these.
NARROW_TYPE_HEADERS = re.compile(r"hip/hip_(fp16|bf16|bfloat16|fp8)\.h")
KNOWN_GOOD_SOURCE = """#include <hip/hip_runtime.h>
__global__ void kernel(float *x) { *x = expf(*x); }
extern "C" void launch(float *x) { kernel<<<1, 1>>>(x); }
"""
UNLINKED = re.compile(r"^\S*ld\.lld: warning: undefined symbol: (?!_*hip[A-Z_])(.*)", re.MULTILINE)

_working: set[tuple[str, ...]] = set()  # the commands that have built KNOWN_GOOD_SOURCE


def build_for_gpu(source: Source, context: GradeContext) -> bytes:
    """Return the source as a shared library for the lane's GPU."""
    gpu = context.lane.gpu
    if gpu is None or not runs_on_gpu(source.language, gpu):
        raise JudgeError(f"This lane has no GPU that runs {source.language}.")
    return _compile(source, context, gpu).product


def compile_only(source: Source, context: GradeContext, entry: str | None = None) -> str:
    """Compile the source with no GPU, and return a report of its device kernels.

    `entry` is the host function that the source must define: the kernel's id.
    """
    toolchain = LANGUAGES[source.language]
    missing = SubmissionError(Status.BUILD_ERROR, f"The source does not export {entry}. {toolchain.export_hint}")
    try:
        compiled = _compile(source, context, None, entry)
    except SubmissionError as error:
        if entry and re.search(rf"(symbol not found: |undefined symbol `){entry}\b", error.detail):
            raise missing from None
        if NARROW_TYPE_HEADERS.search(source.source) and gpu_compiler(source.language, None).name.startswith("clang"):
            note = "There is no ROCm here, so HIP's 16-bit and 8-bit types have only their common functions."
            raise SubmissionError(error.status, f"{error.detail}\n{note}", error.output) from None
        raise
    unlinked = UNLINKED.search(compiled.messages)  # with no ROCm, only HIP's own functions may stay undefined
    if unlinked:
        raise SubmissionError(Status.BUILD_ERROR, f"undefined symbol: {unlinked[1][:200]}")
    is_cuda = source.language is Language.CUDA
    kernels = nvidia_resources(compiled.messages) if is_cuda else amd_resources(compiled.product)
    if any(kernel.name == entry for kernel in kernels):  # it is a device kernel, and should be a host function
        raise missing
    return f"Compiled for {offline_architecture(source.language)}.\n{report(kernels)}"


def runtime_paths(gpu: Gpu) -> tuple[Path, ...]:
    """Return what a worker must read to load a library that was built for the GPU. CUDA's runtime is linked in."""
    return rocm_paths() if gpu.vendor == AMD else ()


def _compile(source: Source, context: GradeContext, gpu: Gpu | None, entry: str | None = None) -> Compiled:
    try:
        compiled = run_compiler(source, gpu_recipe(source, gpu, entry), context, LIBRARY, PTXAS_NOTES)
    except SubmissionError as error:
        if error.status is Status.BUILD_ERROR and gpu_compiler(source.language, gpu).name != "nvcc":
            _check_rocm(source.language, context, gpu)
        raise
    if not (PTXAS_KERNEL.search(compiled.messages) or AMD_KERNELS.search(compiled.product)):
        raise SubmissionError(
            Status.VIOLATION, "The source has no device kernel. Do the work in a __global__ function."
        )
    return compiled


def _check_rocm(language: Language, context: GradeContext, gpu: Gpu | None) -> None:
    """Raise JudgeError unless a good source builds here. A ROCm that lacks a part must not count against a model."""
    includes = "#include <opus/opus.hpp>\n" if language is Language.OPUS else ""
    source = Source(language=language, source=includes + KNOWN_GOOD_SOURCE)
    recipe = gpu_recipe(source, gpu)
    if recipe.command in _working:
        return
    try:
        run_compiler(source, recipe, context, LIBRARY)
    except SubmissionError as error:
        raise JudgeError(
            f"{recipe.command[0]} cannot build even a right {language} source here. Install the whole of ROCm 7, with"
            f" HIP's headers and device libraries, or set ROCM_PATH to it.\n{error.detail}"
        ) from None
    _working.add(recipe.command)
