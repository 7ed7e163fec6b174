"""A conversation as its turns. A conversation is what one agent did under one session id."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from halo_cli.store.engine import literal, moment
from halo_cli.store.trace import Span, select_spans
from halo_cli.viewer import messages
from halo_cli.viewer.filters import AGENT
from halo_cli.viewer.spans import among, is_read, is_write
from halo_plugin.language.span_names import TURN, WRITES

# A trace is a turn if it runs an agent or asks a model.
STARTS_A_TURN = among("operation", ("invoke_workflow", "invoke_agent", *messages.CHATS))

_TRACES = f"""
SELECT trace_id, min(start_time) AS began, max(coalesce(end_time, start_time)),
    coalesce(bool_or({STARTS_A_TURN}), false),
    coalesce(bool_or(operation = 'search_memory' OR channel LIKE 'M->%' OR channel = 'S->A'), false)
FROM store.visible WHERE {{condition}} GROUP BY trace_id ORDER BY began, trace_id"""


class Trace(NamedTuple):
    id: str
    began: datetime
    ended: datetime
    is_turn: bool
    prepares_a_prompt: bool


@dataclass(frozen=True)
class Turn:
    """`number` counts from 1. `spans` are in the order of their start, with their attributes."""

    number: int
    traces: list[Trace]
    spans: list[Span]

    @property
    def first(self) -> Span:
        """The first span of the trace that makes this a turn."""
        main = next((trace for trace in self.traces if trace.is_turn), self.traces[0])
        return next(span for span in self.spans if span.trace_id == main.id)

    @cached_property
    def by_id(self) -> dict[str, Span]:
        return {span.span_id: span for span in self.spans}

    @cached_property
    def calls(self) -> list[Span]:
        """The agent's model calls, without a memory library's own, or a wrapper around another call."""
        chats = [span for span in self.spans if span.operation in messages.CHATS]
        wrappers = {span.parent_id for span in chats}
        return [span for span in chats if span.span_id not in wrappers and not self._is_in_memory(span)]

    @cached_property
    def prompts(self) -> dict[str, list[messages.Message]]:
        return {call.span_id: messages.prompt_of(call) for call in self.calls}

    @property
    def reads(self) -> list[Span]:
        return [span for span in self.spans if is_read(span) and not span.failed and span.memory_records != 0]

    @property
    def writes(self) -> list[Span]:
        return [span for span in self.spans if is_write(span) and span.memory_records != 0]

    @cached_property
    def question(self) -> str | None:
        return messages.question_of(self._root, self.calls)

    @cached_property
    def reply(self) -> str | None:
        return messages.reply_of(self._root, self.calls)

    @property
    def _root(self) -> Span | None:
        return next((span for span in self.spans if TURN in span.attributes), None)

    def _is_in_memory(self, span: Span) -> bool:
        passed = set()
        while (parent := self.by_id.get(span.parent_id or "")) and parent.span_id not in passed:
            if parent.operation in ("search_memory", *WRITES):
                return True
            passed.add(parent.span_id)
            span = parent
        return False


def of_conversation(session: str, agent: str) -> str:
    return f"session_id = {literal(session)} AND {AGENT} = {literal(agent)}"


def outline(db: DuckDBPyConnection, condition: str) -> list[list[Trace]]:
    """Group into turns the traces of the spans that meet an SQL condition."""
    return into_turns([Trace(*row) for row in db.execute(_TRACES.format(condition=condition)).fetchall()])


def into_turns(traces: Sequence[Trace]) -> list[list[Trace]]:
    """With no framework, a read or a write is a trace of its own. It joins the next turn or the last one."""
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
        turns.append(Turn(number, group, [span for span in spans if span.trace_id in ids]))
    return turns


def turn_with(db: DuckDBPyConnection, trace_id: str) -> Turn:
    """The turn that holds this trace, which must exist."""
    of_trace = f"trace_id = {literal(trace_id)}"
    query = f"SELECT session_id, {AGENT} FROM store.visible WHERE {of_trace}"
    [(session, agent)] = db.execute(f"{query} ORDER BY session_id IS NULL, start_time LIMIT 1").fetchall()
    groups = outline(db, of_trace if session is None else of_conversation(session, agent))
    place = place_of(trace_id, groups)
    assert place is not None
    return read_turns(db, [groups[place]], place + 1)[0]


def place_of(trace_id: str | None, groups: Sequence[list[Trace]]) -> int | None:
    places = (place for place, group in enumerate(groups) if any(trace.id == trace_id for trace in group))
    return next(places, None)
