"""The user's own checkout of the system under test. HALO only reads it."""

import os
import subprocess
from pathlib import Path

from halo_cli.base.records import Checkout
from halo_cli.case.model import Source


def describe_source(source: Source) -> Checkout:
    """Ask git for the checkout's commit, and for the files that differ from it."""
    top = _git(source.path, "rev-parse", "--show-toplevel")
    # An unpacked copy inside some other repository, such as HALO's, must not borrow that one's commit.
    if not top or not _git(source.path, "ls-files"):
        return Checkout(commit=None, changed=[])
    status = _git(source.path, "status", "--porcelain", ".") or ""
    changed = [line[3:] for line in status.splitlines() if "__pycache__" not in line]
    commit = (_git(source.path, "rev-parse", "HEAD") or "").strip()
    return Checkout(commit=commit or None, changed=changed)


def source_warnings(source: Source) -> list[str]:
    found = describe_source(source)
    warnings = []
    if source.commit and not found.commit:
        warnings.append(
            f"The source is not a git checkout, so it may differ from the pinned {source.commit[:12]}."
        )
    elif source.commit and found.commit and not found.commit.startswith(source.commit.lower()):
        warnings.append(f"The source is at commit {found.commit[:12]}, not the pinned {source.commit[:12]}.")
    if changed := found.changed:
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        warnings.append(f"The source has changes that are not committed: {', '.join(changed[:3])}{more}.")
    return warnings


def _git(folder: Path, *arguments: str) -> str | None:
    # Without this, `git status` rewrites the index.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables["GIT_OPTIONAL_LOCKS"] = "0"
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, env=variables)
    except FileNotFoundError:
        return None
    return done.stdout.decode(errors="replace") if done.returncode == 0 else None
