"""Read one trace: its spans, their order as a tree, and the shortest ids that name them."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from duckdb import DuckDBPyConnection

from halo_cli.store.engine import literal
from halo_plugin.language.span_names import REPLAYABLE

_SHORT = 8

_SPANS = f"""
SELECT
    trace_id, span_id, parent_id, name, start_time, agent, status = 'error',
    session_id, session_kind, session_label, left_out, run, item, sample,
    site, channel, step, occurrence, labelled_by, cut, operation,
    a[1], try_cast(a[2] AS BIGINT), a[3] IS DISTINCT FROM 'false',
    coalesce(a[4] IN {REPLAYABLE}, false) AND a[5] IS NOT NULL, a[6] IS NOT NULL,
    [link.span_id FOR link IN links],
    [link.span_id FOR link IN links IF store.is_guess(link)],
    memory_records, end_time, status_message, {{attributes}}
FROM (
    SELECT *, json_extract_string(attributes, [
        '/halo.value', '/halo.value.size', '/halo.cut.changed', '/halo.turn', '/halo.recorded.request',
        '/halo.recorded.command'
    ]) AS a
    FROM store.visible WHERE {{condition}}
)
ORDER BY start_time, span_id
"""
_SIMILAR_IDS = f"""
SELECT DISTINCT lower(id) FROM (SELECT unnest([span_id, trace_id, session_id]) AS id FROM spans)
WHERE lower(left(id, {_SHORT})) IN (SELECT unnest(string_split(?, ' ')))
"""


@dataclass(frozen=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str | None
    name: str | None
    start_time: datetime
    agent: str | None
    failed: bool | None
    session_id: str | None
    session_kind: str
    session_label: str | None
    # Why a span that came as daily use counts as a test.
    left_out: str | None
    run: str | None
    item: str | None
    sample: int | None
    site: str | None
    channel: str | None
    step: str | None
    occurrence: int | None
    labelled_by: str | None
    cut: str | None
    operation: str | None
    # What arrived, before any cut. None if the text was not kept.
    text: str | None
    size: int | None
    cut_changed: bool
    is_recorded_turn: bool
    has_recorded_command: bool
    links: list[str]
    # The links that rest only on the order of spans in a session.
    guessed_links: list[str]
    memory_records: int | None
    end_time: datetime | None
    status_message: str | None
    # Empty unless they were asked for.
    attributes: dict[str, Any]

    @property
    def is_crossing(self) -> bool:
        return bool(self.site or self.channel or self.step)


def spans_of(db: DuckDBPyConnection, trace_id: str) -> list[Span]:
    """Return the trace's spans in the order in which they started."""
    return select_spans(db, f"trace_id = {literal(trace_id)}", with_attributes=False)


def select_spans(db: DuckDBPyConnection, condition: str, *, with_attributes: bool = True) -> list[Span]:
    """Return the spans that meet an SQL condition, in the order in which they started."""
    query = _SPANS.format(condition=condition, attributes="attributes" if with_attributes else "NULL")
    rows = db.execute(query).fetchall()
    return [Span(*fields, attributes=json.loads(attributes or "{}")) for *fields, attributes in rows]  # type: ignore[misc]


def depths(parents: Mapping[str, str | None]) -> dict[str, int]:
    """Map each span to its depth, in tree order. An orphan is a root, and so is one span of each cycle."""
    children = defaultdict(list)
    for span, parent in parents.items():
        children[parent].append(span)
    found: dict[str, int] = {}
    for first in parents:
        waiting = [] if first in found else [(_root_of(first, parents), 0)]
        while waiting:
            span, depth = waiting.pop()
            if span not in found:
                found[span] = depth
                waiting += [(child, depth + 1) for child in reversed(children[span])]
    return found


def _root_of(span: str, parents: Mapping[str, str | None]) -> str:
    passed = set()
    while span not in passed and (parent := parents[span]) is not None and parent in parents:
        passed.add(span)
        span = parent
    return span


def short_ids(db: DuckDBPyConnection, ids: Iterable[str]) -> dict[str, str]:
    """Map each id to a prefix that starts no other span, trace or session id in the connection's scope."""
    lengths = dict.fromkeys(ids, _SHORT)
    prefixes = " ".join(each[:_SHORT] for each in lengths)
    similar = {stored for (stored,) in db.execute(_SIMILAR_IDS, [prefixes]).fetchall()}
    for pair in itertools.pairwise(sorted(similar.union(lengths))):
        shared = next(place for place, (a, b) in enumerate(itertools.zip_longest(*pair)) if a != b)
        for each in lengths.keys() & pair:
            lengths[each] = max(lengths[each], shared + 1)
    return {each: each[:length] for each, length in lengths.items()}
