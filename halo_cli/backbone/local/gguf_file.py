"""From a chat model's name to a GGUF file on disk."""

import os
import re
from pathlib import Path

from halo_cli.backbone.local.source import Source, find_source
from halo_cli.errors import BadInput
from halo_plugin.suggest import suggest

# Of several builds in one repository, the first of these that is there.
_PREFERRED = ("q4_k_m", "q8_0")
_PART = re.compile(r"-(\d{5})-of-\d{5}\.gguf$")


def find_gguf(name: str) -> Path:
    """`name` is a file, a folder, OWNER/REPOSITORY or OWNER/REPOSITORY/FILE.gguf."""
    path = os.path.abspath(os.path.expanduser(name))
    if os.path.isfile(path):
        return Path(path)
    if name.lower().endswith(".gguf"):
        return _named_file(name, path)
    source = find_source(name)
    if builds := _builds(source):
        return _fetch(source, _choose(source, builds))

    from halo_cli.backbone.local import convert_llama
    from halo_cli.backbone.local.weights import converted

    return converted(source, "gguf", convert_llama.convert) / convert_llama.FILE


def _named_file(name: str, path: str) -> Path:
    parts = name.split("/", 2)
    if len(parts) < 3 or not parts[0][:1].isalnum() or os.path.isdir(parts[0]):
        raise BadInput(
            f"local:{name}: there is no file {path}. "
            "Check the path, or name a file on Hugging Face as local:OWNER/REPOSITORY/FILE.gguf."
        )
    source, file = find_source("/".join(parts[:2])), parts[2]
    if file not in source.sizes:
        raise BadInput(
            f"local:{source.name} has no GGUF file {file}. {suggest(file, _builds(source))} "
            f"If it was added since you first used the repository, delete {source.cache}."
        )
    return _fetch(source, file)


def _builds(source: Source) -> list[str]:
    """Whole models only: no vision projector, and of a split model just the first part."""
    files = [file for file in source.sizes if file.lower().endswith(".gguf") and "mmproj" not in file]
    return sorted(file for file in files if not (part := _PART.search(file)) or int(part[1]) == 1)


def _choose(source: Source, builds: list[str]) -> str:
    for candidates in (builds, *([file for file in builds if kind in file.lower()] for kind in _PREFERRED)):
        if len(candidates) == 1:
            return candidates[0]
    raise BadInput(
        f"local:{source.name} has several builds: {', '.join(builds)}. "
        f"Name one, as in local:{source.name}/{builds[0]}."
    )


def _fetch(source: Source, file: str) -> Path:
    """llama.cpp looks for the other parts of a split model beside the first."""
    for other in source.sizes:
        if _PART.sub("", other) == _PART.sub("", file):
            source.path(other)
    return source.path(file)
