"""The viewer's lists of runs, traces, crossings and labels, newest first."""

from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput
from halo_cli.report.findings import findings
from halo_cli.report.trim import trim_findings
from halo_cli.results.folder import RunFolder
from halo_cli.results.saved import later_judgings, naming_damage, read_summary, run_folders
from halo_cli.store.engine import literal, moment
from halo_cli.store.spans import among, select_few_spans
from halo_cli.viewer.filters import Filters
from halo_cli.viewer.links import to_span
from halo_cli.viewer.runs import unfinished
from halo_plugin.text import fold

PER_PAGE = 200

_TRACE_IDS = """
SELECT trace_id, min(start_time) AS began, max(start_time), count(*) OVER () FROM store.visible WHERE {spans}
GROUP BY trace_id HAVING {words} ORDER BY began DESC, trace_id LIMIT {limit} OFFSET {start}"""
_TRACES = """
SELECT trace_id, arg_min(name, (parent_id IS NOT NULL, start_time)), max(session_label), min(agent),
    count(*), count(coalesce(site, channel, step)), min(start_time) AS began
FROM store.visible WHERE {spans} GROUP BY trace_id ORDER BY began DESC, trace_id"""
_CROSSINGS = """
SELECT span_id, count(*) OVER () FROM store.visible WHERE {label} IN (channel, step) AND {spans}
ORDER BY start_time DESC, span_id LIMIT {limit} OFFSET {start}"""
_LABELS = """
SELECT session_label, count(DISTINCT session_id), max(start_time) AS latest, count(*) OVER ()
FROM store.visible WHERE session_label <> '' GROUP BY session_label
ORDER BY latest DESC, session_label LIMIT {limit} OFFSET {start}"""
_OF_SESSION = "trace_id IN (SELECT trace_id FROM store.visible WHERE session_id = {session})"


class ListingRow(NamedTuple):
    link: str
    cells: tuple[Any, ...]
    # For a run that has a result, its name in the table of agents.
    choice: str | None = None


class Listing(NamedTuple):
    """`rows` are one page of the `total`."""

    title: str
    columns: tuple[str, ...]
    rows: list[ListingRow]
    total: int


def list_traces(
    db: DuckDBPyConnection, scope: str, filters: Filters, session: str | None, start: int
) -> Listing:
    title = "Traces" if session is None else f'Traces of session "{session}"'
    columns = ("Trace", "Label", "Agent", "Spans", "Crossings", "Began")
    spans = filters.of_spans()
    if session is not None:
        spans += " AND " + _OF_SESSION.format(session=literal(session))
    query = _TRACE_IDS.format(spans=spans, words=filters.of_groups(), limit=PER_PAGE, start=start)
    found = db.execute(query).fetchall()
    if not found:
        return Listing(title, columns, [], 0)
    during = f"start_time BETWEEN {moment(found[-1][1])} AND {moment(max(row[2] for row in found))}"
    query = _TRACES.format(spans=f"{during} AND {among('trace_id', (row[0] for row in found))}")
    rows = [
        ListingRow(f"/{scope}/traces/{quote(trace)}", (f"{name} · {trace[:8]}", *rest))
        for trace, name, *rest in db.execute(query).fetchall()
    ]
    return Listing(title, columns, rows, found[0][3])


def list_crossings(db: DuckDBPyConnection, label: str, filters: Filters, start: int) -> Listing:
    """List the crossings of one channel or step."""
    spans = " AND ".join([filters.of_spans(), *filters.of_words()])
    found = db.execute(
        _CROSSINGS.format(label=literal(label), spans=spans, limit=PER_PAGE, start=start)
    ).fetchall()
    rows = []
    for span in reversed(select_few_spans(db, among("span_id", (span_id for span_id, _ in found)))):
        text = " ".join((span.text or "").split())
        cells = (span.site or span.name or "", text, span.session_label, span.agent, span.start_time)
        rows.append(ListingRow(to_span(span), cells))
    columns = ("Crossing", "Text", "Label", "Agent", "Time")
    return Listing(f"Crossings of {label}", columns, rows, found[0][1] if found else 0)


def list_labels(db: DuckDBPyConnection, start: int) -> tuple[list[tuple[str, int, datetime]], int]:
    """Return a page of labels, each with its count of sessions and its latest time, and the count of all."""
    found = db.execute(_LABELS.format(limit=PER_PAGE, start=start)).fetchall()
    return [row[:3] for row in found], found[0][3] if found else 0


def list_runs(runs: Path, filters: Filters, start: int) -> Listing:
    rows = []
    for name, folder in run_folders(runs).items():
        claims, began, has_result = _about(folder)
        title = name.replace("/", " / ")
        if _passes(filters, f"{title} {claims} {claims.replace('->', '→')}", began):
            cells = (title, claims, 1 + len(later_judgings(folder)), began)
            rows.append(ListingRow(f"/test/runs/{quote(name)}", cells, name if has_result else None))
    rows.sort(key=lambda row: str(row.cells[-1] or ""), reverse=True)
    columns = ("Run", "Findings", "Judgings", "Began")
    return Listing("Runs", columns, rows[start : start + PER_PAGE], len(rows))


def _passes(filters: Filters, text: str, began: datetime | None) -> bool:
    if filters.since and not (began and began >= filters.since):
        return False
    if filters.until and not (began and began < filters.until):
        return False
    return all(fold(word) in fold(text) for word in filters.words)


def _about(folder: RunFolder) -> tuple[str, datetime | None, bool]:
    """A run's claims, when it began, and whether it has a result. A damaged run gets its error."""
    try:
        manifest, state, summary = folder.manifest(), unfinished(folder), read_summary(folder)
        with naming_damage(folder.path):
            found = [claim for claim, _ in trim_findings(summary)[:2] or findings(summary)] if summary else []
            claims = state.sentences if state else found
            began = datetime.fromisoformat(manifest["created"]).astimezone() if manifest else None
            return " ".join(claims), began, not state
    except (BadInput, OSError) as error:
        return str(error), None, False
