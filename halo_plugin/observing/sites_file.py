"""Read the sites that `instrument()` is given, in an interpreter that may have no YAML library."""

import contextlib
import importlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from halo_plugin.gate.gate import warn


def read_sites(given: str | os.PathLike[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    """A mistake is a warning: the agent runs on, with the built-in sites."""
    if given is None or isinstance(given, Mapping):
        sites = given or {}
        inner = sites.get("sites")
        return dict(inner if isinstance(inner, Mapping) and "at" not in inner else sites)
    try:
        document = _parse(Path(given).read_text(encoding="utf-8-sig"))
        if not isinstance(document, Mapping) or not isinstance(document.get("sites"), Mapping):
            raise ValueError('there is no "sites:" in this file. Put the sites under that key.')
    except Exception as error:  # Each YAML library has errors of its own.
        warn(f"{given}: its sites are not observed: {error}")
        return {}
    return dict(document["sites"])


def _parse(text: str) -> Any:
    with contextlib.suppress(ValueError):
        return json.loads(text)
    with contextlib.suppress(ImportError):
        return importlib.import_module("ruamel.yaml").YAML(typ="safe", pure=True).load(text)
    with contextlib.suppress(ImportError):
        return importlib.import_module("yaml").safe_load(text)
    raise ValueError(
        "it is not JSON, and this interpreter has no YAML library. "
        "Write it as JSON, install ruamel.yaml, or use `halo observe --sites`."
    )
