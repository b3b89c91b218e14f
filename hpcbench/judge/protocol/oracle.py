"""The recheck of the baseline before a source is called wrong.

In the timed rounds a source is compared with the baseline, because the NumPy reference would be too slow. But the
baseline has met the reference at tiny sizes only. At a large size its own sums may be the ones that drifted, and an
optimizer must not be blamed for that.
"""

from hpcbench.judge.errors import baseline_at_fault
from hpcbench.judge.host.arrays import Arrays
from hpcbench.judge.protocol.compare import Magnitudes, Outputs, agrees, loosened
from hpcbench.judge.protocol.edges import EdgeCase, check_edge_outputs
from hpcbench.judge.protocol.exact import Float64Reference
from hpcbench.kernels.reference import Draw, Reference


def recheck_baseline(
    reference: Reference,
    draw: Draw,
    baseline_outputs: Outputs,
    typical: Magnitudes,
    arrays: Arrays,
    exact: Float64Reference | None = None,
    *,
    unless_wrong: Outputs | None = None,
    unless_far_off: Outputs | None = None,
) -> EdgeCase:
    """Run the reference on a call where the source and the baseline differ, and return that case with its answer.

    `draw` must have every input. Raises JudgeError if the baseline is the one that is off.
    `unless_wrong` is the source's outputs. If they are given and differ from the reference's too, nothing is raised.
    `unless_far_off` is the same, but they must miss even a loose tolerance, which the baseline's meet.
    """
    truth = EdgeCase(draw, reference.answer(draw), dict(typical))
    if unless_wrong and not agrees(reference.kernel, draw.sizes, truth.expected, unless_wrong, typical, arrays):
        return truth

    def is_near(outputs: Outputs) -> bool:
        return agrees(loosened(reference.kernel), draw.sizes, truth.expected, outputs, typical, arrays)

    if unless_far_off and not is_near(unless_far_off) and is_near(baseline_outputs):
        return truth
    with baseline_at_fault():
        check_edge_outputs(reference.kernel, truth, baseline_outputs, arrays, exact)
    return truth
