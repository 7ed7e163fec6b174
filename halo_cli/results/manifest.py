"""manifest.json: what a run was made from, and whether that is still so."""

import importlib.metadata
import platform
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from halo_cli.base.files import digest
from halo_cli.case.model import BaseCase, Case
from halo_cli.subjects.code.environment import installed_packages
from halo_cli.subjects.code.files import file_digest
from halo_cli.subjects.code.source import describe_source

FORMAT = 1


def make_manifest(case: BaseCase, name: str, files: dict[str, str]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "case": case.name,
        "name": name,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "settings": case.settings.model_dump(mode="json", exclude={"arms"}),
        "arms": [asdict(arm) | {"cuts": list(arm.cuts)} for arm in case.arms],
        "spans": case.spans,
        "origins": list(case.origins),
        "inputs": {"items": len(case.items), "digest": digest([asdict(item) for item in case.items])},
        "source": describe_source(case.settings.source) if isinstance(case, Case) else None,
        "code": files,
        "versions": {
            "halo": importlib.metadata.version("halo-harness"),
            "python": platform.python_version(),
            "packages": installed_packages(case) if isinstance(case, Case) else [],
        },
    }


def changes(stored: dict[str, Any], current: dict[str, Any], case_folder: Path) -> list[str]:
    """Why trials made now could not be mixed with the stored ones."""
    found = [f"the setting {key}" for key in differing(stored["settings"], current["settings"])]
    chosen = [[arm for arm in each["arms"] if not arm.get("added")] for each in (stored, current)]
    found += ["the arms"] if chosen[0] != chosen[1] else []
    found += ["the inputs"] if stored["inputs"] != current["inputs"] else []
    if (stored["source"] or {}).get("commit") != (current["source"] or {}).get("commit"):
        found.append("the source's commit")
    files = [name for name, was in stored["code"].items() if file_digest(case_folder / name) != was]
    return found + [f"the file {name}" for name in sorted(files)]


def differing(stored: dict[str, Any], current: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Dotted keys whose values differ. A setting that a later release adds is unset in an older run."""
    for key in sorted({*stored, *current}):
        old, new = stored.get(key), current.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from differing(old, new, f"{prefix}{key}.")
        elif old != new and (key in stored or new or prefix):
            yield f"{prefix}{key}"
