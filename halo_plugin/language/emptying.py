"""The empty form of a value: it holds nothing, and its caller can still take it apart as usual."""

import datetime
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from halo_plugin.language.values import COLLECTIONS, STRUCTURAL, fields_of, is_array, like, with_fields

# The keys under which search libraries return their hits. Any other key might itself be the memory.
_RESULT_KEYS = ("results", "documents", "ids", "matches", "hits", "points", "memories", "data", "items")
_ROLES = ("user", "human", "assistant", "ai", "system", "tool")


def empty(value: Any) -> Any:
    """An empty value of the same type. A record keeps its shape, with each field emptied."""
    if value is None:
        return None
    if isinstance(value, tuple) and _has_fixed_places(value):
        return like(value, [_empty_field(element) for element in value])
    if _is_list_of_lists(value):
        return _empty_lists(value)
    if isinstance(value, COLLECTIONS):
        return like(value, [])
    if isinstance(value, Mapping):
        return _empty_mapping(value)
    if is_array(value) and value.shape:
        is_one_batch = len(value.shape) > 1 and len(value) == 1
        return value[:, :0] if is_one_batch else value[:0]
    for kind in (str, bytes, bytearray, bool, int, float, datetime.timedelta):
        if isinstance(value, kind):
            return kind()
    if isinstance(value, numbers.Number):
        return type(value)(0)  # type: ignore[call-arg]
    return iter(()) if isinstance(value, Iterator) else _empty_object(value)


def _has_fixed_places(value: tuple[Any, ...]) -> bool:
    """Whether the caller will unpack it, as in `documents, scores = search()`."""
    holds_lists = any(isinstance(element, list) or is_array(element) for element in value)
    return hasattr(value, "_fields") or holds_lists or _mixes_text_and_numbers(value)


def _mixes_text_and_numbers(row: Any) -> bool:
    return any(isinstance(cell, str) for cell in row) and any(isinstance(cell, int | float) for cell in row)


def _is_list_of_lists(value: Any) -> bool:
    return type(value) is list and bool(value) and all(_is_list(element) for element in value)


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or (is_array(value) and len(value.shape) > 1)


def _empty_lists(lists: list[Any]) -> list[Any]:
    """A search returns one list for each query, and its caller indexes them. A table's caller loops."""
    if any(map(_is_row, lists)):
        return []
    lengths = set(map(len, lists))
    could_be_a_table = len(lists) > 1 and len(lengths) == 1 and min(lengths) > 1
    return _NoRows() if could_be_a_table else [inner[:0] for inner in lists]


def _is_row(row: Any) -> bool:
    starts_with_role = len(row) == 2 and isinstance(row[0], str) and row[0].lower() in _ROLES
    return starts_with_role or _mixes_text_and_numbers(row)


class _NoRows(list[Any]):
    """An empty list that serves both callers: a loop finds no row, and any index finds an empty list."""

    def __getitem__(self, index: Any) -> Any:
        return [] if isinstance(index, int) and not self else super().__getitem__(index)


def _empty_mapping(mapping: Mapping[Any, Any]) -> Any:
    """A search's result keeps its keys, which its caller will look up. Any other mapping loses them."""
    if any(isinstance(mapping[key], list | Mapping) for key in _RESULT_KEYS if key in mapping):
        emptied = {
            key: [inner[:0] for inner in held] if _is_list_of_lists(held) else _empty_field(held)
            for key, held in mapping.items()
        }
        return with_fields(mapping, emptied)
    emptied = with_fields(mapping, {})
    emptied.clear()
    return emptied


def _empty_object(value: Any) -> Any:
    content = {name: held for name, held in fields_of(value).items() if name not in STRUCTURAL}
    if not content:
        raise TypeError(f"HALO knows no empty {type(value).__name__}. Give the site a `withhold:`.")
    # A memory class often keeps its entries in a private attribute, beside a public name or size.
    content |= {
        name: held
        for name, held in getattr(value, "__dict__", {}).items()
        if name.startswith("_") and name[1:] not in STRUCTURAL and isinstance(held, (str, dict, *COLLECTIONS))
    }
    return with_fields(value, {name: _empty_field(held) for name, held in content.items()})


def _empty_field(held: Any) -> Any:
    """Empty a field of a record. One that holds no text, such as a date or a lock, stays."""
    is_data = isinstance(held, (str, bytes, numbers.Number, Mapping, *COLLECTIONS))
    has_content = is_data or (is_array(held) and held.shape) or fields_of(held)
    return empty(held) if has_content and not callable(held) else held
