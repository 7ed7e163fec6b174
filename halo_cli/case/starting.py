"""Write the files of a new case, for `halo case init`."""

import io
import json
import os
import shutil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from halo_cli.base.errors import BadInput

_HERE = Path(__file__).parent
# A wheel carries its own copy of the quickstart. An editable install has the checkout's.
_QUICKSTART = (_HERE / "quickstart", _HERE.parents[1] / "cases" / "quickstart")
_SUFFIXES = (".py", ".yaml", ".jsonl")


def write_starter(folder: Path, *, quickstart: bool = False) -> None:
    """Copy the starter or the quickstart into `folder`. Raises BadInput if that would overwrite a file."""
    source = next(filter(Path.is_dir, _QUICKSTART)) if quickstart else _HERE / "starter"
    files = sorted(file.name for file in source.iterdir() if file.suffix in _SUFFIXES)
    if taken := [name for name in (*files, "case.yml") if os.path.lexists(folder / name)]:
        raise BadInput(
            f"{folder} has {', '.join(taken)} already, and nothing was written. Choose another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in files:
        shutil.copyfile(source / name, folder / name)


def as_yaml(settings: dict[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 1000
    text = io.StringIO()
    # The copy has no shared parts, which YAML would write as aliases.
    yaml.dump(json.loads(json.dumps(settings)), text)
    return text.getvalue()
