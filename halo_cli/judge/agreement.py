"""How far two judges agree."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from halo_cli.base.records import Trial
from halo_cli.judge.pairs import Result


class Agreement(NamedTuple):
    pairs: int
    same: int
    # Pairs in which each judge preferred another side. In the other disagreements, one of them tied.
    opposite: int
    # Cohen's. None where chance alone explains everything, as when both always give one answer.
    kappa: float | None


def agreement(one: Mapping[Trial, Result], other: Mapping[Trial, Result]) -> Agreement:
    """Over the pairs that both have."""
    both = [(one[trial], other[trial]) for trial in one.keys() & other.keys()]
    same = sum(first == second for first, second in both)
    firsts, seconds = (Counter(results[side] for results in both) for side in (0, 1))
    by_chance, whole = sum(firsts[result] * seconds[result] for result in firsts), len(both) ** 2
    return Agreement(
        pairs=len(both),
        same=same,
        opposite=sum(set(results) == {"original", "cut"} for results in both),
        kappa=(same * len(both) - by_chance) / (whole - by_chance) if by_chance < whole else None,
    )
