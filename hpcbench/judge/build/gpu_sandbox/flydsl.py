"""What FlyDSL needs of a worker's surroundings."""

import shutil
from pathlib import Path

from hpcbench.judge.build.gpu.compilers import FLYDSL_BITCODE, FLYDSL_LINKER, flydsl_linker, flydsl_rocm, triton_amd
from hpcbench.judge.host.gpus import Gpu
from hpcbench.judge.host.toolkit import Toolkit, installation

ARCHITECTURE = "FLYDSL_GPU_ARCH"  # a worker knows by this variable that its source is FlyDSL


def flydsl_environment(toolkit: Toolkit, gpu: Gpu) -> dict[str, str]:
    """Return FlyDSL's variables. Without them it asks a program for the architecture, and guesses if that fails."""
    return {ARCHITECTURE: gpu.architecture.partition(":")[0], "ROCM_PATH": str(_root(toolkit))}


def flydsl_paths(toolkit: Toolkit) -> tuple[Path, ...]:
    """Return what FlyDSL must read: ROCm's device libraries and its linker."""
    root = _root(toolkit)
    return root / FLYDSL_BITCODE, *installation(root / FLYDSL_LINKER)


def _root(toolkit: Toolkit) -> Path:
    """Return ROCm's folder, or else one like it that is made of LLVM's linker and Triton's device libraries."""
    linker = flydsl_linker()
    if root := flydsl_rocm():
        return root
    root = toolkit.folder / "rocm"
    if not (root / FLYDSL_LINKER).exists():
        shutil.copytree(triton_amd() / "lib", root / FLYDSL_BITCODE, dirs_exist_ok=True)
        (root / FLYDSL_LINKER).parent.mkdir(parents=True, exist_ok=True)
        (root / FLYDSL_LINKER).symlink_to(linker)
    return root
