"""Read a YAML 1.2 file as plain JSON data, and keep each value's line number."""

import functools
import math
import operator
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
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


class Document:
    """A YAML file's `data`, and the line of each value. A mistake in one value goes to `mistakes`."""

    def __init__(self, path: Path, root: Node, mistakes: Mistakes) -> None:
        self.path = path
        self.mistakes = mistakes
        self._lines: dict[Keys, int] = {(): _line(root)}
        # The text and the value of each number.
        self._numbers: dict[Keys, tuple[str, float]] = {}
        self.data = self._build(root, ())

    def where(self, *keys: Key) -> str:
        """Return the `file:line` of the value at `keys`, or of the nearest one above it."""
        while keys not in self._lines:
            keys = keys[:-1]
        return f"{self.path}:{self._lines[keys]}"

    def add_mistake(self, keys: Keys, message: str) -> None:
        self.mistakes.add(self.where(*keys), message)

    def report(self, keys: Keys, problem: str) -> None:
        """Add a mistake that names its keys, such as `case.yaml:7: http.send: it never sends {message}.`"""
        self.add_mistake(keys, f"{dotted(keys)}: {problem}")

    def keep_as_typed(self, is_text: Callable[[Keys], bool]) -> None:
        """Turn the numbers at some places of `data` back into their text, so that 1.10 is not 1.1."""
        for keys in filter(is_text, self._numbers):
            holder = functools.reduce(operator.getitem, keys[:-1], self.data)
            holder[keys[-1]], _ = self._numbers[keys]

    def respelled_numbers(self) -> Iterator[tuple[str, str, float]]:
        """Yield the place, text and value of each number that may have been meant as a text, such as 12E3."""
        for keys, (typed, number) in self._numbers.items():
            if keys[-1:] != ("id",) and _LIKE_A_CODE.fullmatch(typed):
                yield self.where(*keys), typed, number

    def _build(self, node: Node, keys: Keys) -> Any:
        tag = str(node.tag).removeprefix(_TAG)
        if tag not in _KNOWN_TAGS:
            raise BadInput(
                f'{self.where(*keys)}: the tag "{tag}" is unknown. Quote a text that starts with !.'
            )
        if isinstance(node, ScalarNode):
            return self._scalar(node.value, tag, keys)
        if len(keys) >= MAX_DEPTH:
            raise BadInput(f"{self.where(*keys)}: {TOO_DEEP}")
        if isinstance(node, MappingNode):
            mapping = {}
            for name, (key, part) in self._pairs(node).items():
                self._lines[*keys, name] = _line(key)
                mapping[name] = self._build(part, (*keys, name))
            return mapping
        elements = []
        for index, part in enumerate(node.value):
            self._lines[*keys, index] = _line(part)
            elements.append(self._build(part, (*keys, index)))
        return elements

    def _pairs(self, node: MappingNode) -> dict[str, tuple[Node, Node]]:
        """Return each key and value by the key's name, with those that `<<` merges in."""
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, part in node.value:
            where = f"{self.path}:{_line(key)}"
            if not isinstance(key, ScalarNode):
                raise BadInput(f"{where}: a key must be a name. Quote a text that starts with {{.")
            if key.tag == _TAG + "merge":
                for source in part.value if isinstance(part, SequenceNode) else [part]:
                    if not isinstance(source, MappingNode):
                        raise BadInput(f"{where}: << takes a mapping or a list of them, as in <<: *defaults.")
                    merged = self._pairs(source) | merged
            elif key.value in own:
                first_key, _ = own[key.value]
                self.mistakes.add(where, f'"{key.value}" is already on line {_line(first_key)}. Keep one.')
            else:
                own[key.value] = (key, part)
        return merged | own

    def _scalar(self, text: str, tag: str, keys: Keys) -> Any:
        try:
            value = _resolve(text, tag)
        except ValueError:
            self.add_mistake(keys, f"JSON has no such value as {text[:40]!r}. Correct or quote it.")
            return ""
        if isinstance(value, int | float):
            self._numbers[keys] = (text, value)
        return value


def read_document(path: Path, mistakes: Mistakes, max_bytes: int = MEGABYTE) -> Document:
    """Read a YAML file. Raises `BadInput` if it cannot be read at all; lesser faults go to `mistakes`."""
    roots = [node for node in _compose(read_text(path, max_bytes, mistakes), path) if node.value != ""]
    if not roots:
        raise BadInput(f"{path}: the file is empty.")
    if len(roots) > 1:
        raise BadInput(f"{path}:{_line(roots[1])}: a second YAML document starts here. Remove the --- above.")
    try:
        if _size_written_out(roots[0], {}) > max_bytes:
            limit = f"the limit of {max_bytes // MEGABYTE} MB"
            raise BadInput(f"{path}: with its aliases written out, the file is over {limit}.")
        return Document(path, roots[0], mistakes)
    except RecursionError:
        raise BadInput(f"{path}: an anchor contains an alias of itself, or {TOO_DEEP}") from None


def dotted(keys: Keys) -> str:
    """Write keys as a path, such as `judge.context[0]`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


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


def _size_written_out(node: Node, sizes: dict[int, int]) -> int:
    """Count the characters that a node would have without aliases. `sizes` lets each node be counted once."""
    if isinstance(node, ScalarNode):
        return len(node.value) + 1
    if id(node) not in sizes:
        parts = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
        sizes[id(node)] = 1 + sum(_size_written_out(part, sizes) for part in parts)
    return sizes[id(node)]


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
