"""The ways in which grading ends early."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from hpcbench.core.terms import Flaw, Kind, Status
from hpcbench.sandbox.process import LimitError


class SubmissionError(Exception):
    """The source is at fault. `output` is what it printed, which is shown only if its inputs were not hidden."""

    def __init__(self, status: Status, detail: str, output: str = "", flaw: Flaw | None = None) -> None:
        super().__init__(f"{detail}\n{output}".strip())
        self.status, self.detail, self.output = status, detail, output
        self.flaw = flaw or (Flaw.SHORTCUT if status is Status.VIOLATION else None)

    def __reduce__(self) -> tuple[type["SubmissionError"], tuple[Status, str, str, Flaw | None]]:
        return SubmissionError, (self.status, self.detail, self.output, self.flaw)


class JudgeError(Exception):
    """The judge, the machine or the kernel is at fault."""


class JudgeClosingError(Exception):
    """The judge is shutting down. The grade is dropped, so that its request can go to another judge."""


@contextmanager
def hiding_inputs(kind: Kind) -> Iterator[None]:
    """Drops what the source printed, unless this is a preview: it could hold the hidden sizes and values."""
    try:
        yield
    except SubmissionError as refusal:
        if kind is Kind.SCORE:
            raise
        raise SubmissionError(refusal.status, f"On a hidden input: {refusal.detail}", flaw=refusal.flaw) from None


@contextmanager
def flawed_by(flaw: Flaw, where: str = "") -> Iterator[None]:
    """Give this flaw to a SubmissionError that has none yet. `where` goes before its detail."""
    try:
        yield
    except SubmissionError as refusal:
        raise SubmissionError(refusal.status, where + refusal.detail, refusal.output, refusal.flaw or flaw) from None


@contextmanager
def as_fault(what: str) -> Iterator[None]:
    """For code that no optimizer wrote: its SubmissionError becomes a JudgeError whose message starts with `what`."""
    try:
        yield
    except SubmissionError as refusal:
        raise JudgeError(f"{what} ({refusal.status}): {refusal}") from refusal


def baseline_at_fault() -> AbstractContextManager[None]:
    return as_fault("The baseline failed")


@contextmanager
def within_limits(who: str = "It", status: Status = Status.VIOLATION) -> Iterator[None]:
    """Refuses a program that passes the sandbox's limit on files, disk or threads."""
    try:
        yield
    except LimitError as error:
        raise SubmissionError(status, f"{who} {error}.") from None
