"""manifest.json: what a run was made from, and whether that is still so."""

import hashlib
import importlib.metadata
import json
import platform
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from halo_cli.base.files import file_digest
from halo_cli.base.records import Arm, Item, Provenance
from halo_cli.base.wording import Json
from halo_cli.case.model import BaseCase
from halo_cli.case.needs import items_for

FORMAT = 1


def make_manifest(
    case: BaseCase, name: str, provenance: Provenance, *, stop_early: bool = False
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "case": case.name,
        "name": name,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "settings": case.settings.model_dump(mode="json", exclude={"arms"}),
        "arms": [_stored_arm(arm, case.items) for arm in case.arms],
        "spans": case.spans,
        "origins": list(case.origins),
        "inputs": {"items": len(case.items), "digest": _digest_of(case.items)},
        "source": asdict(provenance.source) if provenance.source else None,
        "code": provenance.files,
        "protection": provenance.protection,
        **({"stop_early": True} if stop_early else {}),
        "versions": {
            "halo": importlib.metadata.version("halo-harness"),
            "python": platform.python_version(),
            "packages": provenance.packages,
        },
    }


def upgrade(manifest: dict[str, Any]) -> None:
    """Give a stored manifest the keys that it may lack: an older HALO's, or those of another kind of case."""
    manifest.setdefault("origins", [])
    manifest.setdefault("protection", None)
    for key in ("group", "backbone"):
        manifest.get("settings", {}).setdefault(key, None)
    for arm in manifest.get("arms", ()):
        arm.setdefault("added", False)


def _digest_of(items: Sequence[Item]) -> str:
    """The digest of the items as one JSON list, which may be too large to write out at once."""
    hasher = hashlib.sha256(b"[")
    for number, item in enumerate(items):
        hasher.update(b", " if number else b"")
        hasher.update(json.dumps(asdict(item), sort_keys=True).encode())
    hasher.update(b"]")
    return hasher.hexdigest()


def _stored_arm(arm: Arm, items: Sequence[Item]) -> dict[str, Any]:
    stored = asdict(arm) | {"cuts": list(arm.cuts)}
    # `fallback` changes no trial, so it must not block a resume. The summary keeps it.
    del stored["fallback"], stored["needs"]
    if arm.needs:
        stored |= {"needs": list(arm.needs), "items": len(items_for(arm, items))}
    return stored


def changes(stored: dict[str, Any], current: dict[str, Any], case_folder: Path) -> list[str]:
    """List what has changed since the stored run began, so that new trials cannot be mixed with its own."""
    # A setting that the stored run lacks counts as unset.
    settings = {
        key: value for key, value in current["settings"].items() if value or key in stored["settings"]
    }
    found = sorted(f"the setting {key}" for key, _, _ in differences(stored["settings"], settings))
    if _chosen_arms(stored) != _chosen_arms(current):
        found.append("the arms")
    # Choosing the test after seeing some results would raise the chance of a false finding.
    if stored.get("stop_early") != current.get("stop_early"):
        found.append("--stop-early")
    if stored["inputs"] != current["inputs"]:
        found.append("the inputs")
    if (stored["source"] or {}).get("commit") != (current["source"] or {}).get("commit"):
        found.append("the source's commit")
    if stored["protection"] not in (None, current["protection"]):
        found.append(f"the protection (it was: {stored['protection']})")
    files = []
    for name, was in stored["code"].items():
        # The state's current digests are those of the run's snapshot, whatever daily use has done since.
        if (current["code"].get(name) or file_digest(case_folder / name)) != was:
            files.append(name)
    return found + [f"the file {name}" for name in sorted(files)]


def _chosen_arms(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    return [arm for arm in manifest["arms"] if not arm["added"]]


def differences(first: Json, second: Json, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield each dotted key whose values differ, with both values: `("judge.model", "a", "b")`."""
    for key in dict.fromkeys([*first, *second]):
        one, other = first.get(key), second.get(key)
        if isinstance(one, dict) and isinstance(other, dict):
            yield from differences(one, other, f"{prefix}{key}.")
        elif one != other:
            yield f"{prefix}{key}", one, other
