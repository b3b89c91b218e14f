"""Cases beyond a suite's own habits: other values, other scalars, and large sizes. They are checked, and never timed.

A suite's generator may give only positive values, or plant one value in one half of an array, and its smallest preset
never reaches an answer's code for large arrays. A case is kept only where the suite's own code is defined for it.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from hpcbench.core.errors import UserError
from hpcbench.judge.host.arrays import Arrays
from hpcbench.judge.protocol.compare import Outputs, agrees, at_least, loosened, magnitude
from hpcbench.judge.protocol.domain import leaves_order_of_ties_open, strict_versions
from hpcbench.judge.protocol.edges import EdgeCase, solved
from hpcbench.judge.protocol.references import GuestReference
from hpcbench.judge.protocol.seeds import Seeds
from hpcbench.kernels.dtypes import is_narrow, is_real
from hpcbench.kernels.manifest import Sizes
from hpcbench.kernels.reference import Array, Draw, Spread
from hpcbench.kernels.sizes import elements, sizes_reaching
from hpcbench.kernels.variations import Variation, is_free, is_reversible, is_whole, nudged, untied, varied

# The longest array of each large case. Real answers change their algorithm at up to 2**21 elements.
LARGE_ELEMENTS = (35_000, 280_000, 2_240_000)
LEAST_GROWTH = 1.1  # a large case is left out unless its longest array is this many times the last one's
LARGE_BYTES = 2**28  # of one such case's arguments
LARGE_LIMIT_S = 10  # for one call of the reference
SIZE_BUDGET_S = 15  # no further variation is begun at one size after this long
SIZE_BUDGET_BYTES = 2**28  # or after this much has been kept
MAIN_VARIATIONS = (Variation.SIGNS, Variation.TIED_EXTREMES, Variation.TIES)
REPEATED_EDGES = 2  # ties can hide a fault by chance, so the main variations are tried at further edges
MOST_SINGLED_OUT = 8  # arrays, and scalars
MOST_GROWTH = 1e4  # outputs that outgrow the usual ones by more have diverged
SCALAR_FACTOR = 0.8137
LEAST_THRESHOLD = 1e-3  # a smaller scalar is an epsilon, or a bound on an error
NUDGES = {"float64": 1e-12, "float32": 4e-6}
NARROW_NUDGES = {"float16": 2**-10, "bfloat16": 2**-7}  # only where the outputs are as coarse
NUDGE_PAIRS = 2


@dataclass(frozen=True)
class UnusualCase:
    """One such case, beside the usual one that it was made from."""

    edge: EdgeCase
    usual: EdgeCase  # holds the generator's own values at the same sizes
    change: str = ""  # completes "With ...". Empty: the values are the usual ones
    scalar: str | None = None  # the arg that was changed, if it is a scalar

    @property
    def nbytes(self) -> int:
        """Return the bytes that it holds besides the arrays that it shares with `usual`."""
        shared = self.usual.draw.values if self.change else {}
        inputs = [array for name, array in self.edge.draw.values.items() if array is not shared.get(name)]
        return sum(array.nbytes for array in (*inputs, *self.edge.expected.values()))


class CaseMaker:
    """Makes one kernel's cases. `edges` hold usual values, from the smallest sizes to the largest."""

    def __init__(self, reference: GuestReference, edges: Sequence[EdgeCase], seeds: Seeds) -> None:
        self._plain = reference
        self._kernel = reference.kernel
        self._edges = edges
        self._seeds = seeds
        self._strict = self._strictest(edges[-1])

    def small(self) -> Iterator[UnusualCase]:
        """Yield the cases at the sizes of the largest edges."""
        usual = self._edges[-1]
        yield from _within_budget(self._variations(usual, Variation))
        yield from _within_budget(self._scalars(usual))
        yield from _within_budget(self._ranges(usual))
        for smaller in self._edges[-1 - REPEATED_EDGES : -1]:
            yield from _within_budget(self._variations(smaller, MAIN_VARIATIONS))

    def large(self) -> Iterator[UnusualCase]:
        """Yield cases at growing sizes, up to the kernel's largest preset, while the reference can be afforded."""
        reference = self._plain.with_limit(LARGE_LIMIT_S)
        largest_edge = self._edges[-1]
        last = largest_edge
        for target in LARGE_ELEMENTS:
            sizes = sizes_reaching(self._kernel, last.draw.sizes, target, LARGE_BYTES)
            growth = self._longest(sizes) / self._longest(last.draw.sizes)
            if growth < LEAST_GROWTH:
                continue
            if last is not largest_edge and last.seconds * growth > LARGE_LIMIT_S:
                return
            try:
                last = solved(reference, reference.draw(sizes, self._seeds.of("large", target), Spread.WHOLE))
            except UserError:
                return
            if not _is_finite(last.expected, largest_edge.expected):
                return
            last = replace(last, typical=at_least(last.typical, largest_edge.typical))
            yield UnusualCase(last, last)
            yield from _within_budget(self._variations(last, MAIN_VARIATIONS))

    def is_stable(self, case: UnusualCase, arrays: Arrays) -> bool:
        """Say whether inputs that are off by a few roundings give the same outputs, so rounding excuses no mismatch.

        Nudges come in opposite pairs, so that one of each crosses any threshold that a computed value lies on.
        """
        edge = case.edge
        kernel = loosened(self._kernel, 0.5)
        for pair in range(NUDGE_PAIRS):
            for direction in (1, -1):
                draw = self._nudged(case, direction, self._seeds.of("nudge", pair))
                try:
                    outputs = self._plain.with_limit(_limit_s(edge)).answer(draw)
                except UserError:
                    return False
                if not agrees(kernel, draw.sizes, edge.expected, outputs, edge.typical, arrays):
                    return False
        return True

    def _strictest(self, usual: EdgeCase) -> GuestReference:
        """Return the strictest version of the reference that runs on its usual values: see domain.py."""
        if self._kernel.manifest.form:  # its code is torch's
            return self._plain
        for source in strict_versions(self._plain.source)[:-1]:
            with suppress(UserError):
                strict = self._plain.with_source(source)
                strict.answer(usual.draw)
                return strict
        return self._plain

    def _longest(self, sizes: Sizes) -> int:
        return max(1, *elements(self._kernel, sizes).values())

    def _case(self, usual: EdgeCase, changes: dict[str, Array], change: str) -> UnusualCase | None:
        """Return the usual case with these changes, or None unless the reference is defined for them."""
        draw = replace(usual.draw, values=usual.draw.values | changes)
        try:
            edge = solved(self._strict.with_limit(_limit_s(usual)), draw)
        except UserError:
            return None
        if not _is_finite(edge.expected, usual.expected):
            return None
        has_diverged = any(0 < MOST_GROWTH * usual.typical[name] < size for name, size in edge.typical.items())
        if has_diverged:
            return None
        # Other values can bring all of an output near zero, by cancellation or saturation.
        return UnusualCase(replace(edge, typical=at_least(edge.typical, usual.typical)), usual, change)

    def _variations(self, usual: EdgeCase, variations: Iterable[Variation]) -> Iterator[UnusualCase | None]:
        """Try each variation on all the arrays that it can change."""
        values = usual.draw.values
        free = [name for name, array in values.items() if is_free(array)]
        for variation in variations:
            names = self._reversible(values) if variation is Variation.REVERSED else free
            changes = {name: varied(values[name], variation, self._seeds.of(variation, name)) for name in names}
            changes = {name: array for name, array in changes.items() if (array != values[name]).any()}
            if not changes:
                continue
            case = self._case(usual, changes, variation)
            if case is None and len(changes) > 1 and variation is not Variation.REVERSED:
                case = self._case_of_some(usual, changes, variation)
            yield case

    def _case_of_some(self, usual: EdgeCase, changes: dict[str, Array], change: str) -> UnusualCase | None:
        """Return a case with as many of these changes as are defined. One array may have to stay positive, say."""
        case = None
        taken: dict[str, Array] = {}
        deadline = time.monotonic() + SIZE_BUDGET_S
        largest_first = sorted(changes, key=lambda name: -changes[name].size)
        for name in largest_first[:MOST_SINGLED_OUT]:
            if time.monotonic() > deadline:
                break
            tried = taken | {name: changes[name]}
            if further := self._case(usual, tried, change):
                case = further
                taken = tried
        return case

    def _reversible(self, values: dict[str, Array]) -> list[str]:
        """Return the arrays to reverse. They may belong together, so it is all or none, but an output may stay."""
        arrays = [name for name, array in values.items() if array.size > 1]
        names = [name for name in arrays if is_reversible(values[name])]
        return names if set(arrays) <= {*names, *self._kernel.outputs} else []

    def _ranges(self, usual: EdgeCase) -> Iterator[UnusualCase | None]:
        """Vary integers, but only within a range that the manifest gives, since most are indices."""
        args = self._kernel.manifest.args
        ranged = [name for name, arg in args.items() if arg.shape and arg.range and not is_real(arg.dtype)]
        if not ranged:
            return
        for spread in (Spread.LOWER_HALF, Spread.UPPER_HALF, Spread.TIES):
            values = self._plain.draw(usual.draw.sizes, usual.draw.seed, spread).values
            yield self._case(usual, {name: values[name] for name in ranged}, "integers from a part of their range")

    def _scalars(self, usual: EdgeCase) -> Iterator[UnusualCase | None]:
        """Give each scalar that never varies the first other value that changes the outputs."""
        constants = [name for name in usual.draw.values if self._is_constant(name)]
        numbers = (name for name in constants if self._is_number(usual, name))
        for name in islice(numbers, MOST_SINGLED_OUT):
            for value in _other_values(usual.draw.values, name):
                case = self._case(usual, {name: value}, f"{name} = {value}")
                if case and not _is_same(case.edge.expected, usual.expected):
                    yield replace(case, scalar=name)
                    break
                yield None

    def _is_constant(self, name: str) -> bool:
        """Say whether this is a scalar that never varies. One that equals a size is not: an answer may use either."""
        args = self._kernel.manifest.args
        arg = args[name]
        draw = self._edges[-1].draw
        if arg.shape or arg.value is not None:
            return False
        value = draw.values[name].item()
        lengths = {length for other in args.values() for length in other.dimensions(draw.sizes)}
        if value > 2 and value in {*lengths, *draw.sizes.values(), *elements(self._kernel, draw.sizes).values()}:
            return False
        return all(edge.draw.values[name] == value for edge in self._edges)

    def _is_number(self, usual: EdgeCase, name: str) -> bool:
        """Say whether a scalar is no count, length or index. The reference would raise for a NaN in their place."""
        if not is_whole(usual.draw.values[name]):
            return True
        try:
            draw = replace(usual.draw, values=usual.draw.values | {name: np.array(math.nan)})
            self._plain.with_limit(_limit_s(usual)).answer(draw)
        except UserError:
            return False
        return True

    def _nudged(self, case: UnusualCase, direction: int, seed: int) -> Draw:
        """Return the case's draw with its real inputs moved by a few roundings.

        Equal inputs stay equal, as they do for an answer, unless the reference may put them in any order.
        """
        args = self._kernel.manifest.args
        values = case.edge.draw.values
        any_order = leaves_order_of_ties_open(self._plain.source)
        coarse = all(is_narrow(args[name].dtype) for name in self._kernel.outputs)
        shares = (NUDGES | NARROW_NUDGES) if coarse or any_order else NUDGES
        arrays = [array for array in values.values() if array.ndim]
        scalars = [float(value) for value in values.values() if not value.ndim]
        tied_scalars = [scalar for scalar in scalars if any((array == scalar).any() for array in arrays)]
        changes = {}
        for name, array in values.items():
            if array.dtype.name in shares and not is_whole(case.usual.draw.values[name]):
                share = direction * shares[array.dtype.name]
                changes[name] = untied(array, share, seed) if any_order else nudged(array, share, seed, tied_scalars)
        return replace(case.edge.draw, values=values | changes)


