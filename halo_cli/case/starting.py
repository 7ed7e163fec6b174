"""The small case that `halo case init` writes."""

import os
import shutil
from pathlib import Path

from halo_cli.errors import BadInput

_STARTER = Path(__file__).with_name("starter")
_FILES = ("case.yaml", "agent.py", "inputs.jsonl")


def write_starter(folder: Path) -> None:
    """Raises BadInput."""
    if taken := [name for name in (*_FILES, "case.yml") if os.path.lexists(folder / name)]:
        raise BadInput(
            f"{folder} has {', '.join(taken)} already, and nothing was written. Choose another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        shutil.copyfile(_STARTER / name, folder / name)
