"""Whether this machine can grade, and what it is."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.files import shown
from hpcbench.core.grade import DEFAULT_TOOLCHAIN, Grading
from hpcbench.core.terms import Device, Language
from hpcbench.judge.backends.aie.compilers import CLANGS, find_llvm_aie, is_recent
from hpcbench.judge.backends.interfaces import interface_of
from hpcbench.judge.build.dialects import STANDARD_FLAGS
from hpcbench.judge.build.gpu_compilers import flydsl_linker, gpu_compiler, opus_headers
from hpcbench.judge.build.host_compiler import HOST_LANGUAGES, HostCompiler, driver_of, identify
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.host.gpus import AMD, HOST, Gpu, find_gpus
from hpcbench.judge.host.lanes import available_cpus, plan_lanes
from hpcbench.judge.host.packages import is_installed, package_version, torch_build
from hpcbench.judge.host.rocm import describe_hipcc
from hpcbench.judge.protocol.forms import copies_an_input
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.sizes import argument_bytes
from hpcbench.sandbox.sandbox import Sandbox

COPIES = 2  # the arguments, and one side's outputs while the other side runs
ROCM_ADVICE = "Install a build of torch for ROCm, which brings its own Triton: see docs/gpu.md."


def check_machine(languages: Iterable[Language], grading: Grading) -> dict[str, str]:
    """Facts to record. Raises UserError if a compiler, the sandbox or the cores are missing."""
    if platform.system() != "Linux":
        raise UserError("the judge runs on Linux only. Use a Linux machine, container or virtual machine.")
    facts: dict[str, str] = {}
    for language in dict.fromkeys((Language.C, *languages)):
        check_compiler(language, grading)
        if compiler := find_compiler(language, grading.toolchain):
            facts[compiler.name] = _compiler_version(compiler)
        else:
            facts["python"] = platform.python_version()
            facts |= {name: recorded_version(name) for name in LANGUAGES[language].given_libraries}
        if language is Language.AIE:
            facts["llvm-aie"] = llvm_aie.target if (llvm_aie := find_llvm_aie()) else "none"
    plan_lanes(available_cpus(), grading.threads)
    check_libraries(grading)
    with tempfile.TemporaryDirectory(prefix="hpcbench-") as scratch:
        isolation = Sandbox(Path(scratch)).choose(grading.isolation)
    return facts | {"isolation": isolation.value, "platform": detect_platform()}


def recorded_version(package: str) -> str:
    """A package that a module puts on PYTHONPATH may have no record of its version."""
    return package_version(package) or "unknown"


def _compiler_version(compiler: Path) -> str:
    if compiler.name == "hipcc":
        return f"HIP version: {describe_hipcc(compiler).hip_version}"
    answer = subprocess.run([compiler, "--version"], capture_output=True, text=True, errors="replace")
    lines = answer.stdout.splitlines() or [""]
    return next((line for line in lines if ", release " in line), lines[0])  # nvcc's fourth


def check_gpus(language: Language, granted: int) -> dict[str, str]:
    """Facts to record. A judge that was given GPUs must find them, or it would only compile what it should time."""
    gpus = find_gpus()
    if len(gpus) < granted:
        raise UserError(
            f"the judge was given {granted} GPU(s), and finds {len(gpus)}. Check the node's driver, `gpu_vendor`,"
            " and that the judge's environment has the vendor's runtime."
        )
    if not gpus:
        return {"gpu": "none"}
    check_packages(language, ["torch"])
    gpu = gpus[0]
    check_torch(gpu)
    if gpu.vendor == AMD and language in (Language.HIP, Language.OPUS):
        check_one_runtime(gpu_compiler(language, gpu))
    return {"gpu": f"{len(gpus)} × {gpu.name}", "platform": gpu.platform, "torch": recorded_version("torch")}


def check_torch(gpu: Gpu) -> None:
    """Raise UserError unless torch was built for the card's vendor. It is not imported, which would take seconds."""
    check_packages(Language.PYTHON, ["torch"])
    if gpu.vendor == HOST:
        return
    build = torch_build()
    found = "ROCm" if build.get("hip") else "CUDA" if build.get("cuda") else "the CPU alone"
    wanted, advice = ("ROCm", ROCM_ADVICE) if gpu.vendor == AMD else ("CUDA", "Install a build of torch for CUDA.")
    if found != wanted:
        raise UserError(
            f"torch {build.get('__version__')} was built for {found}, and the {gpu.name} needs a build for {wanted}."
            f" Run: pip uninstall torch triton. {advice}"
        )


def check_one_runtime(hipcc: Path) -> None:
    """Raise UserError unless what hipcc builds can run on torch's HIP runtime, which every worker loads."""
    of_torch, of_hipcc = torch_build().get("hip") or "", describe_hipcc(hipcc).hip_version
    if of_torch.partition(".")[0] != of_hipcc.partition(".")[0]:
        raise UserError(
            f"torch was built for HIP {of_torch}, and {hipcc} builds for HIP {of_hipcc}."
            " Set ROCM_PATH to a ROCm of torch's major version, or install the torch for this ROCm."
        )


