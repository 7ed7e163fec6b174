"""Find and remove what replays have made of a session."""

import contextlib
import json
import shutil
from collections.abc import Collection
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.results.folder import RunFolder


def remove_runs(runs: Path, sessions: Collection[str]) -> None:
    """Each run that replayed one of `sessions`, whole: its outputs and reports quote the recording."""
    for manifest in sorted(runs.glob("*/*/manifest.json")):
        origins = []
        with contextlib.suppress(ValueError, AttributeError):
            origins = json.loads(manifest.read_bytes()).get("origins", [])
        if not any(origin in sessions for origin in origins):
            continue
        try:
            with RunFolder(manifest.parent).locked():
                # The manifest goes last, so that a second try finds what a killed one left.
                for path in sorted(set(manifest.parent.iterdir()) - {manifest, manifest.with_name(".lock")}):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                manifest.unlink()
        except BadInput:
            raise BadInput(
                f"{manifest.parent} is replaying that session now. Stop it, then forget."
            ) from None
        shutil.rmtree(manifest.parent)
