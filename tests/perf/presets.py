"""What a final grade takes at each preset, beside what `plan` assumes: python -m tests.perf.presets [S|M|L|XL]"""

import sys
from statistics import fmean

from hpcbench.core.grade import Grading, Source
from hpcbench.core.paths import Workspace
from hpcbench.core.terms import Kind, Preset
from hpcbench.judge.local import local_judge
from hpcbench.kernels.selectors import Catalog
from hpcbench.launch.plan.passes import USUAL_CPU_GRADE_S
from tests.perf.report import sized


def grade_seconds(kernel, preset):
    """The kernel's own C reference is the answer, and the baseline is ready, as for all but a kernel's first slot."""
    with local_judge([kernel], Grading(preset=preset)) as judge:
        judge.prepare(kernel)
        source = Source(language="c", source=kernel.reference_c.read_text() + "\n// a new source\n")
        grade = judge.grade(kernel, source, Kind.FINAL)
    assert grade.correct, grade.detail
    return grade.phases_ns.total / 1e9


if __name__ == "__main__":
    kernels = Catalog(Workspace.find()).tag("starter")[: sized(None, 1)]
    for preset in map(Preset, sys.argv[1:] or sized(Preset, ["S"])):
        times = [grade_seconds(kernel, preset) for kernel in kernels]
        print(
            f"a final grade at preset {preset}: mean {fmean(times):.1f} s, from {min(times):.1f} to {max(times):.1f}."
            f" plan assumes {USUAL_CPU_GRADE_S[preset]:g}",
            flush=True,
        )
    sys.exit(0)
