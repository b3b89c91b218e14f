"""Measuring the bandwidth and the rates that torch's own copy and matrix products reach on this GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from statistics import median
from typing import Any, get_args

from hpcbench.core.errors import UserError
from hpcbench.core.peaks import Arithmetic, Peaks

COPIED_BYTES = 2 * 2**30  # far beyond any cache
ORDER = 8192  # of the square matrices
WARM_UPS = 3
CALLS = 9


@dataclass(frozen=True)
class MeasuredPeaks:
    peaks: Peaks
    left_out: dict[str, str]  # each dtype that has no rate, and why


def measure_peaks(name: str, device: str = "cuda", order: int = ORDER, copied: int = COPIED_BYTES) -> MeasuredPeaks:
    """Measure the GPU that is called `name`, which this opens in the calling process.

    The values are random, since a GPU draws less power and runs faster on zeros.
    """
    torch: Any = import_module("torch")
    torch.set_float32_matmul_precision("highest")  # no TF32
    try:
        source = torch.rand(copied // 4, device=device)
        seconds = _time(torch, partial(torch.empty_like(source).copy_, source))
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"torch cannot use the {name}: {cause}. Free its memory, or install its build of torch."
        ) from None
    tflops = {}
    left_out = {}
    for dtype in get_args(Arithmetic):
        try:
            product_seconds = _time(torch, _product(torch, device, dtype, order))
            tflops[dtype] = _rounded(2 * order**3 / product_seconds / 1e12)
        except RuntimeError as error:
            left_out[dtype] = str(error).partition("\n")[0]
    origin = (
        f"Measured on {name} with torch {torch.__version__} on {datetime.now(UTC):%Y-%m-%d}. Medians of {CALLS} copies"
        f" of {copied // 2**20} MiB, read and written, and of {CALLS} matrix products of order {order}."
    )
    peaks = Peaks(gb_per_s=_rounded(2 * copied / seconds / 1e9), tflops=tflops, source=origin)
    return MeasuredPeaks(peaks, left_out)


def _product(torch: Any, device: str, dtype: str, order: int) -> Callable[[], object]:
    """Return a function that multiplies two random matrices of this dtype."""
    a = torch.randn(order, order, device=device)
    b = torch.randn(order, order, device=device).t()  # the 8-bit products need it to be column-major
    if dtype == "int8":
        return partial(torch._int_mm, *((each * 20).clamp(-127, 127).to(torch.int8) for each in (a, b)))
    if dtype == "float8":
        cdna3 = torch.version.hip and "gfx94" in torch.cuda.get_device_properties(device).gcnArchName
        kind = torch.float8_e4m3fnuz if cdna3 else torch.float8_e4m3fn
        one = torch.ones((), device=device)
        return partial(torch._scaled_mm, a.to(kind), b.to(kind), one, one, out_dtype=torch.bfloat16)
    return partial(torch.mm, a.to(getattr(torch, dtype)), b.to(getattr(torch, dtype)))


def _time(torch: Any, call: Callable[[], object]) -> float:
    """Return a call's median time in seconds. The calls are queued without a pause, so no launch's latency counts."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(CALLS + 1)]
    for _ in range(WARM_UPS):
        call()
    events[0].record()
    for event in events[1:]:
        call()
        event.record()
    events[-1].synchronize()
    return float(median(events[index].elapsed_time(events[index + 1]) for index in range(CALLS))) / 1e3


def _rounded(rate: float) -> float:
    return float(f"{rate:.4g}")
