"""Read the text of a case file or of its inputs."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chardet

from halo_cli.base.errors import BadInput
from halo_cli.case.mistakes import Mistakes
from halo_plugin.language.suggest import suggest

# A row of a file of inputs, after its `file:line`.
InputRow = tuple[str, Any]

MEGABYTE = 1_000_000
MAX_DEPTH = 64
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep, which is the limit."

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS = [*_UNICODE, "cp1252", "cp1251", "gb18030", "shift_jis"]
_SAVE_AGAIN = "Save it as UTF-8. If it is a workbook or an archive, export or unpack it first."
# Text pasted from a chat has ``` lines around it.
_FENCED = re.compile(r"(\s*)```\w*(\n.*\n)```\s*", re.DOTALL)


def read_text(path: Path, max_bytes: int, mistakes: Mistakes) -> str:
    return without_fence("".join(read_lines(path, max_bytes, mistakes)))


def read_lines(path: Path, max_bytes: int, mistakes: Mistakes) -> Iterator[str]:
    """Yield each line, with `\\n` at its end and no byte-order mark. Raises BadInput."""
    try:
        _check_size(path, max_bytes)
        encoding = encoding_of(path.read_bytes())
        if encoding not in _UNICODE:
            problem = f"not UTF-8, so it was read as {encoding}. If that is wrong, save it as UTF-8."
            mistakes.warn(path, problem)
        with path.open(encoding=encoding) as file:
            for number, line in enumerate(file, start=1):
                if "\0" in line:
                    raise BadInput(
                        f"{path}:{number}: there is a NUL byte, so this is not plain text. {_SAVE_AGAIN}"
                    )
                yield line.lstrip("\ufeff")
    except UnicodeError:
        raise BadInput(
            f"{path}: the file is cut short, or has an unknown encoding or a mix of them. {_SAVE_AGAIN}"
        ) from None
    except FileNotFoundError:
        raise BadInput(no_such_file(path)) from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None


def encoding_of(content: bytes) -> str:
    size = len(content) + 1
    detected = chardet.detect(content, max_bytes=size, include_encodings=_ENCODINGS, compat_names=False)
    return detected["encoding"] or "utf-8"


def without_fence(text: str) -> str:
    """Remove a Markdown fence from around the text. Its lines keep their numbers."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1] + fenced[2] if fenced else text


def _check_size(path: Path, max_bytes: int) -> None:
    if path.stat().st_size > max_bytes:
        raise BadInput(f"{path}: the file is over the limit of {max_bytes // MEGABYTE} MB for its kind.")
    if not path.is_file():
        raise BadInput(f"{path}: this is not a file.")


def no_such_file(path: Path) -> str:
    """Return a message that says the file is missing, and suggests a similar name from its folder."""
    try:
        beside = sorted(file.name for file in path.parent.iterdir() if not file.name.startswith((".", "__")))
    except (OSError, ValueError):
        return f"there is no folder {path.parent}."
    folder = "The working folder" if path.parent == Path() else f"The folder {path.parent}"
    return f'{folder} has no "{path.name}". {suggest(path.name, beside)}'
