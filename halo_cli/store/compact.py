"""Move spans from segments into Parquet parts.

Each step is one rename or one deletion, and a part is in place before its segments go. So after a kill
at any moment every span is still there, at worst twice, which readers and the next compaction see through.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from halo_cli.store.layout import KINDS, Shelf, check_format, size_of
from halo_plugin.spans.private import private_folder
from halo_plugin.spans.segments import FORMAT, sync_folder

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Less than this costs a reader less than a compaction would.
_DUE_BYTES = 4 << 20
_DUE_FILES = 50
# These bound a compaction's memory, whatever the size of the store.
_BATCH_BYTES = 64 << 20
_FULL_PART_BYTES = 128 << 20
_FULL_PART_SPANS = 100_000


def is_due(traces: Path) -> bool:
    """Whether enough has gathered for `compact` to do anything."""
    return any(_is_due(Shelf(traces / kind)) for kind in KINDS)


def compact(traces: Path, *, force: bool = False) -> None:
    """Safe at any time. Does nothing while another compaction runs or, unless forced, if little is new."""
    check_format(traces)
    for kind in KINDS:
        shelf = Shelf(traces / kind)
        if shelf.folder.is_dir() and (force or _is_due(shelf)):
            # Readers do without it, so a full disk or a read-only store is no reason to fail.
            with contextlib.suppress(OSError), locked(shelf, wait=False):
                compact_locked(shelf)


@contextlib.contextmanager
def locked(shelf: Shelf, *, wait: bool) -> Iterator[None]:
    """The right to change a shelf's parts. Neither readers nor writers need it."""
    from filelock import FileLock

    with FileLock(shelf.folder / ".compact.lock", mode=0o600, blocking=wait):
        yield


def compact_locked(shelf: Shelf) -> None:
    from halo_cli.store import engine

    sealed = private_folder(shelf.folder / "sealed")
    _draft(shelf).unlink(missing_ok=True)
    for segment in shelf.segments():
        # On Windows, one that is open just now stays for the next time.
        with contextlib.suppress(PermissionError):
            segment.rename(sealed / segment.name)
    for batch in _batches(shelf.sealed()):
        with engine.rewriting(shelf) as db:
            db.execute("CREATE TABLE store.fresh AS FROM store.nothing")
            engine.load_segments(db, "store.fresh", batch)
            with engine.pinned(shelf.parts()) as parts:
                engine.drop_repeats(db, "store.fresh", parts)
            if db.execute("FROM store.fresh LIMIT 1").fetchall():
                _add_fresh(db, shelf)
        for segment in batch:
            segment.unlink()


def write_part(db: "DuckDBPyConnection", shelf: Shelf, part: Path, change: str) -> None:
    """Replace `part` in one step. `change` is the SQL that follows `FROM part`; the part may be new."""
    from halo_cli.store import engine

    draft = _draft(shelf)
    try:
        with engine.pinned([part]) as names:
            db.execute(
                f"COPY ({engine.read_parts(names)} {change}) TO {engine.literal(draft)}"
                " (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 30000,"
                f" ROW_GROUP_SIZE_BYTES '32MB', KV_METADATA {{halo_format: '{FORMAT}'}})"
            )
        draft.chmod(0o600)
        with open(draft, "ab") as file:
            os.fsync(file.fileno())
        draft.replace(private_folder(part.parent) / part.name)
        sync_folder(part.parent)
        sync_folder(shelf.folder)
    finally:
        draft.unlink(missing_ok=True)


def _add_fresh(db: "DuckDBPyConnection", shelf: Shelf) -> None:
    """Grow the last part until it is full, so that small compactions do not leave many small files."""
    numbered = [part for part in shelf.parts() if part.stem.isdecimal()]
    part = numbered[-1] if numbered else None
    if part is None or _is_full(db, part):
        part = shelf.folder / "parts" / f"{int(part.stem) + 1 if part else 1:08}.parquet"
    write_part(db, shelf, part, "UNION ALL FROM store.fresh")


def _is_full(db: "DuckDBPyConnection", part: Path) -> bool:
    from halo_cli.store import engine

    with engine.pinned([part]) as names:
        spans, size = db.execute(
            "SELECT sum(row_group_num_rows), sum(row_group_bytes)"
            f" FROM parquet_metadata({engine.literal(names)}) WHERE column_id = 0"
        ).fetchall()[0]
    return bool((spans or 0) >= _FULL_PART_SPANS or (size or 0) >= _FULL_PART_BYTES)


def _draft(shelf: Shelf) -> Path:
    return shelf.folder / ".draft"


def _is_due(shelf: Shelf) -> bool:
    files = shelf.segments() + shelf.sealed()
    return len(files) >= _DUE_FILES or sum(map(size_of, files)) >= _DUE_BYTES


def _batches(files: list[Path]) -> Iterator[list[Path]]:
    batch: list[Path] = []
    size = 0
    for file in files:
        batch.append(file)
        size += size_of(file)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
