"""Secrets from the environment: reading them, and keeping them out of all that is saved or shown."""

import json
import os
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from halo_cli.subjects.boundary.model import Reach
from halo_cli.subjects.boundary.placeholders import placeholders
from halo_plugin.language.secrets import is_secret_variable

# Hiding a value such as "1" would garble every reply.
_SHORTEST = 6


def variables_used(reach: Reach) -> list[str]:
    names = placeholders(reach.http and reach.http.model_dump())
    return sorted(name.removeprefix("env.") for name in names if name.startswith("env."))


def value_of(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def hide(text: str, variables: Iterable[str] = ()) -> str:
    """The text with each secret replaced by its placeholder, also where it was encoded for a URL or JSON."""
    # A Python class reads its own variables, so HALO can go only by their names.
    names = {*variables, *filter(is_secret_variable, os.environ)}
    for name in sorted(names, key=lambda name: (-len(value_of(name)), name)):
        if len(value := value_of(name)) >= _SHORTEST:
            escaped = json.dumps(value)[1:-1]
            encoded = (quote(value, safe="", errors="replace"), quote_plus(value, errors="replace"))
            for form in (value, escaped, escaped.replace("/", "\\/"), *encoded):
                text = text.replace(form, f"{{env.{name}}}")
    return text
