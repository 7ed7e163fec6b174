"""Store a value as JSON, and restore it in its own type. Restoring imports no module."""

import base64
import contextlib
import dataclasses
import datetime
import decimal
import json
import math
import pathlib
import sys
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from halo_plugin.language.secrets import HIDDEN, is_secret_field
from halo_plugin.language.values import Traversal, fields_of, plain

_TAG = "$halo"
_MAX_LENGTH = 2_000_000
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}
# For each tag: its type, how to write it and how to read it. A subclass comes before its base.
_SCALARS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, str, float),
    "bytes": (bytes, lambda data: base64.b64encode(data).decode(), base64.b64decode),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "path": (pathlib.PurePath, str, pathlib.Path),
}
# LangGraph's records that are neither models nor dataclasses.
_PLAIN_RECORDS = {"Item", "SearchItem", "Send"}


class NotRecorded(LookupError):
    """The value was too large to keep, or its class is not loaded in this process."""


def freeze(value: Any) -> str:
    """`value` as JSON for `revive`. Secrets are hidden, and an object of no known form becomes plain data."""
    with contextlib.suppress(NotRecorded):
        text = json.dumps(_Freezer().walk(value))
        if len(text) <= _MAX_LENGTH:
            return text
    return json.dumps({_TAG: "too large"})


def revive(text: str) -> Any:
    """The value that `freeze` stored. Raises NotRecorded."""
    return json.loads(text, object_hook=_revived)


class _Freezer(Traversal):
    max_depth = 40
    max_parts = 200_000

    def leaf(self, value: Any) -> Any:
        if self.parts_seen > self.max_parts:
            raise NotRecorded
        needs_tag = isinstance(value, Enum) or (isinstance(value, float) and not math.isfinite(value))
        return self.branch(value) if needs_tag else value

    def branch(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, Enum):
            return {_TAG: "enum", "class": _name(kind), "value": self.walk(value.value)}
        if isinstance(value, list):
            return [self.walk(element) for element in value]
        if isinstance(value, Mapping):
            return self._mapping(value)
        if _is_record(kind):
            fields = value._asdict() if issubclass(kind, tuple) else fields_of(value)
            fields.update(getattr(value, "__pydantic_extra__", None) or {})
            return {_TAG: "record", "class": _name(kind), "value": self._mapping(fields)}
        for tag, collection in _COLLECTIONS.items():
            if isinstance(value, collection):
                return {_TAG: tag, "value": self.walk(list(value))}
        for tag, (scalar, write, _) in _SCALARS.items():
            if isinstance(value, scalar):
                return {_TAG: tag, "value": write(value)}
        return {_TAG: "other", "class": _name(kind), "value": self.walk(plain(value))}

    def past_limit(self, value: Any) -> Any:
        raise NotRecorded

    def _mapping(self, mapping: Mapping[Any, Any]) -> Any:
        kept = {key: HIDDEN if is_secret_field(key, held) else held for key, held in mapping.items()}
        if _TAG not in kept and all(type(key) is str for key in kept):
            return {key: self.walk(held) for key, held in kept.items()}
        return {_TAG: "dict", "value": [self.walk(list(pair)) for pair in kept.items()]}


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _is_record(kind: type) -> bool:
    return (
        hasattr(kind, "__pydantic_fields_set__")
        or dataclasses.is_dataclass(kind)
        or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
        or (kind.__module__.startswith("langgraph.") and kind.__name__ in _PLAIN_RECORDS)
    )


def _revived(data: dict[str, Any]) -> Any:
    tag, value = data.get(_TAG), data.get("value")
    if tag is None:
        return data
    if tag in _COLLECTIONS or tag == "dict":
        return _COLLECTIONS.get(tag, dict)(value)
    if tag in _SCALARS:
        return _SCALARS[tag][2](data["value"])
    if tag == "other":
        return value
    if tag not in ("enum", "record"):
        raise NotRecorded("The value was too large to record.")
    kind = _loaded_class(data["class"])
    if tag == "enum" and issubclass(kind, Enum):
        return kind(value)
    if not _is_record(kind):
        raise NotRecorded(f"{data['class']} is not a model, a dataclass or a named tuple.")
    return _record(kind, data["value"])


def _loaded_class(name: str) -> type:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if not isinstance(found, type):
        raise NotRecorded(f"The class {name} is not loaded.")
    return found


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return kind._make(fields.values())
    if hasattr(kind, "model_construct"):
        return kind.model_construct(**fields)
    record = object.__new__(kind)
    for name, held in fields.items():
        object.__setattr__(record, name, held)
    return record
