"""Find a trace, span, session or crossing by the start of its id."""

import itertools
from collections.abc import Iterable
from typing import Literal, NamedTuple

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput
from halo_cli.base.wording import printable
from halo_plugin.language.text import valid_text

_LISTED = 5
_NEARBY = 8
# Only generated ids may be shortened. Otherwise, forgetting "chat-1" twice would also forget "chat-10".
_GENERATED = "[0-9a-fA-F-]{16,}"
_SHORT = 8
_SIMILAR_IDS = f"""
SELECT DISTINCT lower(id) FROM (SELECT unnest([span_id, trace_id, session_id]) AS id FROM spans)
WHERE lower(left(id, {_SHORT})) IN (SELECT unnest(string_split(?, ' ')))
"""


class UnknownSpan(BadInput):
    """No span of the store has this id."""


class FoundCrossing(NamedTuple):
    span_id: str
    site: str
    occurrence: int | None
    in_trial: bool


def resolve(db: DuckDBPyConnection, what: Literal["trace", "span", "session"], given: str) -> str:
    """Return the one id in the connection's scope that equals `given` or starts with it."""
    column, typed = f"{what}_id", valid_text(given)
    rows = db.execute(
        f"""
        SELECT DISTINCT {column} FROM spans
        WHERE {column} = $typed
            OR ($typed <> '' AND starts_with(lower({column}), lower($typed)) AND {column} ~ $generated)
        ORDER BY {column} <> $typed, {column} LIMIT {_LISTED + 1}
        """,
        {"typed": typed, "generated": _GENERATED},
    ).fetchall()
    found: list[str] = [row[0] for row in rows]
    if len(found) == 1 or typed in found:
        return found[0]
    if found:
        raise BadInput(f'"{typed}" is the start of several {what} ids: {_first_few(found)}. Give more of it.')
    command = "halo sessions --scope all" if what == "session" else "halo trace"
    raise BadInput(f'There is no {what} "{printable(typed)}". To list them: {command}')


def resolve_any(db: DuckDBPyConnection, given: str) -> tuple[str, str]:
    """Return the kind (trace, span or session) and the id that starts with `given`. Any id may be short."""
    typed = valid_text(given)
    found: list[tuple[str, str]] = db.execute(
        f"""
        SELECT DISTINCT what, id FROM (
            SELECT 'trace' AS what, trace_id AS id FROM spans
            UNION ALL SELECT 'span', span_id FROM spans
            UNION ALL SELECT 'session', session_id FROM spans
        )
        WHERE $typed <> '' AND starts_with(lower(id), lower($typed))
            OR what = 'span' AND $typed <> 'span:' AND starts_with($typed, 'span:')
                AND starts_with(id, lower($typed[6:]))
        ORDER BY id <> $typed, id, what DESC LIMIT {_LISTED + 1}
        """,
        {"typed": typed},
    ).fetchall()
    if not found:
        raise BadInput(
            f'No trace, span or session id starts with "{printable(typed)}".'
            " To list some: halo trace, or halo sessions --scope all"
        )
    # Some exporters give a session the id of its first trace.
    if found[0][1] == typed or len({each for _, each in found}) == 1:
        return found[0]
    listed = _first_few([f"{what} {each}" for what, each in found])
    raise BadInput(printable(f'"{typed}" is the start of several ids: {listed}. Give more of it.'))


def find_crossing(db: DuckDBPyConnection, prefix: str, trace_id: str | None = None) -> FoundCrossing:
    """Find the crossing whose id starts with `prefix`, or raise BadInput with a list of nearby crossings."""
    rows = db.execute(
        """SELECT span_id, trace_id, name, site, occurrence, arm IS NOT NULL, epoch_us(start_time) FROM spans
        WHERE starts_with(span_id, $prefix) AND trace_id = coalesce($trace, trace_id) LIMIT 2""",
        {"trace": trace_id, "prefix": prefix},
    ).fetchall()
    if len(rows) != 1:
        most_similar = (
            "NOT starts_with(span_id, $near), levenshtein(span_id[:length($near)], $near), start_time DESC"
        )
        nearby = _list_nearby(db, most_similar, {"trace": trace_id, "near": prefix})
        if rows:
            raise BadInput(f"span:{prefix} is the start of several span ids. Give more of it. {nearby}")
        place = f"in trace {trace_id[:8]}" if trace_id else "in the trace store"
        raise UnknownSpan(f"There is no span:{prefix} {place}. {nearby}")
    [(span_id, trace, name, site, occurrence, in_trial, start)] = rows
    if site is None:
        nearby = _list_nearby(db, "abs(epoch_us(start_time) - $near)", {"trace": trace, "near": start})
        raise BadInput(
            f'span:{prefix} is "{printable(name)}", which is not a crossing and cannot be cut. {nearby}'
        )
    return FoundCrossing(span_id=span_id, site=site, occurrence=occurrence, in_trial=in_trial)


def _list_nearby(db: DuckDBPyConnection, order: str, parameters: dict[str, object]) -> str:
    rows = db.execute(
        f"""SELECT span_id, concat_ws(' ', channel, step), site, occurrence FROM crossings
        WHERE trace_id = coalesce($trace, trace_id) ORDER BY {order} LIMIT {_NEARBY}""",
        parameters,
    ).fetchall()
    lines = [
        printable(f"  span:{id}  {label:5} {site}#{occurrence or 1}") for id, label, site, occurrence in rows
    ]
    return "\n".join(["Nearby crossings:", *lines]) if lines else "There are no crossings near it."


def _first_few(ids: list[str]) -> str:
    return ", ".join(ids if len(ids) <= _LISTED else [*ids[:_LISTED], "..."])


def resolve_trace(db: DuckDBPyConnection, given: str) -> tuple[str, str, str]:
    """As `resolve_any`, and also return the id of the one trace that this leads to. Raises BadInput."""
    what, found = resolve_any(db, given)
    rows = db.execute(f"SELECT DISTINCT trace_id FROM spans WHERE {what}_id = ? LIMIT 2", [found]).fetchall()
    if len(rows) > 1:
        raise BadInput(f"That {what} has several traces. To choose one: halo trace {printable(found)}")
    return what, found, rows[0][0]


def short_ids(db: DuckDBPyConnection, ids: Iterable[str]) -> dict[str, str]:
    """Map each id to a prefix that starts no other span, trace or session id in the connection's scope."""
    lengths = dict.fromkeys(ids, _SHORT)
    prefixes = " ".join(name[:_SHORT] for name in lengths)
    similar = {stored for (stored,) in db.execute(_SIMILAR_IDS, [prefixes]).fetchall()}
    for pair in itertools.pairwise(sorted(similar.union(lengths))):
        shared = next(place for place, (a, b) in enumerate(itertools.zip_longest(*pair)) if a != b)
        for name in lengths.keys() & pair:
            lengths[name] = max(lengths[name], shared + 1)
    return {name: name[:length] for name, length in lengths.items()}
