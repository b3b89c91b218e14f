"""Where ROCm lies: in a folder of its own such as /opt/rocm, in AMD's wheels, inside torch's wheel, or under /usr."""

import os
import re
import shutil
import subprocess
from ctypes.util import find_library
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.judge.host.packages import package_folder

DEFAULT_ROOT = "/opt/rocm"
CORE_WHEEL = "_rocm_sdk_core"  # AMD's wheel with the runtime and hipcc
DEVEL_WHEEL = "_rocm_sdk_devel"  # it has links to all of that, and the libraries' headers too
CHOSEN_BY_SITE = ("HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH")
SYSTEM_ROOT = Path("/usr")


@dataclass(frozen=True)
class Hipcc:
    """What a hipcc says of itself."""

    hip_version: str  # of its headers and runtime, such as 7.0.51831
    clang_folder: Path


def find_rocm() -> Path | None:
    """Return the folder that holds ROCm's bin and lib. It is looked for in the order in which torch looks."""
    chosen = os.environ.get("ROCM_PATH")
    roots = [Path(chosen).absolute()] if chosen else []
    roots += _wheel_roots()
    hipcc = shutil.which("hipcc")
    if hipcc:
        roots.append(Path(hipcc).resolve().parent.parent)
    if not chosen:
        roots.append(Path(DEFAULT_ROOT))
    return next((root for root in roots if root.is_dir()), None)


def find_hipcc() -> Path | None:
    """Return ROCm's own hipcc, or else the one on PATH: Spack keeps it in a folder apart.

    What AMD's wheels put on PATH is a Python script that could not run in a sandbox.
    """
    root = find_rocm()
    own = shutil.which("hipcc", path=root / "bin") if root else None
    found = own or shutil.which("hipcc")
    return Path(found).absolute() if found else None


def llvm_folder(root: Path) -> Path | None:
    """Return the folder of the clang and the linker that come with ROCm. A distribution's ROCm has none."""
    return next((folder for folder in (root / "lib/llvm/bin", root / "llvm/bin") if folder.is_dir()), None)


def hipcc_environment() -> dict[str, str]:
    """Return the variables that spare hipcc a search that it could not make in a sandbox.

    A distribution's hipcc was built for its own clang, headers and device libraries, and is left to use them.
    """
    variables = {"HIP_PLATFORM": "amd"}
    root = find_rocm()
    if root and root != SYSTEM_ROOT:
        variables["ROCM_PATH"] = str(root)
        llvm = llvm_folder(root)
        if llvm:
            variables["HIP_CLANG_PATH"] = str(llvm)
    return variables | _chosen_by_site()


def describe_hipcc(hipcc: Path) -> Hipcc:
    """Ask hipcc for its version and its clang. Raises UserError unless it can start that clang."""
    return _describe(hipcc, tuple(hipcc_environment().items()))


@cache
def _describe(hipcc: Path, variables: tuple[tuple[str, str], ...]) -> Hipcc:
    command = [str(hipcc), "--version", "--offload-arch=gfx90a"]  # or it would ask the GPUs for their architectures
    try:
        answer = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=os.environ | dict(variables)
        )
    except OSError as error:  # such as a script whose Perl is missing
        raise _broken(hipcc, str(error.strerror)) from None
    version = re.search(r"^HIP version: *([\d.]+)", answer.stdout, re.MULTILINE)
    folder = re.search(r"^InstalledDir: *(.+)", answer.stdout, re.MULTILINE)
    if not (version and folder):
        raise _broken(hipcc, " ".join((answer.stderr or answer.stdout).split())[:300])
    return Hipcc(version[1], Path(folder[1]))


def _broken(hipcc: Path, cause: str) -> UserError:
    return UserError(f"{hipcc} does not work: {cause}. Load ROCm's module, or set ROCM_PATH to a whole ROCm.")


def rocm_paths() -> tuple[Path, ...]:
    """Return what a sandbox must read to use ROCm. Its libraries compile kernels too, so they need its headers."""
    found = find_rocm()
    roots = [found, found.resolve()] if found else []  # /opt/rocm is a link as a rule
    paths = []
    for root in (*roots, *_wheel_roots()):
        if root == SYSTEM_ROOT:  # every sandbox can read the rest
            paths.append(root / "share/hip")
        else:
            paths += [root / part for part in ("lib", "lib64", "include", "amdgcn", "llvm", "share", ".info")]
    paths += map(Path, _chosen_by_site().values())
    return tuple(path for path in dict.fromkeys(paths) if path.exists())


def find_runtime() -> str | None:
    """Return the HIP runtime that torch loads, as a file or as a name for the loader.

    Every process of a grade must use the same one, since they map each other's memory.
    """
    for root in (package_folder("torch"), package_folder(CORE_WHEEL), find_rocm()):
        if root is None:
            continue
        files = [*root.glob("lib/libamdhip64.so*"), *root.glob("lib64/libamdhip64.so*")]
        if files:
            return str(files[0])
    return find_library("amdhip64")


def _wheel_roots() -> list[Path]:
    roots = [package_folder(DEVEL_WHEEL), package_folder(CORE_WHEEL)]
    return [root for root in roots if root and (root / "bin/hipcc").exists()]


def _chosen_by_site() -> dict[str, str]:
    return {name: os.environ[name] for name in CHOSEN_BY_SITE if os.environ.get(name)}
