"""Text as it comes from outside: make it safe to encode, and read it as JSON where it is."""

import contextlib
import json
from typing import Any


def valid_text(text: str) -> str:
    """Replace each half of a surrogate pair with `?`. JSON can carry such a half, but UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def parsed(value: Any) -> Any:
    """The data in a text that is JSON: '[1]' gives [1]. Any other value is returned as it is."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
