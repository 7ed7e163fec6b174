"""`withhold: other`: keep what crosses in an original, and hand it on in another item's trial."""

import itertools
from collections.abc import Iterator
from typing import Any

from halo_plugin.language.values import STRUCTURAL, plain
from halo_plugin.tracking.recording import NotRecorded, freeze, revive, unrestorable

# For each site, the frozen parts of its crossings. The inner keys are occurrences, as text for JSON.
Values = dict[str, dict[str, str]]


class TooEarly(Exception):
    """The trial needs another item's value, and was started before the originals had run."""


class Placebo:
    """Implements `OtherValues` for one trial. `offered` is None if the originals have yet to run."""

    def __init__(self, offered: Values | None, *, is_original: bool) -> None:
        self._offered = offered
        self._is_original = is_original
        self.kept: Values = {}

    def keep(self, site: str, occurrence: int, parts: list[Any]) -> None:
        if any(isinstance(part, Iterator) for part in parts):
            # Reading it here would take its elements from the agent.
            raise NotRecorded("`withhold: other` cannot keep an iterator. Put the site on a list.")
        if self._is_original and not is_blank(plain(parts)):
            kept, text = self.kept.setdefault(site, {}), freeze(parts)
            if kept.get(str(occurrence - 1)) != text:
                kept[str(occurrence)] = text

    def substitute(self, site: str, occurrence: int, parts: list[Any]) -> list[Any]:
        """The other item's value at this crossing, or at the nearest one before it that had a value."""
        if is_blank(plain(parts)):
            return parts  # Text where there was none would change the prompt's shape.
        if self._offered is None:
            raise TooEarly
        values = self._offered.get(site)
        if not values:
            return parts  # The audit finds that nothing was withheld.
        numbers = sorted(map(int, values))
        text = values[str(max((n for n in numbers if n <= occurrence), default=numbers[0]))]
        if classes := unrestorable(text):
            raise NotRecorded(
                f"`withhold: other` cannot carry a {min(classes)} from one trial to another. "
                "Give the site a `value:` that names the part with the text."
            )
        return list(itertools.islice(itertools.cycle(revive(text)), len(parts)))


def is_blank(data: Any) -> bool:
    if isinstance(data, dict):
        data = [held for name, held in data.items() if name not in STRUCTURAL]
    return all(map(is_blank, data)) if isinstance(data, list) else data in (None, "")
