"""Whether outputs are right.

An element passes if |actual - expected| < relative * |expected| + absolute. The absolute part is a share of the
output's typical magnitude, so zeros never pass for small values, and cancellation never fails a reordered sum.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hpcbench.core.terms import Status
from hpcbench.judge.errors import SubmissionError
from hpcbench.judge.host.arrays import Arrays
from hpcbench.kernels.dtypes import bits, is_narrow, poison_byte
from hpcbench.kernels.manifest import Kernel, Sizes, Tolerance
from hpcbench.kernels.reference import Array
from hpcbench.kernels.sizes import elements

Outputs = Mapping[str, Array]
Magnitudes = Mapping[str, float]

# For the narrow reals, two units in the last place; for those of 8 bits, one.
RELATIVE = {"float64": 1e-9, "float32": 2e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
RELATIVE |= {"float8_e4m3fn": 0.13, "float8_e4m3fnuz": 0.13, "float8_e5m2": 0.26, "float8_e5m2fnuz": 0.26}
FLOAT8_SHARE = 0.01  # their rounding is relative, so small elements need no more room than a wide real's
ROUNDINGS = 2  # a sum of n terms may be off by this many epsilons, times the square root of n
SAMPLE = 4093
LOOSER = {"float64": 1000, "float32": 50}
LOOSER_NARROW = 8
LOOSEST = 0.1


def magnitudes(outputs: Outputs) -> dict[str, float]:
    return {name: magnitude(array) or 0.0 for name, array in outputs.items()}


def magnitude(array: Array) -> float | None:
    """The mean absolute value of the finite elements, or None if there is none. A sample serves if it has no zeros."""
    flat = array.reshape(-1)
    for values in (flat[:: flat.size // SAMPLE | 1], flat):
        finite = np.abs(values[np.isfinite(values)].astype(np.float64))
        if np.count_nonzero(finite) >= min(32, flat.size):
            break
    return float((finite / finite.size).sum()) if finite.size else None


def check_outputs(
    kernel: Kernel, sizes: Sizes, expected: Outputs, actual: Outputs, typical: Magnitudes, arrays: Arrays
) -> None:
    """Raises a SubmissionError that gives the first wrong element, and no other."""
    for name, want in expected.items():
        want, got = want.reshape(-1), actual[name].reshape(-1)
        relative, absolute = absolute_tolerance(kernel, sizes, name, typical[name])
        if (index := arrays.first_mismatch(want, got, relative, absolute)) is None:
            continue
        raise mismatch(kernel, sizes, name, index, want[index], got[index])


def agrees(
    kernel: Kernel, sizes: Sizes, expected: Outputs, actual: Outputs, typical: Magnitudes, arrays: Arrays
) -> bool:
    try:
        check_outputs(kernel, sizes, expected, actual, typical, arrays)
    except SubmissionError:
        return False
    return True


def mismatch(kernel: Kernel, sizes: Sizes, name: str, index: int, want: np.generic, got: np.generic) -> SubmissionError:
    arg, relative = kernel.manifest.args[name], tolerance(kernel, name, 1)[0]
    where = ", ".join(map(str, np.unravel_index(index, arg.dimensions(sizes))))
    found = f"is {got!s}"
    if relative and got.tobytes() == bytes([poison_byte(arg.dtype, 0)]) * got.itemsize:
        found = "was never written, or was read before it was written"
    rule = f"relative tolerance {relative:g}" if relative else "integers must be exact"
    return SubmissionError(Status.WRONG, f"{name}[{where}] {found}; expected {want!s} ({rule}).")


def tolerance(kernel: Kernel, name: str, terms: float) -> tuple[float, float]:
    """The relative tolerance of an output, and the share of its typical magnitude that is the absolute one."""
    dtype, override = kernel.manifest.args[name].dtype, kernel.manifest.tolerance
    if dtype not in RELATIVE:
        return 0, 0
    relative = override.relative if override else RELATIVE[dtype]
    epsilon = float(np.finfo("float32" if is_narrow(dtype) else dtype).eps)  # narrow reals are summed in float32
    share = FLOAT8_SHARE if bits(dtype) == 8 else relative
    return relative, max(share, ROUNDINGS * epsilon * math.sqrt(terms))


def absolute_tolerance(kernel: Kernel, sizes: Sizes, name: str, typical: float) -> tuple[float, float]:
    """Return an output's relative and absolute tolerances at these sizes."""
    lengths = elements(kernel, sizes)
    relative, share = tolerance(kernel, name, max(lengths.values()) / max(lengths[name], 1))
    if kernel.manifest.form and kernel.manifest.tolerance:
        # The room for a long sum must not pass the suite's own absolute tolerance, which equals its relative one.
        return relative, max(relative * typical, min(share * typical, relative))
    return relative, share * typical


def loosened(kernel: Kernel, share: float = 1) -> Kernel:
    """Return the kernel with the tolerance for cases that test its logic and not its precision, or a share of that."""
    dtypes = {name: kernel.manifest.args[name].dtype for name in kernel.outputs}
    loosest = max(tolerance(kernel, name, 1)[0] * LOOSER.get(dtype, LOOSER_NARROW) for name, dtype in dtypes.items())
    return tolerating(kernel, share * min(loosest, LOOSEST))


def tolerating(kernel: Kernel, relative: float) -> Kernel:
    """Return the kernel with a relative tolerance of at least this. Integers must still be exact."""
    relative = max(relative, *(tolerance(kernel, name, 1)[0] for name in kernel.outputs))
    if not relative:
        return kernel
    wider = Tolerance(relative=relative, reason="a case that tests logic")
    return replace(kernel, manifest=kernel.manifest.model_copy(update={"tolerance": wider}))
