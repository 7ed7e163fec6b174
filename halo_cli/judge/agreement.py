"""How far two judges agree."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from halo_cli.base.records import Trial
from halo_cli.judge.pairs import Result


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
