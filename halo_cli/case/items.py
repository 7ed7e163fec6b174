"""Read a case's inputs as items, from any kind of file, and check that they have the fields that it uses."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Item
from halo_cli.case.document import read_document, texts_in
from halo_cli.case.json_rows import json_rows, key_of_items
from halo_cli.case.mistakes import Mistakes, Where
from halo_cli.case.model import CommonSettings
from halo_cli.case.parquet import parquet_rows
from halo_cli.case.table import table_rows
from halo_cli.case.text import MEGABYTE, InputRow, read_lines, read_text
from halo_cli.case.validation import described
from halo_cli.case.workbook import workbook_rows
from halo_plugin.language.suggest import suggest

MAX_BYTES = 100 * MEGABYTE
# 200 recorded calls of 130,000 tokens are about 110 MB.
MAX_JSON_LINES_BYTES = 250 * MEGABYTE
MAX_YAML_BYTES = 5 * MEGABYTE
MAX_ITEMS = 100_000
MAX_ID_LENGTH = 200

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".csv", ".tsv", ".xlsx", ".parquet")


class FieldUse(NamedTuple):
    """A field's name, the `file:line` that uses it, and the setting or site that does."""

    name: str
    where: str
    used_by: str


def read_items(path: Path, names: Sequence[str], mistakes: Mistakes) -> list[tuple[str, Item]]:
    """Return each item with its `file:line`. `names` are the fields that the case is known to use."""
    earlier = len(mistakes)
    rows = list(islice(_rows(path, names, mistakes), MAX_ITEMS + 1))
    if len(rows) > MAX_ITEMS:
        raise BadInput(f"{rows[-1][0]}: there are more than {MAX_ITEMS:,} items, which is the limit.")
    if not rows and len(mistakes) == earlier:
        raise BadInput(f"{path}: there are no items in this file.")
    items: dict[str, tuple[str, Item]] = {}
    for number, (where, row) in enumerate(rows, start=1):
        with mistakes.at(where):
            item = _item(row, number)
            place, first = items.setdefault(item.id, (where, item))
            if first is not item:
                numbered = "id" not in item.fields or "id" not in first.fields
                hint = " An item without an id is named by its number." if numbered else ""
                raise ValueError(f'duplicate id "{item.id}": {place} has it too.{hint} Change one.')
    return list(items.values())


def judged_fields(settings: CommonSettings, where: Where, *, judge_is_local: bool) -> Iterator[FieldUse]:
    """Yield the fields that the judge and the statistics read. Only a local judge reads a reference."""
    if settings.group:
        yield FieldUse(settings.group, where("group"), "group")
    if judge := settings.judge:
        for key in ("context", "reference") if judge_is_local else ("context",):
            for keys, name in texts_in(getattr(judge, key)):
                yield FieldUse(name, where("judge", key, *keys), f"judge.{key}")


def fields_of_site(site: str, rule: Any, where: str) -> Iterator[FieldUse]:
    """Yield the fields that a site's `withhold:` or `prompt:` names, as in `{replace: item.profile}`."""
    for keys, text in texts_in(rule):
        if keys in (("replace",), ("remove",), ("text",), ("matches",)) and text.startswith("item."):
            yield FieldUse(text.removeprefix("item."), where, f'site "{site}"')


def check_fields(uses: list[FieldUse], items: list[tuple[str, Item]], mistakes: Mistakes) -> None:
    for name, where, used_by in uses:
        lacking = [(place, item) for place, item in items if name != "id" and name not in item.fields]
        if lacking and len(lacking) == len(items):
            known = (field for _, item in items for field in item.fields)
            file = items[0][0].rpartition(":")[0]
            advice = suggest(name, known)
            if used_by == "judge.reference":
                advice += " Give each item its right answer in that field, or remove `reference`."
            mistakes.add(where, f'{used_by}: {file} has no field "{name}". {advice}')
        elif lacking:
            place, item = lacking[0]
            others = f" (and {len(lacking) - 1} more)" if lacking[1:] else ""
            problem = f'item "{item.id}"{others} has no field "{name}", which {used_by} uses ({where}).'
            mistakes.add(place, f"{problem} {suggest(name, item.fields)}")


def _rows(path: Path, names: Sequence[str], mistakes: Mistakes) -> Iterable[InputRow]:
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise BadInput(f"{path}: inputs must be saved as one of {', '.join(_SUFFIXES)}.")
    if suffix in (".yaml", ".yml"):
        return _yaml_rows(path, mistakes)
    if suffix == ".xlsx":
        return workbook_rows(path, ["id", *names], MAX_BYTES, mistakes)
    if suffix == ".parquet":
        return parquet_rows(path, MAX_BYTES)
    if suffix in (".csv", ".tsv"):
        return table_rows(read_text(path, MAX_BYTES, mistakes), path, ["id", *names], mistakes)
    max_bytes = MAX_BYTES if suffix == ".json" else MAX_JSON_LINES_BYTES
    return json_rows(read_lines(path, max_bytes, mistakes), path, mistakes)


def _yaml_rows(path: Path, mistakes: Mistakes) -> Iterator[InputRow]:
    document = read_document(path, mistakes, MAX_YAML_BYTES)
    rows = document.data
    keys = (key_of_items(rows, path),) if isinstance(rows, dict) else ()
    if keys:
        rows = rows[keys[0]]
    if not isinstance(rows, list):
        raise BadInput(f'{document.where()}: expected a list of items, each starting with "- ".')
    document.keep_as_typed(lambda place: place[len(keys) + 1 :] == ("id",))
    for index, row in enumerate(rows):
        if row is not None:
            yield document.where(*keys, index), row
    for where, typed, number in islice(document.respelled_numbers(), 1):
        mistakes.warn(where, f"{typed} is read as the number {number}. If it is a text, put it in quotes.")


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
