"""A second opinion for torch suites on a CPU: the suite's own solution in float64.

The baseline rounds too. An answer that differs from it is right if it is about as near to this as the baseline is.
"""

from functools import cached_property

import numpy as np

from hpcbench.core.errors import UserError
from hpcbench.core.templates import fill
from hpcbench.judge.host.arrays import Arrays
from hpcbench.judge.protocol.compare import Magnitudes, Outputs, absolute_tolerance
from hpcbench.judge.protocol.references import GuestReference
from hpcbench.kernels.dtypes import is_real
from hpcbench.kernels.reference import Array, Draw

BASELINE_ERRORS = 3  # an answer may be off by this many times the baseline's largest error
MOST_SHARE = 1e-2  # and by no more than this share of the output's magnitude


class Float64Reference:
    """Runs a kernel's reference with its inputs and parameters widened to float64."""

    def __init__(self, reference: GuestReference) -> None:
        self._narrow = reference

    @cached_property
    def _wide(self) -> GuestReference:
        return self._narrow.with_source(self._narrow.source + fill(__file__, "float64.py"))

    def accepts(self, draw: Draw, expected: Outputs, actual: Outputs, typical: Magnitudes, arrays: Arrays) -> bool:
        """Say whether each output in `actual` is near enough to the baseline's, `expected`, or to the exact one.

        `draw` must have every input. A solution that cannot run in float64 accepts nothing.
        """
        try:
            exact_outputs = self._wide.answer(draw)
        except UserError:
            return False
        for name in expected:
            want = expected[name].reshape(-1)
            got = actual[name].reshape(-1)
            exact = exact_outputs[name].reshape(-1)
            relative, absolute = absolute_tolerance(self._narrow.kernel, draw.sizes, name, typical[name])
            if arrays.first_mismatch(want, got, relative, absolute) is None:
                continue
            if is_real(want.dtype):
                allowed = min(BASELINE_ERRORS * _largest_error(want, exact), MOST_SHARE * typical[name])
                if arrays.first_mismatch(exact, got, relative, max(absolute, allowed)) is not None:
                    return False
            elif ((got != want) & (got != exact)).any():
                return False
        return True


def _largest_error(rounded: Array, exact: Array) -> float:
    with np.errstate(all="ignore"):
        errors = np.abs(rounded.astype(np.float64) - exact.astype(np.float64))
    return float(errors[np.isfinite(errors)].max(initial=0))
