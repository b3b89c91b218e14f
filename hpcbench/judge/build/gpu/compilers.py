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
# Where FlyDSL looks, under ROCM_PATH.
FLYDSL_LINKER = "llvm/bin/ld.lld"
FLYDSL_BITCODE = "amdgcn/bitcode"
OFFLINE_AMD = "gfx950"
ONLY_ON = {Language.CUDA: NVIDIA, Language.OPUS: AMD, Language.FLYDSL: AMD}


def runs_on_gpu(language: Language, gpu: Gpu) -> bool:
    """Say whether this GPU's vendor can run the language."""
    if language in ONLY_ON:
        return gpu.vendor == ONLY_ON[language]
    return gpu.vendor in (AMD, NVIDIA)


def offline_architecture(language: Language) -> str:
    """Return the architecture that the language is compiled for where no GPU can run it."""
    return "sm_90" if language is Language.CUDA else OFFLINE_AMD


def gpu_compiler(language: Language, gpu: Gpu | None) -> Path:
    """Return the compiler that builds the language for this GPU, or raise UserError.

    With no GPU that can run the language, return a compiler that does without one.
    """
    vendor = gpu.vendor if gpu and runs_on_gpu(language, gpu) else None
    if language is Language.CUDA or vendor == NVIDIA:
        nvcc = _nvcc(_search_path("CUDA_HOME", "/usr/local/cuda"))
        if nvcc is None:
            raise UserError(
                f"nvcc is not on PATH, and language {language} needs it here."
                " Install the CUDA toolkit, load its module, or set CUDA_HOME."
            )
        return nvcc
    hipcc = find_hipcc()
    if vendor == AMD:
        if hipcc is None:
            raise UserError(
                f"hipcc is not on PATH, and language {language} needs it here."
                " Install ROCm, load its module, or set ROCM_PATH."
            )
        return hipcc
    compiler = _offline_amd(hipcc, _search_path("ROCM_PATH", "/opt/rocm"))
    if compiler is None:
        raise UserError(
            f"no compiler for {OFFLINE_AMD} is on PATH, and language {language} needs one."
            " Install ROCm 7 or later, or LLVM 20 or later (apt install clang-22 clang-tools-22 lld-22)."
        )
    if compiler.name != "hipcc":
        triton_amd()  # raises if a plain clang would lack HIP's headers
    return compiler


def _search_path(variable: str, default: str) -> str:
    """Return PATH, followed by the bin folder of the installation that the variable names."""
    root = os.environ.get(variable) or default
    return os.pathsep.join((*os.get_exec_path(), f"{root}/bin"))


@cache
def _nvcc(folders: str) -> Path | None:
    """Return the real nvcc, which lies beside its toolkit. What is on PATH is often a script that calls it."""
    found = shutil.which("nvcc", path=folders)
    if found is None:
        return None
    answer = subprocess.run([found, "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True)
    here = re.search(r"^#\$ _HERE_=(.*)$", answer.stderr, re.MULTILINE)
    return Path(here[1], "nvcc").resolve() if here else Path(found).absolute()


@cache
def _offline_amd(hipcc: Path | None, folders: str) -> Path | None:
    """Return the first compiler that knows OFFLINE_AMD. hipcc must have device libraries for it too."""
    probe = ["-x", "hip", f"--offload-arch={OFFLINE_AMD}", "-###", "-c", os.devnull]
    if hipcc and _succeeds([hipcc, *probe], hipcc_environment()):
        return hipcc
    for version in LLVM_VERSIONS:
        found = shutil.which(f"clang++{version}", path=folders)
        if found is None:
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
    llvm = llvm_folder(root) if root else None
    if llvm and (llvm / "ld.lld").exists():
        return llvm / "ld.lld"
    for version in LLVM_VERSIONS:
        found = shutil.which(f"ld.lld{version}")
        if found:
            return Path(found).resolve().with_name("ld.lld")  # lld acts by the name under which it is called
    return None


def triton_linker() -> Path | None:
    """Return the linker for Triton 3.4, unless its wheel has one, as PyTorch's do. Later versions need none."""
    triton = package_folder("triton")
    return amd_linker() if triton and not (triton / "backends/amd/llvm/bin/ld.lld").exists() else None


def flydsl_linker() -> Path:
    """Return the linker for FlyDSL. Raises UserError if that or AMD's device libraries are missing."""
    linker = amd_linker()
    if linker is None:
        raise UserError("language flydsl needs ld.lld. Install ROCm and set ROCM_PATH, or LLVM's (apt install lld-22).")
    if flydsl_rocm() is None:
        triton_amd()  # raises unless Triton has the device libraries
    return linker


def flydsl_rocm() -> Path | None:
    """Return ROCm's folder if it has the linker and the device libraries where FlyDSL looks for them."""
    root = find_rocm()
    return root if root and (root / FLYDSL_LINKER).exists() and (root / FLYDSL_BITCODE).is_dir() else None


def triton_amd() -> Path:
    """Return the folder of Triton's AMD back end, whose headers and device libraries let clang do without ROCm."""
    triton = package_folder("triton")
    if triton and (triton / "backends/amd/include/hip").is_dir():
        return triton / "backends/amd"
    raise UserError(
        "with no ROCm, AMD's headers and device libraries come from triton, which this Python lacks."
        ' In hpcbench\'s folder, run: pip install ".[gpu]"'
    )


def opus_headers() -> tuple[Path, ...]:
    """Return OPUS's headers, which come with AITER, or raise UserError."""
    for root in _aiter_roots():
        header = root / "csrc/include/opus/opus.hpp"
        if header.is_file():
            return header, header.with_name("hip_minimal.hpp")
    raise UserError(
        "language opus needs AITER's csrc/include/opus/opus.hpp. Install AITER, or set AITER_META_DIR to its checkout."
    )


def _aiter_roots() -> list[Path]:
    """Return where AITER itself looks: under AITER_META_DIR, or else in its wheel's aiter_meta and in its checkout."""
    chosen = os.environ.get("AITER_META_DIR")
    if chosen:
        return [Path(chosen).absolute()]
    package = package_folder("aiter")
    checkout = package.parent if package else None
    return [root for root in (package_folder("aiter_meta"), checkout) if root]
