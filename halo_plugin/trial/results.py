"""Check what the entry returned, and put it in the form that crosses to HALO."""

import json
import math
from collections.abc import Mapping
from typing import Any

from halo_plugin.language.values import text_of


def read_result(returned: Any) -> dict[str, Any]:
    """Raises ValueError."""
    if isinstance(returned, str):
        return {"output": returned}
    if not isinstance(returned, Mapping):
        kind = "None" if returned is None else f"a {type(returned).__name__}"
        raise ValueError(f"The entry returned {kind}. Return a string, or a dict with `output`.")
    if returned.get("output") is None:
        raise ValueError(f"The entry's result has no `output`. It has: {', '.join(map(str, returned))}.")
    metrics = returned.get("metrics") or {}
    if not isinstance(metrics, Mapping):
        raise ValueError("The entry's `metrics` must be a dict of numbers.")
    fields = {
        str(name): _text(value) for name, value in returned.items() if name != "metrics" and value is not None
    }
    return {
        "output": fields.pop("output"),
        "fields": fields,
        "metrics": {str(name): _number(name, value) for name, value in metrics.items() if value is not None},
    }


def _text(value: Any) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        return text_of(value)


def _number(name: Any, value: Any) -> float:
    if not hasattr(value, "__float__") or not math.isfinite(value):
        raise ValueError(f'The entry\'s metric "{name}" is {value!r}, not a finite number.')
    return float(value)
