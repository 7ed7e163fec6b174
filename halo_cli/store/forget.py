"""Remove spans from the disk, by rewriting the parts that hold them."""

import contextlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from duckdb import DuckDBPyConnection

from halo_cli.store import engine
from halo_cli.store.compact import compact_locked, locked, write_part
from halo_cli.store.engine import literal, moment
from halo_cli.store.layout import KINDS, SpanFolder, check_format
from halo_cli.store.marks import changing_marks
from halo_cli.store.query import connect
from halo_plugin.language.span_names import ORIGIN
from halo_plugin.language.vocabulary import DAILY, TEST
from halo_plugin.spans.lines import Row
from halo_plugin.spans.origins import OriginIndex
from halo_plugin.spans.segments import sync_folder

# Given the daily sessions that are about to lose spans, it removes what was made from them elsewhere.
ForgetDerived = Callable[[list[str]], None]


def forget_sessions(traces: Path, sessions: Sequence[str], forget_derived: ForgetDerived) -> int:
    """Erase these sessions' spans, and the spans of their traces that name no session. Return how many."""
    in_session = f"session_id IN (SELECT unnest({literal(sessions)}))"
    with _compacted_and_locked(traces) as db:
        db.execute(f"CREATE TABLE store.their_traces AS SELECT trace_id FROM store.stored WHERE {in_session}")
        in_same_trace = "session_id IS NULL AND trace_id IN (FROM store.their_traces)"
        return _forget(db, traces, f"coalesce({in_session} OR ({in_same_trace}), false)", forget_derived)


def forget_before(traces: Path, when: datetime, forget_derived: ForgetDerived) -> int:
    """Erase every span that started before `when`, daily or test. Return how many."""
    with _compacted_and_locked(traces) as db:
        return _forget(db, traces, f"start_time < {moment(when)}", forget_derived)


def erase_copies_without_text(traces: Path, rows: Sequence[Row]) -> None:
    """Erase daily spans that are arriving again with their text, because the store keeps the first copy."""
    if not rows:
        return
    keys = " ".join(row["trace_id"] + row["span_id"] for row in rows)
    starts = [row["start_ns"] // 1000 for row in rows]
    is_copy = f"""
        start_time BETWEEN make_timestamptz({min(starts)}) AND make_timestamptz({max(starts)})
        AND trace_id || span_id IN (SELECT unnest(string_split({literal(keys)}, ' ')))
        AND contains(attributes::VARCHAR, '.digest"') AND NOT json_exists(attributes, '/halo.value')
    """
    with connect(traces) as db:
        if not db.execute(f"SELECT 1 FROM store.daily WHERE {is_copy} LIMIT 1").fetchall():
            return
    with _compacted_and_locked(traces) as db:
        _erase(db, SpanFolder(traces / DAILY), is_copy)


def _forget(db: DuckDBPyConnection, traces: Path, condition: str, forget_derived: ForgetDerived) -> int:
    """Erase the spans that meet an SQL condition. They go last, so an interrupted call can be repeated."""
    query = f"SELECT DISTINCT session_id FROM store.stored WHERE run IS NULL AND {condition}"
    sessions = [session for (session,) in db.execute(query).fetchall() if session]
    forget_derived(sessions)
    spans = {span for (span,) in db.execute(f"SELECT span_id FROM store.stored WHERE {condition}").fetchall()}
    for kind in KINDS:
        OriginIndex(traces / kind).erase(spans)
    erased = 0
    if sessions:
        is_replay = f"(attributes->>'{ORIGIN}') IN (SELECT unnest({literal(sessions)}))"
        erased += _erase(db, SpanFolder(traces / TEST), f"coalesce({is_replay}, false)")
    if orphans := db.execute(engine.script("orphans").format(condition=condition)).fetchall():
        with changing_marks(traces) as marks:
            marks.traces.update(trace for (trace,) in orphans)
    return erased + sum(_erase(db, SpanFolder(traces / kind), condition) for kind in KINDS)


@contextlib.contextmanager
def _compacted_and_locked(traces: Path) -> Iterator[DuckDBPyConnection]:
    """Move every span into a part, and keep other compactions out while the block runs."""
    check_format(traces)
    with contextlib.ExitStack() as held:
        for folder in (SpanFolder(traces / kind) for kind in KINDS if (traces / kind).is_dir()):
            held.enter_context(locked(folder, wait=True))
            compact_locked(folder)
            # A query that was killed may have left text there.
            for spill in folder.path.glob(f"{engine.SPILL_PREFIX}*"):
                shutil.rmtree(spill, ignore_errors=True)
        db = held.enter_context(connect(traces, "test"))
        engine.limit_memory(db, threads=1)
        db.execute("CREATE VIEW store.stored AS FROM store.daily UNION ALL FROM store.test")
        with engine.as_os_errors(), engine.naming_damaged_part(traces):
            yield db


def _erase(db: DuckDBPyConnection, folder: SpanFolder, condition: str) -> int:
    erased = 0
    for part in folder.parts():
        with engine.held_open([part]) as names:
            counts = f"SELECT count(*) FILTER ({condition}), count(*) FROM ({engine.read_parts(names)})"
            [(matching, total)] = db.execute(counts).fetchall()
        if matching == total:
            part.unlink()
            sync_folder(part.parent)
        elif matching:
            write_part(db, folder, part, f"WHERE NOT ({condition})")
        erased += matching
    return erased
