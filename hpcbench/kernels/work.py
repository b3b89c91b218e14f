"""What one call must compute and move, and the least time that takes on a platform."""

from dataclasses import dataclass

from hpcbench.core.peaks import Peaks
from hpcbench.kernels.dtypes import Dtype
from hpcbench.kernels.expression import evaluate
from hpcbench.kernels.manifest import Intent, Kernel, Sizes
from hpcbench.kernels.sizes import elements


@dataclass(frozen=True)
class Work:
    flops: float
    bytes: float
    dtype: Dtype

    def least_ns(self, peaks: Peaks) -> float | None:
        """Return the least time that a platform with these peaks needs, or None if that is unknown or zero.

        For a dtype with no peak rate, it is known only where memory would be the limit even at the slowest rate.
        """
        moving_ns = self.bytes / peaks.gb_per_s
        tflops = peaks.tflops_in(self.dtype)
        computing_ns = self.flops / (tflops or min(peaks.tflops.values())) / 1e3
        if not tflops and computing_ns > moving_ns:
            return None
        return max(moving_ns, computing_ns) or None


def main_dtype(kernel: Kernel) -> Dtype:
    """Return the dtype of the longest input at the last preset, so that scales and indices do not count."""
    args = kernel.manifest.args
    last_sizes = list(kernel.manifest.sizes.values())[-1]
    lengths = elements(kernel, last_sizes)
    inputs = [name for name in lengths if args[name].intent is not Intent.OUT]
    longest = max(inputs or lengths, key=lambda name: lengths[name])
    return args[longest].dtype


def work_of(kernel: Kernel, sizes: Sizes) -> Work | None:
    """Return one call's work, or None unless the manifest gives flops and bytes that have a value at these sizes."""
    manifest = kernel.manifest
    if not (manifest.flops and manifest.bytes):
        return None
    try:
        work = Work(evaluate(manifest.flops, sizes), evaluate(manifest.bytes, sizes), main_dtype(kernel))
    except ValueError:
        return None
    return work if work.flops >= 0 and work.bytes >= 0 else None
