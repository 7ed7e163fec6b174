"""A case's inputs as items, whatever kind of file holds them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from halo_cli.case.document import read_document
from halo_cli.case.json_rows import json_rows
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.table import table_rows
from halo_cli.case.text import MEGABYTE, read_text
from halo_cli.case.validation import described
from halo_cli.errors import BadInput
from halo_cli.run.records import Item

MAX_BYTES = 100 * MEGABYTE
MAX_YAML_BYTES = 5 * MEGABYTE
MAX_ID_LENGTH = 200

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".csv", ".tsv")


def read_items(path: Path, names: Sequence[str], mistakes: Mistakes, warnings: list[str]) -> dict[str, Item]:
    """Each item by its `file:line #id`. `names` are the fields that the case is known to use."""
    items: dict[str, Item] = {}
    places: dict[str, str] = {}
    number = 0
    for number, (where, row) in enumerate(_rows(path, names, mistakes, warnings), start=1):
        try:
            item = _item(row, number)
        except ValueError as error:
            mistakes.add(where, str(error))
            continue
        if item.id in items:
            hint = "" if "id" in item.fields and "id" in items[item.id].fields else _UNNAMED
            mistakes.add(where, f'duplicate id "{item.id}": {places[item.id]} has it too.{hint} Change one.')
        else:
            items[item.id], places[item.id] = item, where
    if not number:
        raise BadInput(f"{path}: there are no items in this file.")
    return {places[name] + f': item "{name}"': item for name, item in items.items()}


_UNNAMED = " An item without an id is named by its number."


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
    if isinstance(given, float) and given.is_integer():
        given = int(given)
    name = "" if given is None else str(given).strip()
    if len(name) > MAX_ID_LENGTH or "\n" in name:
        raise ValueError(f"an id is one line of at most {MAX_ID_LENGTH} characters.")
    if not name:
        return Item(str(number), {key: value for key, value in row.items() if key != "id"})
    return Item(name, row | {"id": name})
