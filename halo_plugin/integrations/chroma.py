"""Chroma's collections. A memory is a record's document."""

import itertools
from typing import Any

from halo_plugin.tracking.frameworks import Read, Write
from halo_plugin.tracking.intercepted import watch
from halo_plugin.tracking.observer import Observer

# A result has a list under each of these keys, with one element for each record.
_COLUMNS = ("ids", "embeddings", "documents", "uris", "data", "metadatas", "distances")


def _records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Turn the lists into one mapping for each record. Its id and vector are no text of a memory."""
    kept = [name for name in ("documents", "metadatas") if columns.get(name) is not None]
    return [{name: columns[name][place] for name in kept} for place in range(len(columns["ids"]))]


def _with_records(columns: dict[str, Any], records: list[dict[str, Any]]) -> dict[str, Any]:
    changed = {}
    for name, column in columns.items():
        pairs = zip(itertools.cycle(column), records)
        changed[name] = [record.get(name, old) for old, record in pairs]
    return changed


def _columns(result: dict[str, Any]) -> dict[str, Any]:
    return {name: result[name] for name in _COLUMNS if result.get(name) is not None}


class Get(Read):
    family = "chroma.get"

    def entries(self, result: Any) -> list[Any]:
        return _records(_columns(result))

    def texts(self, entry: Any) -> list[str]:
        return super().texts(entry.get("documents") or entry)

    def with_entries(self, result: Any, entries: list[Any]) -> Any:
        return {**result, **_with_records(_columns(result), entries)}


class Query(Get):
    """Each list of the result has one list for each query."""

    family = "chroma.query"

    def _answers(self, result: Any) -> list[dict[str, Any]]:
        columns = _columns(result)
        return [dict(zip(columns, lists, strict=True)) for lists in zip(*columns.values(), strict=True)]

    def entries(self, result: Any) -> list[Any]:
        return [record for answer in self._answers(result) for record in _records(answer)]

    def with_entries(self, result: Any, entries: list[Any]) -> Any:
        answers = [_with_records(answer, entries) for answer in self._answers(result)]
        return {**result, **{name: [answer[name] for answer in answers] for name in _columns(result)}}


class CollectionAdd(Write):
    family = "chroma.add"
    argument = "documents"


def install(observer: Observer) -> None:
    for name in ("Collection", "AsyncCollection"):
        collection = f"chromadb.api.models.{name}:{name}"
        watch(observer, Query, collection, "query")
        watch(observer, Get, collection, "get", "peek")
        watch(observer, CollectionAdd, collection, "add", "upsert", "update")
