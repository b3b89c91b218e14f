"""Asking the sandbox what a task takes and returns. in_guest.py is the other end."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from hpcbench.core.errors import UserError
from hpcbench.core.record import Record
from hpcbench.judge.host.guests import Guest, GuestError
from hpcbench.judge.host.packages import is_installed
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.suites.common.guests import open_toolkit, start_guest
from hpcbench.suites.common.interface import Adaptation


class UnfitTaskError(UserError):
    """Why a task cannot be adapted."""


class ProbedValue(Record):
    """An input or an output: a tensor, or else a literal."""

    literal: str | None = None
    shape: tuple[int, ...] = ()
    dtype: str = ""
    draw: dict[str, Any] = {}  # the keys of an arg whose values the judge can draw itself
    strided: bool = False
    changed: bool = False  # by the suite's solution


class ProbeResult(Record):
    inputs: tuple[ProbedValue, ...]
    outputs: tuple[ProbedValue, ...]
    data_bytes: int  # the inputs, the outputs and the largest tensor in between
    weight_bytes: int
    seeded: bool
    random: str  # the random function that the solution calls, if any
    batch_norm: bool


@dataclass(frozen=True)
class TaskCode:
    """A task, as pieces of Python that follow each other."""

    file: str  # within the suite
    solution: str  # the suite's own, in an answer's form
    solver: str  # defines _hpcbench_solver(names), which makes a function of an answer's names
    draw: str  # defines _hpcbench_draw(device, sizes), which gives one call's inputs
    packages: tuple[str, ...]

    @property
    def text(self) -> str:
        return self.solution + self.solver + self.draw


class TaskProber:
    """One guest serves many tasks, since torch takes seconds to get ready for tensors with no data."""

    def __init__(self, toolkit: Toolkit, adaptation: Adaptation) -> None:
        self._toolkit, self._adaptation, self._stack = toolkit, adaptation, ExitStack()
        self._guests: dict[tuple[str, ...], Guest] = {}

    def probe(self, code: TaskCode, sizes: Mapping[str, Any], device: str = "meta") -> ProbeResult:
        try:
            return ProbeResult.model_validate(self._ask(code, "probe", device, dict(sizes)))
        except ValidationError:
            raise UnfitTaskError(f"{code.file}: its shapes could not be read.") from None

    def call(self, code: TaskCode, function: str, *arguments: Any) -> Any:
        return self._ask(code, "call", function, *arguments)

    def close(self) -> None:
        self._stack.close()
        self._guests.clear()

    def _ask(self, code: TaskCode, function: str, *arguments: Any) -> Any:
        try:
            if code.packages not in self._guests:
                start = start_guest(self._toolkit, __file__, code.packages, self._adaptation)
                self._guests[code.packages] = self._stack.enter_context(start)
            return self._guests[code.packages].call(function, code.text, code.file, *arguments)
        except GuestError as error:
            if not error.raised:
                self.close()
            raise UnfitTaskError(f"{code.file}: it {error}") from None


@contextmanager
def open_prober(adaptation: Adaptation) -> Iterator[TaskProber]:
    if not is_installed("torch"):
        raise UserError("this suite's tasks are torch programs, and torch is not installed. Install hpcbench[gpu].")
    with open_toolkit(adaptation.isolation) as toolkit, closing(TaskProber(toolkit, adaptation)) as prober:
        yield prober


def packages_of(file: str, modules: Iterable[tuple[str, int]]) -> set[str]:
    found = {"torch"}
    for module, line in modules:
        if (name := module.partition(".")[0]) not in {*sys.stdlib_module_names, "numpy"}:
            if not is_installed(name):
                raise UnfitTaskError(
                    f"{file}:{line}: it imports {name}, which is not installed. Install that with pip."
                )
            found.add(name)
    return found
