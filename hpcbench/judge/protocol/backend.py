"""What differs between devices: an examiner checks and times a source on one of them."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from hpcbench.core.grade import Grading, Source, Timing
from hpcbench.core.terms import Device, Kind
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.protocol.credit import Credit
from hpcbench.kernels.manifest import Kernel, Sizes


@dataclass(frozen=True)
class GradeOrder:
    """One source to grade, and how."""

    kernel: Kernel
    source: Source
    grading: Grading
    kind: Kind
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    profile: bool = False  # a preview only: the report becomes the grade's detail
    on: Device | None = None  # None: the language's own

    @property
    def device(self) -> Device:
        return self.on or self.source.language.device


@dataclass(frozen=True)
class Measurement:
    """What an examiner found of a correct source."""

    timings: list[Timing]  # none: it is correct, and its time here would mean nothing
    suspect: bool | None = False  # None: there is no floor to hold it against
    detail: str = ""
    resolution: float = 0  # a log ratio that the clock cannot tell from 0
    credit: Credit | None = None  # None: the judge's own rule, on `timings`
    baseline_host_ns: int | None = None  # on a GPU only
    candidate_host_ns: int | None = None


class Backend(Protocol):
    """Any number of threads may call it. It raises SubmissionError if the source is at fault, and JudgeError if not."""

    def prepare(self, kernel: Kernel, context: GradeContext) -> str:
        """Names the baseline. It is settled, and checked against NumPy, the first time only."""

    def time_baseline(self, kernel: Kernel, context: GradeContext) -> int:
        """Nanoseconds at the preset, measured now."""

    def measure(self, order: GradeOrder, inputs: Sequence[Sizes], context: GradeContext) -> Measurement: ...

    def close(self) -> None: ...
