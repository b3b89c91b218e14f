"""runner.json: how an adapted task is run. The task's own files lie beside it, in task/."""

from enum import StrEnum
from pathlib import Path

from pydantic import Field

from hpcbench.core.errors import UserError
from hpcbench.core.files import read_record, read_text, shown
from hpcbench.core.record import Record
from hpcbench.kernels.manifest import Kernel

SPEC = "runner.json"
TASK = "task"
REPORT = "build/performance_report.json"
DEFAULT_TIMEOUT_S = 600


class RunnerStep(StrEnum):
    """A runner's steps, in the order in which they run."""

    COMPILE = "compile"
    CORRECTNESS = "correctness"
    PERFORMANCE = "performance"


class Command(Record):
    """How one step is run."""

    script: str  # bash, in the task's folder
    timeout: float = Field(DEFAULT_TIMEOUT_S, gt=0, le=86400)  # seconds


class RunnerSpec(Record):
    """The content of runner.json."""

    kernel: str  # the one file that an answer replaces
    runner: str | None  # the script that checks it, which an optimizer is shown
    commands: dict[RunnerStep, Command]
    imports: tuple[str, ...] = ()  # the packages that the task's files name
    architectures: tuple[str, ...] = ("*",)  # patterns of the GPUs that it runs on


def read_spec(kernel: Kernel) -> RunnerSpec:
    """Return the kernel's runner.json. Raises UserError if it is missing or lacks a step."""
    spec = read_record(kernel.folder / SPEC, RunnerSpec)
    if spec is None or set(spec.commands) != set(RunnerStep):
        raise UserError(f"{shown(kernel.folder / SPEC)} is missing or incomplete. Add its suite again, with --replace.")
    return spec


def task_folder(kernel: Kernel) -> Path:
    """Return the folder of the task's own files."""
    return kernel.folder / TASK


def initial_source(kernel: Kernel) -> str:
    """Return the task's kernel file as its suite gave it, which is the baseline."""
    return read_text(task_folder(kernel) / read_spec(kernel).kernel)
