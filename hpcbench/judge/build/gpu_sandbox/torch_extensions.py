"""What a worker needs for torch's `load_inline` to build a CUDA extension, as most of KernelBench's answers do.

On ROCm, torch translates the extension to HIP and builds it with hipcc.
"""

import subprocess
from functools import cache
from pathlib import Path

from hpcbench.core.files import publish
from hpcbench.core.terms import Language
from hpcbench.judge.build.gpu.compilers import gpu_compiler
from hpcbench.judge.build.gpu.recipes import hipcc_programs
from hpcbench.judge.errors import JudgeError
from hpcbench.judge.host.gpu_software import check_one_runtime, check_torch
from hpcbench.judge.host.gpus import AMD, Gpu
from hpcbench.judge.host.machine import find_program
from hpcbench.judge.host.toolkit import installation
from hpcbench.judge.host.vendors.rocm import SYSTEM_ROOT, find_rocm, hipcc_environment, rocm_paths

MODULE = "cpp_extension"  # a source that names it is taken to build an extension
PACKAGES = ("setuptools",)
BUILD_S = 240  # for each extension, besides the limit for loading: torch's headers alone take nvcc about a minute
# An answer that must build on any sound machine.
# It includes what answers often do. On ROCm, those headers need the ones of hipBLAS, hipSPARSE and others.
RIGHT_ANSWER = '''
from torch.utils.cpp_extension import load_inline

CUDA = """#include <ATen/cuda/CUDAContext.h>
__global__ void kernel(float *x) { *x = expf(*x); }
void launch(torch::Tensor x) { kernel<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>()); }
"""
load_inline("right", "void launch(torch::Tensor x);", CUDA, functions=["launch"])
'''
LIGHT_HEADER = "#pragma once\n#include <torch/types.h>\n#include <iostream>\n"  # see prebuilt.suits_light_headers


def stand_in_for_ninja(tools: Path) -> Path:
    """Install ninja.sh as `ninja`, and return the folder to put first on PATH. Every worker can read `tools`."""
    script = tools / "extensions" / "ninja"
    if not script.exists():
        publish(script.parent / "light/torch/extension.h", LIGHT_HEADER)
        publish(script, Path(__file__).with_name("ninja.sh").read_text(), 0o755)
    return script.parent


def extension_tools(gpu: Gpu, tools: Path) -> tuple[list[Path], dict[str, str]]:
    """Return the paths that a worker must read to build an extension, and its variables.

    Their PATH goes before the worker's own.
    """
    ninja = find_program("ninja")
    if ninja is None:
        raise JudgeError("An answer that builds a torch extension needs ninja on the judge's PATH. Install it.")
    compiler = _device_compiler(gpu)
    if gpu.vendor == AMD:
        readable, variables = _hipcc_tools(compiler, gpu, tools)
    else:
        readable, variables = _nvcc_tools(compiler, gpu)
    variables |= {"PATH": f"{stand_in_for_ninja(tools)}:{compiler.parent}", "HPCBENCH_NINJA": str(ninja)}
    return [ninja, *readable], variables


def capability(gpu: Gpu) -> tuple[int, int]:
    """Return the compute capability as torch gives it, such as (9, 0) for sm_90 and (9, 5) for gfx950."""
    digits = gpu.architecture.removeprefix("gfx")[:-1] if gpu.vendor == AMD else gpu.architecture.removeprefix("sm_")
    return divmod(int(digits), 10)


@cache
def compiler_versions(gpu: Gpu) -> tuple[str, ...]:
    """Return what the GPU's compiler and the host's say of themselves."""
    programs = filter(None, (_device_compiler(gpu), find_program("g++")))
    return tuple(subprocess.run([each, "--version"], capture_output=True, text=True).stdout for each in programs)


def _device_compiler(gpu: Gpu) -> Path:
    return gpu_compiler(Language.HIP if gpu.vendor == AMD else Language.CUDA, gpu)


def _nvcc_tools(nvcc: Path, gpu: Gpu) -> tuple[list[Path], dict[str, str]]:
    root = nvcc.parent.parent
    variables = {"CUDA_HOME": str(root), "TORCH_CUDA_ARCH_LIST": "{}.{}".format(*capability(gpu))}
    return [*installation(nvcc), *filter(Path.exists, (root / "nvvm", root / "targets"))], variables


def _hipcc_tools(hipcc: Path, gpu: Gpu, tools: Path) -> tuple[list[Path], dict[str, str]]:
    check_torch(gpu)
    check_one_runtime(hipcc)
    readable = list(rocm_paths())
    for program in hipcc_programs(hipcc):
        readable += installation(program)
    root = find_rocm()
    # torch would give -isystem /usr/include, after which C++'s headers no longer find C's.
    home = tools if root == SYSTEM_ROOT else root
    variables = {"ROCM_HOME": str(home), "PYTORCH_NVCC": str(hipcc), "PYTORCH_ROCM_ARCH": gpu.architecture}
    return readable, hipcc_environment() | variables
