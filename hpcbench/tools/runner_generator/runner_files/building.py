"""Compiling the kernel and its frozen original. A build is kept under a hash of its sources and its command."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from . import FILES, TASK, RunnerError

BUILDS = TASK / "runner_build"
LIBRARY = "kernel.so"
GENERATED = ("*.cu", "include/hip/*", "bin/*")
TORCH_LIBRARIES = ("c10", "torch", "torch_cpu", "torch_python", "c10_cuda", "torch_cuda", "c10_hip", "torch_hip")
SOURCE_SUFFIXES = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl", ".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
CAPABILITY_MAJOR = 75  # attributes of a CUDA device
CAPABILITY_MINOR = 76


def build(task: dict[str, Any], *roots: Path) -> list[Path]:
    """Build each root, which is TASK or ORIGINAL, and return the folder of its products. Python is not built."""
    if task["kernel"].endswith(".py"):
        return list(roots)
    # -B: the copies are all new, so make would take an old k.hsaco for a product of today's k.hip.
    command = ["make", "-B", "bench"] if task["build"] == "make" else _command(task)
    sources = [_sources(root, task["sources"]) for root in roots]
    keys = (repr((command, architecture(), each)).encode() for each in sources)
    folders = [BUILDS / hashlib.sha256(key).hexdigest()[:16] for key in keys]
    missing = {folder: each for folder, each in zip(folders, sources, strict=True) if not folder.exists()}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda folder: _compile(command, missing[folder], folder), missing))
    return folders


def _sources(root: Path, listed: list[str]) -> dict[str, bytes]:
    """Return the files that were frozen, any source that has been added beside them, and the runner's own."""
    folders = {(root / name).parent for name in listed}
    paths = {path for folder in folders for path in folder.glob("*") if path.suffix in SOURCE_SUFFIXES}
    paths |= {root / name for name in listed}
    named = {path.relative_to(root): path for path in paths}
    named |= {path.relative_to(TASK): path for pattern in GENERATED for path in FILES.glob(pattern)}
    return {str(name): path.read_bytes() for name, path in sorted(named.items()) if path.is_file()}


def _compile(command: list[str], sources: dict[str, bytes], folder: Path) -> None:
    BUILDS.mkdir(exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=BUILDS))
    try:
        for name, content in sources.items():
            _write_program(draft / name, content)
        folders = [*os.get_exec_path(), *(str(_home(name) / "bin") for name in ("ROCM_PATH", "CUDA_HOME"))]
        hipcc = draft / FILES.name / "bin/hipcc"
        if architecture().startswith("sm_") and hipcc.exists():
            folders.insert(0, str(hipcc.parent))
        path = os.pathsep.join(folders)
        if not shutil.which(command[0], path=path):
            raise RunnerError(
                f"{command[0]} is not on PATH. Install it, load its module, or set CUDA_HOME or ROCM_PATH."
            )
        variables = os.environ | {"PATH": path, "RUNNER_ARCH": architecture()}
        done = subprocess.run(command, cwd=draft, env=variables, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RunnerError(f"The build failed: {shlex.join(command)}\n{done.stdout}{done.stderr}")
        if command[0] == "make":
            bench = draft / "bench"
            if not bench.is_file():
                raise RunnerError(
                    "`make bench` made no ./bench. Make that target write the program beside the Makefile."
                )
            _write_program(bench, bench.read_bytes())
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # otherwise another runner built the same sources first
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_program(path: Path, content: bytes) -> None:
    """Write an executable as a new file, since a sandbox may let nobody change a mode, the linker included."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o755), "wb") as file:
        file.write(content)


def _home(variable: str) -> Path:
    return Path(os.environ.get(variable) or {"ROCM_PATH": "/opt/rocm", "CUDA_HOME": "/usr/local/cuda"}[variable])


def _command(task: dict[str, Any]) -> list[str]:
    target = architecture()
    standard = "-std=c++17"
    if not target:
        raise RunnerError(
            "There is no GPU here. To compile without one, set RUNNER_ARCH, for example to gfx950 or sm_90."
        )
    amd = target.startswith("gfx")
    if amd and task["language"] == "cuda":
        raise RunnerError(f"The kernel is CUDA, and this GPU is AMD's {target}. Port it to HIP, or use an NVIDIA GPU.")
    flags = ["-O3", "-shared", "-I.", f"-I{Path(task['kernel']).parent}"]
    libraries = []
    if task["build"] == "extension":
        found = distribution("torch")
        torch = Path(str(found.locate_file("torch")))
        if tuple(map(int, found.version.split(".")[:2])) >= (2, 12):
            standard = "-std=c++20"
        headers = (torch / "include", torch / "include/torch/csrc/api/include", sysconfig.get_path("include"))
        flags += [f"-DTORCH_EXTENSION_NAME={task['module']}", *(f"-I{each}" for each in headers)]
        if amd:
            flags += ["-DUSE_ROCM=1", "-DHIPBLAS_V2"]
        libraries = [f"-L{torch / 'lib'}"]
        libraries += [f"-l{name}" for name in TORCH_LIBRARIES if (torch / f"lib/lib{name}.so").exists()]
    if amd:
        compiler = ["hipcc", f"--offload-arch={target}", "-fPIC", "-Wl,-Bsymbolic", "-x", "hip"]
    else:
        number = target.removeprefix("sm_")
        if number.isdigit() and int(number) >= 90:
            number += "a"  # unlocks this GPU's own instructions
        compiler = [
            "nvcc",
            f"-gencode=arch=compute_{number},code=sm_{number}",
            "-Xcompiler=-fPIC",
            "-Xlinker=-Bsymbolic",
        ]
        compiler += ["--expt-relaxed-constexpr", "--extended-lambda", f"-I{FILES.name}/include"]
    return [*compiler, standard, *flags, *task["units"], *libraries, *task["flags"], "-o", LIBRARY]


@cache
def architecture() -> str:
    """Return the GPU's target, such as gfx950 or sm_90, or nothing. It leaves the GPU unopened, since we may fork."""
    if chosen := os.environ.get("RUNNER_ARCH"):
        return chosen
    if Path("/dev/nvidiactl").exists():
        probe = [sys.executable, "-c", f"from {__name__} import print_capability; print_capability()"]
        return subprocess.run(probe, cwd=TASK, capture_output=True, text=True).stdout.strip()
    nodes = []
    for properties in Path("/sys/class/kfd/kfd/topology/nodes").glob("*/properties"):
        with suppress(OSError):  # a GPU that this job was not given
            values = dict(re.findall(r"(\w+) (\d+)", properties.read_text()))
            nodes.append((int(values.get("simd_count", 0)), int(values.get("gfx_target_version", 0))))
    version = max(nodes, default=(0, 0))[1]  # the largest GPU, not a CPU's built-in one
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else ""


def print_capability() -> None:
    import ctypes

    driver = ctypes.CDLL("libcuda.so.1")
    major = ctypes.c_int()
    minor = ctypes.c_int()
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, 0)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, 0)
        print(f"sm_{major.value}{minor.value}")
