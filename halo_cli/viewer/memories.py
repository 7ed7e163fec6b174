"""The list of memories, and one memory with its versions and its reads."""

import difflib
from collections.abc import Iterator
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput
from halo_cli.report.html.excerpts import outlined
from halo_cli.store.conversations import Trace, read_turns
from halo_cli.store.engine import literal, script
from halo_cli.store.memories import Version, keep_versions, read_histories
from halo_cli.store.spans import Span
from halo_cli.viewer.filters import Filters
from halo_cli.viewer.marks import Piece, quote_around
from halo_cli.viewer.provenance import MemoryProvenance, Reach, reach_of_version
from halo_plugin.language.vocabulary import INFERRED

PER_PAGE = 50

# As `halo report` counts them. Only the reads of a built-in site are always linked to their writes.
_NEVER_READ = f"labelled_by = '{INFERRED}' AND NOT is_read"
_PAGE = """
SELECT memory_id, reads, count(*) OVER () FROM ({memories}) WHERE {condition}
ORDER BY changed DESC, memory_id LIMIT {limit} OFFSET {start}"""
_READS = """
SELECT DISTINCT read_trace_id, read_span_id, read_time, version, count(DISTINCT read_span_id) OVER ()
FROM store.with_reads('store.versions') WHERE memory_id = {memory} AND read_span_id IS NOT NULL
ORDER BY read_time DESC, read_span_id LIMIT {limit} OFFSET {start}"""


class ListedMemory(NamedTuple):
    latest: Version
    # The last version that held something.
    last_stored: Version
    reads: int
    # The words that were searched for, in the latest version that has them.
    found: list[Piece]


class Change(NamedTuple):
    """Each of the `lines` is "kept", "added" or "removed". Those that are not removed are the whole value."""

    version: Version
    lines: list[tuple[str, str]]


class Reading(NamedTuple):
    read: Span
    version: int
    # The versions that wrote its text, as its conversation names them. A later one may only repeat that.
    written_in: list[Version]
    question: str
    reach: Reach


class MemoryHistory(NamedTuple):
    """`changes` are some of the versions up to the `latest`, and `readings` one page of all `reads`."""

    latest: Version
    changes: list[Change]
    readings: list[Reading]
    reads: int


def list_memories(
    db: DuckDBPyConnection, filters: Filters, start: int, *, never_read: bool
) -> tuple[list[ListedMemory], int]:
    """Return the page that begins at row `start`, and the number of all rows."""
    keep_versions(db)
    memories = script("memories").format(chosen=filters.of_versions())
    condition = _NEVER_READ if never_read else "true"
    query = _PAGE.format(memories=memories, condition=condition, limit=PER_PAGE, start=start)
    rows = db.execute(query).fetchall()
    histories = read_histories(db, (memory_id for memory_id, *_ in rows))
    listed = []
    for memory_id, reads, _ in rows:
        history = histories[memory_id]
        stored = [version for version in reversed(history) if not version.deleted]
        quotes = (quote_around(outlined(version.value), filters.words) for version in stored)
        found = next(filter(None, quotes), []) if filters.words else []
        listed.append(ListedMemory(history[-1], stored[0], reads, found))
    return listed, rows[0][2] if rows else 0


def read_memory(db: DuckDBPyConnection, memory_id: str, up_to: str, start: int) -> MemoryHistory:
    """`up_to` is the number of the last version to show. Raises BadInput."""
    keep_versions(db)
    history = read_histories(db, [memory_id]).get(memory_id)
    if history is None:
        raise BadInput(f'There is no memory "{memory_id}".')
    wanted = [version.number for version in history if str(version.number) == up_to]
    end = max(wanted[0], PER_PAGE) if wanted else len(history)
    with_earlier = list(zip([None, *history], history, strict=False))[:end][-PER_PAGE:]
    changes = [Change(version, list(_changed_lines(earlier, version))) for earlier, version in with_earlier]
    rows = db.execute(_READS.format(memory=literal(memory_id), limit=PER_PAGE, start=start)).fetchall()
    turns = read_turns(db, [[Trace(trace_id, time, time)] for trace_id, _, time, *_ in rows])
    reads = [turn.by_id[span_id] for (_, span_id, *_), turn in zip(rows, turns, strict=True)]
    provenance = MemoryProvenance(db, reads)
    readings = []
    for (*_, number, _), read, turn in zip(rows, reads, turns, strict=True):
        written_in = provenance.written_in(read, turn, memory_id)
        reach = reach_of_version(read, turn, history[number - 1])
        readings.append(Reading(read, number, written_in, turn.question, reach))
    return MemoryHistory(history[-1], changes, readings, rows[0][4] if rows else 0)


def _changed_lines(earlier: Version | None, version: Version) -> Iterator[tuple[str, str]]:
    new = outlined(version.value).splitlines()
    old = outlined(earlier.value).splitlines() if earlier and earlier.stored and new else new
    for change, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if change != "equal":
            yield from (("removed", line) for line in old[old_start:old_end])
        yield from (("kept" if change == "equal" else "added", line) for line in new[start:end])
