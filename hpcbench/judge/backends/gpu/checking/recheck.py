"""Asking NumPy who is right, after a source and its baseline have differed in a timed round: see protocol/oracle.py.

A GPU's sizes can be far beyond NumPy, so the reference runs in a sandbox with limits, once the GPU has been let go.
The verdict `wrong` stands unless NumPy sides with the source. A baseline in half precision may miss the tolerance in
one element of a hundred million, and that must not excuse a source that is wrong throughout.
"""

import logging
from contextlib import closing
from dataclasses import dataclass

from hpcbench.core.errors import UserError
from hpcbench.judge.host.arrays import Arrays
from hpcbench.judge.host.context import GradeContext
from hpcbench.judge.host.lanes import hold, pinned
from hpcbench.judge.host.waiting import waiting
from hpcbench.judge.protocol.compare import Magnitudes, Outputs
from hpcbench.judge.protocol.oracle import recheck_baseline
from hpcbench.judge.protocol.references import GuestReference
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.reference import Draw
from hpcbench.sandbox.policy import GIB
from hpcbench.sandbox.process import SandboxError

log = logging.getLogger(__name__)

LIMIT_S = 60  # for the reference, on one core
MOST_BYTES = GIB  # of a call's arguments. A larger call is not rechecked, since NumPy needs many times as much


@dataclass(frozen=True)
class DisputedCall:
    """A call on which the two sides differ, copied to main memory."""

    kernel: Kernel
    draw: Draw  # it has every input
    baseline: Outputs
    candidate: Outputs
    typical: Magnitudes


def recheck(call: DisputedCall, context: GradeContext) -> None:
    """Raise JudgeError if the reference agrees with the source and not with the baseline."""
    cores = context.lane.cores[:1]
    try:
        with (
            waiting(),
            hold(cores, alone=False),
            pinned(cores),
            closing(Arrays(context.toolkit.routines, cores)) as arrays,
        ):
            reference = GuestReference(call.kernel, context, LIMIT_S)
            recheck_baseline(reference, call.draw, call.baseline, call.typical, arrays, unless_wrong=call.candidate)
    except (UserError, SandboxError, OSError, MemoryError) as error:
        log.warning("the baseline of %s was not rechecked: %s", call.kernel.id, error)
