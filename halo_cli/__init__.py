"""The half of HALO that runs outside the agent's process."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from halo_cli.base.errors import BadInput

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

__all__ = ["BadInput", "sql"]


def sql(
    query: str,
    *,
    scope: Literal["daily", "test", "all"] = "daily",
    label: str | None = None,
    traces: str | os.PathLike[str] | None = None,
) -> "DuckDBPyRelation":
    """What `halo sql` would print, as a DuckDB relation over the store as it is now."""
    from halo_cli.store.user_sql import relation

    return relation(Path(traces or os.environ.get("HALO_TRACES") or "traces"), query, scope, label)
