"""How many items a question needs."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist

from halo_cli.judge.statistics import ALPHA, mean, t_quantile

_MOST_ITEMS = 100_000
# The margin, in standard errors, that gives a new run four chances in five.
_MARGIN = NormalDist().inv_cdf(0.8)


def fewest_items(arms: int) -> int:
    """Below this no result is significant, since the least p of n items is 2 / 2^n."""
    return math.ceil(math.log2(2 * max(arms, 1) / ALPHA))


def warn_if_too_few(items: int, arms: int) -> str | None:
    """A warning if no outcome of the run could be `matters`. `arms` counts the cut arms."""
    needed = fewest_items(arms)
    if items >= needed:
        return None
    subject = "one arm needs" if arms == 1 else f"{arms} arms need"
    return (
        f'With {items} item{"" if items == 1 else "s"} no result can reach "matters": '
        f"{subject} at least {needed} items. More samples do not make up for that."
    )


def items_to_settle(scores: Sequence[Fraction], *, arms: int, band: float) -> int | None:
    """About how many items in all would give a verdict, if new ones scored like these."""
    effect = abs(mean(scores))
    square = mean([score * score for score in scores])
    spread = math.sqrt(max(square - effect**2, 0.0))
    decided = sum(score != 0 for score in scores) / len(scores)
    threshold = NormalDist().inv_cdf(1 - ALPHA / 2 / arms)

    def settles(items: int) -> bool:
        luck = _MARGIN * spread / math.sqrt(items)
        significant = (effect - luck) * math.sqrt(items) >= threshold * math.sqrt(square)
        if significant and items * decided >= fewest_items(arms):
            return True
        padded = items + 2
        centre = effect * items / padded
        variance = (square * items + 2 - centre**2 * padded) / (padded - 1)
        return centre + luck + t_quantile(padded - 1) * math.sqrt(variance / padded) <= band

    more = range(len(scores) + 1, _MOST_ITEMS)
    first = bisect_left(more, True, key=settles)
    return _round_up(more[first]) if first < len(more) else None


def _round_up(items: int) -> int:
    """It is a rough figure, and should look like one."""
    step = 1 if items <= 20 else 5 if items <= 100 else 10 ** (len(str(items)) - 2)
    return math.ceil(items / step) * step
