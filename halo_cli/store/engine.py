"""An in-memory DuckDB, and the store's files as tables in it."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import duckdb

from halo_cli.base.errors import BadInput
from halo_cli.store.layout import KINDS, SpanFolder
from halo_plugin.language.text import valid_text

SPILL_PREFIX = ".spill-"
_OPEN_AT_ONCE = 64


def script(name: str) -> str:
    """Read one of the files in the `sql` folder."""
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def literal(value: str | Path | Iterable[str | Path]) -> str:
    """Quote a text or a list of texts as SQL. Views and COPY need this, because they take no parameters."""
    if isinstance(value, str | Path):
        text = valid_text(str(value))
        return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
    return "[" + ", ".join(map(literal, value)) + "]::VARCHAR[]"


def moment(time: datetime) -> str:
    """Quote a point in time as SQL."""
    return f"{literal(time.isoformat())}::TIMESTAMPTZ"


def open_engine(traces: Path) -> duckdb.DuckDBPyConnection:
    """Open a connection that loads no extension, and keeps its temporary files inside the private store."""
    folders = [traces / kind for kind in KINDS if (traces / kind).is_dir()]
    spill = str(folders[0] / f"{SPILL_PREFIX}{os.urandom(6).hex()}") if folders else ""
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            # Files are read as /dev/fd/N, and a reused N is another file.
            "enable_external_file_cache": False,
            "temp_directory": spill,
        }
    )
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    db.execute(script("schema"))
    return db


@contextlib.contextmanager
def held_open(paths: Iterable[Path]) -> Iterator[list[str]]:
    """Open the files that still exist, and yield names that stay readable if a compaction moves them."""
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
        with held_open(paths[start : start + _OPEN_AT_ONCE]) as names:
            if names:
                db.execute(f"INSERT INTO {table} {script('segments').format(files=literal(names))}")


def read_parts(names: list[str]) -> str:
    """Return a query for the spans in these Parquet files."""
    if not names:
        return "FROM store.empty"
    return f"FROM read_parquet({literal(names)}, hive_partitioning = false)"


def drop_repeats(db: duckdb.DuckDBPyConnection, table: str, parts: list[str]) -> None:
    """Delete from `table` each span that is in `parts` already, and each later copy of a span."""
    extent = f"SELECT epoch_us(min(start_time)), epoch_us(max(start_time)) FROM {table}"
    [(first, last)] = db.execute(extent).fetchall()
    if first is not None:
        db.execute(script("repeats").format(table=table, parts=read_parts(parts), first=first, last=last))


def attach(db: duckdb.DuckDBPyConnection, folder: SpanFolder, held: contextlib.ExitStack) -> None:
    """Create the view `store.daily` or `store.test`, a snapshot of the folder."""
    kind = folder.path.name
    fresh = f"store.{kind}_fresh"
    db.execute(f"CREATE TABLE {fresh} AS FROM store.empty")
    # Read in the order in which spans move, so that a span that moves meanwhile is found in its next place.
    load_segments(db, fresh, folder.segments())
    load_segments(db, fresh, folder.sealed())
    parts = held.enter_context(held_open(folder.parts()))
    drop_repeats(db, fresh, parts)
    db.execute(f"CREATE VIEW store.{kind} AS {read_parts(parts)} UNION ALL FROM {fresh}")


@contextlib.contextmanager
def naming_damaged_part(traces: Path) -> Iterator[None]:
    """If a query fails on a damaged part, name the file. DuckDB's own error names only /dev/fd/N."""
    try:
        yield
    except duckdb.Error as error:
        # A damaged page gives an error of no particular class.
        if "/dev/fd/" in str(error) or type(error) is duckdb.Error:
            with open_engine(traces) as db:
                for kind in KINDS:
                    for part in SpanFolder(traces / kind).parts():
                        _check_part(db, part)
        raise


def _check_part(db: duckdb.DuckDBPyConnection, part: Path) -> None:
    with held_open([part]) as names:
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
def rewriting(folder: SpanFolder) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open a connection for writing parts."""
    with open_engine(folder.path.parent) as db, as_os_errors(), naming_damaged_part(folder.path.parent):
        limit_memory(db, threads=1)
        yield db


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    """Raise OSError when DuckDB runs out of disk space or memory."""
    try:
        yield
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise OSError(str(error)) from error
