"""Let what a function writes to a withheld argument reach the agent's own object.

Without this, cutting `args.self.history` would also lose `self.history.append(reply)`: more than was asked.
"""

from collections import deque
from collections.abc import Mapping, MutableMapping
from typing import Any

from halo_plugin.language.values import fields_of

_ABSENT = object()
_MAX_DEPTH = 12


class WithheldArguments:
    """Watches pairs of a real value and its withheld copy, and such pairs inside them."""

    def __init__(self, pairs: list[tuple[Any, Any]]) -> None:
        # By the id of each copy: its pair, and what the copy held when it was last looked at.
        self._pairs: dict[int, tuple[Any, Any]] = {}
        self._seen: dict[int, Any] = {}
        for real, handed in pairs:
            self._watch(real, handed, 0)

    def carry_back(self) -> None:
        """Call this after the function has run."""
        for real, handed in reversed(self._pairs.values()):
            before, after = self._seen[id(handed)], _content(handed)
            self._seen[id(handed)] = after
            _merge(real, before, after)

    def _watch(self, real: Any, handed: Any, depth: int) -> None:
        if real is handed or id(handed) in self._pairs or depth > _MAX_DEPTH or not _alike(real, handed):
            return
        own, seen = _content(real), _content(handed)
        self._pairs[id(handed)] = (real, handed)
        self._seen[id(handed)] = seen
        if isinstance(seen, dict):
            for name, held in seen.items():
                if name in own:
                    self._watch(own[name], held, depth + 1)
        elif len(own) == len(seen):
            for element, held in zip(own, seen, strict=True):
                self._watch(element, held, depth + 1)


def _merge(real: Any, before: Any, after: Any) -> None:
    """Give `real` what its withheld copy gained between `before` and `after`."""
    if isinstance(real, list | deque):
        real.extend(_added(before, after))
    elif isinstance(real, set):
        real.update(_added(before, after))
    elif isinstance(after, dict):
        for name, held in after.items():
            if held is not before.get(name, _ABSENT):
                _assign(real, name, before.get(name, _ABSENT), held)


def _assign(real: Any, name: Any, seen: Any, held: Any) -> None:
    """Carry back one field, where the function found `seen` and left `held`."""
    own = _content(real).get(name, _ABSENT)
    if own is not seen:
        # The function never saw the real value, so it cannot have meant to drop what that holds.
        if isinstance(own, list | deque | set | dict) and _alike(own, held):
            before = seen if _alike(own, seen) else type(own)()
            _merge(own, _content(before), _content(held))
            return
        if isinstance(held, str) and isinstance(seen, str) and held == seen:
            return
    if isinstance(real, MutableMapping):
        real[name] = held
    elif not isinstance(real, Mapping):
        object.__setattr__(real, name, held)


def _added(before: list[Any], after: list[Any]) -> list[Any]:
    known = list(map(id, before))
    if list(map(id, after[: len(before)])) == known:
        return after[len(before) :]
    old = set(known)
    return [element for element in after if id(element) not in old]


def _alike(real: Any, handed: Any) -> bool:
    return type(real) is type(handed) or (isinstance(real, Mapping) and isinstance(handed, Mapping))


def _content(value: Any) -> Any:
    """A list of the elements, or a dict of the keys or attributes."""
    if isinstance(value, list | deque | set | tuple):
        return list(value)
    return dict(value) if isinstance(value, Mapping) else fields_of(value) | getattr(value, "__dict__", {})
