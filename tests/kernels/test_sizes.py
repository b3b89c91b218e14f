import random

import pytest

from hpcbench.core.terms import Preset
from hpcbench.kernels.sizes import EDGE_ELEMENTS, edge_sizes, elements, hidden_sizes, sizes_reaching
from tests.judge.support import changed_kernel, kernel, kernel_of


def test_hidden_sizes_are_aligned_odd_and_never_the_preset():
    draws = [[each["N"] for each in hidden_sizes(kernel("axpy"), Preset.M, random.Random(seed))] for seed in range(200)]
    assert all(15000 <= size < 20000 for sizes in draws for size in sizes)
    assert all(sizes[0] % 64 == 0 and sizes[1] % 2 == 1 for sizes in draws)
    assert len(set(map(tuple, draws))) == 200


@pytest.mark.parametrize("size", [24, 48, 72, 480, 24000])
def test_a_symbols_rules_hold_at_every_size(tmp_path, size):
    rules = f"{{M: {{M: 7, N: {size}}}}}\nsymbols: {{M: {{fixed: true}}, N: {{multiple_of: 12, min: 20}}}}"
    chosen = changed_kernel(tmp_path, "row_max", manifest_yaml=("{M: {M: 200, N: 300}}", rules))
    hidden = [each for seed in range(50) for each in hidden_sizes(chosen, Preset.M, random.Random(seed))]
    for sizes in (*hidden, *edge_sizes(chosen, Preset.M)):
        assert sizes["M"] == 7 and sizes["N"] % 12 == 0 and 20 <= sizes["N"] <= size
    assert min(sizes["N"] for sizes in hidden) >= 0.75 * size


def test_edge_cases_start_at_one_stay_small_and_tell_symbols_apart():
    first, *rest = edge_sizes(kernel("row_max"), Preset.M)
    assert first == {"M": 1, "N": 1}
    assert all(sizes["M"] != sizes["N"] for sizes in rest)
    assert all(sum(elements(kernel("row_max"), sizes).values()) <= EDGE_ELEMENTS for sizes in rest)


def test_large_sizes_grow_within_the_presets_the_shapes_and_the_bytes(tmp_path):
    args = {"x": {"dtype": "float64", "shape": ["N"]}, "y": {"dtype": "float64", "shape": ["N - K"], "intent": "out"}}
    window, small = kernel_of(tmp_path, "window", args, N=10**6, K=10**4, steps=50), {"N": 9, "K": 8, "steps": 2}
    sizes = sizes_reaching(window, small, 35_000, 2**30)
    assert 35_000 <= sizes["N"] < 40_000 and sizes["N"] % 2 == 1 and sizes["steps"] == 2
    assert sizes_reaching(window, small, 10**7, 2**30) == {"N": 10**6, "K": 10**4, "steps": 2}
    assert 60_000 < sizes_reaching(window, small, 10**7, 2**20)["N"] < 70_000
