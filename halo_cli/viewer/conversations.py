"""The list of conversations, newest activity first. With words to search for, it is the search."""

import itertools
from datetime import datetime
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from halo_cli.store.conversations import AGENT, TRACE_COLUMNS, Trace, read_turns
from halo_cli.store.engine import moment
from halo_cli.store.spans import among
from halo_cli.store.turns import Turn
from halo_cli.viewer.filters import Filters
from halo_cli.viewer.links import to_conversation
from halo_cli.viewer.marks import Piece, quote_around, recorded_texts

PER_PAGE = 50

_PAGE = """
SELECT session_id, {agent} AS who, min(start_time), max(coalesce(end_time, start_time)) AS latest,
    count(*) OVER ()
FROM store.visible WHERE session_id IS NOT NULL AND {spans} GROUP BY session_id, who HAVING {words}
ORDER BY latest DESC, session_id, who LIMIT {limit} OFFSET {start}"""
_TRACES = """
SELECT session_id, {agent} AS who, {trace_columns}, list(DISTINCT session_label), {words_found},
    count(*) FILTER (run IS NOT NULL AND kind = 'client' AND (name = 'turn' OR name LIKE 'job %'))
FROM store.visible WHERE {spans} GROUP BY session_id, who, trace_id ORDER BY began, trace_id"""


class Conversation(NamedTuple):
    link: str
    session: str
    agent: str
    labels: list[str]
    turns: int
    latest: datetime
    first_words: str
    lacks_text: bool
    # The words that were searched for, with what stands around them.
    found: list[Piece]


class _Listed(NamedTuple):
    trace: Trace
    labels: list[str | None]
    words_found: int
    scripted_turns: int


def list_conversations(
    db: DuckDBPyConnection, scope: str, filters: Filters, start: int
) -> tuple[list[Conversation], int]:
    """Return the page that begins at row `start`, and the number of all rows."""
    query = _PAGE.format(
        agent=AGENT, spans=filters.of_spans(), words=filters.of_groups(), limit=PER_PAGE, start=start
    )
    rows = db.execute(query).fetchall()
    if not rows:
        return [], 0
    during = f"start_time BETWEEN {moment(min(row[2] for row in rows))} AND {moment(rows[0][3])}"
    listed = _traces(db, f"{during} AND {among('session_id', (row[0] for row in rows))}", filters)
    keys = [(session, agent) for session, agent, *_ in rows]
    turns = {key: [each for each in listed[key] if each.trace.is_turn] or listed[key] for key in keys}
    firsts = {key: turns[key][0].trace for key in keys}
    best = {key: max(listed[key], key=lambda each: each.words_found).trace for key in keys if filters.words}
    wanted = list(dict.fromkeys([*firsts.values(), *best.values()]))
    read = dict(zip(wanted, read_turns(db, [[trace] for trace in wanted]), strict=True))
    conversations = [
        Conversation(
            link=to_conversation(scope, *key, best[key].id if best else None),
            session=key[0],
            agent=key[1],
            labels=sorted({label for each in listed[key] for label in each.labels if label}),
            turns=sum(each.scripted_turns or 1 for each in turns[key]),
            latest=row[3],
            first_words=read[firsts[key]].question,
            lacks_text=read[firsts[key]].lacks_text,
            found=_around(read[best[key]], filters.words) if best else [],
        )
        for key, row in zip(keys, rows, strict=True)
    ]
    return conversations, rows[0][4]


def _traces(db: DuckDBPyConnection, condition: str, filters: Filters) -> dict[tuple[str, str], list[_Listed]]:
    query = _TRACES.format(
        agent=AGENT,
        trace_columns=TRACE_COLUMNS,
        words_found=" + ".join(["0", *(f"bool_or({holds})::INT" for holds in filters.of_words())]),
        spans=f"{condition} AND {filters.of_spans()}",
    )
    listed: dict[tuple[str, str], list[_Listed]] = {}
    for session, agent, *trace, labels, words, scripted in db.execute(query).fetchall():
        listed.setdefault((session, agent), []).append(_Listed(Trace(*trace), labels, words, scripted))
    return listed


def _around(turn: Turn, words: tuple[str, ...]) -> list[Piece]:
    """Quote the first of the turn's texts that has a word. An id or a label has none."""
    prompts = [message.all_text for call in turn.calls for message in call.prompt]
    recorded = (text for span in turn.spans for text in recorded_texts(span))
    for text in itertools.chain([turn.question, turn.reply], prompts, recorded):
        if quote := quote_around(text, words):
            return quote
    return []
