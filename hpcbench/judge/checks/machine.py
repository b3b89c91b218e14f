"""Whether this machine can grade under some settings. Each check returns the facts that a job records of it."""

import platform
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from hpcbench.core.errors import UserError
from hpcbench.core.grade import Grading
from hpcbench.core.terms import Language
from hpcbench.judge.build.aie_compilers import find_llvm_aie
from hpcbench.judge.build.compilers import check_compiler, check_libraries, find_compiler
from hpcbench.judge.build.gpu.compilers import gpu_compiler
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.host.gpu_software import check_one_runtime, check_packages, check_torch
from hpcbench.judge.host.gpus import AMD, find_gpus
from hpcbench.judge.host.lanes import available_cpus, plan_lanes
from hpcbench.judge.host.machine import detect_platform
from hpcbench.judge.host.packages import recorded_version
from hpcbench.judge.host.vendors.rocm import describe_hipcc
from hpcbench.sandbox.sandbox import Sandbox


def check_machine(languages: Iterable[Language], grading: Grading) -> dict[str, str]:
    """Raise UserError if a compiler, a library, the sandbox or the cores are missing."""
    if platform.system() != "Linux":
        raise UserError("the judge runs on Linux only. Use a Linux machine, container or virtual machine.")
    facts: dict[str, str] = {}
    for language in dict.fromkeys((Language.C, *languages)):  # the judge's own programs are in C
        check_compiler(language, grading)
        facts |= _versions(language, grading)
    plan_lanes(available_cpus(), grading.threads)  # raises if there are too few cores
    check_libraries(grading)
    with tempfile.TemporaryDirectory(prefix="hpcbench-") as scratch:
        isolation = Sandbox(Path(scratch)).choose(grading.isolation)
    return facts | {"isolation": isolation.value, "platform": detect_platform()}


def check_gpus(language: Language, granted: int) -> dict[str, str]:
    """Raise UserError unless the `granted` GPUs are found, and torch can use them.

    A judge that missed its GPUs would only compile the sources that it should time.
    """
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


def _versions(language: Language, grading: Grading) -> dict[str, str]:
    """Return the version of the language's compiler, or else those of Python and of the language's packages."""
    compiler = find_compiler(language, grading.toolchain)
    if compiler is None:
        packages = {name: recorded_version(name) for name in LANGUAGES[language].given_libraries}
        return {"python": platform.python_version(), **packages}
    versions = {compiler.name: _compiler_version(compiler)}
    if language is Language.AIE:
        llvm_aie = find_llvm_aie()
        versions["llvm-aie"] = llvm_aie.target if llvm_aie else "none"
    return versions


def _compiler_version(compiler: Path) -> str:
    if compiler.name == "hipcc":
        return f"HIP version: {describe_hipcc(compiler).hip_version}"
    answer = subprocess.run([compiler, "--version"], capture_output=True, text=True, errors="replace")
    lines = answer.stdout.splitlines() or [""]
    for line in lines:
        if ", release " in line:  # nvcc has its version on its fourth line
            return line
    return lines[0]
