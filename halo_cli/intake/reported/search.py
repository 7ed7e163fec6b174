"""Find earlier steps in the store. A child process does it, so that a server never holds DuckDB's memory."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.intake.reported.steps import KEYWORDS, KIND, Reference, Step

_LISTED = 10
_QUERY = f"""
WITH steps AS (
    SELECT *, attributes ->> '{KIND}' AS step_kind,
        len([id FOR id IN $ids::TEXT[] IF starts_with(span_id, id)])
        + len(list_intersect(attributes ->> '$."{KEYWORDS}"[*]', $keywords::TEXT[])) AS matches
    FROM store.visible
    WHERE labelled_by = 'reported' AND starts_with(name, 'mcp.')
        AND agent = $agent AND user_id IS NOT DISTINCT FROM $user
)
SELECT
    trace_id, span_id, step_kind, session_id, epoch_ns(start_time),
    [[link.trace_id, link.span_id, link.attributes ->> '{KIND}'] FOR link IN links],
    coalesce(matches, 0) AS score
FROM steps WHERE step_kind = coalesce($kind, step_kind)
ORDER BY score DESC, start_time DESC LIMIT $limit
"""


class StepQuery(NamedTuple):
    """What to look for. The best matches come first, and then the latest steps."""

    kind: str | None = None
    ids: Sequence[str] = ()
    keywords: Sequence[str] = ()


def find(traces: Path, scope: str, agent: str, user: str | None, search: StepQuery) -> list[tuple[Step, int]]:
    """Return one agent's and user's steps, each with its number of matches. Raises Stopped."""
    # -P keeps the user's own modules, in the working folder, off the import path.
    command = [sys.executable, "-P", "-m", __name__, str(traces), scope]
    parameters = {**search._asdict(), "agent": agent, "user": user, "limit": _LISTED + len(search.ids)}
    done = subprocess.run(command, input=json.dumps(parameters).encode(), capture_output=True)
    if done.returncode:
        raise Stopped(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return [
        (Step(trace, span, kind, session, start, [Reference(*link) for link in links]), matches)
        for trace, span, kind, session, start, links, matches in json.loads(done.stdout)
    ]


def _rows(traces: Path, scope: str, parameters: dict[str, Any]) -> list[tuple[Any, ...]]:
    from halo_cli.store.engine import limit_memory
    from halo_cli.store.query import connect

    with connect(traces, scope) as db:
        limit_memory(db, threads=2)
        return db.execute(_QUERY, parameters).fetchall()


if __name__ == "__main__":
    try:
        json.dump(_rows(Path(sys.argv[1]), sys.argv[2], json.load(sys.stdin)), sys.stdout)
    except (BadInput, OSError) as error:
        sys.exit(str(error))
