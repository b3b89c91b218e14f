"""What FlyDSL needs of a worker's surroundings."""

import shutil
from pathlib import Path

from hpcbench.judge.build.gpu.compilers import FLYDSL_BITCODE, FLYDSL_LINKER, flydsl_linker, flydsl_rocm, triton_amd
from hpcbench.judge.host.gpus import Gpu
from hpcbench.judge.host.toolkit import Toolkit, installation

ARCHITECTURE = "FLYDSL_GPU_ARCH"


def flydsl_environment(toolkit: Toolkit, gpu: Gpu) -> dict[str, str]:
    """Left to itself, FlyDSL would ask a program for the card's architecture, and guess gfx942 if that failed."""
    return {ARCHITECTURE: gpu.architecture.partition(":")[0], "ROCM_PATH": str(_root(toolkit))}


def flydsl_paths(toolkit: Toolkit) -> tuple[Path, ...]:
    root = _root(toolkit)
    return root / FLYDSL_BITCODE, *installation(root / FLYDSL_LINKER)


def _root(toolkit: Toolkit) -> Path:
    """ROCm, or else a folder like it, made of LLVM's linker and Triton's device libraries."""
    linker = flydsl_linker()
    if root := flydsl_rocm():
        return root
    root = toolkit.folder / "rocm"
    if not (root / FLYDSL_LINKER).exists():
        shutil.copytree(triton_amd() / "lib", root / FLYDSL_BITCODE, dirs_exist_ok=True)
        (root / FLYDSL_LINKER).parent.mkdir(parents=True, exist_ok=True)
        (root / FLYDSL_LINKER).symlink_to(linker)
    return root
