"""The half of HALO that runs outside the agent's process."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from halo_cli.base.errors import BadInput, Stopped

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

    from halo_cli.run.api import Summary

__all__ = ["BadInput", "Stopped", "Summary", "run_case", "sql", "table", "trim_case"]


@overload
def run_case(case: str | os.PathLike[str], *, plan: Literal[True], **flags: Any) -> str: ...
@overload
def run_case(case: str | os.PathLike[str], *, plan: Literal[False] = False, **flags: Any) -> "Summary": ...


def run_case(case: str | os.PathLike[str], *, plan: bool = False, **flags: Any) -> "Summary | str":
    """Do what `halo run` does, and print nothing. The keywords are its flags, such as `max_cost=5`.

    With `plan=True`, return the plan as text. Raises BadInput or Stopped.
    """
    from halo_cli.run import api

    if plan:
        return "\n".join(api.plan(Path(case), api.read_flags(flags), api.QUIET))
    return api.run(Path(case), api.read_flags(flags), api.QUIET)


@overload
def trim_case(case: str | os.PathLike[str], *, plan: Literal[True], **flags: Any) -> str: ...
@overload
def trim_case(case: str | os.PathLike[str], *, plan: Literal[False] = False, **flags: Any) -> "Summary": ...


def trim_case(case: str | os.PathLike[str], *, plan: bool = False, **flags: Any) -> "Summary | str":
    """Do what `halo trim` does, as `run_case` does for `halo run`. The summary's `trim` has the result."""
    from halo_cli.run.api import QUIET, read_flags
    from halo_cli.run.trim import api

    if plan:
        return "\n".join(api.plan(Path(case), read_flags(flags), QUIET))
    return api.trim(Path(case), read_flags(flags), QUIET)


def __getattr__(name: str) -> Any:
    """`Summary` is imported when it is asked for, so that `halo --help` stays quick."""
    if name != "Summary":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from halo_cli.run.api import Summary

    return Summary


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


def table(*given: str | os.PathLike[str], runs: str | os.PathLike[str] | None = None) -> list[dict[str, Any]]:
    """The rows that `halo table --format json` would print for these runs. Raises BadInput."""
    from halo_cli.report.agents import as_record
    from halo_cli.results.table import read_rows

    folder = Path(runs or os.environ.get("HALO_RUNS") or "runs")
    return [as_record(row) for row in read_rows([str(run) for run in given], folder)]
