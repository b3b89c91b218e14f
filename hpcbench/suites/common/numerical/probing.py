"""Calling a task in the sandbox, to see what its files do not say. in_guest.py is the other end."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import Any

from hpcbench.core.record import Record
from hpcbench.core.templates import fill
from hpcbench.judge.host.guests import Guest, GuestError
from hpcbench.judge.host.toolkit import Toolkit
from hpcbench.suites.common.guests import start_guest
from hpcbench.suites.common.interface import Adaptation
from hpcbench.suites.common.numerical.sources import function_source, initialiser_source, packages
from hpcbench.suites.common.numerical.task import NumpyTask, Values

Key = str | int  # an argument's name, or a place among what the function returns

INITIALISER_LINES = 300_000  # one may draw until a matrix has full rank, which some sizes never allow

PARSING = threading.Lock()  # held except during a probe: CPython 3.11's ast.parse can fail on two threads at once


class InputGenerator(StrEnum):
    """The function of reference.py that makes the values."""

    DECLARED = "_initialize"
    RESEEDED = "_reseeded"
    UNSEEDED = "_unseeded"
    JITTERED = "_jittered"

    def source(self, task: NumpyTask) -> str:
        needs = {self.DECLARED: [], self.JITTERED: [self.JITTERED, self.UNSEEDED]}.get(self, [self])
        return "".join(fill(__file__, f"{each[1:]}.py") for each in needs) + initialiser_source(task)


class ValueInfo(Record):
    dtype: str  # or the name of its type
    shape: tuple[int, ...]
    changed: bool = False
    finite: bool = True  # it has such an element
    same: str | None = None  # of a result: the argument that it is


class Observation(Record):
    arguments: dict[str, ValueInfo]
    results: tuple[ValueInfo, ...]
    finished: bool

    @property
    def everything(self) -> dict[Key, ValueInfo]:
        return {**self.arguments, **dict(enumerate(self.results))}  # type: ignore[dict-item]


UNFINISHED = Observation(arguments={}, results=(), finished=False)


class NumpyProber:
    def __init__(self, task: NumpyTask, guest: Guest) -> None:
        self.task, self._guest = task, guest
        self.drawing = (
            InputGenerator.DECLARED if task.initialiser and task.initialiser.generated else InputGenerator.RESEEDED
        )
        self._known: dict[str, Observation | GuestError] = {}

    def observe(self, values: Values, *, seed: int = 0, most_lines: Sequence[int | None] = (None, None)) -> Observation:
        key = repr((sorted(values.items()), self.drawing, seed))
        if not getattr(self._known.get(key, UNFINISHED), "finished", True):
            try:
                self._known[key] = Observation(**self._call("observe", values, self.drawing, seed, most_lines))
            except GuestError as error:
                self._known[key] = error
        if isinstance(known := self._known[key], GuestError):
            raise known
        return known

    def attempt(self, values: Values, *, most_lines: int | None = None) -> Observation | None:
        """None if the task refuses these values. If it hangs or dies on them, it is given up."""
        try:
            return self.observe(values, most_lines=(most_lines or INITIALISER_LINES, most_lines))
        except GuestError as error:
            if not error.raised:
                raise
            return None

    def change(self, values: Values, draws: Sequence[InputGenerator], seed: int, outputs: Sequence[Key]) -> list[float]:
        return [float(share) for share in self._call("change", values, draws, seed, outputs)]

    def _call(self, function: str, *args: object) -> Any:
        PARSING.release()
        try:
            return self._guest.call(function, *args)
        finally:
            PARSING.acquire()


@contextmanager
def open_prober(task: NumpyTask, toolkit: Toolkit, adaptation: Adaptation) -> Iterator[NumpyProber]:
    source = function_source(task) + fill(__file__, "reseeded.py") + InputGenerator.JITTERED.source(task)
    with start_guest(toolkit, __file__, packages(task), adaptation) as guest:
        settings = {"function": task.function, "args": task.args, "constraints": task.constraints}
        guest.call("load", source, task.module.path, **settings)
        yield NumpyProber(task, guest)
