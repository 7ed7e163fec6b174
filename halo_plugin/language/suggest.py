"""The part of an error message that names the nearest right word."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 20


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.6)
    return by_lower[close[0]] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Sentences such as `Did you mean "notes"? It has: query, notes.`"""
    names = list(dict.fromkeys(known))
    if not names:
        return "It has none."
    meant = nearest(word, names)
    listed = ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
    return (f'Did you mean "{meant}"? ' if meant is not None else "") + f"It has: {listed}."
