"""Which items an arm runs on.

An arm with `needs: history` is judged on the items that were written to need the history. On any other, a
tie would show nothing.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

from halo_cli.base.records import Arm, Item
from halo_cli.case.scripts import ends_in_job, script_if_any

NEEDS = "needs"
MEMORY, HISTORY, FEEDBACK, JOB = "memory", "history", "feedback", "job"


def needs_of(item: Item) -> set[str] | None:
    """Return the words in the item's field `needs`, or else those that the shape of its script suggests.

    Any other item gives None, and counts for every arm.
    """
    if given := item.fields.get(NEEDS):
        return set(words_of(given))
    script = script_if_any(item)
    if not script:
        return None
    may_need = {
        MEMORY: len(script) > 1,
        HISTORY: sum(isinstance(turn, str) for turn in script[-1]) > 1,
        FEEDBACK: bool(item.fields.get(FEEDBACK)),
        JOB: ends_in_job(item),
    }
    return {need for need, is_possible in may_need.items() if is_possible}


def words_of(needs: object) -> list[str]:
    """A table's cell holds a list as a text, so "Memory, job" and ["job", "memory"] give the same."""
    return sorted(set(re.findall(r"[\w-]+", str(needs).lower())))


def is_for(arm: Arm, item: Item) -> bool:
    needs = needs_of(item) if arm.needs else None
    return needs is None or not needs.isdisjoint(arm.needs)


def items_for(arm: Arm, items: Iterable[Item]) -> list[Item]:
    return [item for item in items if is_for(arm, item)]


def first_items_for(arm: Arm, items: Sequence[Item], wanted: int | None) -> list[Item]:
    """Take the arm's items from each of its needs in turn, so that `--items` leaves no need out."""
    by_need = [items_for(replace(arm, needs=(need,)), items) for need in arm.needs] or [list(items)]
    in_turn = {item.id: item for row in zip_longest(*by_need) for item in row if item}
    return list(in_turn.values())[:wanted]


def with_shared_needs(arms: Sequence[Arm], items: Sequence[Item]) -> tuple[Arm, ...]:
    """Give the same needs to arms whose needs choose the same items, so that they can be compared."""
    chosen = {arm: tuple(item.id for item in items_for(arm, items)) for arm in arms if arm.needs}
    shared: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for arm, ids in chosen.items():
        shared[ids].update(arm.needs)
    return tuple(replace(arm, needs=tuple(sorted(shared[chosen[arm]]))) if arm.needs else arm for arm in arms)
