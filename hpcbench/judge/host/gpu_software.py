"""Checks that the installed torch, Triton and ROCm suit this machine's GPUs. None imports torch, which is slow."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Language
from hpcbench.judge.host.gpus import AMD, HOST, Gpu, find_gpus
from hpcbench.judge.host.packages import torch_build
from hpcbench.judge.host.vendors.rocm import describe_hipcc

ROCM_ADVICE = "Install a build of torch for ROCm, which brings its own Triton: see docs/gpu.md."
CUDA_ADVICE = "Install a build of torch for CUDA."


def check_packages(language: Language, names: Iterable[str]) -> None:
    """Raise UserError unless this Python can import the packages that the language needs."""
    missing = [name for name in names if find_spec(name) is None]
    if missing:
        advice = _how_to_install(missing)
        raise UserError(f"language {language} needs {' and '.join(missing)}, which this Python lacks. {advice}")


def check_torch(gpu: Gpu) -> None:
    """Raise UserError unless torch was built for the GPU's vendor."""
    check_packages(Language.PYTHON, ["torch"])
    if gpu.vendor == HOST:
        return
    build = torch_build()
    if build.get("hip"):
        built_for = "ROCm"
    elif build.get("cuda"):
        built_for = "CUDA"
    else:
        built_for = "the CPU alone"
    wanted = "ROCm" if gpu.vendor == AMD else "CUDA"
    if built_for != wanted:
        advice = ROCM_ADVICE if gpu.vendor == AMD else CUDA_ADVICE
        raise UserError(
            f"torch {build.get('__version__')} was built for {built_for}, and the {gpu.name} needs a build for"
            f" {wanted}. Run: pip uninstall torch triton. {advice}"
        )


def check_one_runtime(hipcc: Path) -> None:
    """Raise UserError unless what hipcc builds can run on torch's HIP runtime, which every worker loads."""
    of_torch = torch_build().get("hip") or ""
    of_hipcc = describe_hipcc(hipcc).hip_version
    if of_torch.partition(".")[0] != of_hipcc.partition(".")[0]:
        raise UserError(
            f"torch was built for HIP {of_torch}, and {hipcc} builds for HIP {of_hipcc}."
            " Set ROCM_PATH to a ROCm of torch's major version, or install the torch for this ROCm."
        )


def _how_to_install(missing: list[str]) -> str:
    if missing == ["flydsl"]:
        extras = "flydsl"
    elif any(gpu.vendor == AMD for gpu in find_gpus()):
        return ROCM_ADVICE  # the extra "gpu" would bring CUDA's torch
    elif "flydsl" in missing:
        extras = "gpu,flydsl"
    else:
        extras = "gpu"
    return f'In hpcbench\'s folder, run: pip install ".[{extras}]"'
