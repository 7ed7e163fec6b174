"""Store a value as JSON, and restore it in its own type. Restoring imports none of the agent's modules."""

import base64
import contextlib
import dataclasses
import datetime
import decimal
import json
import math
import pathlib
import re
import sys
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from halo_plugin.language.secrets import HIDDEN, is_secret_field
from halo_plugin.language.values import Traversal, fields_of, plain
from halo_plugin.tracking.forms import form_of, load_library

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
_UNRESTORABLE = re.compile(r'\{"\$halo": "other", "class": "[^":]*:([^"]*)"')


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


def untagged(text: str) -> Any:
    """Frozen `text` as plain data, without its types."""
    return json.loads(text, object_hook=lambda data: data.get("value") if _TAG in data else data)


def unrestorable(text: str) -> set[str]:
    """The names of the classes in frozen `text` whose objects come back as plain data."""
    return set(_UNRESTORABLE.findall(text))


class _Freezer(Traversal):
    max_depth = 40
    max_parts = 200_000

    def leaf(self, value: Any) -> Any:
        if self.parts_seen > self.max_parts:
            raise NotRecorded
        needs_tag = isinstance(value, Enum) or (isinstance(value, float) and not math.isfinite(value))
        # NumPy's floats and strings are Python's too, and print differently.
        return self.branch(value) if needs_tag or type(value).__module__ == "numpy" else value

    def branch(self, value: Any) -> Any:
        kind: Any = type(value)
        if isinstance(value, Enum):
            return {_TAG: "enum", "class": _name(kind), "value": self.walk(value.value)}
        if form := form_of(kind):
            try:
                parts = form.write(value)
            except Exception:
                return self._other(value)
            return {_TAG: "library", "class": _name(kind), "value": self.walk(parts)}
        if isinstance(value, list):
            return [self.walk(element) for element in value]
        if isinstance(value, Mapping):
            return self._mapping(value)
        if _is_record(kind):
            return self._record(value)
        for tag, collection in _COLLECTIONS.items():
            if isinstance(value, collection):
                return {_TAG: tag, "value": self.walk(list(value))}
        for tag, (scalar, write, _) in _SCALARS.items():
            if isinstance(value, scalar):
                return {_TAG: tag, "value": write(value), **self._zone(value)}
        return self._other(value)

    def past_limit(self, value: Any) -> Any:
        raise NotRecorded

    def _other(self, value: Any) -> Any:
        return {_TAG: "other", "class": _name(type(value)), "value": self.walk(plain(value))}

    def _zone(self, value: Any) -> dict[str, Any]:
        """A time's text has its offset, and not the name of its zone."""
        zone = getattr(value, "tzinfo", None)
        return {"zone": self.walk(zone)} if zone and form_of(zone.__class__) else {}

    def _record(self, value: Any) -> Any:
        kind: Any = type(value)
        fields = value._asdict() if issubclass(kind, tuple) else fields_of(value)
        fields.update(getattr(value, "__pydantic_extra__", None) or {})
        record = {_TAG: "record", "class": _name(kind), "value": self._mapping(fields)}
        if hasattr(kind, "model_construct"):
            record["given"] = sorted(value.__pydantic_fields_set__)
            private = (getattr(value, "__pydantic_private__", None) or {}).items()
            # Anything else that is private may be a client or a lock.
            if simple := {name: held for name, held in private if isinstance(held, str | int | float)}:
                record["private"] = self._mapping(simple)
        return record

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
        or hasattr(kind, "__fields_set__")  # A model of pydantic 1.
        or hasattr(kind, "__attrs_attrs__")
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
        scalar = _SCALARS[tag][2](data["value"])
        return _in_zone(scalar, data["zone"]) if "zone" in data else scalar
    if tag == "library":
        return _from_library(data["class"], value)
    if tag == "other":
        return value
    if tag not in ("enum", "record"):
        raise NotRecorded("The value was too large to record.")
    kind = _loaded_class(data["class"])
    if tag == "enum" and issubclass(kind, Enum):
        return kind(value)
    if not _is_record(kind):
        raise NotRecorded(f"{data['class']} is not a model, a dataclass or a named tuple.")
    return _record(kind, data)


def _in_zone(moment: Any, zone: Any) -> Any:
    return moment.astimezone(zone) if isinstance(moment, datetime.datetime) else moment.replace(tzinfo=zone)


def _from_library(name: str, parts: Any) -> Any:
    try:
        load_library(name.partition(":")[0])
        kind = _loaded_class(name)
        if form := form_of(kind):
            return form.read(kind, parts)
    except Exception as error:
        raise NotRecorded(f"A {name} cannot be restored: {error}") from None
    raise NotRecorded(f"HALO cannot restore a {name}.")


def _loaded_class(name: str) -> type:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found
    # A model that a function defined, or a generic one such as Page[Note], has no place in its module.
    waiting = [getattr(sys.modules.get("pydantic.main"), "BaseModel", type(None))]
    while waiting:
        if _name(kind := waiting.pop()) == name:
            return kind
        waiting += kind.__subclasses__()
    raise NotRecorded(f"The class {name} is not loaded.")


def _record(kind: Any, data: dict[str, Any]) -> Any:
    fields = data["value"]
    if issubclass(kind, tuple):
        return kind._make(fields.values())
    if hasattr(kind, "model_construct"):
        model = kind.model_construct(**fields)
        object.__setattr__(model, "__pydantic_fields_set__", set(data.get("given", fields)))
        for name, held in data.get("private", {}).items():
            model.__pydantic_private__[name] = held
        return model
    if hasattr(kind, "__fields_set__"):
        return kind.construct(**fields)
    record = object.__new__(kind)
    for name, held in fields.items():
        object.__setattr__(record, name, held)
    return record
