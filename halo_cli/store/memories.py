"""Read memories and their versions. sql/versions.sql says what those are."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from duckdb import DuckDBPyConnection

from halo_cli.store.engine import literal
from halo_cli.store.spans import Span, among, with_start_times
from halo_plugin.language.span_names import RECORDS
from halo_plugin.language.values import texts_of
from halo_plugin.tracking.recording import untagged

# As `store.names_records` in sql/versions.sql.
_STORES_OF_RECORDS = ("langgraph.store.", "mem0.")
_VERSIONS = """
SELECT memory_id, version, key, value, is_json, deleted, start_time, trace_id, span_id, agent, session_id,
    session_kind, site, record, labelled_by
FROM {view} WHERE {condition} ORDER BY memory_id, version"""


@dataclass(frozen=True, eq=False)
class Version:
    """What a memory held after one change. `stored` is None if it was deleted, or its text was not kept."""

    memory_id: str
    number: int
    key: str | None
    stored: str | None
    is_json: bool
    deleted: bool
    start_time: datetime
    trace_id: str
    span_id: str
    agent: str | None
    session_id: str | None
    session_kind: str
    site: str | None
    record: str | None
    labelled_by: str | None

    @cached_property
    def value(self) -> Any:
        return stored_value(self.stored) if self.stored and self.is_json else self.stored

    @cached_property
    def lines(self) -> list[str]:
        """Its text, as a read of it has it."""
        return "\n".join(texts_of(self.value)).split("\n")

    def may_be_in(self, read: Span) -> bool:
        """Whether a read that links to its write returned it. One write to mem0 may store several."""
        if self.record and RECORDS in read.attributes:
            return self.record in read.attributes[RECORDS]
        return not self.deleted


def stored_value(stored: str) -> Any:
    """A record that was kept as JSON, as plain data. Raises ValueError."""
    return untagged(stored)


def keep_versions(db: DuckDBPyConnection, records: Iterable[str] | None = None) -> None:
    """Work out the records' versions once for this connection. A later call changes nothing.

    Given the digests of some `records`, only the histories of those are whole afterwards.
    """
    if records is not None:
        db.execute(f"SET VARIABLE wanted_records = {literal(records)}")
    db.execute("CREATE TABLE IF NOT EXISTS store.kept AS FROM store.record_versions")
    db.execute("CREATE OR REPLACE VIEW store.record_versions AS FROM store.kept")


def read_histories(db: DuckDBPyConnection, memory_ids: Iterable[str]) -> dict[str, list[Version]]:
    """The versions of each of these memories, the oldest first."""
    histories: dict[str, list[Version]] = {}
    wanted = among("memory_id", memory_ids)
    # A record's versions may be years apart. Their times must not widen the search for single writes.
    single = with_start_times(db, "store.single_writes", wanted)
    for view, condition in (("store.record_versions", wanted), ("store.single_writes", single)):
        for row in db.execute(_VERSIONS.format(view=view, condition=condition)).fetchall():
            histories.setdefault(row[0], []).append(Version(*row))
    return histories


def histories_changed_by(db: DuckDBPyConnection, spans: Sequence[Span]) -> dict[str, list[Version]]:
    """The versions of each memory that these spans changed."""
    if not spans:
        return {}
    calls = [span for span in spans if (span.name or "").startswith(_STORES_OF_RECORDS)]
    named = [call.attributes.get(RECORDS, []) for call in calls if call.memory_records != 0]
    # A call that names no record may have changed any.
    keep_versions(db, itertools.chain(*named) if all(map(_is_list_of_records, named)) else None)
    span_ids = [span.span_id for span in spans]
    query = f"SELECT DISTINCT memory_id FROM store.record_versions WHERE {among('span_id', span_ids)}"
    records = [memory_id for (memory_id,) in db.execute(query).fetchall()]
    # A single write has the id of its span.
    return read_histories(db, [*records, *span_ids])


def _is_list_of_records(named: Any) -> bool:
    return isinstance(named, list) and bool(named) and all(isinstance(record, str) for record in named)
