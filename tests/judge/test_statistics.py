import itertools
import random
from fractions import Fraction

import pytest
from scipy import stats

from halo_cli.base.records import Item
from halo_cli.judge import statistics
from halo_cli.judge.difference import difference
from halo_cli.judge.power import items_to_settle, warn_if_too_few
from halo_cli.judge.statistics import (
    approximate_t_quantile,
    holm,
    interval,
    sign_flip_p,
    sign_test_p,
    t_quantile,
    t_test_p,
)


def by_enumeration(scores):
    sums = [sum(signed) for signed in itertools.product(*[(score, -score) for score in scores])]
    return sum(abs(total) >= abs(sum(scores)) for total in sums) / len(sums)


@pytest.mark.parametrize("seed", range(20))
def test_sign_flip_agrees_with_trying_every_sign(seed):
    draw = random.Random(seed)
    scores = [Fraction(draw.randint(-2, 3), draw.randint(3, 5)) for _ in range(draw.randint(1, 8))]
    assert sign_flip_p(scores) == pytest.approx(by_enumeration(scores))


def test_sampling_is_seeded_and_close_to_exact(monkeypatch):
    scores = [Fraction(n, d) for n, d in [(1, 3), (2, 3), (-1, 2), (1, 1), (3, 5), (-1, 5), (1, 2)] * 2]
    exact = sign_flip_p(scores)
    monkeypatch.setattr(statistics, "_MOST_EXACT_STEPS", 0)
    assert sign_flip_p(scores) == sign_flip_p(scores[::-1]) != exact
    assert sign_flip_p(scores) == pytest.approx(exact, abs=0.003)


def test_scores_with_many_denominators_still_get_a_p(monkeypatch):
    monkeypatch.setattr(statistics, "_DRAWS", 2000)
    scores = [Fraction(1 if n % 3 else -1, n) for n in range(20, 120)]
    assert 0 < sign_flip_p(scores) < 0.05


def test_sign_test():
    assert sign_test_p(15, 0) == 2 / 2**15
    assert sign_test_p(1, 9) == 22 / 1024
    assert sign_test_p(0, 0) == sign_test_p(3, 3) == sign_test_p(4, 3) == 1
    assert sign_test_p(5100, 4900) == pytest.approx(0.0466, abs=0.0001)
    assert 0 < sign_test_p(5000, 0) < 1e-300


@pytest.mark.parametrize("degrees", [1, 2, 3.7, 25, 1001, 100_001])
def test_students_t_agrees_with_scipy(degrees):
    assert t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-10)
    if degrees >= 7:
        assert approximate_t_quantile(degrees) == pytest.approx(t_quantile(degrees), rel=1e-3)
    for t in (0, 0.01, 2, 6, 30, 400):
        assert t_test_p(t, degrees) == pytest.approx(2 * stats.t.sf(t, degrees), rel=1e-8, abs=1e-300)


def test_welchs_test_agrees_with_scipy():
    before, after = [1, 1, 0, 1, -1, 1, 1, 0], [0, -1, 0, 0, 1, -1, -1, 0, 0, -1, 0]
    found = difference(
        {f"a{n}": Fraction(score) for n, score in enumerate(before)},
        {f"b{n}": Fraction(score) for n, score in enumerate(after)},
    )
    expected = stats.ttest_ind([*after, 1, -1], [*before, 1, -1], equal_var=False)
    assert found.p == pytest.approx(expected.pvalue)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_ten_thousand_items_get_an_exact_p():
    scores = [Fraction(1, 3)] * 3100 + [Fraction(-1, 3)] * 2900 + [Fraction(1)] * 2050 + [Fraction(-1)] * 1950
    # In thirds, the negative scores add up to 8,750. Sum over how many of the whole scores are negative.
    wholes = range(4001)
    tails = stats.binom.cdf([8750 - 3 * count for count in wholes], 6000, 0.5)
    assert sign_flip_p(scores) == pytest.approx(2 * stats.binom.pmf(wholes, 4000, 0.5) @ tails, rel=1e-9)


def test_a_sampled_p_of_very_many_items_agrees_with_scipy():
    assert sign_test_p(50_300, 49_700) == pytest.approx(stats.binomtest(50_300, 100_000).pvalue, abs=0.003)


def test_holm_keeps_the_order_and_never_falls():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([0.6, 0.7]) == [1, 1]


def test_agreeing_items_do_not_give_an_interval_of_no_width():
    assert interval([Fraction(1)] * 20) == pytest.approx((0.72, 1.0), abs=0.005)
    assert interval([]) == (-1, 1)


@pytest.mark.parametrize(("arms", "needed"), [(1, 6), (2, 7), (3, 7), (4, 8)])
def test_warning_before_spending(arms, needed):
    items = [Item(str(number), {"question": number}) for number in range(needed)]
    assert f"at least {needed} items" in warn_if_too_few(items[1:], None, arms)
    assert warn_if_too_few(items, None, arms) is None
    assert (
        sign_flip_p([Fraction(1)] * needed) * arms <= 0.05 < sign_flip_p([Fraction(1)] * (needed - 1)) * arms
    )


def test_items_to_settle():
    assert items_to_settle([Fraction(1)] * 3, arms=4, band=0.2) == 8
    ties = items_to_settle([Fraction(0)] * 3, arms=1, band=0.2)
    assert interval([Fraction(0)] * ties)[1] <= 0.2 < interval([Fraction(0)] * (ties - 1))[1]
    assert items_to_settle([Fraction(1), Fraction(-1)] * 3, arms=1, band=0.2) == pytest.approx(200, abs=20)
    assert items_to_settle([Fraction(1), Fraction(-1)], arms=1, band=0.001) is None
