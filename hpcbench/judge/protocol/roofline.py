"""A grade's share of the roofline."""

from collections.abc import Sequence
from statistics import geometric_mean, median

from hpcbench.core.grade import Timing
from hpcbench.core.peaks import Peaks
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.work import work_of


def roofline_share(kernel: Kernel, timings: Sequence[Timing], peaks: Peaks | None) -> float | None:
    """The geometric mean over inputs of the least possible time over the candidate's median."""
    shares = []
    for index, sizes in {each.input: each.sizes for each in timings}.items():
        work = work_of(kernel, sizes)
        if not (least := work and peaks and work.least_ns(peaks)):
            return None
        shares.append(least / median(each.candidate_ns for each in timings if each.input == index))
    return geometric_mean(shares) if shares else None
