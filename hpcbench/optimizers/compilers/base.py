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
    names: tuple[str, ...]  # the first that is on PATH is used
    install: str
    version_flags: tuple[str, ...] = ("--version",)  # with these it must also fail if it lacks a needed part

    def find(self) -> str:
        if found := next(filter(None, map(shutil.which, self.names)), None):
            return found
        raise UserError(f"{' or '.join(self.names)} is not on PATH. {self.install}")

    def version(self) -> tuple[str, str]:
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
        return done.returncode == 0


@dataclass(frozen=True)
class Package:
    requirement: str
    extra: str  # of hpcbench

    def version(self) -> tuple[str, str]:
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
    optimize: Callable[["Task"], None]
    languages: tuple[Language, ...] = (Language.C,)
    devices: tuple[Device, ...] = (Device.CPU,)  # the first is for an experiment that names none
    needs: tuple[Program | Package, ...] = ()  # in the agent role

    def __call__(self, task: "Task") -> None:
        self.optimize(task)
