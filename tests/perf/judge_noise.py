"""False and true confirmations on this machine: python -m tests.perf.judge_noise [serial|openmp|power]"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from hpcbench.core.grade import Grading
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Kind
from hpcbench.judge.checks.calibrate import grade_unchanged, summarize
from hpcbench.judge.local import local_judge
from hpcbench.kernels.selectors import Catalog
from tests.judge.support import changed_kernel, reference
from tests.perf.judge import orbit_of
from tests.perf.report import TOKEN, sized

GRADES = sized(200, 2)
TRIALS = sized(20, 1)
LOOP = "    for (int64_t i = 0;"


def unchanged(what, kernels):
    grades = grade_unchanged(kernels, Grading(preset=sized("M", "S")), GRADES)
    result = summarize(grades)
    print(
        f"A/A {what}: {result.confirmed} of {result.grades} confirmed (target: consistent with 5%; p = "
        f"{result.p_value:.2g}), coverage {result.coverage:.1%}, speedup moved in {result.moved_rate:.0%}, "
        f"median half width {result.half_width:.1%}, median ratio {median(grade.ratio for grade in grades):.4f}"
    )
    return result.sound


def serial(scratch):
    return unchanged("serial, the tag starter", Catalog(Workspace.find()).tag("starter")[: sized(None, 1)])


def openmp(scratch):
    parallel = (LOOP, f"#pragma omp parallel for\n{LOOP}")
    sizes = {"axpy": ("20000", "2000000"), "orbit": ("4000", "2000"), "row_max": ("M: 200,", "M: 5000,")}
    kernels = [changed_kernel(scratch, name, manifest_yaml=size, reference_c=parallel) for name, size in sizes.items()]
    return unchanged("OpenMP", kernels[: sized(None, 1)])


def power(scratch):
    """The iteration has long converged, so 455 steps give the answer of 500, in 10% less time."""
    chosen, source = orbit_of(scratch, sized(20, 1)), reference("orbit")
    source = source.model_copy(update={"source": source.source.replace("step < steps", "step < steps * 91 / 100")})
    with local_judge([chosen], Grading()) as judge:
        grades = [judge.grade(chosen, source, Kind.FINAL) for _ in range(TRIALS)]
    confirmed = sum(grade.confirmed and grade.ratio > 1 for grade in grades)
    print(
        f"A true ratio of 1.1 on a {median(grade.baseline_ns for grade in grades) / 1e6:.0f} ms kernel: {confirmed} of "
        f"{TRIALS} confirmed (target: 9 in 10), median ratio {median(grade.ratio for grade in grades):.3f}"
    )
    return confirmed >= 0.9 * TRIALS


if __name__ == "__main__":
    parts, met = {part.__name__: part for part in (serial, openmp, power)}, []
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            met.append(parts[name](Path(folder)))
    sys.exit(not (all(met) or TOKEN))
