"""MPI ranks on one node: python -m tests.perf.ranks [unchanged|scaling]. It needs MPICH and two cores."""

import sys
from statistics import median

from hpcbench.core.grade import Grading
from hpcbench.core.terms import Device
from hpcbench.judge.checks.calibrate import ALARM_P, grade_unchanged, summarize
from hpcbench.judge.local import local_judge
from hpcbench.tools.scaling import STRONG, WEAK, ScalingSeries, measure, plan_points, rows, source_and_device
from tests.perf.report import exit_code, show, sized
from tests.ranks.support import kernel

KERNELS = sized(("all_reduce", "halo_diffusion"), ("all_reduce",))
PRESET = sized("M", "S")
GRADES = sized(40, 2)
REPEATS = sized(3, 1)


def unchanged():
    """A/A grades on two ranks."""
    grades = grade_unchanged(
        [*map(kernel, KERNELS)], Grading(preset=PRESET, ranks=2, threads=2), GRADES, Device.CPU_MULTINODE
    )
    result = summarize(grades)
    note = (
        f"{result.confirmed} of {result.grades} confirmed, coverage {result.coverage:.1%}, speedup moved in "
        f"{result.moved_rate:.0%}, half width {result.half_width:.1%}, ratio {median(g.ratio for g in grades):.4f}"
    )
    show("A/A on 2 ranks: binomial p at a true rate of 5%", result.p_value, ALARM_P, note, at_least=True)


def scaling():
    """The baselines' efficiency from one rank to two. It has no target: it is the kernel's and the machine's too."""
    for chosen in map(kernel, KERNELS):
        source, device = source_and_device(chosen, None, None)
        with local_judge([chosen], Grading(preset=PRESET), device) as judge:
            points = plan_points(
                judge, chosen, ScalingSeries((STRONG, WEAK), (1, 2), per_node=None, cores=1, grow=None)
            )
            measure(judge, source, points, REPEATS)
        assert all(point.grade.correct for point in points), [point.grade.detail for point in points]
        for row in rows(points, ["baseline"]):
            where = f"{chosen.id}, {row['mode']}, {row['ranks']} rank(s)"
            print(f"{where:<58} {row['efficiency']:8.2f}  efficiency; a call takes {row['median_ns'] / 1e6:.1f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (unchanged, scaling)}
    for name in sys.argv[1:] or parts:
        parts[name]()
    sys.exit(exit_code())
