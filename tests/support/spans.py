"""Stored spans for tests."""

import itertools

from halo_plugin.segments import SegmentWriter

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
