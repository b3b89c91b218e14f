"""Values that a suite's generator never gives, made from values that it gave.

Each variation but the reversal maps equal magnitudes alike and keeps zeros, so a symmetric, triangular or sparse array
stays so. An array with any other structure that an answer may rely on is never varied: see `is_free`.
"""

import math
from collections.abc import Callable
from enum import StrEnum

import numpy as np

from hpcbench.kernels.dtypes import is_narrow, is_real
from hpcbench.kernels.reference import Array

CHUNK = 2**20  # elements that are widened at once
SAMPLE = 4093  # about this many elements tell an array's magnitudes
SCALE = 8
ZEROS_SHARE = 0.3
LEVELS = (0.19, 0.52, 0.83)  # quantiles of the magnitudes
LEVEL_BITS = 8  # sums and products of such numbers are exact, so they tie in any order of operations
TIED_EXTREMES = 6
NEAR_ONE = 0.02


class Variation(StrEnum):
    """Each value completes "With ..." in a verdict. Those that catch the most come first."""

    SIGNS = "values of both signs"
    TIES = "many equal values"
    SCALED_SIGNS = "values of both signs on another scale"
    TIED_EXTREMES = "ties for the largest and the smallest value"
    NEGATIVE = "no positive value"
    ZEROS = "many zeros"
    POSITIVE = "no negative value"
    SCALED = "values on another scale"
    REVERSED = "the arrays reversed"


def varied(array: Array, variation: Variation, seed: int) -> Array:
    """Return a new array of the same shape and dtype."""
    if variation is Variation.REVERSED:
        return array.reshape(-1)[::-1].reshape(array.shape).copy()
    return _mapped(array, _function(array, variation, seed))


def nudged(array: Array, share: float, seed: int, kept: list[float]) -> Array:
    """Move each value by up to `share` of itself, as rounding might. Equal values stay equal, and `kept` ones stay."""

    def nudge(values: Array) -> Array:
        factors = 1 + share * (2 * _chances(values, seed) - 1)
        return np.where(np.isin(values, kept), values, values * factors)

    return _mapped(array, nudge)


def untied(array: Array, share: float, seed: int) -> Array:
    """Move each element by itself, zeros too, by up to `share` of its size and the array's."""
    wide = array.astype(np.float64)
    room = np.where(np.isfinite(wide), np.abs(wide) + np.median(_magnitudes(array)), 0)
    return np.asarray(wide + share * room * np.random.default_rng(seed).uniform(-1, 1, array.shape), array.dtype)


def is_whole(array: Array) -> bool:
    """Whether it holds whole numbers only, as masks, labels, counts and indices do."""
    if not is_real(array.dtype):
        return True
    flat = _comparable(array).reshape(-1)
    chunks = (flat[start : start + CHUNK] for start in range(0, flat.size, CHUNK))
    return all(np.array_equal(chunk, np.round(chunk), equal_nan=True) for chunk in chunks)


def is_free(array: Array) -> bool:
    """Whether it holds plain reals, with no structure that a variation would break."""
    if not array.ndim or is_whole(array):
        return False
    values = _comparable(array)
    with np.errstate(all="ignore"):
        return not (_is_sorted(values) or _is_normalized(values) or _has_heavy_diagonal(values))


def is_reversible(array: Array) -> bool:
    """Whether reversing it keeps its structure: its order, a matrix's zeros, and a zero at one end of a vector."""
    if not is_real(array.dtype):
        return False
    values = _comparable(array)
    if _is_sorted(values):
        return bool(values.min() == values.max())
    zeros = values.reshape(-1) == 0
    return bool(zeros[0] == zeros[-1]) if array.ndim == 1 else np.array_equal(zeros, zeros[::-1])


def _function(array: Array, variation: Variation, seed: int) -> Callable[[Array], Array]:
    """Return the elementwise function that makes this variation of the array."""

    def signs(values: Array) -> Array:
        return np.where(_chances(values, seed) < 0.5, -values, values)

    if variation is Variation.TIES:
        return _to_levels(array)
    if variation is Variation.TIED_EXTREMES:
        return _clipping(array)
    scale = _other_scale(array)
    functions: dict[Variation, Callable[[Array], Array]] = {
        Variation.SIGNS: signs,
        Variation.SCALED_SIGNS: lambda values: scale * signs(values),
        Variation.SCALED: lambda values: scale * values,
        Variation.NEGATIVE: lambda values: -np.abs(values),
        Variation.POSITIVE: np.abs,
        Variation.ZEROS: lambda values: np.where(_chances(values, seed) < ZEROS_SHARE, 0, values),
    }
    return functions[variation]


