"""Tell what is particular to an item from what all items share, by counting the items that have it."""

import calendar
from collections import Counter
from collections.abc import Iterable, Mapping

from halo_plugin.text import Text

_CALENDAR = (*calendar.day_name, *calendar.day_abbr, *calendar.month_name, *calendar.month_abbr)
_DATE_WORDS = frozenset(word.lower() for word in _CALENDAR)


def terms_of(texts: Iterable[str]) -> set[str]:
    """The words of the texts. A number says little alone, so "Locker 3" gives {"locker", "locker 3"}."""
    terms = set()
    for line in {line for text in texts for line in text.splitlines()}:
        previous = ""
        for word in Text(line).words:
            terms.add(f"{previous} {word}" if word.isdigit() else word)
            previous = word
    return terms


def may_be_a_clock_reading(term: str) -> bool:
    return term[-1].isdigit() or term in _DATE_WORDS


def shared_by_most(by_item: Mapping[str, set[str]]) -> set[str]:
    """What at least four in five of the items have. With one item, that is everything."""
    counts = Counter(value for values in by_item.values() for value in values)
    return {value for value, items in counts.items() if items * 5 >= len(by_item) * 4}
