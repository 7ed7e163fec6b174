"""Read a case's inputs as items, whatever kind of file holds them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Item
from halo_cli.case.document import read_document
from halo_cli.case.json_rows import json_rows
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.table import table_rows
from halo_cli.case.text import MEGABYTE, read_text
from halo_cli.case.validation import described

MAX_BYTES = 100 * MEGABYTE
MAX_YAML_BYTES = 5 * MEGABYTE
MAX_ITEMS = 100_000
MAX_ID_LENGTH = 200

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".csv", ".tsv")


def read_items(
    path: Path, names: Sequence[str], mistakes: Mistakes, warnings: list[str]
) -> list[tuple[str, Item]]:
    """Return each item with its `file:line`. `names` are the fields that the case is known to use."""
    earlier = len(mistakes)
    rows = list(islice(_rows(path, names, mistakes, warnings), MAX_ITEMS + 1))
    if len(rows) > MAX_ITEMS:
        raise BadInput(f"{rows[-1][0]}: there are more than {MAX_ITEMS:,} items, which is the limit.")
    if not rows and len(mistakes) == earlier:
        raise BadInput(f"{path}: there are no items in this file.")
    items: dict[str, tuple[str, Item]] = {}
    for number, (where, row) in enumerate(rows, start=1):
        try:
            item = _item(row, number)
        except ValueError as error:
            mistakes.add(where, str(error))
            continue
        place, first = items.setdefault(item.id, (where, item))
        if first is not item:
            numbered = "id" not in item.fields or "id" not in first.fields
            hint = " An item without an id is named by its number." if numbered else ""
            mistakes.add(where, f'duplicate id "{item.id}": {place} has it too.{hint} Change one.')
    return list(items.values())


def _rows(
    path: Path, names: Sequence[str], mistakes: Mistakes, warnings: list[str]
) -> Iterable[tuple[str, Any]]:
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise BadInput(f"{path}: inputs must be saved as one of {', '.join(_SUFFIXES)}.")
    if suffix in (".yaml", ".yml"):
        return _yaml_rows(path, mistakes, warnings)
    text = read_text(path, MAX_BYTES, warnings)
    if suffix in (".csv", ".tsv"):
        return table_rows(text, path, ["id", *names], mistakes, warnings)
    return json_rows(text, path, mistakes)


def _yaml_rows(path: Path, mistakes: Mistakes, warnings: list[str]) -> Iterator[tuple[str, Any]]:
    document = read_document(path, mistakes, warnings, MAX_YAML_BYTES)
    rows = document.data
    keys = tuple(rows) if isinstance(rows, dict) and len(rows) == 1 else ()
    if keys:
        rows = rows[keys[0]]
    if not isinstance(rows, list):
        raise BadInput(f'{document.where()}: expected a list of items, each starting with "- ".')
    for index, row in enumerate(rows):
        if isinstance(row, dict) and isinstance(row.get("id"), int | float):
            row = row | {"id": document.as_typed(*keys, index, "id")}
        if row is not None:
            yield document.where(*keys, index), row


def _item(row: Any, number: int) -> Item:
    if not isinstance(row, dict):
        raise ValueError(f'an item is a mapping such as {{"question": "..."}}, but this is {described(row)}.')
    given = next((row[key] for key in ("id", "ID", "Id") if key in row), None)
    if isinstance(given, bool | dict | list):
        raise ValueError(f"an id is a text or a number, but this one is {described(given)}.")
    name = "" if given is None else str(given).strip()
    # Data frames write the id 12 as 12.0.
    if re.fullmatch(r"[0-9]+\.0", name):
        name = name.removesuffix(".0")
    if len(name) > MAX_ID_LENGTH or "\n" in name:
        raise ValueError(f"an id is one line of at most {MAX_ID_LENGTH} characters.")
    if not name:
        return Item(str(number), {key: value for key, value in row.items() if key != "id"})
    return Item(name, row | {"id": name})
