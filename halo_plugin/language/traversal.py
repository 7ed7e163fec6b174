"""Walk through a value that may be huge, deeply nested or circular."""

import math
from typing import Any


class Traversal:
    """One walk through one value. A subclass says what becomes of each part, and sets the limits."""

    # The types that hold no other values.
    leaves: tuple[type, ...] = (str, int, float, type(None))
    max_depth: int
    max_parts: float = math.inf

    def __init__(self) -> None:
        self.parts_seen = 0
        self._ancestors: list[int] = []

    def walk(self, value: Any) -> Any:
        self.parts_seen += 1
        if isinstance(value, self.leaves):
            return self.leaf(value)
        ancestors = self._ancestors
        if id(value) in ancestors or len(ancestors) > self.max_depth or self.parts_seen > self.max_parts:
            return self.past_limit(value)
        ancestors.append(id(value))
        result = self.branch(value)
        ancestors.pop()
        return result

    def leaf(self, value: Any) -> Any:
        return value

    def branch(self, value: Any) -> Any:
        """The result for a value that is no leaf. It calls `walk` for each part."""
        raise NotImplementedError

    def past_limit(self, value: Any) -> Any:
        """The result for a value that holds itself, or lies beyond a limit."""
        return None
