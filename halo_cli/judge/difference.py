"""Compare two sets of results: an arm's effect in two runs, or two judges' verdicts on one run."""

import math
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from statistics import fmean, variance
from typing import NamedTuple

from halo_cli.base.records import Trial
from halo_cli.judge.pairs import Result
from halo_cli.judge.statistics import interval, mean, sign_flip_p, t_quantile, t_test_p


class Difference(NamedTuple):
    """The second run's effect minus the first's. Both are means over the items that the test used."""

    paired: bool
    items: tuple[int, int]
    effects: tuple[float, float]
    change: float
    interval: tuple[float, float]
    p: float


def difference(first: Mapping[str, Fraction], second: Mapping[str, Fraction]) -> Difference:
    """Compare two runs' item scores. Shared items are paired, unless that drops most of the smaller run."""
    shared = [item for item in first if item in second]
    paired = len(shared) * 2 >= min(len(first), len(second))
    if paired:
        before, after = [first[item] for item in shared], [second[item] for item in shared]
        bounds, p = _paired_test(before, after)
    else:
        before, after = list(first.values()), list(second.values())
        bounds, p = _welch_test(before, after)
    effects = mean(before), mean(after)
    return Difference(paired, (len(before), len(after)), effects, effects[1] - effects[0], bounds, p)


def _paired_test(before: list[Fraction], after: list[Fraction]) -> tuple[tuple[float, float], float]:
    """Use a verdict's interval and test. Halving brings a difference of scores into the range of a score."""
    halves = [(new - old) / 2 for old, new in zip(before, after, strict=True)]
    low, high = interval(halves)
    return (2 * low, 2 * high), sign_flip_p(halves)


def _welch_test(before: list[Fraction], after: list[Fraction]) -> tuple[tuple[float, float], float]:
    """Use Welch's test, with pseudo-items at +1 and -1 in each run, as in a verdict's interval."""
    old, new = [*map(float, before), 1.0, -1.0], [*map(float, after), 1.0, -1.0]
    old_variance, new_variance = variance(old) / len(old), variance(new) / len(new)
    error = math.sqrt(old_variance + new_variance)
    degrees = error**4 / (old_variance**2 / (len(old) - 1) + new_variance**2 / (len(new) - 1))
    centre = fmean(new) - fmean(old)
    margin = t_quantile(degrees) * error
    # Pseudo-items pull a small run further to zero than a large one, which alone must not count as a change.
    gap = min(abs(centre), abs(mean(after) - mean(before)))
    return (max(centre - margin, -2.0), min(centre + margin, 2.0)), t_test_p(gap / error, degrees)


class Agreement(NamedTuple):
    pairs: int
    same: int
    # Pairs in which the judges preferred opposite sides. In the other disagreements, one of them tied.
    opposite: int
    # Cohen's kappa. It is None if chance explains all agreement, as when both always give the same answer.
    kappa: float | None


def agreement(one: Mapping[Trial, Result], other: Mapping[Trial, Result]) -> Agreement:
    """Compare two judges' results on the pairs that both have judged."""
    both = [(one[trial], other[trial]) for trial in one.keys() & other.keys()]
    same = sum(first == second for first, second in both)
    firsts = Counter(first for first, _ in both)
    seconds = Counter(second for _, second in both)
    by_chance = sum(firsts[result] * seconds[result] for result in firsts)
    whole = len(both) ** 2
    return Agreement(
        pairs=len(both),
        same=same,
        opposite=sum(set(results) == {"original", "cut"} for results in both),
        kappa=(same * len(both) - by_chance) / (whole - by_chance) if by_chance < whole else None,
    )
