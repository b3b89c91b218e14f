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
    """What one call of a task showed."""

    inputs: tuple[ProbedValue, ...]
    outputs: tuple[ProbedValue, ...]
    data_bytes: int  # the inputs, the outputs and the largest tensor in between
    weight_bytes: int
    seeded: bool  # its inputs are drawn at random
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
    """Calls tasks in the sandbox. Each method raises UnfitTaskError if the task's code fails.

    One guest serves many tasks, since torch takes seconds to get ready for tensors with no data.
    """

    def __init__(self, toolkit: Toolkit, adaptation: Adaptation) -> None:
        self._toolkit = toolkit
        self._adaptation = adaptation
        self._stack = ExitStack()
        self._guests: dict[tuple[str, ...], Guest] = {}  # by the packages that they can import

    def probe(self, code: TaskCode, sizes: Mapping[str, Any], device: str = "meta") -> ProbeResult:
        with self._guest_for(code) as guest:
            reply = guest.call("probe", code.text, code.file, device, dict(sizes))
        try:
            return ProbeResult.model_validate(reply)
        except ValidationError:
            raise UnfitTaskError(f"{code.file}: its shapes could not be read.") from None

    def list_cases(self, code: TaskCode, config: Mapping[str, Any]) -> object:
        """Return what the task's `_hpcbench_cases(config)` does. That is the suite's code, so check the result."""
        with self._guest_for(code) as guest:
            return guest.call("list_cases", code.text, code.file, config)

    def close(self) -> None:
        self._stack.close()
        self._guests.clear()

    @contextmanager
    def _guest_for(self, code: TaskCode) -> Iterator[Guest]:
        try:
            if code.packages not in self._guests:
                start = start_guest(self._toolkit, __file__, code.packages, self._adaptation)
                self._guests[code.packages] = self._stack.enter_context(start)
            yield self._guests[code.packages]
        except GuestError as error:
            if not error.raised:  # the guest has died, so the next task needs a new one
                self.close()
            raise UnfitTaskError(f"{code.file}: it {error}") from None


@contextmanager
def open_prober(adaptation: Adaptation) -> Iterator[TaskProber]:
    if not is_installed("torch"):
        raise UserError("this suite's tasks are torch programs, and torch is not installed. Install hpcbench[gpu].")
    with open_toolkit(adaptation.isolation) as toolkit, closing(TaskProber(toolkit, adaptation)) as prober:
        yield prober


def packages_of(file: str, modules: Iterable[tuple[str, int]]) -> set[str]:
    """Return the packages that a guest needs for these imports, each of which comes with its line."""
    packages = {"torch"}
    for module, line in modules:
        name = module.partition(".")[0]
        if name in sys.stdlib_module_names or name == "numpy":
            continue
        if not is_installed(name):
            raise UnfitTaskError(f"{file}:{line}: it imports {name}, which is not installed. Install that with pip.")
        packages.add(name)
    return packages
