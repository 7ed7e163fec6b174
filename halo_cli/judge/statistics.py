"""The tests and the interval behind a verdict. Scores are fractions, so that equal sums compare equal."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import cache

import numpy as np

ALPHA = 0.05

# Counting every choice of signs takes a step for each item and each possible sum.
_MOST_EXACT_STEPS = 60_000_000
_MOST_EXACT_SUMS = 5_000_000
_DRAWS = 100_000


def mean(scores: Sequence[Fraction]) -> float:
    whole, scale = _whole(scores)
    return sum(whole) / (scale * len(scores))


def _whole(scores: Sequence[Fraction]) -> tuple[list[int], int]:
    """The scores that are not zero, as whole numbers over one denominator."""
    scale = math.lcm(*(score.denominator for score in scores))
    return [score.numerator * (scale // score.denominator) for score in scores if score], scale


@cache
def t_quantile(degrees: int) -> float:
    """How many standard errors a 95% t interval reaches to each side."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 1 - ALPHA / 2))


def interval(scores: Sequence[Fraction]) -> tuple[float, float]:
    """The 95% t interval with pseudo-items at +1 and -1, which keep it wide when few items all agree."""
    padded = [*map(float, scores), 1.0, -1.0]
    centre = math.fsum(padded) / len(padded)
    variance = math.fsum((score - centre) ** 2 for score in padded) / (len(padded) - 1)
    reach = t_quantile(len(padded) - 1) * math.sqrt(variance / len(padded))
    return max(centre - reach, -1.0), min(centre + reach, 1.0)


def sign_flip_p(scores: Sequence[Fraction]) -> float:
    """Two-sided: how often random signs on the scores give a sum at least this far from zero."""
    whole, _ = _whole(scores)
    if sum(whole) == 0:
        return 1.0
    common = math.gcd(*whole)
    weights = sorted(abs(score) // common for score in whole)
    # A sum is as far from zero as this one when its minority sign carries no more weight than here.
    minority = (sum(weights) - abs(sum(whole)) // common) // 2
    if minority <= _MOST_EXACT_SUMS and minority * len(weights) <= _MOST_EXACT_STEPS:
        p = 2 * _chance_of_at_most(minority, weights)
    else:
        p = _sampled_p(minority, weights)
    return min(max(p, sys.float_info.min), 1.0)


def _chance_of_at_most(limit: int, weights: list[int]) -> float:
    """The exact chance that a random subset of the weights sums to `limit` or less."""
    chances = np.zeros(limit + 1)
    chances[0] = 1.0
    for weight in weights:
        if weight <= limit:
            chances[weight:] += chances[:-weight]
        chances /= 2
    return float(chances.sum())


def _sampled_p(minority: int, weights: list[int]) -> float:
    """The observed signs count as one more draw, so that the estimate is itself a valid p."""
    random = np.random.default_rng(0)
    total = sum(weights)
    shares = np.zeros(_DRAWS)
    for weight, count in Counter(weights).items():
        shares += weight / total * random.binomial(count, 0.5, _DRAWS)
    as_far = np.minimum(shares, 1 - shares) <= minority / total + 1e-12
    return (int(as_far.sum()) + 1) / (_DRAWS + 1)


def sign_test_p(wins: int, losses: int) -> float:
    """Two-sided and exact."""
    return sign_flip_p([Fraction(1)] * wins + [Fraction(-1)] * losses)


def holm(ps: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    adjusted = [1.0] * len(ps)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        highest = max(highest, min(ps[index] * (len(ps) - rank), 1.0))
        adjusted[index] = highest
    return adjusted
