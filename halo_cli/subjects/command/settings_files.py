"""The files that a case writes before each trial, so that the program's settings lead to the gateway.

An entry of `files:` names a template in the case, or says how to edit the user's own file. An edited file
loses its keys, and nothing of it is saved in the case.
"""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from halo_cli.base.errors import BadInput
from halo_cli.case.kinds.command import CommandSettings, FileEdit
from halo_cli.case.model import in_case
from halo_cli.sandbox.tree import TREE
from halo_plugin.language.secrets import HIDDEN, without_secrets


def texts_to_write(settings: CommandSettings, case_folder: Path, snapshot: Path) -> dict[str, str]:
    """Return the text for each path. `snapshot` has the state as it was when the run began."""
    texts = {}
    for path, source in settings.files.items():
        if isinstance(source, str):
            texts[path] = in_case(case_folder, source).read_text(encoding="utf-8")
        else:
            real = in_case(case_folder, path)
            texts[path] = _edited(real, snapshot.joinpath(TREE, *real.resolve().parts[1:]), source)
    return texts


def read_settings(file: Path) -> dict[str, Any]:
    """Parse a file in TOML or JSON. One that is missing or empty has no settings. Raises BadInput."""
    return _parse(file, _read(file, file))


def _edited(real: Path, copy: Path, edit: FileEdit) -> str:
    text = _read(real, copy)
    for old, new in edit.replace.items():
        if old not in text:
            raise BadInput(f"{real} no longer has {old}, which `files:` replaces. Write the new text there.")
        text = text.replace(old, new)
    if edit.set:
        settings = _merged(without_secrets(_parse(real, text)), edit.set)
        text = tomli_w.dumps(settings) if real.suffix == ".toml" else json.dumps(settings, indent=2)
    else:
        text = without_secrets(text)
    return text.replace(HIDDEN, "{key}")


def _merged(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply the changes at every depth. None removes a key."""
    merged = dict(settings)
    for key, change in changes.items():
        if change is None:
            merged.pop(key, None)
        elif isinstance(change, dict):
            old = merged.get(key)
            merged[key] = _merged(old if isinstance(old, dict) else {}, change)
        else:
            merged[key] = change
    return merged


def _read(real: Path, copy: Path) -> str:
    try:
        return copy.read_text(encoding="utf-8-sig") if copy.exists() else ""
    except UnicodeDecodeError:
        raise BadInput(f"{real} is not text in UTF-8. Save it as UTF-8.") from None


def _parse(real: Path, text: str) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(text) if real.suffix == ".toml" else json.loads(text.strip() or "{}"))
    except (ValueError, TypeError) as error:
        raise BadInput(f"{real}: the program's settings cannot be read as JSON or TOML: {error}") from None
