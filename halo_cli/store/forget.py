"""Remove spans from the disk, by writing the parts that hold them anew."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from duckdb import DuckDBPyConnection

from halo_cli.store.compact import compact_locked, locked, write_part
from halo_cli.store.engine import (
    SPILL_PREFIX,
    as_os_errors,
    limit_memory,
    literal,
    naming_damage,
    pinned,
    read_parts,
    script,
)
from halo_cli.store.layout import KINDS, Shelf, check_format
from halo_cli.store.marks import changing_marks
from halo_cli.store.query import connect
from halo_plugin.language.replay_names import ORIGIN
from halo_plugin.language.vocabulary import DAILY, TEST
from halo_plugin.spans.segments import Row, sync_folder


def forget_sessions(traces: Path, runs: Path, sessions: Sequence[str]) -> int:
    """Their spans, and the spans of their traces that name no session. Returns how many."""
    theirs = f"session_id IN (SELECT unnest({literal(sessions)}))"
    with _settled(traces) as db:
        db.execute(f"CREATE TABLE store.their_traces AS SELECT trace_id FROM store.stored WHERE {theirs}")
        nameless = "session_id IS NULL AND trace_id IN (FROM store.their_traces)"
        return _forget(db, traces, runs, f"coalesce({theirs} OR ({nameless}), false)")


def forget_before(traces: Path, runs: Path, when: datetime) -> int:
    """Every span that started before `when`, daily or test. Returns how many."""
    with _settled(traces) as db:
        return _forget(db, traces, runs, f"start_time < {literal(when.isoformat())}::TIMESTAMPTZ")


def erase_copies_without_text(traces: Path, rows: Sequence[Row]) -> None:
    """Make way for daily spans that come again with their text: a span's first copy is the one kept."""
    if not rows:
        return
    keys = " ".join(row["trace_id"] + row["span_id"] for row in rows)
    starts = [row["start_ns"] // 1000 for row in rows]
    copies = f"""
        start_time BETWEEN make_timestamptz({min(starts)}) AND make_timestamptz({max(starts)})
        AND trace_id || span_id IN (SELECT unnest(string_split({literal(keys)}, ' ')))
        AND contains(attributes::VARCHAR, '.digest"') AND NOT json_exists(attributes, '/halo.value')
    """
    with connect(traces) as db:
        if not db.execute(f"SELECT 1 FROM store.daily WHERE {copies} LIMIT 1").fetchall():
            return
    with _settled(traces) as db:
        _erase(db, Shelf(traces / DAILY), copies)


def _forget(db: DuckDBPyConnection, traces: Path, runs: Path, doomed: str) -> int:
    # The spans go last: until then, a forgetting that was interrupted can be run again.
    rows = db.execute(
        f"SELECT DISTINCT session_id FROM store.stored WHERE run IS NULL AND {doomed}"
    ).fetchall()
    sessions = [session for (session,) in rows if session]
    _forget_what_was_made_from(sessions, runs)
    replayed = f"(attributes->>'{ORIGIN}') IN (SELECT unnest({literal(sessions)}))"
    replays = _erase(db, Shelf(traces / TEST), f"coalesce({replayed}, false)") if sessions else 0
    if orphans := db.execute(script("orphans").format(doomed=doomed)).fetchall():
        with changing_marks(traces) as marks:
            marks.traces.update(trace for (trace,) in orphans)
    return replays + sum(_erase(db, Shelf(traces / kind), doomed) for kind in KINDS)


def _forget_what_was_made_from(sessions: list[str], runs: Path) -> None:
    """The one place for all that holds a daily session's text outside the trace store."""
    if runs.is_dir():
        from halo_cli.subjects.replay.forget import remove_runs

        remove_runs(runs, set(sessions))
    if (runs / ".cache").is_dir():
        from halo_cli.backbone.cache import ReplyCache

        cache = ReplyCache(runs / ".cache")
        for session in sessions:
            cache.forget(session)


@contextlib.contextmanager
def _settled(traces: Path) -> Iterator[DuckDBPyConnection]:
    """The store with every span so far in a part, and no compaction under way."""
    check_format(traces)
    with contextlib.ExitStack() as held:
        for shelf in (Shelf(traces / kind) for kind in KINDS if (traces / kind).is_dir()):
            held.enter_context(locked(shelf, wait=True))
            compact_locked(shelf)
            # A query that was killed may have left text there.
            for spill in shelf.folder.glob(f"{SPILL_PREFIX}*"):
                shutil.rmtree(spill, ignore_errors=True)
        db = held.enter_context(connect(traces, "test"))
        limit_memory(db, threads=1)
        db.execute("CREATE VIEW store.stored AS FROM store.daily UNION ALL FROM store.test")
        with as_os_errors(), naming_damage(traces):
            yield db


def _erase(db: DuckDBPyConnection, shelf: Shelf, doomed: str) -> int:
    erased = 0
    for part in shelf.parts():
        with pinned([part]) as names:
            going = db.execute(f"SELECT count(*) FROM ({read_parts(names)}) WHERE {doomed}").fetchall()[0][0]
            total = db.execute(f"SELECT count(*) FROM ({read_parts(names)})").fetchall()[0][0]
        if going == total:
            part.unlink()
            sync_folder(part.parent)
        elif going:
            write_part(db, shelf, part, f"WHERE NOT ({doomed})")
        erased += going
    return erased
