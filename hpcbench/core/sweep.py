"""The terms of a sweep, and the row that it records of each case."""

from collections.abc import Collection
from typing import Annotated, Self

from pydantic import Field, model_validator

from hpcbench.core.record import Record
from hpcbench.core.terms import Framework, Status, SweepMode
from hpcbench.core.units import Line, Name

Positive = Annotated[float, Field(gt=0)]


class SweepRow(Record):
    """One framework on one case. It holds all that the summary and the figure need."""

    platform: Name
    card: Line  # the GPU's name, as its driver gives it
    stamp: str = Field(pattern=r"^\d{8}-\d{6}$")  # when the sweep began, in UTC
    kernel: Name
    mode: SweepMode
    sizes: Line  # such as `M=4096 N=1024`
    dtype: Name
    framework: Framework
    status: Status
    candidate_ns: int | None = Field(None, gt=0)
    baseline_ns: int | None = Field(None, gt=0)  # torch's, in the same rounds of the same grade
    flops: float | None = Field(None, ge=0)
    bytes: float | None = Field(None, ge=0)
    roofline: Positive | None = None
    peak_gb_per_s: Positive | None = None
    peak_tflops: Positive | None = None
    protocol: str | None = None
    version: str | None = None  # the framework's
    source_sha256: str | None = None
    detail: str = ""

    @model_validator(mode="after")
    def _times_need_ok(self) -> Self:
        times = [time for time in (self.candidate_ns, self.baseline_ns) if time is not None]
        expected = 2 if self.status is Status.OK else 0
        if len(times) != expected:
            raise ValueError("a row has both times if its status is ok, and neither if not")
        return self


def stem(kernel: str, mode: SweepMode, frameworks: Collection[Framework]) -> str:
    """Return the name of a kernel's files, whatever the order in which the frameworks were named."""
    return f"{kernel}_{mode}_{'-'.join(each for each in Framework if each in frameworks)}"
