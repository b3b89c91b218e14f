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
