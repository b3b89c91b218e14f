import numpy as np
import pytest

from hpcbench.kernels.dtypes import numpy_dtype
from hpcbench.kernels.variations import Variation, is_free, is_reversible, nudged, untied, varied

RNG = np.random.default_rng(0)
PLAIN = RNG.random((40, 40))
ELEMENTWISE = [each for each in Variation if each is not Variation.REVERSED]


@pytest.mark.parametrize("variation", ELEMENTWISE)
def test_symmetry_zeros_and_masks_are_kept(variation):
    symmetric = varied(PLAIN + PLAIN.T - 1, variation, 1)
    assert np.array_equal(symmetric, symmetric.T) and not np.array_equal(symmetric, PLAIN + PLAIN.T - 1)
    assert not np.triu(varied(np.tril(PLAIN), variation, 1), 1).any()
    masked = np.where(PLAIN < 0.2, -np.inf, PLAIN)
    assert np.array_equal(varied(masked, variation, 1) == -np.inf, PLAIN < 0.2)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_each_variation_gives_what_it_names(dtype):
    array = PLAIN.astype(numpy_dtype(dtype))
    found = {each: varied(array, each, 1) for each in Variation}
    assert all((each.dtype, each.shape) == (array.dtype, array.shape) for each in found.values())
    wide = {variation: each.astype(float) for variation, each in found.items()}
    assert 0.3 < (wide[Variation.SIGNS] < 0).mean() < 0.7 and 0.15 < (wide[Variation.ZEROS] == 0).mean() < 0.45
    assert wide[Variation.SCALED_SIGNS].min() < -6 and wide[Variation.NEGATIVE].max() <= 0
    assert len(np.unique(wide[Variation.TIES])) == 3
    assert 6 <= (wide[Variation.TIED_EXTREMES] == wide[Variation.TIED_EXTREMES].max()).sum() < 30


@pytest.mark.parametrize(
    "structured",
    [
        PLAIN @ PLAIN.T,
        PLAIN + 40 * np.eye(40),
        PLAIN / PLAIN.sum(0),
        PLAIN / PLAIN.sum(),
        np.linalg.qr(PLAIN)[0],
        np.sort(PLAIN[0]),
        np.stack([PLAIN, PLAIN + 1], -1),
        np.round(10 * PLAIN),
        RNG.permutation(40),
    ],
    ids=["definite", "dominant", "columns", "joint", "orthogonal", "grid", "bounds", "labels", "indices"],
)
def test_an_array_with_structure_is_left_alone(structured):
    assert is_free(PLAIN) and is_free(PLAIN + PLAIN.T) and is_free(np.tril(PLAIN)) and not is_free(structured)


def test_a_reversal_keeps_order_and_zeros_that_are_structure():
    assert is_reversible(PLAIN) and is_reversible(np.eye(40)[30]) and is_reversible(np.ones(9))
    assert not any(map(is_reversible, (np.tril(PLAIN), np.sort(PLAIN[0]), np.append(PLAIN[0], 0), RNG.permutation(9))))


def test_a_nudge_keeps_ties_unless_asked():
    array = np.array([0.3, 0.3, 0.7, 0.0])
    moved = nudged(array, 1e-6, 1, [0.7])
    assert moved[0] == moved[1] != 0.3 and moved[0] == pytest.approx(0.3, rel=1e-6) and list(moved[2:]) == [0.7, 0]
    assert len(set(untied(np.array([0.3, 0.3, 0, 0]), 1e-6, 1))) == 4
