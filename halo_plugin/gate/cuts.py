"""The cuts of one trial."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from halo_plugin.language.selectors import Selector
from halo_plugin.language.sites import Site
from halo_plugin.language.withholding import empty


class Cuts:
    def __init__(self, selectors: Sequence[Selector], item: Mapping[str, Any]) -> None:
        self.selectors = selectors
        self.item = item
        self._remembered: dict[str, list[Any]] = {}

    def matching(self, site: Site, occurrence: int) -> list[str]:
        return [
            str(selector)
            for selector in self.selectors
            if selector.matches(site=site.name, channel=site.channel, step=site.step, occurrence=occurrence)
        ]

    def withhold(self, site: Site, parts: list[Any]) -> list[Any]:
        """What to hand on in place of `parts`."""
        how = site.withhold.how
        if how not in ("previous", "first"):
            return [site.withhold.apply(part, self.item) for part in parts]
        if how == "first" and site.name not in self._remembered:
            return parts
        earlier = _snapshot(self._remembered.get(site.name, []))[: len(parts)]
        return earlier + [empty(part) for part in parts[len(earlier) :]]

    def remember(self, site: Site, parts: list[Any]) -> None:
        """Keep the value for a later `previous` or `first` cut. Uncut crossings count too."""
        how = site.withhold.how
        if how == "previous" or (how == "first" and site.name not in self._remembered):
            self._remembered[site.name] = _snapshot(parts)


def _snapshot(parts: list[Any]) -> list[Any]:
    """Copy the values, since the agent may go on to change them in place."""
    try:
        return copy.deepcopy(parts)
    except (TypeError, copy.Error):
        return list(parts)
