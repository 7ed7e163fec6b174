"""The viewer's lists: runs, labels, sessions and traces, newest first."""

from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from halo_cli.base.errors import BadInput
from halo_cli.report import sentences
from halo_cli.results.folder import RunFolder
from halo_cli.results.saved import naming_damage, read_summary, run_folders
from halo_cli.store.query import connect

PER_PAGE = 200

_LABELS = """
SELECT coalesce(session_label, ''), array_to_string(list_sort(list(DISTINCT agent)), ', '),
    count(*), sum(traces), sum(crossings), max(end_time) AS latest
FROM sessions GROUP BY ALL ORDER BY latest DESC, 1"""
_SESSIONS = """
SELECT session_id, agent, traces, spans, crossings, start_time
FROM sessions WHERE coalesce(session_label, '') = $label ORDER BY start_time DESC, session_id"""
_TRACES = """
SELECT trace_id, arg_min(name, (parent_id IS NOT NULL, start_time)), max(session_label), min(agent),
    count(*), count(coalesce(site, channel, step)), min(start_time) AS began
FROM spans WHERE {chosen} GROUP BY trace_id ORDER BY began DESC, trace_id"""
_OF_SESSION = "trace_id IN (SELECT trace_id FROM spans WHERE session_id = $session)"


class Row(NamedTuple):
    link: str
    cells: tuple[Any, ...]


class Listing(NamedTuple):
    """One page of a list. An extra row at the end means that another page follows."""

    title: str
    columns: tuple[str, ...]
    rows: list[Row]


def list_labels(traces: Path, scope: str, start: int) -> Listing:
    rows = [
        Row(f"/{scope}/sessions?{urlencode({'label': label})}", (label or "(no label)", *rest))
        for label, *rest in _select(traces, scope, _LABELS, start)
    ]
    columns = ("Label", "Agent", "Sessions", "Traces", "Crossings", "Latest (UTC)")
    return Listing("Sessions by label", columns, rows)


def list_sessions(traces: Path, scope: str, label: str, start: int) -> Listing:
    rows = [
        Row(f"/{scope}/traces?{urlencode({'session': row[0]})}", row)
        for row in _select(traces, scope, _SESSIONS, start, label=label)
    ]
    title = f'Sessions labelled "{label}"' if label else "Sessions with no label"
    return Listing(title, ("Session", "Agent", "Traces", "Spans", "Crossings", "Began (UTC)"), rows)


def list_traces(traces: Path, scope: str, session: str | None, start: int) -> Listing:
    given = {} if session is None else {"session": session}
    query = _TRACES.format(chosen=_OF_SESSION if given else "true")
    rows = [
        Row(f"/{scope}/traces/{quote(trace)}", (f"{name} · {trace[:8]}", *rest))
        for trace, name, *rest in _select(traces, scope, query, start, **given)
    ]
    title = f'Traces of session "{session}"' if given else "Traces"
    return Listing(title, ("Trace", "Label", "Agent", "Spans", "Crossings", "Began (UTC)"), rows)


def list_runs(runs: Path, start: int) -> Listing:
    rows = [
        Row(f"/test/runs/{quote(case)}/{quote(name)}", (f"{case} / {name}", *_about(folder)))
        for (case, name), folder in run_folders(runs).items()
    ]
    rows.sort(key=lambda row: str(row.cells[-1] or ""), reverse=True)
    return Listing("Runs", ("Run", "Findings", "Began (UTC)"), rows[start : start + PER_PAGE + 1])


def _about(folder: RunFolder) -> tuple[str, datetime | None]:
    """Return a run's claims and when it began. A damaged run gets its error, and does not hide others."""
    try:
        manifest, summary = folder.read("manifest.json"), read_summary(folder)
        with naming_damage(folder.path):
            claims = [claim for claim, _ in sentences.findings(summary)] if summary else ["Not finished."]
            return " ".join(claims), datetime.fromisoformat(manifest["created"]) if manifest else None
    except (BadInput, OSError) as error:
        return str(error), None


def _select(traces: Path, scope: str, query: str, start: int, **given: str) -> list[tuple[Any, ...]]:
    with connect(traces, scope) as db:
        return db.execute(f"{query} LIMIT {PER_PAGE + 1} OFFSET {start}", given).fetchall()