def _within_budget(cases: Iterator[UnusualCase | None]) -> Iterator[UnusualCase]:
    """Yield these cases until one size's time or memory is spent. None stands for a try that gave no case."""
    deadline = time.monotonic() + SIZE_BUDGET_S
    room = SIZE_BUDGET_BYTES
    for case in cases:
        if case:
            room -= case.nbytes
            yield case
        if room < 0 or time.monotonic() > deadline:
            return


def _limit_s(usual: EdgeCase) -> float:
    """Return the limit of the reference's call on other values, which may keep it from ever ending."""
    return 2 + 10 * usual.seconds


def _other_values(values: dict[str, Array], name: str) -> Iterator[Array]:
    """Yield a near value, then one of the data: a threshold may have to move that far, and then it ties."""
    value = values[name]
    if value.dtype == np.uint8 and value <= 1:  # how a bool is stored
        yield np.array(1 - value, value.dtype)
        return
    if is_real(value.dtype):
        yield np.array(value * SCALAR_FACTOR or SCALAR_FACTOR, value.dtype)
    elif value < np.iinfo(value.dtype).max:
        yield np.array(value + 1, value.dtype)
    data = max((array for array in values.values() if is_free(array)), key=np.size, default=None)
    is_epsilon = 0 < abs(value) < LEAST_THRESHOLD
    if data is None or is_epsilon:
        return
    largest = float(data.max())
    if 0 < largest < 2**15:
        yield np.array(largest).astype(value.dtype)


def _is_finite(outputs: Outputs, usual: Outputs) -> bool:
    """Say whether the outputs are finite. One that usually is not, as a mask is not, needs only one finite element."""
    for name, array in outputs.items():
        if np.isfinite(array).all():
            continue
        if np.isfinite(usual[name]).all() or magnitude(array) is None:
            return False
    return True


def _is_same(outputs: Outputs, others: Outputs) -> bool:
    """Say whether they differ by less than a case's tolerance is sure to notice."""
    with np.errstate(all="ignore"):
        pairs = ((outputs[name].astype(float), others[name].astype(float)) for name in outputs)
        return all(np.allclose(new, old, rtol=1e-5, atol=0, equal_nan=True) for new, old in pairs)
