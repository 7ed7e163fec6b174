"""Fill in the placeholders of a case's requests, and put placeholders back where a text holds a secret."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from halo_cli.case.document import texts_in
from halo_cli.subjects.boundary.model import ProductSettings
from halo_plugin.language.paths import find_field
from halo_plugin.language.secrets import is_secret_variable

_NAME = r"[A-Za-z_][\w.-]*"
# Matches `{name}`, or `{{name}}`, which stands for the literal text `{name}`.
_PLACEHOLDER = re.compile(rf"\{{(?P<literal>\{{{_NAME}\}})\}}|\{{(?P<name>{_NAME})\}}")
# Hiding a value such as "1" would garble every reply.
_SHORTEST_SECRET = 6


def placeholders(template: Any) -> set[str]:
    return {name for _, text in texts_in(template) for _, name in _PLACEHOLDER.findall(text) if name}


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def fill_text(text: str, values: Mapping[str, Any], encode: Callable[[str], str] = str) -> str:
    """Fill in a text in one pass, so that a value which looks like a placeholder stays as it is."""
    return _PLACEHOLDER.sub(lambda found: found["literal"] or encode(as_text(values[found["name"]])), text)


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """Fill in JSON data. A placeholder that stands alone keeps its value's type, and None drops its key."""
    if isinstance(template, list):
        return [fill(part, values) for part in template]
    if isinstance(template, dict):
        filled = {key: fill(part, values) for key, part in template.items()}
        return {key: value for key, value in filled.items() if value is not None or template[key] is None}
    if not isinstance(template, str):
        return template
    alone = _PLACEHOLDER.fullmatch(template)
    return values[alone["name"]] if alone and alone["name"] else fill_text(template, values)


def find_or_none(data: Any, path: str | None) -> Any:
    try:
        return find_field(data, path) if path else None
    except LookupError:
        return None


def variables_used(settings: ProductSettings) -> list[str]:
    """List the environment variables that the requests name as `{env.NAME}`."""
    names = placeholders(settings.http and settings.http.model_dump())
    return sorted(name.removeprefix("env.") for name in names if name.startswith("env."))


def variable_value(name: str) -> str:
    return os.environ.get(name, "").strip()


def hide_secrets(text: str, variables: Iterable[str] = ()) -> str:
    """Replace each secret by its placeholder, also where the secret was encoded for a URL or JSON."""
    # A Python class reads its own variables, so HALO can recognise those only by their names.
    names = {*variables, *filter(is_secret_variable, os.environ)}
    longest_first = sorted(names, key=lambda name: (-len(variable_value(name)), name))
    for name in longest_first:
        value = variable_value(name)
        if len(value) >= _SHORTEST_SECRET:
            in_json = json.dumps(value)[1:-1]
            in_url = (quote(value, safe="", errors="replace"), quote_plus(value, errors="replace"))
            for form in (value, in_json, in_json.replace("/", "\\/"), *in_url):
                text = text.replace(form, f"{{env.{name}}}")
    return text
