"""Which turn first said each line of a LangGraph thread's history."""

import difflib
import functools
from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from halo_cli.store.engine import moment
from halo_cli.store.spans import Span, among, select_few_spans, select_spans
from halo_cli.store.turns import text_read_by
from halo_cli.viewer.marks import recorded_texts
from halo_plugin.text import Text

_HISTORY = "langgraph.history"


def origins_in_history(db: DuckDBPyConnection, reads: Sequence[Span]) -> dict[str, list[Span | None]]:
    """For each read of a history, by its id: for each of its lines, the root of the turn that said it.

    A read links only to the turn before it. So each is compared with the read before: the lines that they
    share keep their origins, and the others were said between the two.
    """
    reads = [read for read in reads if read.name == _HISTORY and read.text and read.session_id]
    if not reads:
        return {}
    sessions = among("session_id", (read.session_id or "" for read in reads))
    earlier = f"{sessions} AND start_time <= {moment(max(read.start_time for read in reads))}"
    wanted = f"(name = '{_HISTORY}' OR operation IN ('invoke_workflow', 'invoke_agent'))"
    spans = select_spans(db, f"{earlier} AND {wanted}", with_attributes=False)
    roots = [span for span in spans if span.framework]

    @functools.cache
    def texts_of_roots() -> dict[str, Text]:
        whole = select_few_spans(db, among("span_id", (root.span_id for root in roots)))
        return {root.span_id: Text("\n".join(recorded_texts(root))) for root in whole}

    def first_to_say(line: str, between: list[Span]) -> Span | None:
        if len(between) == 1:
            return between[0]
        return next((root for root in between if texts_of_roots()[root.span_id].contains(Text(line))), None)

    origins: dict[str, list[Span | None]] = {}
    latest: dict[tuple[str | None, str | None], Span] = {}
    for read in (span for span in spans if span.name == _HISTORY):
        before = latest.get((read.session_id, read.site))
        latest[read.session_id, read.site] = read
        lines = lines_of(read)
        shared: dict[int, Span | None] = {}
        if before:
            for old, new, size in _shared_blocks(lines_of(before), lines):
                shared.update(enumerate(origins[before.span_id][old : old + size], new))
        is_unbroken = read.links and not (before and before.text is None)
        between = _roots_between(roots, before, read) if is_unbroken else []
        origins[read.span_id] = [
            shared[place] if place in shared else first_to_say(line, between)
            for place, line in enumerate(lines)
        ]
    return origins


def lines_of(read: Span) -> list[str]:
    return [line for line in text_read_by(read).split("\n") if line.strip()]


def _roots_between(roots: list[Span], before: Span | None, read: Span) -> list[Span]:
    """The turns from that of `before` to the last before that of `read`. A resumed turn reads no history."""
    ended = [
        root for root in roots if root.session_id == read.session_id and root.end_time <= read.start_time
    ]
    return [root for root in ended if before is None or root.end_time >= before.start_time]


def _shared_blocks(old: list[str], new: list[str]) -> Sequence[tuple[int, int, int]]:
    if new[: len(old)] == old:
        return [(0, 0, len(old))]
    return difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
