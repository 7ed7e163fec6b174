"""A betting test, which stays valid however often one looks at it. `--stop-early` uses it.

Someone who bets on each next score being above `m` can expect to gain only if the true mean is above `m`. So
if it is not, the chance that their wealth ever grows twentyfold is at most 1 in 20.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from halo_cli.judge.statistics import ALPHA, mean

# The share of the wealth that is bet on each score, and the weight of that way of betting.
_BETS = {0.2: 0.1, 0.4: 0.15, 0.6: 0.15, 0.8: 0.2, 0.95: 0.2, 1.0: 0.2}
# More evidence than this changes nothing, and would in the end overflow.
_PLENTY = 1e100
_HALVINGS = 14


def evidence_above(scores: Sequence[float], m: float) -> Iterator[float]:
    """Yield the evidence that the mean exceeds `m`, after each score. Scores lie in [-1, 1]."""
    wealth = dict(_BETS)
    for score in scores:
        gain = (score - m) / (1 + m)
        wealth = {bet: min(held * (1 + bet * gain), _PLENTY) for bet, held in wealth.items()}
        yield sum(wealth.values())


def _shown_above(scores: Sequence[float], m: float, needed: float) -> bool:
    return any(evidence >= needed for evidence in evidence_above(scores, m))


def _both_ways(scores: Sequence[Fraction]) -> tuple[list[float], list[float]]:
    """The mean is below `m` if that of the negated scores is above `-m`."""
    return [float(score) for score in scores], [-float(score) for score in scores]


def _lower_bound(scores: Sequence[float]) -> float:
    """Return the highest mean that the scores refuse as too low. Each side has half of the error."""
    low, high = -1.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if _shown_above(scores, middle, 2 / ALPHA) else (low, middle)
    return low


class Betting:
    """Implements `Test`. The scores must come in the order in which their units were drawn."""

    def ps(self, arms: Sequence[Sequence[Fraction]]) -> list[float]:
        return [min(len(arms) / self._highest_evidence(scores), 1.0) for scores in arms]

    def _highest_evidence(self, scores: Sequence[Fraction]) -> float:
        above, below = (evidence_above(side, 0.0) for side in _both_ways(scores))
        return max([1.0, *((one + other) / 2 for one, other in zip(above, below, strict=True))])

    def interval(self, scores: Sequence[Fraction]) -> tuple[float, float]:
        if not scores:
            return -1.0, 1.0
        upwards, downwards = _both_ways(scores)
        # A bound stays once it is shown, so later scores could take their own mean outside it.
        return min(_lower_bound(upwards), mean(scores)), max(-_lower_bound(downwards), mean(scores))

    def exclude_zero(self, arms: Sequence[Sequence[Fraction]]) -> list[bool]:
        """This test's p holds for scores of any shape, so the interval needs no adjusting."""
        return [low > 0 or high < 0 for low, high in map(self.interval, arms)]

    def is_within(self, band: float, scores: Sequence[Fraction]) -> bool:
        is_shown = all(_shown_above(side, -band, 1 / ALPHA) for side in _both_ways(scores))
        return is_shown and abs(mean(scores)) <= band
