"""Put a placeholder in the place of each secret, in data and in text."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from halo_plugin.language.secrets.held import find_values, held_secrets
from halo_plugin.language.secrets.names import is_secret_field, is_secret_name
from halo_plugin.language.secrets.notations import CLUES, find_by_name, is_secret_option
from halo_plugin.language.secrets.shapes import HIDDEN, find_by_shape, has_known_shape, looks_random

# A pair such as {"name": "Authorization", "value": ...} has its name in one of these fields.
_NAMING_FIELDS = ("name", "key", "header", "Name", "Key")
_VALUE_FIELDS = ("value", "Value")
_HIDDEN_FIELD = re.compile(rf"""(?<![\w.-])([\w.-]{{1,80}})[\\"':=, ]{{1,40}}{re.escape(HIDDEN)}""")
_MAX_DEPTH = 100
# It is never stored, so a tag confirms no guess at a password.
_TAG_KEY = os.urandom(16)


def without_secrets(data: Any) -> Any:
    """A copy of a text or of JSON-like data with each secret hidden.

    `["user: ada, password: sesame"]` gives `["user: ada, password: [secret hidden by HALO]"]`.
    """
    return SecretFilter().hide(data)


def hidden_fields(text: str) -> set[str]:
    """The names of the fields whose values were hidden in `text`."""
    return set(_HIDDEN_FIELD.findall(text)) if HIDDEN in text else set()


class SecretFilter:
    """Hides secrets, and also the `values` wherever they occur.

    With `tagged`, a placeholder ends in a tag that is the same for equal secrets, within this process.
    """

    def __init__(self, values: Iterable[str] = (), *, tagged: bool = False) -> None:
        self._values = held_secrets().union(values)
        self._tagged = tagged
        # The secrets that it has hidden so far.
        self.found: set[str] = set()
        # Each prompt of a trial repeats the earlier messages.
        self._cleaned_texts: dict[str, str] = {}

    def may_change(self, text: str) -> bool:
        """A quick test, which spares most texts a closer look. Data may be given as JSON."""
        # Nearly every model call has input_tokens and output_tokens.
        lower = text.lower().replace("put_tokens", " ")
        if any(map(lower.__contains__, CLUES)):
            return True
        return has_known_shape(text) or any(map(text.__contains__, self._values))

    def hide(self, data: Any, depth: int = 0) -> Any:
        if isinstance(data, str):
            if data not in self._cleaned_texts:
                self._cleaned_texts[data] = self._in_text(data, depth) if self.may_change(data) else data
            return self._cleaned_texts[data]
        if depth > _MAX_DEPTH:
            return HIDDEN
        if isinstance(data, list | tuple):
            return self._in_list(data, depth)
        if isinstance(data, Mapping):
            return self._in_mapping(data, depth)
        return data

    def _in_list(self, elements: list[Any] | tuple[Any, ...], depth: int) -> list[Any]:
        cleaned = []
        for place, element in enumerate(elements):
            if place and _is_value_of(elements[place - 1], element, is_pair=len(elements) == 2):
                cleaned.append(self._placeholder(element))
            else:
                cleaned.append(self.hide(element, depth + 1))
        return cleaned

    def _in_mapping(self, fields: Mapping[Any, Any], depth: int) -> dict[Any, Any]:
        cleaned: dict[Any, Any] = {}
        for name, value in fields.items():
            if name == "properties" and fields.get("type") == "object" and isinstance(value, Mapping):
                # A JSON schema names fields, and holds no values under those names.
                cleaned[name] = {field: self.hide(schema, depth + 1) for field, schema in value.items()}
            elif is_secret_field(name, value) or _is_value_of_secret_pair(fields, name):
                cleaned[name] = self._placeholder(value)
            else:
                cleaned[self.hide(name) if isinstance(name, str) else name] = self.hide(value, depth + 1)
        return cleaned

    def _in_text(self, text: str, depth: int) -> str:
        try:
            data = json.loads(text)
        except (ValueError, RecursionError):
            data = None
        if not isinstance(data, dict | list | str):
            return self._in_plain_text(text)
        cleaned = self.hide(data, depth + 1)
        return text if cleaned == data else json.dumps(cleaned, ensure_ascii=False)

    def _in_plain_text(self, text: str) -> str:
        ranges = [*find_values(text, self._values), *find_by_shape(text), *find_by_name(text)]
        pieces = []
        copied = 0
        # Of ranges that start together, the longest comes first.
        for start, end in sorted(ranges, key=lambda found: (found[0], -found[1])):
            if text.startswith(HIDDEN, start):
                continue
            if start >= copied:
                pieces += [text[copied:start], self._placeholder(text[start:end])]
            copied = max(copied, end)
        return "".join([*pieces, text[copied:]])

    def _placeholder(self, secret: Any) -> str:
        text = secret if isinstance(secret, str) else repr(secret)
        self.found.add(text)
        if not self._tagged:
            return HIDDEN
        tag = hashlib.blake2b(text.encode(errors="replace"), digest_size=4, key=_TAG_KEY)
        return HIDDEN + tag.hexdigest()


def _is_value_of(previous: object, element: object, *, is_pair: bool) -> bool:
    """True for the last element of `["run", "--api-key", "sesame"]` and of `["x-api-key", "k3y4ab"]`."""
    if not (isinstance(previous, str) and isinstance(element, str)) or element.startswith(HIDDEN):
        return False
    if is_secret_option(previous):
        return element[:1] not in ("", "-")
    is_name = is_pair and len(previous) < 80 and " " not in previous and is_secret_name(previous)
    return is_name and looks_random(element.rpartition(" ")[2]) and not is_secret_name(element)


def _is_value_of_secret_pair(pair: Mapping[Any, Any], field: object) -> bool:
    """Only text counts, since a store's item has a `key` and a `value` too, and holds whole records."""
    if field not in _VALUE_FIELDS or not isinstance(pair[field], str):
        return False
    names = (pair.get(naming) for naming in _NAMING_FIELDS)
    return any(isinstance(name, str) and is_secret_field(name, pair[field]) for name in names)
