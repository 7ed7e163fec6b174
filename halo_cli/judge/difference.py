"""Whether an arm's effect differs between two runs."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from statistics import fmean, variance
from typing import NamedTuple

from halo_cli.judge.statistics import ALPHA, interval, mean, sign_flip_p


class Difference(NamedTuple):
    """The second effect less the first, both over the items that the test used."""

    paired: bool
    items: tuple[int, int]
    effects: tuple[float, float]
    change: float
    interval: tuple[float, float]
    p: float


def difference(first: Mapping[str, Fraction], second: Mapping[str, Fraction]) -> Difference:
    """From item scores. It pairs the shared items, unless that would drop most of the smaller run."""
    shared = [item for item in first if item in second]
    paired = len(shared) * 2 >= min(len(first), len(second))
    one, other = ([scores[item] for item in (shared if paired else scores)] for scores in (first, second))
    bounds, p = _paired(one, other) if paired else _unpaired(one, other)
    effects = mean(one), mean(other)
    return Difference(paired, (len(one), len(other)), effects, effects[1] - effects[0], bounds, p)


def _paired(one: Sequence[Fraction], other: Sequence[Fraction]) -> tuple[tuple[float, float], float]:
    """As for a verdict. Halving brings a difference of scores into the range of a score."""
    halves = [(after - before) / 2 for before, after in zip(one, other, strict=True)]
    low, high = interval(halves)
    return (2 * low, 2 * high), sign_flip_p(halves)


def _unpaired(one: Sequence[Fraction], other: Sequence[Fraction]) -> tuple[tuple[float, float], float]:
    """Welch's test, with pseudo-items at +1 and -1 in each run, as in a verdict's interval."""
    from scipy.special import stdtr, stdtrit

    runs = [[*map(float, scores), 1.0, -1.0] for scores in (one, other)]
    squares = [variance(run) / len(run) for run in runs]
    degrees = sum(squares) ** 2 / sum(
        each**2 / (len(run) - 1) for each, run in zip(squares, runs, strict=True)
    )
    centre, error = fmean(runs[1]) - fmean(runs[0]), math.sqrt(sum(squares))
    reach = float(stdtrit(degrees, 1 - ALPHA / 2)) * error
    # Pseudo-items pull a small run further to zero than a large one, which alone must not count as a change.
    gap = min(abs(centre), abs(mean(other) - mean(one)))
    return (max(centre - reach, -2.0), min(centre + reach, 2.0)), float(2 * stdtr(degrees, -gap / error))