def _mapped(array: Array, function: Callable[[Array], Array]) -> Array:
    """Apply an elementwise function in float64. Zeros, infinities and NaNs stay, and so does what would overflow."""
    flat = array.reshape(-1)
    result = np.empty(array.size, array.dtype)
    with np.errstate(all="ignore"):
        for start in range(0, flat.size, CHUNK):
            old = flat[start : start + CHUNK]
            new = function(old.astype(np.float64)).astype(array.dtype)
            result[start : start + CHUNK] = np.where(np.isfinite(old) & np.isfinite(new) & (old != 0), new, old)
    return result.reshape(array.shape)


def _chances(values: Array, seed: int) -> Array:
    """Return numbers in [0, 1) that look random, and depend only on each value's magnitude."""
    mixed = np.abs(values).view(np.uint64) ^ np.uint64(seed)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    chances: Array = (mixed >> np.uint64(11)) / 2.0**53
    return chances


def _magnitudes(array: Array) -> Array:
    """Return a sample of the magnitudes that are finite and not zero, or else a single 1."""
    flat = array.reshape(-1)
    odd_stride = (flat.size // SAMPLE) | 1
    for sample in (flat[::odd_stride], flat):
        magnitudes: Array = np.abs(sample[np.isfinite(sample) & (sample != 0)].astype(np.float64))
        if magnitudes.size:
            return magnitudes
    return np.ones(1)


def _other_scale(array: Array) -> float:
    """Return a factor to scale by. Code has its thresholds near 1: small values grow past those, large ones shrink."""
    middle = float(np.median(_magnitudes(array)))
    return SCALE if middle < SCALE else 2.0 ** -round(math.log2(middle))


def _to_levels(array: Array) -> Callable[[Array], Array]:
    """Return a function that moves each magnitude to the nearest of a few that are typical of the array."""
    magnitudes = _magnitudes(array)
    fractions, exponents = np.frexp(np.quantile(magnitudes, LEVELS))
    levels = np.ldexp(np.floor(fractions * 2**LEVEL_BITS), exponents - LEVEL_BITS)
    bounds = (levels[1:] + levels[:-1]) / 2
    return lambda values: np.copysign(levels[np.searchsorted(bounds, np.abs(values))], values)


def _clipping(array: Array) -> Callable[[Array], Array]:
    """Return a function that clips the few largest and smallest values, so that they tie.

    A few ties that lie far apart show how an answer joins the results of its threads and vector lanes.
    """
    finite = _comparable(array)[np.isfinite(array)]
    rank = min(TIED_EXTREMES, finite.size // 3)
    if rank < 2:
        return lambda values: values
    ranks = [rank - 1, finite.size - rank]
    finite.partition(ranks)
    low, high = map(float, finite[ranks])
    return lambda values: np.clip(values, low, high)


def _comparable(array: Array) -> Array:
    """Return the array in a dtype that NumPy can sort and sum."""
    return array.astype(np.float32) if is_narrow(array.dtype) else array


def _is_sorted(array: Array) -> bool:
    """Whether it is sorted along an axis, as grids, offsets and pairs of bounds are. So is a constant."""
    axes = [axis for axis, length in enumerate(array.shape) if length > 1]
    for axis in axes:
        rows = np.moveaxis(array, axis, 0)
        for in_order in (np.less_equal, np.greater_equal):
            # The first pair is a quick way to rule most arrays out.
            if in_order(rows[0], rows[1]).all() and in_order(rows[:-1], rows[1:]).all():
                return True
    return not axes


def _is_normalized(array: Array) -> bool:
    """Whether it sums to 1, as probabilities do, or its squares do, as those of a unit vector."""
    axes = [axis for axis, length in enumerate(array.shape) if length > 1]
    sums = [np.einsum("...i,...i", array, array)]
    if array.min() >= 0:
        sums += [array.sum(axis) for axis in (None, *axes)]
    return any(np.allclose(each, 1, rtol=NEAR_ONE) for each in sums)


def _has_heavy_diagonal(array: Array) -> bool:
    """Whether its matrices are diagonally dominant, or could be positive definite. Neither kind needs pivoting."""
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        return False
    sizes = np.abs(array)
    diagonal = np.diagonal(sizes, axis1=-2, axis2=-1)
    if any((2 * diagonal >= sizes.sum(axis)).all() for axis in (-1, -2)):
        return True
    roots = np.sqrt(diagonal) * (1 + NEAR_ONE)
    return bool((sizes <= roots[..., None] * roots[..., None, :]).all())
