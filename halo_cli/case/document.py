"""Read a YAML 1.2 file as plain JSON data, and keep each value's line number."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from halo_cli.base.errors import BadInput
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.text import MAX_DEPTH, MEGABYTE, TOO_DEEP, read_text

Key = str | int
Keys = tuple[Key, ...]

_TAG = "tag:yaml.org,2002:"
_KNOWN_TAGS = {"map", "seq", "str", "null", "bool", "int", "float", "timestamp", "merge", "value", "yaml"}
_ADVICE = {
    "'\\t'": "Indent with spaces, not tabs.",
    "mapping values are not allowed": 'Check the indentation, and put quotes around a text that has ": ".',
    "escape": "In double quotes a backslash starts an escape: use single quotes.",
    "undefined alias": "Put quotes around a text that starts with *.",
    "cannot start any token": "Put quotes around the text.",
    "could not find expected ':'": 'Write "key: value", with a space after the colon.',
    "block end": "Check the indentation and the quotes.",
}


# A postcode or a phone number would lose its leading zero or its plus as a number, so these stay text.
_CODE = re.compile(r"[+-]?0\d|\+\d{6}|\+\d+\.\d{7}")
# These become numbers that read differently.
_LIKE_A_CODE = re.compile(r"\+\d{2,}|0[xob]\w+|\d+[eE]\d+|\d+\.\d+0")


@dataclass(frozen=True)
class _Value:
    """A parsed value. `size` and `depth` are what it would have with its aliases written out."""

    data: Any
    size: int
    depth: int = 0
    # A scalar's text as it stands in the file.
    typed: str | None = None
    # The line and value of each key or index.
    parts: "dict[Key, tuple[int, _Value]] | None" = None


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any
    _root: _Value
    _line: int

    def where(self, *keys: Key) -> str:
        """Return the `file:line` of the value at `keys`, or of the nearest one above it."""
        return f"{self.path}:{self._find(keys)[0]}"

    def as_typed(self, *keys: Key) -> str | None:
        """Return a scalar as it was typed, so that `1.10` and `007` need not become `1.1` and `7`."""
        return self._find(keys)[1].typed

    def respelled_numbers(self, keys: Keys = ()) -> Iterator[tuple[str, str, float]]:
        """Yield the place, text and value of each number that may have been meant as a text, such as 12E3."""
        value = self._find(keys)[1]
        if (
            type(value.data) in (int, float)
            and keys[-1:] != ("id",)
            and _LIKE_A_CODE.fullmatch(value.typed or "")
        ):
            yield self.where(*keys), value.typed or "", value.data
        for key in value.parts or ():
            yield from self.respelled_numbers((*keys, key))

    def _find(self, keys: Keys) -> tuple[int, _Value]:
        line, value = self._line, self._root
        for key in keys:
            if not value.parts or key not in value.parts:
                break
            line, value = value.parts[key]
        return line, value


def read_document(path: Path, mistakes: Mistakes, warnings: list[str], max_bytes: int = MEGABYTE) -> Document:
    """Read a YAML file. Raises `BadInput` if it cannot be read at all; lesser faults go to `mistakes`."""
    roots = [node for node in _compose(read_text(path, max_bytes, warnings), path) if node.value != ""]
    if not roots:
        raise BadInput(f"{path}: the file is empty.")
    if len(roots) > 1:
        raise BadInput(f"{path}:{_line(roots[1])}: a second YAML document starts here. Remove the --- above.")
    root = _Builder(path, max_bytes, mistakes).build(roots[0])
    return Document(path, root.data, root, _line(roots[0]))


def texts_in(data: Any, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    """Yield every string in JSON data, with the keys that lead to it."""
    if isinstance(data, str):
        yield keys, data
    elif isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from texts_in(value, (*keys, key))


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _compose(text: str, path: Path) -> list[Node]:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH + 1
    yaml.composer.warn_double_anchors = False
    # Text copied from a web page has no-break spaces in its indentation and after its keys.
    if "\xa0" in text:
        text = re.sub(r"(?m)^[ \xa0-]*([\w.-]+:\xa0+)?", lambda start: start[0].replace("\xa0", " "), text)
    try:
        return list(yaml.compose_all(text))
    except MaxDepthExceededError as error:
        raise BadInput(f"{path}:{error.problem_mark.line + 1}: {TOO_DEEP}") from None
    except MarkedYAMLError as error:
        raise BadInput(_syntax_error(error, path)) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise BadInput(f"{path}:{line}: remove the control character U+{error.character:04X}.") from None
    except (AssertionError, ValueError, OverflowError) as error:
        # ruamel.yaml raises these for an unknown %YAML version and for an escape beyond Unicode.
        raise BadInput(f"{path}: this is not valid YAML: {error}.") from None


def _syntax_error(error: MarkedYAMLError, path: Path) -> str:
    """Describe a syntax error, without ruamel.yaml's excerpt of the line, which could hold a secret."""
    line = (error.problem_mark or error.context_mark).line + 1
    problem = str(error.problem or error.context)
    if error.problem and error.context_mark and error.context_mark.line + 1 != line:
        problem += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    advice = next((advice for sign, advice in _ADVICE.items() if sign in problem), "")
    return f"{path}:{line}: this is not valid YAML: {problem}. {advice}".rstrip()


