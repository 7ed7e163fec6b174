"""Stored spans for tests."""

import itertools

import duckdb

from halo_cli.store.marks import changing_marks
from halo_cli.store.query import connect
from halo_plugin.spans.segments import SegmentWriter

NOON = 1_750_000_000 * 10**9
_numbers = itertools.count(1)


def span(attributes=(), *, trace=None, links=(), **fields):
    """A span that starts after every span made before it. `trace` is a number or another span."""
    number = next(_numbers)
    trace_id = trace["trace_id"] if isinstance(trace, dict) else f"{trace or number + 10**9:032x}"
    return {
        "trace_id": trace_id,
        "span_id": f"{number:016x}",
        "parent_id": None,
        "name": "work",
        "kind": "internal",
        "start_ns": NOON + number * 10**6,
        "end_ns": NOON + number * 10**6 + 500_000,
        "agent": "helper",
        "status": "unset",
        "status_message": None,
        "attributes": dict(attributes),
        "resource": {},
        "events": [],
        "links": [{"trace_id": to["trace_id"], "span_id": to["span_id"], "attributes": {}} for to in links],
        **fields,
    }


def write(folder, *rows):
    SegmentWriter(folder).append(rows)


def select(traces, query, scope="daily", label=None):
    """The rows of a query, or its values if it has one column."""
    with connect(traces, scope, label) as db:
        return [row if len(row) > 1 else row[0] for row in db.execute(query).fetchall()]


def stored_text(traces):
    """All that the store's files hold, with Parquet unpacked."""
    files = [path for path in traces.rglob("*") if path.is_file()]
    with duckdb.connect() as db:
        return "".join(
            str(db.execute("FROM read_parquet(?)", [str(path)]).fetchall())
            if path.suffix == ".parquet"
            else path.read_text(errors="replace")
            for path in files
        )


def declare_test_identity(traces, user):
    """As a boundary test does before its first message."""
    with changing_marks(traces) as marks:
        marks.identities.add(user)
