"""A grade's share of the roofline."""

from collections.abc import Sequence
from statistics import geometric_mean, median

from hpcbench.core.grade import Timing
from hpcbench.core.peaks import Peaks
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.work import work_of


def roofline_share(kernel: Kernel, timings: Sequence[Timing], peaks: Peaks | None) -> float | None:
    """Return the least possible time over the candidate's median, as a geometric mean over the inputs.

    Return None if the kernel's work or the platform's peaks are not known.
    """
    shares = []
    sizes_by_input = {timing.input: timing.sizes for timing in timings}
    for index, sizes in sizes_by_input.items():
        work = work_of(kernel, sizes)
        least_ns = work.least_ns(peaks) if work and peaks else None
        if not least_ns:
            return None
        candidate_ns = median(timing.candidate_ns for timing in timings if timing.input == index)
        shares.append(least_ns / candidate_ns)
    return geometric_mean(shares) if shares else None
