"""The comparison that runs on the device, here in main memory."""

import math

import pytest

pytestmark = pytest.mark.full


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize(
    ("want", "got", "right"),
    [
        (0, 0.005, True),
        (0, 0.02, False),
        (0, -0.02, False),
        (64, 65, True),
        (64, 63, True),
        (64, 68, False),
        (64, 60, False),
        (1, math.nan, False),
        (1, math.inf, False),
        (1, -math.inf, False),
        (math.inf, math.inf, True),
        (math.inf, -math.inf, False),
        (math.inf, 1, False),
        (math.nan, 1, False),
    ],
)
def test_one_element_decides_among_many_that_are_right(dtype, want, got, right):
    torch = pytest.importorskip("torch")
    from hpcbench.judge.backends.gpu.checking.compare import _first_mismatch

    expected, actual = torch.ones(2, 3, 100, dtype=getattr(torch, dtype))
    expected[1, 7], actual[1, 7] = want, got
    assert _first_mismatch(expected, actual, relative=0.02, absolute=0.01) == (None if right else 107)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "float8_e5m2"])
@pytest.mark.parametrize(
    ("length", "usual", "second", "expected"),
    [
        (4, -2, 6, 3),
        (4, -2, math.inf, 2),
        (4, math.nan, math.nan, None),
        (2**16, -2, math.nan, 2),
        (2**16, 0, 1024, 2**-6),  # the sample misses the second element
        (2**16, math.nan, 4, 4),
    ],
)
def test_a_magnitude_is_the_mean_of_the_finite_sizes(dtype, length, usual, second, expected):
    torch = pytest.importorskip("torch")
    from hpcbench.judge.backends.gpu.checking.compare import magnitude

    values = torch.full([length], float(usual))
    values[1] = second
    assert magnitude(values.to(getattr(torch, dtype))) == pytest.approx(expected)
