"""Find earlier steps in the store. A child process does it, so that a server never holds DuckDB's memory."""

import dataclasses
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.intake.reported.steps import KEYWORDS, KIND, Reference, Step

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


@dataclass(frozen=True, kw_only=True)
class Search:
    """A search of one agent's and user's steps. The best matches come first, and then the latest steps."""

    scope: str
    agent: str
    user: str | None
    kind: str | None
    ids: Sequence[str]
    keywords: Sequence[str]
    limit: int


def find(traces: Path, search: Search) -> list[tuple[Step, int]]:
    """Return each step with its number of matches. Raise Stopped if the store cannot be read."""
    # -P keeps the user's own modules, in the working folder, off the import path.
    command = [sys.executable, "-P", "-m", __name__, str(traces)]
    done = subprocess.run(command, input=json.dumps(dataclasses.asdict(search)).encode(), capture_output=True)
    if done.returncode:
        raise Stopped(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return [
        (Step(trace, span, kind, session, start, [Reference(*link) for link in links]), matches)
        for trace, span, kind, session, start, links, matches in json.loads(done.stdout)
    ]


def _rows(traces: Path, search: dict[str, Any]) -> list[tuple[Any, ...]]:
    from halo_cli.store.engine import limit_memory
    from halo_cli.store.query import connect

    with connect(traces, search.pop("scope")) as db:
        limit_memory(db, threads=2)
        return db.execute(_QUERY, search).fetchall()


if __name__ == "__main__":
    try:
        json.dump(_rows(Path(sys.argv[1]), json.load(sys.stdin)), sys.stdout)
    except (BadInput, OSError) as error:
        sys.exit(str(error))
