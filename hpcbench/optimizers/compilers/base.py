"""What a compiler setup is, and what it needs installed."""

import importlib.metadata
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from packaging.requirements import Requirement

from hpcbench.core.errors import UserError
from hpcbench.core.terms import Device, Language

if TYPE_CHECKING:
    from hpcbench.optimizers.task.task import Task

ANSWER_S = 60


@dataclass(frozen=True)
class Program:
    """A program that a compiler needs. `install` tells the user how to get it."""

    names: tuple[str, ...]  # the first that is on PATH is used
    install: str
    version_flags: tuple[str, ...] = ("--version",)  # with these it must also fail if it lacks a needed part

    def find(self) -> str:
        """Return the program's path. Raises UserError if it is not on PATH."""
        for name in self.names:
            if path := shutil.which(name):
                return path
        raise UserError(f"{' or '.join(self.names)} is not on PATH. {self.install}")

    def version(self) -> tuple[str, str]:
        """Return the program's name and its version line. Raises UserError if it is missing or does not work."""
        command = [self.find(), *self.version_flags]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=ANSWER_S
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UserError(f"{command[0]} does not run: {error}. {self.install}") from None
        first_line = (done.stdout + done.stderr).strip().partition("\n")[0]
        if not self.works(done):
            raise UserError(f"`{' '.join(command)}` failed: {first_line} {self.install}")
        return self.names[0], first_line

    def works(self, done: "subprocess.CompletedProcess[str]") -> bool:
        """Whether the run with `version_flags` shows that the program works."""
        return done.returncode == 0


@dataclass(frozen=True)
class Package:
    """A Python package that a compiler needs, as a requirement such as `dace>=2`."""

    requirement: str
    extra: str  # of hpcbench

    def version(self) -> tuple[str, str]:
        """Return the package's name and version. Raises UserError if no fitting version is installed."""
        wanted = Requirement(self.requirement)
        try:
            found = importlib.metadata.version(wanted.name)
        except importlib.metadata.PackageNotFoundError:
            found = None
        if found is None or not wanted.specifier.contains(found, prereleases=True):
            has = f"has {found}" if found else "does not have it"
            raise UserError(f"it needs {wanted}, and {sys.executable} {has}. Install the extra: hpcbench[{self.extra}]")
        return wanted.name, found


@dataclass(frozen=True)
class Compiler:
    """An optimizer without a model. `optimize` is called once for each slot, and submits through the task."""

    optimize: Callable[["Task"], None]
    languages: tuple[Language, ...] = (Language.C,)
    devices: tuple[Device, ...] = (Device.CPU,)  # the first is for an experiment that names none
    needs: tuple[Program | Package, ...] = ()  # in the agent role

    def __call__(self, task: "Task") -> None:
        self.optimize(task)
