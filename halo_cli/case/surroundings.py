"""Check what a case gives its trials: `env`, `state` and `allow`."""

import os
import re
from pathlib import Path

from halo_cli.case.document import Document
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.model import Settings
from halo_cli.case.text import no_such_file


def in_case(folder: Path, path: str | Path) -> Path:
    """Resolve a path in case.yaml, which is absolute, under `~`, or relative to the case."""
    return folder / os.path.expanduser(path)


def check_surroundings(
    settings: Settings, document: Document, mistakes: Mistakes, warnings: list[str]
) -> None:
    for name, value in settings.env.items():
        where = document.where("env", name)
        if not re.fullmatch(r"[^\s=]+", name):
            mistakes.add(where, "env: a variable's name has no space or =. Write NAME: value.")
        elif re.search(r"\$\{\w+\}|^\$[A-Z_]+\b", value):
            warnings.append(f"{where}: env.{name} is passed as it is written: HALO expands no variables.")
    for index, entry in enumerate(settings.state):
        if not os.path.exists(path := in_case(document.path.parent, entry)):
            mistakes.add(document.where("state", index), f"state: {no_such_file(path)}")
    for index, entry in enumerate(settings.allow):
        if "://" in entry:
            mistakes.add(document.where("allow", index), "allow takes a path or host:port, not a URL.")
