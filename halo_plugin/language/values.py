"""Read an agent's value as text, without running its code or using it up."""

import contextlib
import datetime
import enum
import json
import pathlib
import re
import uuid
from collections import UserDict, UserList, deque
from collections.abc import Iterator
from types import MappingProxyType, ModuleType
from typing import Any

from halo_plugin.language.secrets import is_secret_field

# Fields that say what a message or memory is, not what it holds. They are not emptied or searched for.
STRUCTURAL = frozenset(
    {"id", "type", "role", "key", "namespace", "tool_call_id", "status", "hash", "score"}
    | {"created_at", "updated_at", "user_id", "response_metadata", "usage_metadata"}
)
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s+|(?<=[。！？])")
_PRINTABLE = (datetime.date, datetime.time, pathlib.PurePath, uuid.UUID, enum.Enum)
_MAX_DEPTH = 12
_MAX_NODES = 20_000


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
    """`value` as JSON data of bounded size, less any field named like a secret."""
    return _Reader().read(value, ())


def text_of(value: Any) -> str:
    data = plain(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def sentences_of(value: Any) -> list[str]:
    """The lines and sentences that `value` holds, each once."""
    pieces = (piece.strip() for text in _texts(plain(value)) for piece in _SENTENCE_END.split(text))
    return list(dict.fromkeys(filter(None, pieces)))


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, list):
        for element in data:
            yield from _texts(element)
    elif isinstance(data, dict):
        yield from _texts([held for name, held in data.items() if name not in STRUCTURAL])


class _Reader:
    def __init__(self) -> None:
        self._nodes = 0

    def read(self, value: Any, parents: tuple[int, ...]) -> Any:
        self._nodes += 1
        if isinstance(value, _PRINTABLE):
            return str(value)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, bytes | bytearray):
            return {"type": "bytes", "size": len(value)}
        if id(value) in parents or len(parents) > _MAX_DEPTH or self._nodes > _MAX_NODES:
            return {"type": type(value).__name__}
        parents = (*parents, id(value))
        if isinstance(value, set | frozenset):
            return sorted((self.read(element, parents) for element in list(value)), key=repr)
        if isinstance(value, list | tuple | deque | UserList):
            return [self.read(element, parents) for element in list(value)[:_MAX_NODES]]
        if isinstance(value, dict | MappingProxyType | UserDict):
            fields = dict(value)
        else:
            opaque = callable(value) or isinstance(value, ModuleType | Iterator)
            fields = ({} if opaque else fields_of(value)) or {"type": type(value).__name__}
        return {
            str(name): self.read(held, parents)
            for name, held in fields.items()
            if not is_secret_field(name, held)
        }
