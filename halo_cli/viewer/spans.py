"""Read a few spans whole from a large store, and tell reads from writes."""

from collections.abc import Iterable

from duckdb import DuckDBPyConnection

from halo_cli.store.engine import literal, moment
from halo_cli.store.trace import Span, select_spans

# Past this many, a list of times is slower than their range.
_MOST_TIMES = 500


def whole_spans(db: DuckDBPyConnection, condition: str) -> list[Span]:
    """Find the start times first. With them, DuckDB skips most of the store when it reads the attributes."""
    found = db.execute(f"SELECT DISTINCT start_time FROM store.visible WHERE {condition} ORDER BY 1")
    times = [moment(time) for (time,) in found.fetchall()]
    if not times:
        return []
    listed = f" AND start_time IN ({', '.join(times)})" if len(times) <= _MOST_TIMES else ""
    return select_spans(db, f"start_time BETWEEN {times[0]} AND {times[-1]}{listed} AND {condition}")


def among(column: str, values: Iterable[str]) -> str:
    """The SQL condition that the column has one of these values."""
    listed = ", ".join(map(literal, dict.fromkeys(values)))
    return f"{column} IN ({listed})" if listed else "false"


def is_read(span: Span) -> bool:
    """As the macro of this name in report_views.sql."""
    return span.channel in ("M->A", "M->S") or span.step == "later_use" or span.operation == "search_memory"


def is_write(span: Span) -> bool:
    """As the macro of this name in report_views.sql."""
    stores = span.operation in ("create_memory", "update_memory", "upsert_memory")
    return stores or span.channel in ("S->M", "A->M") or span.step == "revision"
