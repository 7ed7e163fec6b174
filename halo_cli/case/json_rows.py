"""Read the rows of a JSON or JSON Lines file, each with its line."""

import io
import json
import math
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.text import MAX_DEPTH, TOO_DEEP, InputRow, without_fence

_SPACE = re.compile(r"\s*")
_BETWEEN_ROWS = re.compile(r"\s*,?\s*")
_LIST = re.compile(r"\s*\[\s*")
_OBJECT = re.compile(r"\s*\{\s*")
_COLON = re.compile(r"\s*:\s*")
_ADVICE = {
    "“”‘’'": "JSON needs straight double quotes.",
    "/#": "JSON has no comments.",
    "TFN": "JSON spells true, false and null in lower case.",
    "}]": "Look for a comma too many.",
}


def json_rows(lines: Iterator[str], path: Path, mistakes: Mistakes) -> Iterator[InputRow]:
    """Yield each row with its `file:line`. Either suffix may hold either layout: people mix them up."""
    blocks = _blocks(lines)
    first = next(blocks)
    blocks = chain([first], blocks)
    # JSON Lines can be large, so only the other layouts are held in memory as a whole.
    if path.suffix.lower() == ".json" or first.lstrip().startswith(("[", "```")):
        text = without_fence("".join(blocks))
        reader = _Reader(text, path)
        if opening := _LIST.match(text):
            yield from reader.rows_in_list(opening.end(), r"\]\s*")
            return
        if path.suffix.lower() == ".json" and (whole := reader.one_value()) is not None:
            yield from reader.rows_in_list(reader.start_of(key_of_items(whole, path)), r"(?s)\].*")
            return
        blocks = _blocks(io.StringIO(text))
    line = 1
    for block in blocks:
        if mistakes.full:
            return
        with mistakes.caught():
            yield from _Reader(block.rstrip(), path, line).rows()
        line += block.count("\n")


def _blocks(lines: Iterable[str]) -> Iterator[str]:
    """Group the lines. Each that starts with a brace begins a block, so that a bad row spoils no other."""
    block: list[str] = []
    for line in lines:
        if line.startswith("{") and block:
            yield "".join(block)
            block = []
        block.append(line)
    yield "".join(block)


def key_of_items(document: Any, path: Path) -> str:
    """Return the key of the one list of items in an object, as in {"version": 2, "items": [...]}."""
    keys = []
    for key, held in document.items() if isinstance(document, dict) else ():
        if isinstance(held, list) and (len(document) == 1 or any(isinstance(row, dict) for row in held)):
            keys.append(key)
    if len(keys) > 1:
        raise BadInput(f"{path}:1: both {keys[0]} and {keys[1]} could be the list of items. Keep one list.")
    if not keys:
        raise BadInput(f"{path}:1: expected a list of items, alone or under a key.")
    return str(keys[0])


class _Reader:
    def __init__(self, text: str, path: Path, first_line: int = 1) -> None:
        self._text = text
        self._path = path
        self._counted, self._line = 0, first_line

    def one_value(self) -> Any:
        """Return the file's value, or None if it has none or several."""
        start = self._skip(_SPACE, 0)
        if start == len(self._text):
            return None
        value, end = self._value(start)
        return None if self._text[end:].strip() else value

    def start_of(self, wanted: str) -> int:
        """Find the first element of the list under this key of the file's object."""
        position = self._skip(_OBJECT, 0)
        while True:
            key, end = _DECODER.raw_decode(self._text, position)
            position = self._skip(_COLON, end)
            if key == wanted:
                return self._skip(_LIST, position)
            position = self._skip(_BETWEEN_ROWS, _DECODER.raw_decode(self._text, position)[1])

    def rows(self, position: int = 0, until: str = "") -> Generator[InputRow, None, int]:
        """Yield the values up to the end of the text, or to the sign `until`. Return where they end."""
        position = self._skip(_SPACE, position)
        while self._text[position : position + 1] not in ("", until):
            row, end = self._value(position)
            yield self._where(position), row
            position = self._skip(_BETWEEN_ROWS, end)
        return position

    def rows_in_list(self, start: int, closing: str) -> Iterator[InputRow]:
        position = yield from self.rows(start, until="]")
        if position == len(self._text):
            raise BadInput(f"{self._where(position)}: the list has no closing ]. Is the file cut short?")
        if not re.fullmatch(closing, self._text[position:]):
            raise BadInput(f"{self._where(position)}: the file must hold the list of items and nothing more.")

    def _skip(self, pattern: re.Pattern[str], position: int) -> int:
        found = pattern.match(self._text, position)
        return found.end() if found else position

    def _where(self, position: int) -> str:
        """Return `file:line`. Callers must ask in file order, which lets each line be counted once."""
        self._line += self._text.count("\n", self._counted, position)
        self._counted = position
        return f"{self._path}:{self._line}"

    def _value(self, position: int) -> tuple[Any, int]:
        """Return the value at `position` and its end."""
        try:
            value, end = _DECODER.raw_decode(self._text, position)
            _check_value(value, 0)
        except json.JSONDecodeError as error:
            found = self._text[error.pos : error.pos + 1]
            advice = next((advice for signs, advice in _ADVICE.items() if found and found in signs), "")
            problem = f"{error.msg.removesuffix(' at')} at column {error.colno}. {advice}".rstrip()
            raise BadInput(f"{self._where(error.pos)}: this is not valid JSON: {problem}") from None
        except RecursionError:
            raise BadInput(f"{self._where(position)}: {TOO_DEEP}") from None
        except ValueError as error:
            raise BadInput(f"{self._where(position)}: {error}") from None
        return value, end


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'this item has the key "{key}" twice. Keep one.')
    return mapping


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"JSON has no such number as {text}. Write null for a missing value.")
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_mapping, parse_float=_finite, parse_constant=_finite)


def _check_value(value: Any, depth: int) -> None:
    if isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise ValueError(
            "a text has half of a \\uD83D\\uDE00 pair, as when an emoji is cut in two. Remove it."
        )
    if isinstance(value, dict | list):
        if depth >= MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_value(part, depth + 1)
