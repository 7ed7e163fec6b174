"""Run a user's SQL so that it reads the views of its scope, and nothing else.

DuckDB's own sandbox still lets COPY overwrite a file that may be read, so the query's syntax tree is
checked as well.
"""

import contextlib
import json
import re
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from halo_cli.base.errors import BadInput
from halo_cli.base.wording import printable
from halo_cli.store.engine import naming_damage
from halo_cli.store.interrupt import interruptible
from halo_cli.store.query import open_views
from halo_plugin.language.suggest import suggest

VIEWS = ("spans", "crossings", "sessions", "model_calls", "links")

_READ_ONLY = "halo sql only reads. Give one SELECT, or DESCRIBE, SUMMARIZE or SHOW TABLES."
_QUERIES = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE")
_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
# These tell of tables that the query does not name.
_PRYING_FUNCTIONS = ("json_serialize_plan", "pg_get_viewdef", "stats")
# Out of its scope, a WITH name of another form could stand for a file or a system view.
_OWN_NAME = re.compile(r"(?!duckdb_|pg_|pragma_|sqlite_)[\w -]+")


def relation(traces: Path, query: str, scope: str, label: str | None) -> duckdb.DuckDBPyRelation:
    """The query's result. The store's files stay open until nothing refers to it."""
    with contextlib.ExitStack() as held, _explained(), naming_damage(traces):
        db = open_views(traces, scope, label, held, confined=True)
        _check(db, query)
        result = db.sql(query)
        weakref.finalize(db, held.pop_all().close)
        return result


@contextlib.contextmanager
def executed(traces: Path, query: str, scope: str, label: str | None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection from which to fetch the query's rows."""
    with contextlib.ExitStack() as held, _explained(), naming_damage(traces):
        db = held.enter_context(open_views(traces, scope, label, held, confined=True))
        _check(db, query)
        with interruptible(db):
            yield db.execute(query)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """A query's error is the user's to mend."""
    try:
        yield
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        # It may quote stored text.
        raise BadInput("\n".join(map(printable, str(error).split("\n")))) from None


def _check(db: duckdb.DuckDBPyConnection, query: str) -> None:
    try:
        query.encode()
    except UnicodeEncodeError:
        raise BadInput("The query is not valid UTF-8.") from None
    statements = db.extract_statements(query)
    tree = json.loads(db.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0])
    if len(statements) != 1 or tree["error"]:
        hint = (
            " A PIVOT needs its values: ON channel IN ('M->A', 'S->M')." if "pivot" in query.lower() else ""
        )
        raise BadInput(_READ_ONLY + hint)
    nodes = list(_nodes(tree))
    own = [entry["key"].lower() for node in nodes for entry in node.get("cte_map", {}).get("map", [])]
    tables = {*VIEWS, *filter(_OWN_NAME.fullmatch, own)}
    for node in nodes:
        _check_node(node, tables)


def _check_node(node: dict[str, Any], tables: set[str]) -> None:
    kind = node.get("type")
    if "cte_map" in node and kind not in _QUERIES:
        raise BadInput(_READ_ONLY)
    if kind == "BASE_TABLE" or (kind == "SHOW_REF" and not node.get("query")):
        name = ".".join(node["qualified_name"].get("path", []))
        if name.lower() not in tables and (kind, name) != ("SHOW_REF", '"tables"'):
            raise BadInput(f'The store has no view "{name}". {suggest(name, VIEWS)}')
    if kind == "TABLE_FUNCTION" and node["function"].get("function_name", "").lower() not in _TABLE_FUNCTIONS:
        raise BadInput(
            f"halo sql reads only the store's views, so {node['function'].get('function_name')}() is refused."
            f" FROM may call: {', '.join(_TABLE_FUNCTIONS)}."
        )
    if node.get("function_name", "").lower() in _PRYING_FUNCTIONS:
        raise BadInput(f"halo sql reads only the store's views, so {node['function_name']}() is refused.")


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting.extend(value.values())
        elif isinstance(value, list):
            waiting.extend(value)