def check_compiler(language: Language, grading: Grading) -> None:
    """Raise UserError unless this machine can build the language with the setup's toolchain and standard."""
    find_compiler(language, grading.toolchain)
    for standard in grading.standards:
        if standard.language is language:
            compiler = host_compiler(language, grading)
            if not compiler.accepts(STANDARD_FLAGS[standard]):
                raise UserError(f"standards: {compiler} does not have {standard}. Choose a newer `toolchain`.")


def host_compiler(language: Language, grading: Grading) -> HostCompiler:
    """Return the compiler of C, C++ or Fortran under these settings."""
    path = find_compiler(language, grading.toolchain)
    assert path is not None
    return identify(path, language)


def find_compiler(language: Language, chosen: str = DEFAULT_TOOLCHAIN) -> Path | None:
    """None for a language that needs none. Raises UserError if what it needs is not installed.

    `chosen` is the setting `toolchain`.
    """
    if language in HOST_LANGUAGES and chosen != DEFAULT_TOOLCHAIN:
        driver = driver_of(chosen, language)
        if found := find_program(driver):
            return found
        raise UserError(f"toolchain: {driver} was not found, and {language} needs it. Install it or load its module.")
    toolchain = LANGUAGES[language]
    if toolchain.compiler is None:
        check_packages(language, toolchain.given_libraries)
        if language is Language.FLYDSL:
            flydsl_linker()
        return None
    if language is Language.OPUS:
        opus_headers()
    if language.device.is_gpu:
        return gpu_compiler(language, next(iter(find_gpus()), None))
    clangs = (each for name in CLANGS if (each := find_program(name)) and is_recent(each))
    if found := next(clangs, None) if language is Language.AIE else find_program(toolchain.compiler):
        return found
    raise UserError(
        f"{toolchain.compiler} is not on PATH, and language {language} needs it."
        f" Install it{f' (apt install {toolchain.package})' * bool(toolchain.package)} or load its module."
    )


def check_packages(language: Language, names: Iterable[str]) -> None:
    if missing := [name for name in names if find_spec(name) is None]:
        extras = "flydsl" if missing == ["flydsl"] else "gpu,flydsl" if "flydsl" in missing else "gpu"
        advice = f'In hpcbench\'s folder, run: pip install ".[{extras}]"'
        if extras != "flydsl" and any(gpu.vendor == AMD for gpu in find_gpus()):
            advice = ROCM_ADVICE  # the extra would bring CUDA's torch
        raise UserError(f"language {language} needs {' and '.join(missing)}, which this Python lacks. {advice}")


def find_program(name: str) -> Path | None:
    return _search(name, os.environ.get("PATH", os.defpath))


@cache
def _search(name: str, search_path: str) -> Path | None:
    """Passes over compiler caches, whose files are outside the sandbox."""
    folders = search_path.split(os.pathsep)
    found = (Path(path).absolute() for folder in folders if (path := shutil.which(name, path=folder)))
    return next((path for path in found if path.resolve().name not in ("ccache", "sccache")), None)


@cache
def has_library(language: Language, name: str) -> bool:
    if LANGUAGES[language].compiler is None:
        return is_installed(name)
    if language.device.is_gpu or language.is_extension:
        return False
    compiler = find_compiler(language)
    commands = ([str(compiler), f"-print-file-name=lib{name}.{suffix}"] for suffix in ("so", "a"))
    return any(subprocess.run(command, capture_output=True).stdout.startswith(b"/") for command in commands)


def check_libraries(grading: Grading) -> None:
    """One list serves every language, so each name has to be known to one of them only."""
    for name in grading.libraries:
        if not (has_library(Language.PYTHON, name) or has_library(Language.C, name)):
            raise UserError(f'libraries: neither a Python package "{name}" nor lib{name}.so is installed. Install it.')


def detect_platform() -> str:
    """The processor's model as a name, such as `amd-epyc-7763`."""
    model = re.search(r"^model name\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    text = re.sub(r"\((r|tm)\)|@.*|\b(cpu|processor|\d+-core)\b", " ", model[1].lower()) if model else ""
    return "-".join(re.findall(r"[a-z0-9]+", text))[:80] or platform.machine()


def check_kernel_fits(kernel: Kernel, grading: Grading, device: Device = Device.CPU) -> None:
    """The kernel has the preset and the baseline, and this machine has the memory for them."""
    kernel.check_baseline(grading.baseline, device)
    if not kernel.is_native:
        interface_of(kernel)
        has_standard = any(standard.language is kernel.language for standard in grading.standards)
        if kernel.language in HOST_LANGUAGES and (has_standard or grading.toolchain != DEFAULT_TOOLCHAIN):
            raise UserError(f"{kernel.id} is built by its own runner. Leave out `toolchain` and `standards`.")
        return
    if copies_an_input(kernel):
        raise UserError(
            f"{kernel.id} copies an input inside the timed call, so its speedups would be wrong."
            " Add its suite again, with `hpcbench suite add --replace`."
        )
    copies = COPIES + device.has_ranks  # the ranks' parts lie beside the whole
    needed = copies * sum(argument_bytes(kernel, kernel.sizes(grading.preset)).values())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise UserError(
            f"{shown(kernel.folder / 'manifest.yaml')}: preset {grading.preset} needs {needed / 2**30:,.1f} GiB, and"
            f" this machine has {memory / 2**30:,.1f}. Choose a smaller preset."
        )
