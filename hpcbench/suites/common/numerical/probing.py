"""Calling a task in the sandbox, to see what its files do not say. in_guest.py is the other end."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum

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
    """The function of reference.py that makes the inputs. Suites that were added hold these names."""

    DECLARED = "_initialize"  # written from the suite's declarations, so it draws from the judge's seed
    RESEEDED = "_reseeded"  # the suite's initialiser, with the judge's seed in place of its own
    UNSEEDED = "_unseeded"  # the suite's initialiser as it is
    JITTERED = "_jittered"  # the same, with each real moved a little

    def source(self, task: NumpyTask) -> str:
        """Return the source of this function and of those that it calls."""
        templates = {
            InputGenerator.DECLARED: [],
            InputGenerator.RESEEDED: ["reseeded.py"],
            InputGenerator.UNSEEDED: ["unseeded.py"],
            InputGenerator.JITTERED: ["jittered.py", "unseeded.py"],
        }
        return "".join(fill(__file__, template) for template in templates[self]) + initialiser_source(task)


class ValueInfo(Record):
    """What a call showed of one argument or result."""

    dtype: str  # or the name of its type
    shape: tuple[int, ...]
    changed: bool = False
    finite: bool = True  # it has at least one finite element
    same_as: str | None = None  # the argument that this result is


class Observation(Record):
    """What one call showed."""

    arguments: dict[str, ValueInfo]
    results: tuple[ValueInfo, ...]
    finished: bool  # False: it reached its limit of lines

    @property
    def by_key(self) -> dict[Key, ValueInfo]:
        """Return the arguments and the results together."""
        return dict([*self.arguments.items(), *enumerate(self.results)])


UNFINISHED = Observation(arguments={}, results=(), finished=False)


class NumpyProber:
    """Calls one task in its guest. The caller holds PARSING."""

    def __init__(self, task: NumpyTask, guest: Guest) -> None:
        self.task = task
        is_declared = task.initialiser and task.initialiser.generated
        self.generator = InputGenerator.DECLARED if is_declared else InputGenerator.RESEEDED
        self._guest = guest
        self._known: dict[str, Observation | GuestError] = {}

    def observe(
        self, values: Values, *, seed: int = 0, initialiser_lines: int | None = None, function_lines: int | None = None
    ) -> Observation:
        """Call the task with these parameters. A call that finished or failed is not made again."""
        key = repr((sorted(values.items()), self.generator, seed))
        known = self._known.get(key, UNFINISHED)
        if isinstance(known, Observation) and not known.finished:
            try:
                with _parsing_released():
                    reply = self._guest.call("observe", values, self.generator, seed, initialiser_lines, function_lines)
                known = Observation.model_validate(reply)
            except GuestError as error:
                known = error
            self._known[key] = known
        if isinstance(known, GuestError):
            raise known
        return known

    def attempt(self, values: Values, *, most_lines: int | None = None) -> Observation | None:
        """Observe, or return None if the task raises on these values. If it hangs or dies, GuestError gives it up."""
        try:
            return self.observe(values, initialiser_lines=most_lines or INITIALISER_LINES, function_lines=most_lines)
        except GuestError as error:
            if not error.raised:
                raise
            return None

    def output_changes(
        self, values: Values, generators: tuple[InputGenerator, InputGenerator], seed: int, outputs: Sequence[Key]
    ) -> list[float]:
        """Return how far each output moves, as a share of its size, from one generator's draw to the other's."""
        with _parsing_released():
            reply = self._guest.call("output_changes", values, generators, seed, outputs)
        return [float(change) for change in reply]


@contextmanager
def _parsing_released() -> Iterator[None]:
    PARSING.release()
    try:
        yield
    finally:
        PARSING.acquire()


@contextmanager
def open_prober(task: NumpyTask, toolkit: Toolkit, adaptation: Adaptation) -> Iterator[NumpyProber]:
    """Start a guest that holds the task's function and every input generator."""
    source = function_source(task) + fill(__file__, "reseeded.py") + InputGenerator.JITTERED.source(task)
    with start_guest(toolkit, __file__, packages(task), adaptation) as guest:
        guest.call("load", source, task.module.path, task.function, task.args, task.constraints)
        yield NumpyProber(task, guest)
