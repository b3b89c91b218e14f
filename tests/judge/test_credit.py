import math

import numpy as np
import pytest
from scipy import stats

from hpcbench.core.grade import Timing
from hpcbench.judge.protocol.credit import credit, input_ratio, mann_whitney_p, stratified_t


def timings(baseline, candidate):
    return [
        Timing(input=i, round=r, sizes={}, baseline_ns=int(b), candidate_ns=int(c), candidate_first=False)
        for i, pair in enumerate(zip(baseline, candidate, strict=True))
        for r, (b, c) in enumerate(zip(*pair, strict=True))
    ]


def test_the_designs_check_value():
    candidate, baseline = [10, 11, 12, 13, 21], [20, 22, 24, 26, 12.5]
    assert round(input_ratio(baseline, candidate), 3) == 1.833
    assert round(mann_whitney_p(candidate, baseline), 3) == 0.028
    assert round(1 / input_ratio(candidate, baseline), 3) == 1.833


def test_mann_whitney_agrees_with_scipy_with_and_without_ties():
    rng = np.random.default_rng(0)
    for _ in range(40):
        a, b = rng.normal(size=(2, 5))
        assert mann_whitney_p(a.tolist(), b.tolist()) == pytest.approx(
            stats.mannwhitneyu(a, b, alternative="less", method="exact").pvalue
        )
        a, b = rng.integers(0, 4, (2, 5))
        exact = stats.mannwhitneyu(a, b, alternative="less", method=stats.PermutationMethod())
        assert mann_whitney_p(a.tolist(), b.tolist()) == pytest.approx(exact.pvalue)


def test_the_interval_is_students_for_one_stratum_and_welchs_for_two():
    a, b = np.random.default_rng(1).normal([[0.3], [0.1]], [[1], [0.2]], (2, 5))
    for strata, test, scale in (
        ([a], stats.ttest_1samp(a, 0), 2),
        ([a, b], stats.ttest_ind(a, -b, equal_var=False), 4),
    ):
        low, high = test.confidence_interval()
        assert stratified_t([each.tolist() for each in strata]) == pytest.approx(((high - low) / scale, test.pvalue))


def test_speedup_is_the_geometric_mean_of_the_inputs_that_differ():
    base = [1000, 1010, 1020, 1030, 1040]
    result = credit(
        timings([base] * 4, [[n / 10 for n in base], [n * 2 for n in base], base[::-1], [n + 1 for n in base]])
    )
    assert result.speedup == pytest.approx((10 * 0.5) ** 0.25)
    assert result.ratio == pytest.approx((10 * 0.5 / 1.00098) ** 0.25, rel=1e-5)
    assert result.confirmed and result.ci_low < result.ratio < result.ci_high


def test_equal_times_confirm_nothing():
    result = credit(timings([[5] * 5] * 4, [[5] * 5] * 4))
    assert (result.speedup, result.ci_low, result.ci_high, result.p_value, result.confirmed) == (1, 1, 1, 1, False)


def test_noise_alone_moves_half_of_the_speedups_and_confirms_a_twentieth():
    rng = np.random.default_rng(2)
    results = [credit(timings(*rng.lognormal(math.log(1e6), 0.05, (2, 4, 5)))) for _ in range(2000)]
    assert 0.035 < np.mean([each.confirmed for each in results]) < 0.06
    assert 0.42 < np.mean([each.speedup != 1 for each in results]) < 0.52
    assert all(each.confirmed != (each.ci_low <= 1 <= each.ci_high) for each in results)
