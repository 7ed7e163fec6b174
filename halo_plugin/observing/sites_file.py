"""Read the sites that `instrument()` is given, as a mapping or as a JSON or YAML file."""

import importlib
import importlib.util
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from halo_plugin.gate.gate import warn


def read_sites(given: str | os.PathLike[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the sites by name. A file that cannot be read is a warning, and the agent runs on."""
    if given is None or isinstance(given, Mapping):
        sites = given or {}
        inner = sites.get("sites")
        is_whole_document = isinstance(inner, Mapping) and "at" not in inner
        return dict(sites["sites"] if is_whole_document else sites)
    try:
        parse = json.loads if Path(given).suffix.lower() == ".json" else _parse_yaml
        document = parse(Path(given).read_bytes())
        if not isinstance(document, Mapping) or not isinstance(document.get("sites"), Mapping):
            raise ValueError('there is no "sites:" in this file. Put the sites under that key.')
    except Exception as error:  # Each YAML library has errors of its own.
        warn(f"{given}: its sites are not observed: {error}")
        return {}
    return dict(document["sites"])


def _parse_yaml(data: bytes) -> Any:
    """Use the YAML library that the agent has. HALO brings none into the agent's process."""
    if importlib.util.find_spec("ruamel") and importlib.util.find_spec("ruamel.yaml"):
        return importlib.import_module("ruamel.yaml").YAML(typ="safe", pure=True).load(data)
    if importlib.util.find_spec("yaml"):
        return importlib.import_module("yaml").safe_load(data)
    raise ValueError(
        "this interpreter has no YAML library. "
        "Use a .json file, install ruamel.yaml, or use `halo observe --sites`."
    )
