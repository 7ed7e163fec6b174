"""How many items a question needs."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist

from halo_cli.base.records import Item
from halo_cli.base.wording import count
from halo_cli.case.units import units_of
from halo_cli.judge.statistics import ALPHA, approximate_t_quantile, mean

_MOST_ITEMS = 100_000
# The margin, in standard errors, that gives a new run a power of 80%.
_POWER_MARGIN = NormalDist().inv_cdf(0.8)


def fewest_items(arms: int) -> int:
    """Return the fewest items that can give a significant result. The least p of n items is 2 / 2^n."""
    return math.ceil(math.log2(2 * max(arms, 1) / ALPHA))


def warn_if_too_few(items: Sequence[Item], group: str | None, arms: int) -> str | None:
    """Return a warning if no outcome of the run could be `matters`. `arms` counts the cut arms."""
    needed, units = fewest_items(arms), units_of(items, group)
    if len(units) >= needed:
        return None
    subject = "one arm needs" if arms == 1 else f"{arms} arms need"
    if units.joined_by == "session":
        return (
            "The turns of one session count as one unit, since they share what was said in it. With "
            f'{count(len(units), "session")} no result can reach "matters": {subject} at least {needed}. '
            f"Run more items, or record {needed - len(units)} more sessions and make the case again."
        )
    if len(units) < len(items):
        return (
            f"Items that are equal apart from ids and times, or in one `group`, count as one unit. With "
            f'{count(len(units), "unit")} no result can reach "matters": {subject} at least {needed}.'
        )
    return (
        f'With {count(len(items), "item")} no result can reach "matters": '
        f"{subject} at least {needed} items. More samples do not make up for that."
    )


def items_to_settle(scores: Sequence[Fraction], *, arms: int, band: float) -> int | None:
    """Estimate how many items in all would give a verdict, if new ones scored like these."""
    effect = abs(mean(scores))
    mean_square = mean([score * score for score in scores])
    spread = math.sqrt(max(mean_square - effect**2, 0.0))
    decided = sum(score != 0 for score in scores) / len(scores)
    threshold = NormalDist().inv_cdf(1 - ALPHA / 2 / arms)

    def settles(items: int) -> bool:
        margin = _POWER_MARGIN * spread / math.sqrt(items)
        significant = (effect - margin) * math.sqrt(items) >= threshold * math.sqrt(mean_square)
        padded = items + 2
        centre = effect * items / padded
        variance = (mean_square * items + 2 - centre**2 * padded) / (padded - 1)
        reach = margin + approximate_t_quantile(padded - 1) * math.sqrt(variance / padded)
        # The interval, with its two pseudo-items, must exclude zero or else lie within the band.
        if significant and items * decided >= fewest_items(arms) and centre > reach:
            return True
        return centre + reach <= band

    candidates = range(len(scores) + 1, _MOST_ITEMS)
    first = bisect_left(candidates, True, key=settles)
    if first == len(candidates):
        return None
    # The estimate is rounded up, so that it does not look more precise than it is.
    needed = candidates[first]
    step = 5 if needed <= 100 else 10 ** (len(str(needed)) - 2)
    return needed if needed <= 20 else math.ceil(needed / step) * step
