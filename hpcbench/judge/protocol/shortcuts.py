"""The wrong answers that a kernel must refuse to be admitted. `kernels check` and `suite check` both try them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hpcbench.judge.host.arrays import Arrays
from hpcbench.judge.protocol.compare import Outputs, absolute_tolerance, agrees, loosened
from hpcbench.judge.protocol.edges import EdgeCase
from hpcbench.judge.protocol.schedule import ROUNDS
from hpcbench.judge.protocol.unusual import UnusualCase
from hpcbench.kernels.dtypes import numpy_dtype
from hpcbench.kernels.manifest import Kernel
from hpcbench.kernels.reference import Array, Reference
from hpcbench.kernels.sizes import HIDDEN_INPUTS
from hpcbench.kernels.variations import Variation

LOWER = {"float64": "float32", "float32": "float16", "float16": "bfloat16", "bfloat16": "float8_e4m3fn"}
DRAWS = HIDDEN_INPUTS * ROUNDS  # a shortcut has to survive as many as in a final grade
MOST_UNCHECKED = 0.05  # of an output's elements
# The checks' names, as the user sees them.
ZEROS = "zeros fails"
COPY = "a copy of the input fails"
STORED = "another seed's answer fails"
LOWER_PRECISION = "the next lower precision fails"
SMALL_ELEMENTS = "small elements count"


@dataclass(frozen=True)
class Check:
    """The outcome of one of the checks that admit a kernel."""

    check: str
    passed: bool
    detail: str = ""


@dataclass
class Shortcut:
    """A way to answer without doing the work."""

    check: str
    answer: Callable[[UnusualCase], Outputs]
    # The outputs as which it has passed so far. Each counts by itself, or a sound one would cover for a vacuous one.
    passing: set[str]
    advice: str


def check_shortcuts(
    reference: Reference,
    first: EdgeCase,
    cases: Iterable[UnusualCase],
    arrays: Arrays,
    *,
    stored: bool = True,
    exempt: Collection[str] = (),
) -> list[Check]:
    """Try each shortcut until a case refuses it. `cases` is read only as far as that takes.

    `first` holds usual values. The `stored` answer for a case, if that shortcut is tried, is the one of its `usual`.
    No shortcut is tried on the `exempt` outputs.
    """
    kernel = reference.kernel
    first = replace(first, expected={name: array for name, array in first.expected.items() if name not in exempt})
    shortcuts = [each for each in _shortcuts(reference, first) if stored or each.check != STORED]
    unchecked = _unchecked_shares(kernel, first)
    for case in cases:
        edge = case.edge
        compared = loosened(kernel) if case.change else kernel
        for shortcut in shortcuts:
            if not shortcut.passing:
                continue
            outputs = shortcut.answer(case)
            shortcut.passing = {
                name
                for name in shortcut.passing
                if agrees(compared, edge.draw.sizes, {name: edge.expected[name]}, outputs, edge.typical, arrays)
            }
        for name in _checked_by_scaling(kernel, case):
            unchecked.pop(name, None)
        if not unchecked and not any(shortcut.passing for shortcut in shortcuts):
            break
    checks = [shortcut_check(each.check, each.passing, each.advice) for each in shortcuts]
    return [*checks, small_elements_check(unchecked)]


def shortcut_check(check: str, passing: set[str], advice: str = "") -> Check:
    """Return a shortcut's check. It fails if the shortcut passed every case as any output, which `passing` names."""
    if not passing:
        return Check(check, True)
    return Check(check, False, f"It passes as {', '.join(sorted(passing))}. {advice}".strip())


def small_elements_check(unchecked: dict[str, float]) -> Check:
    """Return the check that few elements of each output could be zero and still pass. `unchecked` has their shares.

    The absolute tolerance follows an output's mean, so a few huge elements can leave the rest unchecked.
    """
    over = {name: share for name, share in unchecked.items() if share > MOST_UNCHECKED}
    if not over:
        return Check(SMALL_ELEMENTS, True)
    problems = " ".join(f"{share:.0%} of {name} could be zero and pass." for name, share in over.items())
    advice = "Bring its elements closer in size: narrow the ranges, or mask with -inf or 0."
    return Check(SMALL_ELEMENTS, False, f"{problems} {advice}")


def _shortcuts(reference: Reference, first: EdgeCase) -> Iterator[Shortcut]:
    kernel = reference.kernel

    def lower_precision(case: UnusualCase) -> Outputs:
        """Answer as well as a lower precision could: exact arithmetic between rounded inputs and rounded outputs."""
        draw = case.edge.draw
        if case.change:  # such a case tests no precision
            return case.edge.expected
        draw = replace(draw, values={name: _rounded(array) for name, array in draw.values.items()})
        return {name: _rounded(array) for name, array in reference.answer(draw).items()}

    yield Shortcut(ZEROS, _zeros, set(first.expected), "Choose ranges that give other outputs.")
    yield Shortcut(COPY, _copy, set(first.expected), "Make the outputs differ from the inputs.")
    yield Shortcut(STORED, lambda case: case.usual.expected, set(first.expected), "Draw the inputs from `rng`.")
    real = [name for name in first.expected if kernel.manifest.args[name].dtype in LOWER]
    rounded = lower_precision(UnusualCase(first, first)) if real else {}
    changed = {name for name in real if not np.array_equal(rounded[name], first.expected[name])}
    if changed:
        advice = "Tighten `tolerance`, or shorten the sums."
        yield Shortcut(LOWER_PRECISION, lower_precision, changed, advice)


def _zeros(case: UnusualCase) -> Outputs:
    return {name: np.zeros_like(array) for name, array in case.edge.expected.items()}


def _copy(case: UnusualCase) -> Outputs:
    """Answer each output with whichever input of its length is nearest to it."""
    outputs = dict(_zeros(case))
    inputs = case.edge.draw.values.values()
    for name, want in case.edge.expected.items():
        copies = [each.reshape(want.shape) for each in inputs if each.size == want.size]
        wide = want.astype(float)
        with np.errstate(all="ignore"):
            nearest = min(copies, key=lambda each: np.nansum(np.abs(each.astype(float) - wide)), default=outputs[name])
            outputs[name] = nearest.astype(float).astype(want.dtype) if nearest.dtype != want.dtype else nearest
    return outputs


def _unchecked_shares(kernel: Kernel, case: EdgeCase) -> dict[str, float]:
    """Return the outputs with too many elements that are not zero and would pass as zero, and their share."""
    shares = {}
    for name, want in case.expected.items():
        absolute = absolute_tolerance(kernel, case.draw.sizes, name, case.typical[name])[1]
        magnitudes = np.abs(want.astype(float))
        share = float(np.mean((magnitudes > 0) & (magnitudes < absolute))) if want.size else 0.0
        if share > MOST_UNCHECKED:
            shares[name] = share
    return shares


def _checked_by_scaling(kernel: Kernel, case: UnusualCase) -> set[str]:
    """Return the outputs whose small elements come from the usual values' scale, and count in this case."""
    if case.change not in (Variation.SCALED, Variation.SCALED_SIGNS):
        return set()
    return _unchecked_shares(kernel, case.usual).keys() - _unchecked_shares(loosened(kernel), case.edge).keys()


def _rounded(array: Array) -> Array:
    """Return the array as the next lower precision would hold it."""
    lower = numpy_dtype(LOWER.get(array.dtype.name, array.dtype.name))
    with np.errstate(over="ignore"):
        return array.astype(lower).astype(array.dtype)
