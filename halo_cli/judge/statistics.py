"""The tests and the interval behind a verdict. Scores are fractions, so that equal sums compare equal."""

import math
import random
import sys
from collections import Counter, deque
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from operator import mul
from statistics import NormalDist
from typing import Protocol

ALPHA = 0.05

# The exact sign-flip test counts each possible sum. Past these limits, signs are drawn at random instead.
# A step is one sum for one size of score. Its numbers have as many bits as there are scores.
_MOST_EXACT_STEPS = 3_000_000
_MOST_EXACT_BITS = 1_000_000_000
_DRAWS = 100_000


def mean(scores: Sequence[Fraction]) -> float:
    numerators, denominator = _over_one_denominator(scores)
    return sum(numerators) / (denominator * len(scores))


def _over_one_denominator(scores: Sequence[Fraction]) -> tuple[list[int], int]:
    """Return the numerators of the scores that are not zero, and their common denominator."""
    denominator = math.lcm(*(score.denominator for score in scores))
    return [score.numerator * (denominator // score.denominator) for score in scores if score], denominator


def t_test_p(t: float, degrees: float) -> float:
    """Return the two-sided p-value of Student's t."""
    import mpmath

    share = degrees / (degrees + t * t)
    # This power bounds p. Where it is too small for a float, mpmath would take long to say so.
    if share ** (degrees / 2) == 0:
        return 0.0
    return float(mpmath.betainc(degrees / 2, 0.5, 0, share, regularized=True))


@cache
def t_quantile(degrees: float) -> float:
    """Return how many standard errors a 95% t interval reaches to each side."""
    import mpmath

    near = approximate_t_quantile(degrees)
    return float(mpmath.findroot(lambda t: t_test_p(t, degrees) - ALPHA, (near - 1e-6, near)))


def approximate_t_quantile(degrees: float) -> float:
    """Return `t_quantile` quickly, by the Cornish-Fisher expansion. It is within 0.1% from 7 degrees."""
    z = NormalDist().inv_cdf(1 - ALPHA / 2)
    first = (z**3 + z) / 4
    second = (5 * z**5 + 16 * z**3 + 3 * z) / 96
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + first / degrees + second / degrees**2 + third / degrees**3


def interval(scores: Sequence[Fraction]) -> tuple[float, float]:
    """Return the 95% t interval. Pseudo-items at +1 and -1 keep it wide when a few items all agree."""
    centre, error = _padded_mean(scores)
    margin = t_quantile(len(scores) + 1) * error
    return max(centre - margin, -1.0), min(centre + margin, 1.0)


def interval_p(scores: Sequence[Fraction]) -> float:
    """Return the error rate at which the interval would just reach 0."""
    centre, error = _padded_mean(scores)
    return t_test_p(centre / error, len(scores) + 1)


def _padded_mean(scores: Sequence[Fraction]) -> tuple[float, float]:
    """Return the mean of the scores and the two pseudo-items, and its standard error."""
    padded = [*map(float, scores), 1.0, -1.0]
    centre = math.fsum(padded) / len(padded)
    variance = math.fsum((score - centre) ** 2 for score in padded) / (len(padded) - 1)
    return centre, math.sqrt(variance / len(padded))


def is_significant(p: float, bounds: tuple[float, float]) -> bool:
    """Whether both the test and the interval show an effect. Lopsided scores mislead the test alone."""
    low, high = bounds
    return p <= ALPHA and (low > 0 or high < 0)


def sign_flip_p(scores: Sequence[Fraction]) -> float:
    """Return how often random signs on the scores give a sum at least as far from zero as theirs."""
    numerators, _ = _over_one_denominator(scores)
    if sum(numerators) == 0:
        return 1.0
    divisor = math.gcd(*numerators)
    sizes = [abs(numerator) // divisor for numerator in numerators]
    # A sum is at least as far from zero if the scores of one sign add up to no more than this.
    limit = (sum(sizes) - abs(sum(numerators)) // divisor) // 2
    counts = Counter(sizes)
    steps = limit * len(counts)
    if steps <= _MOST_EXACT_STEPS and steps * len(sizes) <= _MOST_EXACT_BITS:
        p = 2 * _count_subsets(counts, limit) / (1 << len(sizes))
    else:
        p = _sampled_p(counts, limit)
    return min(max(p, sys.float_info.min), 1.0)


def _count_subsets(counts: Counter[int], limit: int) -> int:
    """Count the subsets of the scores whose sizes add up to `limit` or less.

    Adding up all subsets with a given sum counts each score once for each subset that holds it. Those are
    as many as the subsets without that score whose sum is smaller by its size, which are already known.
    """
    sizes = [size for size in counts if size <= limit]
    size_totals = [size * counts[size] for size in sizes]
    # For each size, and each of the last `size` sums: the subsets that leave out one score of that size.
    without_score = [deque([0] * (size - 1) + [1]) for size in sizes]
    found = 1
    for subset_sum in range(1, limit + 1):
        with_score = list(map(deque.popleft, without_score))
        subsets = sum(map(mul, size_totals, with_score)) // subset_sum
        for queue, holding in zip(without_score, with_score, strict=True):
            queue.append(subsets - holding)
        found += subsets
    return found


def _sampled_p(counts: Counter[int], limit: int) -> float:
    """Estimate p from seeded draws. The observed signs count as one more draw, so that it is a valid p."""
    generator = random.Random(0)
    positive_sums = [0] * _DRAWS
    for size, count in sorted(counts.items()):
        # The number of these scores that get a plus sign is binomial.
        log_ways = [-math.lgamma(plus + 1) - math.lgamma(count - plus + 1) for plus in range(count + 1)]
        chances = [math.exp(ways - log_ways[count // 2]) for ways in log_ways]
        drawn = generator.choices(range(count + 1), chances, k=_DRAWS)
        positive_sums = [earlier + size * plus for earlier, plus in zip(positive_sums, drawn, strict=True)]
    total = sum(counts.elements())
    as_far = sum(min(positive, total - positive) <= limit for positive in positive_sums)
    return (as_far + 1) / (_DRAWS + 1)


def sign_test_p(wins: int, losses: int) -> float:
    return sign_flip_p([Fraction(1)] * wins + [Fraction(-1)] * losses)


def holm(ps: Sequence[float]) -> list[float]:
    """Return the p-values with Holm's step-down adjustment, in the order given."""
    adjusted = [1.0] * len(ps)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        highest = max(highest, min(ps[index] * (len(ps) - rank), 1.0))
        adjusted[index] = highest
    return adjusted


class Test(Protocol):
    """A way to get p-values and intervals from the scores of units."""

    def ps(self, arms: Sequence[Sequence[Fraction]]) -> list[float]:
        """Test each arm's scores for an effect, adjusting for the number of arms."""

    def interval(self, scores: Sequence[Fraction]) -> tuple[float, float]: ...

    def exclude_zero(self, arms: Sequence[Sequence[Fraction]]) -> list[bool]:
        """Whether each arm's interval excludes 0, by as much as a finding needs."""

    def is_within(self, band: float, scores: Sequence[Fraction]) -> bool:
        """Whether the scores show that the effect is smaller than the band."""


class FixedDesign:
    """Implements `Test`, for a number of units that was fixed before any was seen."""

    def ps(self, arms: Sequence[Sequence[Fraction]]) -> list[float]:
        return holm([sign_flip_p(scores) for scores in arms])

    def interval(self, scores: Sequence[Fraction]) -> tuple[float, float]:
        return interval(scores)

    def exclude_zero(self, arms: Sequence[Sequence[Fraction]]) -> list[bool]:
        """With lopsided scores the interval alone guards a finding, so it too allows for the arms' number."""
        return [p < ALPHA for p in holm([interval_p(scores) for scores in arms])]

    def is_within(self, band: float, scores: Sequence[Fraction]) -> bool:
        low, high = interval(scores)
        return -band <= low and high <= band


FIXED: Test = FixedDesign()
