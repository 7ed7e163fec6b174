"""Whether the units that are left are likely to settle a question. If not, `--stop-early` gives it up.

Giving up never makes a finding, so it adds no false ones. It costs some true ones: see docs/figures.md.
"""

import random
from collections.abc import Callable, Sequence
from fractions import Fraction

from halo_cli.judge.betting import Betting
from halo_cli.judge.statistics import ALPHA

# Fewer units than this say too little about the rest.
_FEWEST_UNITS = 12
# With more units than this to come, the forecast is slow, and they nearly always settle the question.
_MOST_UNITS_LEFT = 1000
_FORECASTS = 100
# A question is worth the units that are left if they settle it in this many forecasts.
_ENOUGH_FORECASTS = 25


def may_get_a_verdict(scores: Sequence[Fraction], units_left: int, *, arms: int, band: float) -> bool:
    """Whether an arm is likely enough to end as `matters`, `harms` or `negligible`."""
    test = Betting()

    def has_verdict(finished: Sequence[Fraction]) -> bool:
        return test.ps([finished])[0] * arms <= ALPHA or test.is_within(band, finished)

    return _is_likely_enough(has_verdict, scores, units_left)


def may_show_a_gain(scores: Sequence[Fraction], units_left: int, *, tests: int) -> bool:
    """Whether the mean is likely enough to be shown above zero. `tests` counts those that share the error."""
    test = Betting()

    def shows_gain(finished: Sequence[Fraction]) -> bool:
        return test.ps([finished])[0] * tests <= ALPHA and sum(finished) > 0

    return _is_likely_enough(shows_gain, scores, units_left)


def _is_likely_enough(
    settles: Callable[[Sequence[Fraction]], bool], scores: Sequence[Fraction], units_left: int
) -> bool:
    if len(scores) < _FEWEST_UNITS or units_left > _MOST_UNITS_LEFT:
        return True
    # A fixed seed, so that the same scores always give the same answer.
    luck = random.Random(0)
    settled = 0
    for _ in range(_FORECASTS):
        settled += settles(_forecast(scores, units_left, luck))
        if settled >= _ENOUGH_FORECASTS:
            return True
    return False


def _forecast(scores: Sequence[Fraction], units_left: int, luck: random.Random) -> list[Fraction]:
    """Finish the run with scores like those so far.

    Each drawn score can be drawn again (a Polya urn), which allows for the first scores being untypical.
    """
    finished = list(scores)
    for _ in range(units_left):
        finished.append(luck.choice(finished))
    return finished
