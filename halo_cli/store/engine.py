"""An in-memory DuckDB, and the store's files as tables in it."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb

from halo_cli.base.errors import BadInput
from halo_cli.store.layout import KINDS, Shelf

SPILL_PREFIX = ".spill-"
_OPEN_AT_ONCE = 64


def script(name: str) -> str:
    """The text of one of the .sql files beside this module."""
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def literal(value: str | Path | Iterable[str | Path]) -> str:
    """Text or a list of texts as SQL, for views and COPY, which take no parameters."""
    if isinstance(value, str | Path):
        text = str(value).encode(errors="replace").decode()
        return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
    return "[" + ", ".join(map(literal, value)) + "]::VARCHAR[]"


def open_engine(traces: Path) -> duckdb.DuckDBPyConnection:
    """A connection that loads no extension, and spills only inside the private store."""
    shelves = [folder for folder in (traces / "daily", traces / "test") if folder.is_dir()]
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            # A descriptor's path names another file once it is reused.
            "enable_external_file_cache": False,
            "temp_directory": str(shelves[0] / f"{SPILL_PREFIX}{os.urandom(6).hex()}") if shelves else "",
        }
    )
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    db.execute(script("schema"))
    return db


@contextlib.contextmanager
def pinned(paths: Iterable[Path]) -> Iterator[list[str]]:
    """Names under which files stay readable, whatever a compaction does. Files already gone are left out."""
    with contextlib.ExitStack() as held:
        names = []
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                file = held.enter_context(open(path, "rb", buffering=0))
                # Windows lets nobody move or delete an open file.
                names.append(str(path) if sys.platform == "win32" else f"/dev/fd/{file.fileno()}")
        yield names


def load_segments(db: duckdb.DuckDBPyConnection, table: str, paths: list[Path]) -> None:
    """Add the spans of these segments to `table`."""
    for start in range(0, len(paths), _OPEN_AT_ONCE):
        with pinned(paths[start : start + _OPEN_AT_ONCE]) as names:
            if names:
                db.execute(f"INSERT INTO {table} {script('segments').format(files=literal(names))}")


def read_parts(names: list[str]) -> str:
    """A query for the spans in these Parquet files."""
    return (
        f"FROM read_parquet({literal(names)}, hive_partitioning = false)" if names else "FROM store.nothing"
    )


def drop_repeats(db: duckdb.DuckDBPyConnection, table: str, parts: list[str]) -> None:
    """Leave in `table` the first copy of each span that `parts` lack."""
    first, last = db.execute(
        f"SELECT epoch_us(min(start_time)), epoch_us(max(start_time)) FROM {table}"
    ).fetchall()[0]
    if first is not None:
        db.execute(script("repeats").format(table=table, parts=read_parts(parts), first=first, last=last))


def attach(db: duckdb.DuckDBPyConnection, shelf: Shelf, held: contextlib.ExitStack) -> None:
    """Make `store.daily` or `store.test`: the shelf as it is now."""
    kind = shelf.folder.name
    fresh = f"store.{kind}_fresh"
    db.execute(f"CREATE TABLE {fresh} AS FROM store.nothing")
    # In the order that spans move, so one that leaves a folder meanwhile is met in the next.
    load_segments(db, fresh, shelf.segments())
    load_segments(db, fresh, shelf.sealed())
    parts = held.enter_context(pinned(shelf.parts()))
    drop_repeats(db, fresh, parts)
    db.execute(f"CREATE VIEW store.{kind} AS {read_parts(parts)} UNION ALL FROM {fresh}")


@contextlib.contextmanager
def naming_damage(traces: Path) -> Iterator[None]:
    """DuckDB knows a part only as a descriptor, which would tell the user nothing."""
    try:
        yield
    except duckdb.Error as error:
        # A damaged page gives an error of no particular class.
        if "/dev/fd/" in str(error) or type(error) is duckdb.Error:
            with open_engine(traces) as db:
                for part in (part for kind in KINDS for part in Shelf(traces / kind).parts()):
                    _check_part(db, part)
        raise


def _check_part(db: duckdb.DuckDBPyConnection, part: Path) -> None:
    with pinned([part]) as names:
        try:
            db.execute(f"SELECT max(hash(part)) FROM ({read_parts(names)}) part").fetchall()
        except duckdb.Error:
            raise BadInput(
                f"{part}: this file is damaged. Restore it, or move it out of the store to go on without it."
            ) from None


def limit_memory(db: duckdb.DuckDBPyConnection, *, threads: int) -> None:
    """Keep the process under 1 GB, however large the store. Each thread has buffers of its own."""
    db.execute(f"SET threads = {min(threads, os.cpu_count() or 1)}")
    db.execute("SET memory_limit = '600MB'; SET preserve_insertion_order = false")


@contextlib.contextmanager
def rewriting(shelf: Shelf) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection for writing parts."""
    with open_engine(shelf.folder.parent) as db, as_os_errors(), naming_damage(shelf.folder.parent):
        limit_memory(db, threads=1)
        yield db


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    """Make DuckDB's want of disk or memory an OSError, like anyone else's."""
    try:
        yield
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise OSError(str(error)) from error
