"""Remove what holds a daily session's text outside the trace store: its replays and their cached replies."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path

from halo_cli.backbone.cache import ReplyCache
from halo_cli.base.errors import BadInput
from halo_cli.results.folder import RunFolder


def forget_derived(runs: Path, sessions: Collection[str]) -> None:
    """Remove each run that replayed one of the sessions, and each reply that was cached for them."""
    forgotten = set(sessions)
    for manifest in sorted(runs.glob("*/*/manifest.json")):
        if any(origin in forgotten for origin in _replayed_sessions(manifest)):
            _remove_run(manifest)
    if (runs / ".cache").is_dir():
        cache = ReplyCache(runs / ".cache")
        for session in sessions:
            cache.forget(session)


def _replayed_sessions(manifest: Path) -> list[str]:
    try:
        return list(json.loads(manifest.read_bytes()).get("origins", []))
    except (ValueError, AttributeError):
        return []


def _remove_run(manifest: Path) -> None:
    """Remove the whole run, because its outputs and reports quote the recording."""
    folder = manifest.parent
    try:
        with RunFolder(folder).locked():
            for path in sorted(set(folder.iterdir()) - {manifest, folder / ".lock"}):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            # The manifest goes last, so that a second try finds what a killed one left.
            manifest.unlink()
    except BadInput:
        raise BadInput(f"{folder} is replaying that session now. Stop it, then forget.") from None
    shutil.rmtree(folder)
