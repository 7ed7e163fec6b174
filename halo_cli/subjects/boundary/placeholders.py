"""Placeholders in a case's requests, and paths into a product's answers."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from halo_cli.case.document import texts_in
from halo_plugin.language.suggest import suggest

_NAME = r"[A-Za-z_][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


def placeholders(template: Any) -> set[str]:
    return {name for _, text in texts_in(template) for _, name in _PLACEHOLDER.findall(text) if name}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def fill_text(text: str, values: Mapping[str, Any], encode: Callable[[str], str] = str) -> str:
    """In one pass, so that a value which looks like a placeholder stays as it is."""
    return _PLACEHOLDER.sub(lambda found: found[1] or encode(as_text(values[found[2]])), text)


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A placeholder that stands alone keeps its value's type, and takes its key along if that is None."""
    if isinstance(template, list):
        return [fill(part, values) for part in template]
    if isinstance(template, dict):
        filled = {key: fill(part, values) for key, part in template.items()}
        return {key: value for key, value in filled.items() if value is not None or template[key] is None}
    if not isinstance(template, str):
        return template
    alone = _PLACEHOLDER.fullmatch(template)
    return values[alone[2]] if alone and alone[2] else fill_text(template, values)


def find(data: Any, path: str) -> Any:
    """The value at `choices[0].text` or `choices.0.text`. Raises LookupError, whose text names the gap."""
    for key in re.findall(r"[^.\[\]]+", path):
        if isinstance(data, dict) and key in data:
            data = data[key]
        elif isinstance(data, list) and re.fullmatch(r"-?[0-9]+", key) and -len(data) <= int(key) < len(data):
            data = data[int(key)]
        else:
            there = f" {suggest(key, data)}" if isinstance(data, dict) else ""
            raise LookupError(f'no field "{path}".{there}')
    return data


def find_or_none(data: Any, path: str | None) -> Any:
    try:
        return find(data, path) if path else None
    except LookupError:
        return None
