"""What a runner's sandbox holds: a Python with the task's packages, the compilers, and the lane's GPU."""

import os
import shlex
import shutil
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

from hpcbench.core.grade import Source
from hpcbench.core.terms import Language
from hpcbench.judge.backends.runner.spec import RunnerSpec
from hpcbench.judge.build.gpu.recipes import gpu_recipe
from hpcbench.judge.build.gpu_sandbox.policy import GpuPolicies, PythonStack
from hpcbench.judge.build.languages import LANGUAGES
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.gpus import AMD, NO_GPU, Gpu
from hpcbench.judge.host.machine import find_program, find_programs
from hpcbench.judge.host.packages import is_installed
from hpcbench.judge.host.toolkit import AS_LIBRARY, Toolkit, installation
from hpcbench.judge.protocol.cache import OnceCache
from hpcbench.sandbox.policy import Policy

NATIVE = Path(__file__).with_name("native")
COMPILERS = ("gcc", "g++", "gfortran", "as", "ld")
BUILDERS = ("make", "ninja")  # single files, which may lie in a Python environment
WITH_TORCH = ("triton", "setuptools", "ninja")
PASSED_ON = ("AITER_", "GEAK_BENCHMARK_ITERATIONS")  # prefixes of variables


class Software:
    """Makes the sandbox policies of runners, and keeps the Python environments that they need."""

    def __init__(self) -> None:
        self._gpu_policies = OnceCache[GpuPolicies]()
        self._environments = OnceCache[Path]()
        self._lock = threading.Lock()

    def policy(
        self, spec: RunnerSpec, language: Language, gpu: Gpu | None, context: GradeContext, folder: Path
    ) -> Policy:
        """Return a GPU worker's policy, with what a runner needs besides to build its kernel."""
        toolkit = context.toolkit
        packages = _packages(spec, language, context)
        home = self._environments.get(packages, lambda: _make_environment(toolkit, packages))
        gpu_policies = self._gpu_policies.get(gpu, lambda: GpuPolicies(toolkit, gpu or NO_GPU))
        with self._lock:  # FlyDSL's first policy may make a folder that all share
            base = gpu_policies.policy(PythonStack(packages, flydsl=language is Language.FLYDSL), context, folder)

        programs = list(find_programs(*COMPILERS))
        readable = [path.resolve() for path in find_programs(*BUILDERS)]
        variables = _variables(base, toolkit)
        if language.device.is_gpu and LANGUAGES[language].compiler:
            recipe = gpu_recipe(Source(language=language, source=""), gpu)
            programs = [*recipe.programs, *programs]
            variables |= dict(recipe.environment)
            readable += [path for path in recipe.readable if path.exists()]
        if gpu:
            readable.append(Path("/proc"))  # each process's own. The sandbox keeps others' memory and variables closed
            if gpu.vendor == AMD:
                variables["PYTORCH_ROCM_ARCH"] = gpu.architecture.partition(":")[0]
        else:
            variables["OMP_NUM_THREADS"] = str(len(context.lane.cores))
        for program in programs:
            readable += installation(program)
        path_folders = (str(home / "shims"), *(str(program.parent) for program in programs), "/usr/bin", "/bin")
        variables["PATH"] = os.pathsep.join(dict.fromkeys(path_folders))
        return replace(
            base, readable=(*base.readable, *readable), environment={**base.environment, **variables}, may_fork=True
        )


def _variables(base: Policy, toolkit: Toolkit) -> dict[str, str]:
    """Return the variables that every runner gets."""
    detours = toolkit.compiled("detours.so", NATIVE / "detours.c", *AS_LIBRARY)
    library_folders = (base.environment.get("LD_LIBRARY_PATH"), str(detours.parent))
    return {
        **{name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)},
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "LD_PRELOAD": detours.name,  # by name, since a space would split a path here
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, library_folders)),
        "SHLVL": "1",  # or bash takes itself for a remote shell, and looks for its start-up files
    }


def _packages(spec: RunnerSpec, language: Language, context: GradeContext) -> tuple[str, ...]:
    """Return the installed packages that the runner may import."""
    names = {"numpy", *spec.imports, *context.grading.libraries}  # the probes need NumPy
    toolchain = LANGUAGES[language]
    if not toolchain.compiler:
        names.update(toolchain.given_libraries)
    if "torch" in names:
        names.update(WITH_TORCH)
    return tuple(sorted(filter(is_installed, names)))


def _make_environment(toolkit: Toolkit, packages: tuple[str, ...]) -> Path:
    """Make a virtual environment with these packages, since a task may set PYTHONPATH and start sys.executable.

    Its shims/ folder comes first on PATH. There `python` and `python3` run a script under native/witness.py.
    """
    command, links, _ = toolkit.interpreter(packages)
    interpreter = Path(command[0])
    home = Path(tempfile.mkdtemp(prefix="runner-", dir=toolkit.folder))
    library = home / f"lib/python{sys.version_info.major}.{sys.version_info.minor}"
    python = home / "bin/python3"
    shims = home / "shims"
    for folder in (library, python.parent, shims):
        folder.mkdir(parents=True)
    (library / "site-packages").symlink_to(links)
    python.symlink_to(interpreter)
    (home / "pyvenv.cfg").write_text(f"home = {interpreter.parent}\ninclude-system-site-packages = false\n")
    for script in NATIVE.glob("probe_*.py"):
        shutil.copy(script, home)
    witness = shutil.copy(NATIVE / "witness.py", home)
    for name in ("python", "python3"):
        (shims / name).write_text(f'#!/bin/sh\nexec {shlex.join((str(python), str(witness)))} "$@"\n')
        (shims / name).chmod(0o755)
    for name in BUILDERS:
        if path := find_program(name):
            (shims / name).symlink_to(path.resolve())
    return home
