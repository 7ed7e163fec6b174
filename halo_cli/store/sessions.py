"""Move sessions and users between daily use and tests. No span is rewritten, so all of it can be undone."""

from collections.abc import Iterable
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.base.wording import printable
from halo_cli.store.ids import resolve
from halo_cli.store.marks import changing_marks, read_marks
from halo_cli.store.query import connect


def resolve_sessions(traces: Path, given: Iterable[str]) -> list[str]:
    with connect(traces, "all") as db:
        return list(dict.fromkeys(resolve(db, "session", each) for each in given))


def mark(traces: Path, sessions: list[str]) -> None:
    """Make these sessions tests, with the spans that they get later."""
    with changing_marks(traces) as marks:
        marks.sessions.update(sessions)
        marks.shared.difference_update(sessions)


def unmark(traces: Path, given: Iterable[str], *, force: bool) -> list[str]:
    """Undo `mark`. With `force`, a test span with one of these ids stops making that session a test."""
    marked = read_marks(traces).sessions
    with connect(traces, "all") as db:
        # A marked session may have no spans left, and then its id cannot be looked up.
        sessions = [each if each in marked else resolve(db, "session", each) for each in given]
    unmarked = [session for session in sessions if session not in marked]
    if unmarked and not force:
        raise BadInput(
            f'Session "{printable(unmarked[0])}" was not marked. If a test carried the id of a daily session,'
            " --force brings the session's other traces back. Spans labelled as tests always stay tests."
        )
    with changing_marks(traces) as marks:
        marks.sessions.difference_update(sessions)
        if force:
            marks.shared.update(sessions)
    return sessions


def is_daily_user(traces: Path, user_id: str) -> bool:
    """Whether daily results hold this user, in any letter case. Ask before declaring a test identity."""
    with connect(traces) as db:
        query = "SELECT 1 FROM spans WHERE lower(user_id) = lower(?) LIMIT 1"
        return bool(db.execute(query, [user_id]).fetchall())
