"""Let what a function writes to a withheld argument reach the agent's own object.

Without this, cutting `args.self.history` would also lose `self.history.append(reply)`: more than was asked.
"""

from collections import deque
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from halo_plugin.language.values import fields_of

_ABSENT = object()
_MAX_DEPTH = 12


def carry_back(pairs: list[tuple[Any, Any]]) -> Callable[[], None]:
    """Watch pairs of a real value and its withheld copy. Call the result after the function has run."""
    watched: dict[int, _WatchedCopy] = {}

    def watch(real: Any, handed: Any, depth: int) -> None:
        if real is handed or id(handed) in watched or depth > _MAX_DEPTH or not _alike(real, handed):
            return
        watched[id(handed)] = found = _WatchedCopy(real, handed)
        for inner in found.parts():
            watch(*inner, depth + 1)

    for pair in pairs:
        watch(*pair, 0)

    def carry() -> None:
        for copy in reversed(watched.values()):
            copy.carry()

    return carry


class _WatchedCopy:
    def __init__(self, real: Any, handed: Any) -> None:
        self._real, self._handed = real, handed
        self._before = _content(handed)

    def parts(self) -> list[tuple[Any, Any]]:
        """The real values inside, each with its withheld copy."""
        real, before = _content(self._real), self._before
        if isinstance(before, dict):
            return [(real[name], held) for name, held in before.items() if name in real]
        return list(zip(real, before, strict=True)) if len(real) == len(before) else []

    def carry(self) -> None:
        before, self._before = self._before, _content(self._handed)
        _merge(self._real, before, self._before)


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
