import os
import time

import numpy as np
import pytest
from scipy import stats

from hpcbench.judge.host.arrays import Arrays
from hpcbench.judge.protocol.compare import magnitude

CORE = min(os.sched_getaffinity(0))
LARGE = 3_000_001  # shared between threads, unevenly


@pytest.fixture
def arrays(judge):
    return Arrays(judge.grader.toolkit.routines, [CORE] * 3)


def filled(arrays, dtype, low, high, seed=1):
    array = np.empty(LARGE, dtype)
    arrays.fill(array, seed, low, high)
    return array


def test_waiting_for_a_core_does_not_raise_the_floor_of_suspect_times(arrays):
    data = filled(arrays, "float64", 0, 1)
    for _ in range(2):
        arrays._helpers.submit(time.sleep, 0.5)
    assert 1e4 < arrays.sweep_ns([data]) < 1e8


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_reals_are_uniform_and_independent(arrays, dtype):
    values, others = (filled(arrays, dtype, -2, 6, seed) for seed in (1, 2))
    assert values.min() >= -2 and values.max() <= 6
    assert stats.kstest(values[::7], stats.uniform(-2, 8).cdf).pvalue > 1e-3
    for partner in (others, *(np.roll(values, lag) for lag in (1, 4, 4096))):
        assert abs(np.corrcoef(values, partner)[0, 1]) < 0.003
    assert np.array_equal(values, filled(Arrays(arrays._routines, [CORE]), dtype, -2, 6))


@pytest.mark.parametrize(
    ("dtype", "low"), [("int8", -128), ("uint8", 246), ("int16", -3), ("uint32", 7), ("int64", -(10**15))]
)
def test_integers_are_uniform_with_both_ends(arrays, dtype, low):
    values, counts = np.unique(filled(arrays, dtype, low, low + 9), return_counts=True)
    assert values.tolist() == list(range(low, low + 10))
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_comparison_agrees_with_numpy_on_special_values(arrays, dtype):
    values = np.array([0, -0.0, 1, 1.0005, 1.01, 5e-5, -1, 3e38, np.inf, -np.inf, np.nan], dtype)
    for want in values:
        for got in values:
            close = arrays.first_mismatch(np.array([want]), np.array([got]), 1e-3, 1e-4) is None
            assert close == np.isclose(got, want, 1e-3, 1e-4, equal_nan=True), (want, got)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
@pytest.mark.parametrize("index", [0, 4095, 4096, 1_003_520, LARGE - 1])
def test_the_first_wrong_element_is_found_anywhere(arrays, dtype, index):
    expected = filled(arrays, dtype, 1, 100)
    actual = np.empty_like(expected)
    arrays.copy(actual, expected)
    assert arrays.first_mismatch(expected, actual, 1e-6, 0) is None
    actual[[index, -1]] += 256
    assert arrays.first_mismatch(expected, actual, 1e-6, 0) == index


def test_magnitude_sees_sparse_outputs_and_ignores_what_is_not_finite():
    sparse = np.zeros(10**6)
    sparse[1] = -(10**6)
    assert magnitude(sparse) == 1
    assert magnitude(np.array([1e308, -1e308, np.inf, np.nan])) == 1e308
    assert magnitude(np.array([np.nan])) is magnitude(np.array([])) is None
