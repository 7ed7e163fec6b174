"""One trace as rows of a timeline, each span under its parent."""

import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from halo_cli.report.html.evidence import prompt_text
from halo_cli.report.html.excerpts import excerpt
from halo_cli.report.tree import cut_command
from halo_cli.store.ids import resolve
from halo_cli.store.query import connect
from halo_cli.store.trace import Span, depths, spans_of
from halo_cli.viewer.listings import PER_PAGE
from halo_plugin.language.vocabulary import VALUE

_DETAILS = """
SELECT span_id, duration_ms, status_message, attributes FROM spans
WHERE trace_id = ? AND span_id IN (SELECT unnest(?::TEXT[]))"""
_END = "SELECT max(end_time) FROM spans WHERE trace_id = ?"
_MESSAGES = ("gen_ai.input.messages", "gen_ai.output.messages")
_LONGEST_TEXT = 10_000
# The least width of a bar, in percent, so that a span with no duration is still visible.
_NARROWEST = 0.6
_MILLISECOND = timedelta(milliseconds=1)


class TimelineRow(NamedTuple):
    """`left` and `width` are percentages of the trace's duration."""

    span: Span
    depth: int
    duration_ms: float
    left: float
    width: float
    command: str | None
    facts: list[tuple[str, str]]


class Timeline(NamedTuple):
    """`rows` are one page, from row `start` of all `spans`."""

    first: Span
    rows: list[TimelineRow]
    start: int
    spans: int
    duration_ms: float
    replayable: bool


def read_timeline(traces: Path, scope: str, trace: str, start: int, wanted: str | None) -> Timeline:
    """Read the page that begins at row `start`, or the page that holds the span `wanted`."""
    with connect(traces, scope) as db:
        trace = resolve(db, "trace", trace)
        spans = {span.span_id: span for span in spans_of(db, trace)}
        depth = depths({key: span.parent_id for key, span in spans.items()})
        order = list(depth)
        position = order.index(wanted) if wanted in depth else min(start, len(order) - 1)
        start = position - position % PER_PAGE
        shown = order[start : start + PER_PAGE]
        details = {key: rest for key, *rest in db.execute(_DETAILS, [trace, shown]).fetchall()}
        ended = db.execute(_END, [trace]).fetchall()[0][0]
    first = next(iter(spans.values()))
    whole = max((ended - first.start_time) / _MILLISECOND, 0.001)
    replayable = not first.run and any(span.is_recorded_turn for span in spans.values())

    def row(span: Span, duration_ms: float, error: str | None, attributes: str | None) -> TimelineRow:
        width = round(max(100 * duration_ms / whole, _NARROWEST), 2)
        offset_ms = (span.start_time - first.start_time) / _MILLISECOND
        left = round(min(100 * offset_ms / whole, 100 - width), 2)
        command = cut_command(span, spans, short={})
        facts = [*_facts(error, attributes), ("span id", span.span_id)]
        return TimelineRow(span, depth[span.span_id], duration_ms, left, width, command, facts)

    rows = [row(spans[key], *details[key]) for key in shown]
    return Timeline(spans[order[0]], rows, start, len(order), whole, replayable)


def _facts(error: str | None, attributes: str | None) -> Iterator[tuple[str, str]]:
    texts_first = {"error": error, **dict.fromkeys((VALUE, *_MESSAGES))}
    for name, value in (texts_first | json.loads(attributes or "{}")).items():
        # The page's heading has the session.
        if value is not None and not name.startswith(("session.id", "halo.session.")):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield name, excerpt(prompt_text(text) if name in _MESSAGES else text, 0, _LONGEST_TEXT)
