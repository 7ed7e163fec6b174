"""Open the store's views."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb

from halo_cli.base.errors import BadInput
from halo_cli.store.compact import compact
from halo_cli.store.engine import attach, literal, naming_damage, open_engine, script
from halo_cli.store.layout import KINDS, SCOPES, Shelf
from halo_cli.store.marks import read_marks
from halo_plugin.language.suggest import suggest
from halo_plugin.language.vocabulary import TEST


@contextlib.contextmanager
def connect(
    traces: Path, scope: str = "daily", label: str | None = None
) -> Iterator[duckdb.DuckDBPyConnection]:
    """The views over the store as it is now. Later writes, compactions and forgetting do not disturb them."""
    with contextlib.ExitStack() as held, naming_damage(traces), open_views(traces, scope, label, held) as db:
        yield db


def open_views(
    traces: Path, scope: str, label: str | None, held: contextlib.ExitStack, *, confined: bool = False
) -> duckdb.DuckDBPyConnection:
    """The connection works until `held` is closed. If `confined`, DuckDB itself keeps it to the parts."""
    if scope not in SCOPES:
        raise BadInput(f'There is no scope "{scope}". {suggest(scope, SCOPES)}')
    traces = traces.absolute()
    compact(traces)
    _allow_many_open_files()
    db = open_engine(traces)
    # Daily first: a test span that was written before a daily one is then never missed.
    for kind in KINDS:
        attach(db, Shelf(traces / kind), held)
    marks = read_marks(traces)
    db.execute(
        script("test_wins").format(
            # Most test queries never need it, and most daily ones need it several times.
            table_or_view="VIEW" if scope == TEST else "TABLE",
            **{name: literal(ids) for name, ids in vars(marks).items()},
        )
    )
    labelled = "true" if label is None else f"session_label GLOB {literal(label)}"
    db.execute(f"CREATE VIEW store.visible AS FROM store.{scope}_scope WHERE {labelled}")
    db.execute(script("views"))
    if confined:
        # Whole folders: DuckDB follows a descriptor to its file's name, which changes when it is replaced.
        folders = [*(traces / kind / "parts" for kind in KINDS), Path("/dev/fd")]
        db.execute(f"SET allowed_directories = {literal(folders)}")
        db.execute("SET enable_external_access = false; SET lock_configuration = true")
    return db


def _allow_many_open_files() -> None:
    """A reader holds every part open, and macOS starts a process with room for 256 files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10240 if hard == resource.RLIM_INFINITY else min(hard, 10240)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
