"""Which trials a case has, and in which order they run."""

import itertools

from halo_cli.base.records import Arm, Trial
from halo_cli.case.model import BaseCase
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL

# Arms share replies. A block's originals go first, so that the other arms find those replies in the cache
# and no worker idles while another's call is in flight.
_BLOCK = 64


def all_arms(case: BaseCase) -> dict[str, Arm]:
    return {arm.name: arm for arm in (Arm(name=ORIGINAL), *case.arms, Arm(name=CONTROL))}


def plan_trials(case: BaseCase) -> list[Trial]:
    repeats = list(itertools.product(case.items, range(1, case.settings.samples + 1)))
    order = [ORIGINAL, CONTROL, *(arm.name for arm in case.arms)]
    return [
        Trial(arm, item.id, sample)
        for start in range(0, len(repeats), _BLOCK)
        for arm in order
        for item, sample in repeats[start : start + _BLOCK]
    ]


def first_trial(case: BaseCase) -> Trial:
    """The first item, uncut: the one trial that a check or a rehearsal runs."""
    return Trial(ORIGINAL, case.items[0].id, 1)
