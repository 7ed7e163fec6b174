"""Read a file's text, however an editor or a spreadsheet saved it."""

import re
import stat
from pathlib import Path

import chardet

from halo_cli.base.errors import BadInput
from halo_plugin.language.suggest import suggest

MEGABYTE = 1_000_000
MAX_DEPTH = 64
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep, which is the limit."

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS = [*_UNICODE, "cp1252", "cp1251", "gb18030", "shift_jis"]
_SAVE_AGAIN = "Save it as UTF-8. If it is a workbook or an archive, export or unpack it first."


def read_text(path: Path, max_bytes: int, warnings: list[str]) -> str:
    """Return the file's text with `\\n` line ends and no byte-order mark."""
    text = _decode(_read_bytes(path, max_bytes), path, warnings)
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files joined end to end keep a mark at the start of a line, and DOS tools end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"{path}:{line}: there is a NUL byte, so this is not plain text. {_SAVE_AGAIN}")
    # Text pasted from a chat has ``` lines around it. The other lines keep their numbers.
    opening = re.match(r"\s*```\w*(?=\n)", text)
    if opening and text.rstrip().endswith("\n```"):
        return "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix("```")
    return text


def no_such_file(path: Path) -> str:
    """Return a message that says the file is missing, and suggests a similar name from its folder."""
    try:
        beside = sorted(file.name for file in path.parent.iterdir() if not file.name.startswith((".", "__")))
    except (OSError, ValueError):
        return f"there is no folder {path.parent}."
    folder = "The working folder" if path.parent == Path() else f"The folder {path.parent}"
    return f'{folder} has no "{path.name}". {suggest(path.name, beside)}'


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{path}: this is not a file.")
        if status.st_size > max_bytes:
            raise BadInput(f"{path}: the file is over the limit of {max_bytes // MEGABYTE} MB for its kind.")
        return path.read_bytes()
    except FileNotFoundError:
        raise BadInput(no_such_file(path)) from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None


def _decode(data: bytes, path: Path, warnings: list[str]) -> str:
    detected = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    # chardet names no encoding for text with many control characters, such as a terminal's colour codes.
    encoding = detected["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise BadInput(
            f"{path}:{line}: this line is not {encoding.upper()}: the file is cut short, or has another "
            f"encoding or a mix of them. {_SAVE_AGAIN}"
        ) from None
    if encoding not in _UNICODE and (sample := re.search(r"[A-Za-z]{0,20}[^\0-\x7f]\w{0,20}", text)):
        line = text.count("\n", 0, sample.start()) + 1
        warnings.append(
            f'{path}:{line}: not UTF-8, so it was read as {encoding}. If "{sample[0]}" looks wrong, '
            "save the file as UTF-8."
        )
    return text
