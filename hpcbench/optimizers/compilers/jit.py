"""numba and torch, which compile in the judge's worker, as they do for an agent that writes Python."""

from dataclasses import dataclass

from hpcbench.core.grade import Source
from hpcbench.core.templates import fill
from hpcbench.core.terms import Device, Language, Status
from hpcbench.kernels.compiled import under_torch_compile
from hpcbench.optimizers.compilers.base import Compiler
from hpcbench.optimizers.compilers.running import submit_text, unsupported
from hpcbench.optimizers.task.task import Task

REFUSAL = "SystemExit: unsupported: "  # as the templates raise it, and the worker prints it


@dataclass(frozen=True)
class Numba:
    """Submits reference.py, followed by code that compiles its function with numba."""

    parallel: bool

    def __call__(self, task: Task) -> None:
        description = task.description
        compiling = fill(__file__, "numba.py", kernel=description.kernel, parallel=self.parallel)
        libraries = ("scipy",) if "scipy" in description.allowed_libraries else ()
        _submit(task, f"{description.start}\n\n{compiling}", libraries)


def unchanged(task: Task) -> None:
    submit_text(task, task.description.start)


def torch_compile(task: Task) -> None:
    _submit(task, under_torch_compile(task.description.start, task.description.kernel))


def _submit(task: Task, text: str, libraries: tuple[str, ...] = ()) -> None:
    """Submit a source that compiles itself in the judge's worker. If the compiler refuses it, that is unsupported."""
    if form := task.kernel.manifest.form:
        raise unsupported(f"It compiles a function of arrays, and an answer here is a {form.signature}.")
    source = Source(language=task.description.language, source=text, libraries=libraries)
    grade = task.submit(source)
    if grade and grade.status is Status.CRASH and REFUSAL not in grade.detail:
        grade = task.score(source)  # only a preview shows what was printed after the edge cases
    if grade and not grade.correct and REFUSAL in grade.detail:
        raise unsupported(grade.detail.rpartition(REFUSAL)[2])


PYTHON = (Language.PYTHON,)
GPUS = (Device.GPU, Device.GPU_MULTINODE)
NUMBA = Compiler(Numba(parallel=False), PYTHON)
NUMBA_PARALLEL = Compiler(Numba(parallel=True), PYTHON)
TORCH = Compiler(unchanged, PYTHON, GPUS)
TORCH_COMPILE = Compiler(torch_compile, PYTHON, GPUS)
