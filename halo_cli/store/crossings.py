"""Find the crossing that `span:ID` names."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput
from halo_cli.base.wording import printable

_LISTED = 8


class UnknownSpan(BadInput):
    """No span of the store has this id."""


@dataclass(frozen=True, kw_only=True)
class Found:
    span_id: str
    site: str
    occurrence: int | None
    in_trial: bool


def find_crossing(db: DuckDBPyConnection, prefix: str, trace_id: str | None = None) -> Found:
    """Raises BadInput, with the nearby crossings. `trace_id` confines the search."""
    within = {"trace": trace_id}
    rows = db.execute(
        """SELECT span_id, trace_id, name, site, occurrence, arm IS NOT NULL, epoch_us(start_time) FROM spans
        WHERE starts_with(span_id, $prefix) AND trace_id = coalesce($trace, trace_id) LIMIT 2""",
        within | {"prefix": prefix},
    ).fetchall()
    if len(rows) != 1:
        nearby = _listed(
            db,
            "NOT starts_with(span_id, $near), levenshtein(span_id[:length($near)], $near), start_time DESC",
            within | {"near": prefix},
        )
        if rows:
            raise BadInput(f"span:{prefix} is the start of several span ids. Give more of it. {nearby}")
        place = f"in trace {trace_id[:8]}" if trace_id else "in the trace store"
        raise UnknownSpan(f"There is no span:{prefix} {place}. {nearby}")
    [(span_id, trace, name, site, occurrence, in_trial, start)] = rows
    if site is None:
        nearby = _listed(db, "abs(epoch_us(start_time) - $near)", {"trace": trace, "near": start})
        raise BadInput(
            f'span:{prefix} is "{printable(name)}", which is no crossing and cannot be cut. {nearby}'
        )
    return Found(span_id=span_id, site=site, occurrence=occurrence, in_trial=in_trial)


def _listed(db: DuckDBPyConnection, order: str, parameters: dict[str, object]) -> str:
    rows = db.execute(
        f"""SELECT span_id, concat_ws(' ', channel, step), site, occurrence FROM crossings
        WHERE trace_id = coalesce($trace, trace_id) ORDER BY {order} LIMIT {_LISTED}""",
        parameters,
    ).fetchall()
    lines = [
        printable(f"  span:{id}  {label:5} {site}#{occurrence or 1}") for id, label, site, occurrence in rows
    ]
    return "\n".join(["Nearby crossings:", *lines]) if lines else "There are no crossings near it."
