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
from hpcbench.judge.host.machine import find_program
from hpcbench.judge.host.packages import is_installed
from hpcbench.judge.host.toolkit import AS_LIBRARY, Toolkit, installation
from hpcbench.sandbox.policy import Policy

NATIVE = Path(__file__).with_name("native")
COMPILERS = ("gcc", "g++", "gfortran", "as", "ld")
BUILDERS = ("make", "ninja")  # single files, which may lie in a Python environment
WITH_TORCH = ("triton", "setuptools", "ninja")
PASSED_ON = ("AITER_", "GEAK_BENCHMARK_ITERATIONS")  # prefixes of variables


class Software:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._workers: dict[Gpu, GpuPolicies] = {}
        self._environments: dict[tuple[str, ...], Path] = {}

    def policy(
        self, spec: RunnerSpec, language: Language, gpu: Gpu | None, context: GradeContext, folder: Path
    ) -> Policy:
        """A GPU worker's, and what building needs besides."""
        toolkit, packages = context.toolkit, _packages(spec, language, context)
        with self._lock:
            workers = self._workers.get(gpu or NO_GPU) or GpuPolicies(toolkit, gpu or NO_GPU)
            self._workers[gpu or NO_GPU] = workers
            home = self._environments.get(packages) or _environment(toolkit, packages)
            self._environments[packages] = home
            policy = workers.policy(PythonStack(packages, flydsl=language is Language.FLYDSL), context, folder)
        detours = toolkit.compiled("detours.so", NATIVE / "detours.c", *AS_LIBRARY)
        programs = [found for name in COMPILERS if (found := find_program(name))]
        readable = [found.resolve() for name in BUILDERS if (found := find_program(name))]
        variables = {name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)}
        variables |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}
        variables["LD_PRELOAD"] = detours.name  # by name, since a space would split a path here
        libraries = (policy.environment.get("LD_LIBRARY_PATH"), str(detours.parent))
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, libraries))
        variables["SHLVL"] = "1"  # or bash takes itself for a remote shell, and looks for its start-up files
        if language.device.is_gpu and LANGUAGES[language].compiler:
            recipe = gpu_recipe(Source(language=language, source=""), gpu)
            programs, variables = [*recipe.programs, *programs], variables | dict(recipe.environment)
            readable += filter(Path.exists, recipe.readable)
        if gpu:
            readable.append(Path("/proc"))  # each process's own. The sandbox keeps others' memory and variables closed
            variables |= {"PYTORCH_ROCM_ARCH": gpu.architecture.partition(":")[0]} if gpu.vendor == AMD else {}
        else:
            variables["OMP_NUM_THREADS"] = str(len(context.lane.cores))
        folders = (str(home / "shims"), *(str(each.parent) for each in programs), "/usr/bin", "/bin")
        return replace(
            policy,
            readable=(*policy.readable, *readable, *(path for each in programs for path in installation(each))),
            environment={**policy.environment, **variables, "PATH": os.pathsep.join(dict.fromkeys(folders))},
            may_fork=True,
        )


def _packages(spec: RunnerSpec, language: Language, context: GradeContext) -> tuple[str, ...]:
    """The probes need NumPy."""
    toolchain = LANGUAGES[language]
    names = {
        "numpy",
        *spec.imports,
        *context.grading.libraries,
        *(() if toolchain.compiler else toolchain.given_libraries),
    }
    return tuple(sorted(filter(is_installed, names | set(WITH_TORCH if "torch" in names else ()))))


def _environment(toolkit: Toolkit, packages: tuple[str, ...]) -> Path:
    """A virtual environment, since a task may set PYTHONPATH, and start sys.executable."""
    (interpreter, *_), links, _ = toolkit.interpreter(packages)
    home = Path(tempfile.mkdtemp(prefix="runner-", dir=toolkit.folder))
    library, python = home / f"lib/python{sys.version_info.major}.{sys.version_info.minor}", home / "bin/python3"
    for folder in (library, python.parent, home / "shims"):
        folder.mkdir(parents=True)
    (library / "site-packages").symlink_to(links)
    python.symlink_to(interpreter)
    (home / "pyvenv.cfg").write_text(f"home = {Path(interpreter).parent}\ninclude-system-site-packages = false\n")
    for script in NATIVE.glob("probe_*.py"):
        shutil.copy(script, home)
    command = shlex.join((str(python), str(shutil.copy(NATIVE / "witness.py", home))))
    for name in ("python", "python3"):
        (home / "shims" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (home / "shims" / name).chmod(0o755)
    for name in BUILDERS:
        if found := find_program(name):
            (home / "shims" / name).symlink_to(found.resolve())
    return home
