"""The ways in which grading ends early. Which error is raised decides who is blamed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from hpcbench.core.terms import Flaw, Kind, Status
from hpcbench.sandbox.process import LimitError


class SubmissionError(Exception):
    """The source is at fault, and its grade gets this `status`.

    `output` is what the source printed. It is shown only if the source's inputs were not hidden.
    """

    def __init__(self, status: Status, detail: str, output: str = "", flaw: Flaw | None = None) -> None:
        super().__init__(f"{detail}\n{output}".strip())
        if flaw is None and status is Status.VIOLATION:
            flaw = Flaw.SHORTCUT
        self.status = status
        self.detail = detail
        self.output = output
        self.flaw = flaw

    def __reduce__(self) -> tuple[type["SubmissionError"], tuple[Status, str, str, Flaw | None]]:
        """Pickle it with its fields, so that it can come back from another process."""
        return SubmissionError, (self.status, self.detail, self.output, self.flaw)


class JudgeError(Exception):
    """The judge, the machine or the kernel is at fault. The grade is a judge_fault, and counts against nobody."""


class JudgeClosingError(Exception):
    """The judge is shutting down. The grade is dropped, so that its request can go to another judge."""


@contextmanager
def hiding_inputs(kind: Kind) -> Iterator[None]:
    """Drop what the source printed, unless this is a preview: it could hold the hidden sizes and values."""
    try:
        yield
    except SubmissionError as error:
        if kind is Kind.SCORE:
            raise
        raise SubmissionError(error.status, f"On a hidden input: {error.detail}", flaw=error.flaw) from None


@contextmanager
def flawed_by(flaw: Flaw, where: str = "") -> Iterator[None]:
    """Give this flaw to a SubmissionError that has none yet, and put `where` before its detail."""
    try:
        yield
    except SubmissionError as error:
        raise SubmissionError(error.status, where + error.detail, error.output, error.flaw or flaw) from None


@contextmanager
def as_fault(what: str) -> Iterator[None]:
    """Turn a SubmissionError into a JudgeError whose message starts with `what`.

    Use it around code that no optimizer wrote, such as a baseline.
    """
    try:
        yield
    except SubmissionError as error:
        raise JudgeError(f"{what} ({error.status}): {error}") from error


def baseline_at_fault() -> AbstractContextManager[None]:
    """Blame the baseline, and so not the source, for a SubmissionError."""
    return as_fault("The baseline failed")


@contextmanager
def within_limits(who: str = "It", status: Status = Status.VIOLATION) -> Iterator[None]:
    """Raise SubmissionError for a program that exceeds the sandbox's limit on files, disk or threads."""
    try:
        yield
    except LimitError as error:
        raise SubmissionError(status, f"{who} {error}.") from None


@contextmanager
def inspecting_source() -> Iterator[None]:
    """Blame the source if the judge may no longer read its worker's memory map, as it could before loading it."""
    try:
        yield
    except PermissionError:  # Linux hides the memory of a program whose file cannot be read
        raise SubmissionError(Status.VIOLATION, "It became a program that the judge may not inspect.") from None
