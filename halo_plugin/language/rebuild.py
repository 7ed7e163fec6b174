"""Changed copies of an agent's values, in their own types. The originals stay whole."""

import copy
from collections import deque
from collections.abc import Mapping
from typing import Any


def like(sequence: Any, elements: list[Any]) -> Any:
    """`elements` in the type of `sequence`."""
    if isinstance(sequence, deque):
        return deque(elements, sequence.maxlen)
    return getattr(type(sequence), "_make", type(sequence))(elements)


def with_fields(value: Any, fields: dict[Any, Any]) -> Any:
    """A shallow copy of a mapping or object with some fields set, even if it is frozen."""
    if isinstance(value, tuple):
        return value._replace(**fields)  # type: ignore[attr-defined]
    if isinstance(value, Mapping):
        mapping = copy.copy(value) if isinstance(value, dict) else dict(value)
        mapping.update(fields)
        return mapping
    changed = copy.copy(value)
    for name, held in fields.items():
        object.__setattr__(changed, name, held)
    return changed
