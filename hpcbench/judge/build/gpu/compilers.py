"""Finding the compiler of a native GPU language."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Language
from hpcbench.judge.host.gpus import AMD, NVIDIA, Gpu
from hpcbench.judge.host.packages import package_folder
from hpcbench.judge.host.vendors.rocm import find_hipcc, find_rocm, hipcc_environment, llvm_folder

LLVM_VERSIONS = ("-23", "-22", "-21", "-20", "")  # the suffixes of its programs, best first
LINKERS = ("ld.lld", "clang-offload-bundler")
FLYDSL_LINKER, FLYDSL_BITCODE = "llvm/bin/ld.lld", "amdgcn/bitcode"  # under ROCM_PATH
OFFLINE_AMD = "gfx950"
ONLY_ON = {Language.CUDA: NVIDIA, Language.OPUS: AMD, Language.FLYDSL: AMD}


def runs_on_gpu(language: Language, gpu: Gpu) -> bool:
    return gpu.vendor in ((ONLY_ON[language],) if language in ONLY_ON else (AMD, NVIDIA))


def offline_architecture(language: Language) -> str:
    """What it is compiled for where no card can run it."""
    return "sm_90" if language is Language.CUDA else OFFLINE_AMD


def gpu_compiler(language: Language, gpu: Gpu | None) -> Path:
    """What builds it for the card. Where that cannot run it, what compiles it without one."""
    vendor = gpu.vendor if gpu and runs_on_gpu(language, gpu) else None
    if language is Language.CUDA or vendor == NVIDIA:
        if nvcc := _nvcc(_folders("CUDA_HOME", "/usr/local/cuda")):
            return nvcc
        raise UserError(
            f"nvcc is not on PATH, and language {language} needs it here."
            " Install the CUDA toolkit, load its module, or set CUDA_HOME."
        )
    hipcc = find_hipcc()
    if vendor == AMD:
        if hipcc:
            return hipcc
        raise UserError(
            f"hipcc is not on PATH, and language {language} needs it here."
            " Install ROCm, load its module, or set ROCM_PATH."
        )
    if compiler := _offline_amd(hipcc, _folders("ROCM_PATH", "/opt/rocm")):
        if compiler.name != "hipcc":
            triton_amd()
        return compiler
    raise UserError(
        f"no compiler for {OFFLINE_AMD} is on PATH, and language {language} needs one."
        " Install ROCm 7 or later, or LLVM 20 or later (apt install clang-22 clang-tools-22 lld-22)."
    )


def _folders(variable: str, default: str) -> str:
    """PATH, then the vendor's installation."""
    return os.pathsep.join((*os.get_exec_path(), f"{os.environ.get(variable) or default}/bin"))


@cache
def _nvcc(folders: str) -> Path | None:
    """The program itself, beside its toolkit. What is on PATH is often a script that calls it."""
    if (found := shutil.which("nvcc", path=folders)) is None:
        return None
    answer = subprocess.run([found, "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True)
    here = re.search(r"^#\$ _HERE_=(.*)$", answer.stderr, re.MULTILINE)
    return Path(here[1], "nvcc").resolve() if here else Path(found).absolute()


@cache
def _offline_amd(hipcc: Path | None, folders: str) -> Path | None:
    """Return the first that knows the architecture. hipcc must have device libraries for it too."""
    probe = ["-x", "hip", f"--offload-arch={OFFLINE_AMD}", "-###", "-c", os.devnull]
    if hipcc and _succeeds([hipcc, *probe], hipcc_environment()):
        return hipcc
    for version in LLVM_VERSIONS:
        if (found := shutil.which(f"clang++{version}", path=folders)) is None:
            continue
        clang = Path(found).absolute()
        can_link = all(clang.resolve().with_name(each).exists() for each in LINKERS)
        if can_link and _succeeds([clang, "-nogpulib", "-nogpuinc", *probe], {}):
            return clang
    return None


def _succeeds(command: list[str | Path], variables: dict[str, str]) -> bool:
    try:
        answer = subprocess.run(command, capture_output=True, env=os.environ | variables)
    except OSError:
        return False
    return answer.returncode == 0 and b"error:" not in answer.stderr


def amd_linker() -> Path | None:
    """Return ROCm's ld.lld, or else LLVM's."""
    root = find_rocm()
    if root and (llvm := llvm_folder(root)) and (llvm / "ld.lld").exists():
        return llvm / "ld.lld"
    found = next(filter(None, (shutil.which(f"ld.lld{version}") for version in LLVM_VERSIONS)), None)
    return Path(found).resolve().with_name("ld.lld") if found else None  # lld goes by the name that it is called


def triton_linker() -> Path | None:
    """Return the linker for Triton 3.4, unless its wheel has one, as PyTorch's do. Later versions need none."""
    triton = package_folder("triton")
    return amd_linker() if triton and not (triton / "backends/amd/llvm/bin/ld.lld").exists() else None


def flydsl_linker() -> Path:
    if (linker := amd_linker()) is None:
        raise UserError("language flydsl needs ld.lld. Install ROCm and set ROCM_PATH, or LLVM's (apt install lld-22).")
    if flydsl_rocm() is None:
        triton_amd()
    return linker


def flydsl_rocm() -> Path | None:
    """Return ROCm's folder if it has the linker and the device libraries where FlyDSL looks for them."""
    root = find_rocm()
    return root if root and (root / FLYDSL_LINKER).exists() and (root / FLYDSL_BITCODE).is_dir() else None


def triton_amd() -> Path:
    """The folder of Triton's AMD backend, whose headers and device libraries let clang do without ROCm."""
    if (triton := package_folder("triton")) and (folder := triton / "backends/amd").joinpath("include/hip").is_dir():
        return folder
    raise UserError(
        "with no ROCm, AMD's headers and device libraries come from triton, which this Python lacks."
        ' In hpcbench\'s folder, run: pip install ".[gpu]"'
    )


def opus_headers() -> tuple[Path, ...]:
    """Where AITER itself looks: under AITER_META_DIR, in its wheel's aiter_meta, or in its checkout."""
    aiter, chosen = package_folder("aiter"), os.environ.get("AITER_META_DIR")
    for root in (Path(chosen).absolute(),) if chosen else (package_folder("aiter_meta"), aiter and aiter.parent):
        if root and (header := root / "csrc/include/opus/opus.hpp").is_file():
            return header, header.with_name("hip_minimal.hpp")
    raise UserError(
        "language opus needs AITER's csrc/include/opus/opus.hpp. Install AITER, or set AITER_META_DIR to its checkout."
    )
