"""Read an agent's value as data or text, without running its code or consuming it."""

import contextlib
import datetime
import enum
import json
import operator
import pathlib
import re
import uuid
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType, ModuleType
from typing import Any

from halo_plugin.language.rebuild import like, with_fields
from halo_plugin.language.secrets import is_secret_field
from halo_plugin.language.traversal import Traversal

# Fields that say what a message or memory is, not what it holds. They are not emptied or searched for.
STRUCTURAL = frozenset(
    {"id", "type", "role", "key", "namespace", "tool_call_id", "status", "hash", "score"}
    | {"created_at", "updated_at", "user_id", "response_metadata", "usage_metadata"}
)
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s+|(?<=[。！？])")
_PRINTABLE = (datetime.date, datetime.time, pathlib.PurePath, uuid.UUID, enum.Enum)
COLLECTIONS = (list, tuple, set, frozenset, deque)


def fields_of(value: Any) -> dict[str, Any]:
    """An object's public stored attributes. Properties are not run."""
    stored: dict[str, Any] = {}
    with contextlib.suppress(AttributeError, TypeError):
        stored.update(object.__getattribute__(value, "__dict__"))
    for kind in type(value).__mro__:
        for name in vars(kind).get("__slots__", ()):
            with contextlib.suppress(AttributeError):
                stored[name] = object.__getattribute__(value, name)
    return {name: held for name, held in stored.items() if not name.startswith("_")}


def plain(value: Any) -> Any:
    """`value` as JSON data of bounded size, without the fields that are named like secrets."""
    return _Plain().walk(value)


def text_of(value: Any) -> str:
    data = plain(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def texts_of(value: Any) -> list[str]:
    """The strings that `value` holds, without blank ones, secrets and structural fields."""
    if isinstance(value, str):
        return [value] if value.strip() else []
    collector = _TextCollector()
    collector.found = []
    collector.walk(value)
    return collector.found


def sentences_of(value: Any) -> list[str]:
    """The lines and sentences that `value` holds, each once."""
    pieces = (piece.strip() for text in texts_of(plain(value)) for piece in _SENTENCE_END.split(text))
    return list(dict.fromkeys(filter(None, pieces)))


def map_texts(value: Any, change: Callable[[str], str], *, skip: frozenset[str] = frozenset()) -> Any:
    """A copy of `value` with `change` applied to each string, except in the fields named in `skip`.

    Parts that do not change are shared with `value`. Raises ValueError rather than leave a part unchanged.
    """
    return _TextMapper(change, skip).walk(value)


class _Plain(Traversal):
    leaves = (*Traversal.leaves, bytes, bytearray, *_PRINTABLE)
    max_depth = 12
    max_parts: int = 20_000

    def leaf(self, value: Any) -> Any:
        if isinstance(value, bytes | bytearray):
            return {"type": "bytes", "size": len(value)}
        return str(value) if isinstance(value, _PRINTABLE) else value

    def branch(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(map(self.walk, list(value)), key=repr)
        if isinstance(value, list | tuple | deque | UserList):
            return [self.walk(element) for element in list(value)[: self.max_parts]]
        if isinstance(value, dict | MappingProxyType | UserDict):
            fields = dict(value)
        elif callable(value) or isinstance(value, ModuleType | Iterator):
            return self.past_limit(value)
        else:
            fields = fields_of(value) or self.past_limit(value)
        return {
            str(name): self.walk(held) for name, held in fields.items() if not is_secret_field(name, held)
        }

    def past_limit(self, value: Any) -> Any:
        return {"type": type(value).__name__}


class _TextCollector(Traversal):
    max_depth = 16
    found: list[str]

    def leaf(self, value: Any) -> None:
        if isinstance(value, str) and value.strip():
            self.found.append(value)

    def branch(self, value: Any) -> None:
        if type(value) is not list and type(value) is not dict:
            value = plain(value)
        # Lists and dictionaries are copied first, since another thread may change them.
        if isinstance(value, list):
            for element in value.copy():
                self.walk(element)
        elif isinstance(value, dict):
            for name, held in list(value.items()):
                if name not in STRUCTURAL and not is_secret_field(name, held):
                    self.walk(held)
        else:
            self.leaf(value)


class _TextMapper(Traversal):
    max_depth = 200

    def __init__(self, change: Callable[[str], str], skip: frozenset[str]) -> None:
        super().__init__()
        self._change, self._skip = change, skip

    def leaf(self, value: Any) -> Any:
        if isinstance(value, str) and (changed := self._change(value)) != value:
            return changed
        return value

    def branch(self, value: Any) -> Any:
        if isinstance(value, COLLECTIONS):
            elements = [self.walk(element) for element in value]
            return value if all(map(operator.is_, elements, value)) else like(value, elements)
        if callable(value) or isinstance(value, ModuleType | enum.Enum):
            return value
        fields = value if isinstance(value, Mapping) else fields_of(value)
        changed = {}
        for name, held in list(fields.items()):
            if name not in self._skip and (new := self.walk(held)) is not held:
                changed[name] = new
        return with_fields(value, changed) if changed else value

    def past_limit(self, value: Any) -> Any:
        raise ValueError(
            f"this {type(value).__name__} holds itself, or is nested over {self.max_depth} levels deep."
            " Give the site a `value:` that names only the part with the text."
        )
