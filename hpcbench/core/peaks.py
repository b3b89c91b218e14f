"""envs/peaks.yaml: the most that each GPU platform can move and compute."""

from typing import Annotated, Literal

from pydantic import Field

from hpcbench.core.errors import mistake_at
from hpcbench.core.paths import Workspace
from hpcbench.core.record import Record
from hpcbench.core.units import Line, check_name

Arithmetic = Literal["float64", "float32", "float16", "bfloat16", "float8", "int8"]


class Peaks(Record):
    """The peak bandwidth and arithmetic rates of one GPU."""

    gb_per_s: float = Field(gt=0)
    tflops: dict[Arithmetic, Annotated[float, Field(gt=0)]] = Field(min_length=1)  # dense
    source: Line = Field(min_length=1)

    def tflops_in(self, dtype: str) -> float | None:
        """Return the peak rate for a dtype, if it is known. All the float8 types have one rate."""
        arithmetic = dtype.partition("_")[0]
        return next((rate for name, rate in self.tflops.items() if name == arithmetic), None)


def read_peaks(workspace: Workspace) -> dict[str, Peaks]:
    """Return the peaks by platform, or none if the workspace has no such file."""
    from hpcbench.core.document import read_yaml  # a plan holds Peaks, and reading one needs no YAML

    if not workspace.peaks.exists():
        return {}
    document = read_yaml(workspace.peaks)
    for platform in document.data:
        with mistake_at(document.where(platform)):
            check_name(platform)
    return {platform: document.parse(Peaks, platform) for platform in document.data}