class _Builder:
    """Turns YAML nodes into values. Each is built once, so aliases cost nothing before the size check."""

    def __init__(self, path: Path, max_size: int, mistakes: Mistakes) -> None:
        self._path = path
        self._max_size = max_size
        self._mistakes = mistakes
        self._merged_size = 0
        self._anchored: dict[int, _Value | None] = {}

    def build(self, node: Node) -> _Value:
        if node.anchor is None:
            return self._build_node(node)
        if id(node) not in self._anchored:
            self._anchored[id(node)] = None
            self._anchored[id(node)] = self._build_node(node)
        if value := self._anchored[id(node)]:
            return value
        raise BadInput(f"{self._where(node)}: &{node.anchor} contains an alias of itself.")

    def _where(self, node: Node) -> str:
        return f"{self._path}:{_line(node)}"

    def _build_node(self, node: Node) -> _Value:
        tag = str(node.tag).removeprefix(_TAG)
        if tag not in _KNOWN_TAGS:
            raise BadInput(
                f'{self._where(node)}: the tag "{tag}" is unknown. Quote a text that starts with !.'
            )
        if isinstance(node, ScalarNode):
            return self._scalar(node, tag)
        data: Any
        if isinstance(node, MappingNode):
            parts = self._mapping(node)
            data = {key: value.data for key, (_, value) in parts.items()}
        else:
            parts = {index: (_line(part), self.build(part)) for index, part in enumerate(node.value)}
            data = [value.data for _, value in parts.values()]
        key_size = sum(len(key) for key in parts if isinstance(key, str))
        size = 1 + key_size + sum(value.size for _, value in parts.values())
        depth = 1 + max((value.depth for _, value in parts.values()), default=0)
        if depth > MAX_DEPTH:
            raise BadInput(f"{self._where(node)}: {TOO_DEEP}")
        self._check_size(node, size)
        return _Value(data, size, depth, parts=parts)

    def _check_size(self, node: Node, size: int) -> None:
        if size > self._max_size:
            limit = f"the limit of {self._max_size // MEGABYTE} MB"
            raise BadInput(f"{self._where(node)}: with its aliases written out, the file is over {limit}.")

    def _mapping(self, node: MappingNode) -> dict[Key, tuple[int, _Value]]:
        own: dict[Key, tuple[int, _Value]] = {}
        merged: dict[Key, tuple[int, _Value]] = {}
        for key, part in node.value:
            if not isinstance(key, ScalarNode):
                raise BadInput(f"{self._where(key)}: a key must be a name. Quote a text that starts with {{.")
            value = self.build(part)
            if key.tag == _TAG + "merge":
                merged = self._merged(key, value) | merged
            elif key.value in own:
                first = own[key.value][0]
                self._mistakes.add(self._where(key), f'"{key.value}" is already on line {first}. Keep one.')
            else:
                own[key.value] = (_line(key), value)
        return merged | own

    def _merged(self, key: Node, value: _Value) -> dict[Key, tuple[int, _Value]]:
        sources = [value]
        if isinstance(value.data, list):
            sources = [part for _, part in (value.parts or {}).values()]
        if not all(isinstance(source.data, dict) for source in sources):
            raise BadInput(f"{self._where(key)}: << takes a mapping or a list of them, as in <<: *defaults.")
        # Unlike an alias, a merge makes a copy, so its size is checked first.
        self._merged_size += value.size
        self._check_size(key, self._merged_size)
        return {name: part for source in reversed(sources) for name, part in (source.parts or {}).items()}

    def _scalar(self, node: ScalarNode, tag: str) -> _Value:
        try:
            data = _resolve(node.value, tag)
        except ValueError:
            problem = f"JSON has no such value as {node.value[:40]!r}. Correct or quote it."
            self._mistakes.add(self._where(node), problem)
            data = ""
        return _Value(data, len(node.value) + 1, typed=node.value)


def _resolve(text: str, tag: str) -> Any:
    """Convert a scalar to a JSON value, or raise ValueError. Dates stay text, since a trial gets JSON."""
    if tag == "null":
        return None
    if tag == "bool":
        return text.lower() in ("true", "yes", "y", "on")
    is_number = "_" not in text and len(text) < 100 and not _CODE.match(text)
    if tag == "int" and is_number:
        return int(text, 0 if text.lstrip("+-")[:2] in ("0x", "0o", "0b") else 10)
    if tag == "float" and is_number:
        # A commit such as 1234e567 has the form of a number, and is too large for one.
        return number if math.isfinite(number := float(text)) else text
    # JSON written as YAML spells an emoji as two escapes.
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16")
