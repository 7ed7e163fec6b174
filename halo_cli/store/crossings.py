"""Find the crossing that `span:ID` names."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput
from halo_cli.base.wording import printable

_LISTED = 8


class UnknownSpan(BadInput):
    """No span of the store has this id."""


@dataclass(frozen=True, kw_only=True)
class FoundCrossing:
    span_id: str
    site: str
    occurrence: int | None
    in_trial: bool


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
        WHERE trace_id = coalesce($trace, trace_id) ORDER BY {order} LIMIT {_LISTED}""",
        parameters,
    ).fetchall()
    lines = [
        printable(f"  span:{id}  {label:5} {site}#{occurrence or 1}") for id, label, site, occurrence in rows
    ]
    return "\n".join(["Nearby crossings:", *lines]) if lines else "There are no crossings near it."
