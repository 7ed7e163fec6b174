"""Find a trace, span or session by the start of its id."""

from typing import Literal

from duckdb import DuckDBPyConnection

from halo_cli.errors import BadInput
from halo_cli.store.output import printable

_LISTED = 5
# A name that an agent chose must be given whole, or forgetting "chat-1" twice would take "chat-10".
_GENERATED = "[0-9a-fA-F-]{16,}"


def resolve(db: DuckDBPyConnection, what: Literal["trace", "span", "session"], given: str) -> str:
    """The one id in the connection's scope that is `given` or starts with it."""
    column, typed = f"{what}_id", given.encode(errors="replace").decode()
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
        listed = ", ".join(found[:_LISTED]) + (", ..." if len(found) > _LISTED else "")
        raise BadInput(f'"{typed}" is the start of several {what} ids: {listed}. Give more of it.')
    lister = (
        "halo sessions --scope all" if what == "session" else f'halo sql "SELECT {column}, name FROM spans"'
    )
    raise BadInput(f'There is no {what} "{printable(typed)}". To list them: {lister}')
