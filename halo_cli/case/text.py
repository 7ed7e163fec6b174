"""A file's text, however an editor or a spreadsheet saved it."""

import codecs
import re
import stat
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_plugin.language.suggest import suggest

MEGABYTE = 1_000_000
MAX_DEPTH = 64
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep, which is the limit."

# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {b"PK\x03\x04": "a workbook or zip", b"\xd0\xcf\x11\xe0": "a workbook", b"\x1f\x8b": "a gzip"}
_SAVE_AGAIN = "Save it as UTF-8."


def read_text(path: Path, max_bytes: int, warnings: list[str]) -> str:
    """The text with `\\n` line ends and no byte-order mark."""
    text = _decode(_read(path, max_bytes), path, warnings)
    # Files joined end to end keep a mark at the start of a line, and DOS tools end a file with Ctrl-Z.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"{path}:{line}: there is a NUL byte, so this is not plain text. {_SAVE_AGAIN}")
    return _unfenced(text)


def no_such_file(path: Path) -> str:
    """Says that the file is missing, and what is beside it."""
    try:
        beside = sorted(file.name for file in path.parent.iterdir() if not file.name.startswith((".", "__")))
    except (OSError, ValueError):
        return f"there is no folder {path.parent}."
    folder = "The working folder" if path.parent == Path() else f"The folder {path.parent}"
    return f'{folder} has no "{path.name}". {suggest(path.name, beside)}'


def _unfenced(text: str) -> str:
    """Without the ``` lines around text pasted from a chat. The other lines keep their numbers."""
    opening = re.match(r"\s*```\w*(?=\n)", text)
    if opening and text.rstrip().endswith("\n```"):
        return "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix("```")
    return text


def _read(path: Path, max_bytes: int) -> bytes:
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
    for start, kind in _NOT_TEXT.items():
        if data.startswith(start):
            raise BadInput(f"{path}: this is {kind} file, not text. Export or unpack it as UTF-8 text.")
    declared = _declared_encoding(data)
    encoding = declared or "utf-8"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
    text = None if declared else _as_windows_1252(data)
    if text is None:
        raise BadInput(
            f"{path}:{line}: this line is not {encoding.upper()}: the file is cut short, or has another "
            f"encoding or a mix of them. {_SAVE_AGAIN}"
        )
    sample = re.findall(r"\w*[^\0-\x7f]\w*", text.split("\n")[line - 1][:1000])[:1]
    warnings.append(
        f'{path}:{line}: not UTF-8, so it was read as Windows-1252. If "{"".join(sample)}" looks wrong, '
        "save the file as UTF-8."
    )
    return text


def _declared_encoding(data: bytes) -> str | None:
    """What a byte-order mark says, or the zero bytes that UTF-16 puts beside each ASCII character."""
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    if re.match(rb"([^\0]\0){2}", data):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(\0[^\0]){2}", data) else None


def _as_windows_1252(data: bytes) -> str | None:
    """None for a file that is partly UTF-8, or has the runs of high bytes that other scripts make."""
    if not data.decode("utf-8", "ignore").isascii() or re.search(rb"[\xc0-\xff]{4}|[\x80-\xff]{6}", data):
        return None
    try:
        return data.decode("cp1252")
    except UnicodeDecodeError:
        return None
