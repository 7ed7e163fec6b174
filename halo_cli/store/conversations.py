"""Group traces into turns, and read those. A conversation is what one agent did under one session id."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from halo_cli.store.engine import literal, moment
from halo_cli.store.spans import among, select_spans
from halo_cli.store.turns import MEMORY_CALLS, STARTS_A_TURN, Turn
from halo_plugin.spans.batches import batches

# As `halo report` names an agent that has no name.
UNNAMED_AGENT = "unknown_service"
AGENT = f"coalesce(agent, '{UNNAMED_AGENT}')"
# The columns of a `Trace`, for a query that groups by trace_id.
# A model call inside a call of memory, as when mem0 extracts facts, makes no turn.
TRACE_COLUMNS = f"""trace_id, min(start_time) AS began, max(coalesce(end_time, start_time)),
    coalesce(min(start_time) FILTER ({among("operation", STARTS_A_TURN)}) < coalesce(
        min(start_time) FILTER ({among("operation", MEMORY_CALLS)} AND parent_id IS NULL), 'infinity'
    ), false),
    coalesce(bool_or(operation = 'search_memory' OR channel LIKE 'M->%' OR channel = 'S->A'), false)"""
_TRACES = "SELECT {columns} FROM store.visible WHERE {condition} GROUP BY trace_id ORDER BY began, trace_id"
_BYTES_AT_ONCE = 16 << 20


class Trace(NamedTuple):
    """What is known of a trace before its spans are read."""

    id: str
    began: datetime
    ended: datetime
    is_turn: bool = True
    prepares_a_prompt: bool = False


def outline(db: DuckDBPyConnection, session: str, agent: str) -> list[list[Trace]]:
    """The traces of each turn of a conversation."""
    return into_turns(_traces(db, f"session_id = {literal(session)} AND {AGENT} = {literal(agent)}"))


def _traces(db: DuckDBPyConnection, condition: str) -> list[Trace]:
    rows = db.execute(_TRACES.format(columns=TRACE_COLUMNS, condition=condition)).fetchall()
    return [Trace(*row) for row in rows]


def into_turns(traces: Sequence[Trace]) -> list[list[Trace]]:
    """With no framework, a read or a write is a trace of its own. It joins the next turn or the last one.

    For example, the traces search, chat, add, search, chat give [search, chat, add] and [search, chat].
    """
    if not any(trace.is_turn for trace in traces):
        return [[trace] for trace in traces]
    turns: list[list[Trace]] = []
    waiting: list[Trace] = []
    for trace in traces:
        if trace.is_turn:
            turns.append([*waiting, trace])
            waiting = []
        elif trace.prepares_a_prompt or waiting or not turns:
            waiting.append(trace)
        else:
            turns[-1].append(trace)
    turns[-1] += waiting
    return turns


def read_turns(db: DuckDBPyConnection, groups: Sequence[list[Trace]], first_number: int = 1) -> list[Turn]:
    """Read one turn for each group of traces."""
    traces = [trace for group in groups for trace in group]
    if not traces:
        return []
    began, ended = min(trace.began for trace in traces), max(trace.ended for trace in traces)
    # The times only let DuckDB skip the rest of the store. A root with no session may begin earlier.
    during = f"start_time BETWEEN {moment(began)} - INTERVAL 1 HOUR AND {moment(ended)} + INTERVAL 1 HOUR"
    spans = select_spans(db, f"{during} AND {among('trace_id', (trace.id for trace in traces))}")
    turns = []
    for number, group in enumerate(groups, first_number):
        ids = {trace.id for trace in group}
        turns.append(Turn([span for span in spans if span.trace_id in ids], number))
    return turns


def read_traces(db: DuckDBPyConnection, trace_ids: Iterable[str]) -> Iterator[Turn]:
    """Yield each trace as a turn, the oldest first. Only a few are in memory at a time."""
    columns = f"{TRACE_COLUMNS}, sum(strlen(attributes))"
    rows = db.execute(_TRACES.format(columns=columns, condition=among("trace_id", trace_ids))).fetchall()
    for batch in batches(rows, lambda row: row[-1] or 0, _BYTES_AT_ONCE):
        yield from read_turns(db, [[Trace(*fields)] for *fields, _ in batch])


def turn_with(db: DuckDBPyConnection, trace_id: str) -> Turn:
    """The turn that holds this trace, which must exist."""
    query = f"SELECT session_id, {AGENT} FROM store.visible WHERE trace_id = {literal(trace_id)}"
    [(session, agent)] = db.execute(f"{query} ORDER BY session_id IS NULL, start_time LIMIT 1").fetchall()
    if session is None:
        return next(read_traces(db, [trace_id]))
    groups = outline(db, session, agent)
    place = place_of(trace_id, groups)
    assert place is not None
    return read_turns(db, [groups[place]], place + 1)[0]


def place_of(trace_id: str | None, groups: Sequence[list[Trace]]) -> int | None:
    """The index of the group that holds the trace."""
    for place, group in enumerate(groups):
        if any(trace.id == trace_id for trace in group):
            return place
    return None


def latest_of_many_sessions(turns: Sequence[tuple[str, str | None]], most: int) -> list[str]:
    """Choose ids from (id, session), given oldest first: each session's last turn, then the one before it.

    A session counts once as evidence, so one long session must not crowd out the others.
    """
    later_turns: Counter[str | None] = Counter()
    ranks = {}
    for turn_id, session in reversed(turns):
        ranks[turn_id] = later_turns[session]
        later_turns[session] += 1
    return sorted(ranks, key=ranks.__getitem__)[:most]
