import numpy as np
import pytest
from scipy import stats

from fastasc.learning.paired_test import holm, paired_test


def counts_of(sizes, right_a, right_b):
    return np.array(
        [[(n, n, a), (n, n, b)] for n, a, b in zip(sizes, right_a, right_b, strict=True)]
    )


@pytest.mark.parametrize(("better", "worse"), [(4, 0), (6, 0), (15, 5), (9, 21), (10, 10)])
def test_independent_clips_get_mcnemars_exact_test(better, worse):
    a = [0] * better + [1] * worse + [1] * 300
    b = [1] * better + [0] * worse + [1] * 300
    result = paired_test(counts_of([1] * len(a), a, b))
    assert result.p_value == pytest.approx(stats.binomtest(better, better + worse).pvalue, abs=0.01)
    assert result.difference == pytest.approx((better - worse) / len(a))


@pytest.mark.parametrize("seed", range(8))
def test_groups_get_the_permutation_test_and_an_interval_that_agrees_with_it(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 20, 10)
    a, b = rng.binomial(sizes, 0.55), rng.binomial(sizes, 0.7)
    result = paired_test(counts_of(sizes, a, b))
    exact = stats.permutation_test((b - a,), np.sum, permutation_type="samples")
    assert result.p_value == pytest.approx(exact.pvalue, abs=0.015)
    low, high = result.interval
    assert low <= result.difference <= high and result.significant == (not low <= 0 <= high)
    assert paired_test(counts_of(sizes, b, a)).difference == -result.difference


def test_many_groups_get_the_normal_interval():
    rng = np.random.default_rng(0)
    a, b = rng.binomial(5, 0.7, 4000), rng.binomial(5, 0.72, 4000)
    expected = stats.ttest_rel(b / 5, a / 5).confidence_interval()
    assert paired_test(counts_of([5] * 4000, a, b)).interval == pytest.approx(expected, abs=3e-4)


def test_five_groups_prove_nothing_however_large():
    result = paired_test(counts_of([1000] * 5, [500] * 5, [900] * 5))
    assert not result.significant and result.interval == (-1, 1)


def test_holms_method():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
