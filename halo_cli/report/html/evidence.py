"""What a run's spans show of each pair: what was withheld, and the first prompt that differed."""

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from halo_cli.base.wording import Json, count
from halo_cli.report.html.excerpts import excerpt, excerpts, outlined, room_for
from halo_cli.store.memories import stored_value
from halo_cli.store.query import connect_to_run
from halo_cli.store.spool import spooled
from halo_plugin.messages import MALFORMED
from halo_plugin.messages.stored import read_stored, readable_text

_PAIRS = """
CREATE TEMP TABLE pairs AS
SELECT unnest(from_json($pairs, '[{"cut": "TEXT", "original": "TEXT"}]'), recursive := true)"""
_MOST_CROSSINGS = 20
_ROWS_AT_ONCE = 200
_NO_SPANS = "The trace store lacks this pair's spans, so what was withheld is not shown."


def read_evidence(traces: Path, case: str, run: str, originals: Mapping[str, str]) -> dict[str, Json]:
    """Read each pair's evidence, by its cut session. `originals` maps those to their originals' sessions."""
    room = room_for(len(originals))
    pairs = [{"cut": cut, "original": original} for cut, original in originals.items()]
    crossings: Counter[str] = Counter()
    withheld = defaultdict(list)
    with connect_to_run(traces, case, run) as db:
        db.execute(_PAIRS, {"pairs": json.dumps(pairs)})
        db.execute(Path(__file__).with_name("evidence.sql").read_text(encoding="utf-8"))
        for session, site, how, changed, sentences, arrived in _rows(db, "FROM withheld"):
            crossings[session] += 1
            if crossings[session] <= _MOST_CROSSINGS:
                text = excerpt(
                    _withheld_text(sentences or [], arrived) if changed else "", 0, room // crossings[session]
                )
                withheld[session].append({"site": site, "how": how, "changed": changed, "text": text})
        prompts = _first_prompts(db, traces, room)
        stored = {session for (session,) in _rows(db, "SELECT DISTINCT session_id FROM store.visible")}
        with_calls = {session for (session,) in _rows(db, "SELECT DISTINCT session_id FROM numbered")}
    evidence: dict[str, Json] = {}
    for session, original in originals.items():
        if not {original, session} <= stored:
            evidence[session] = {"note": _NO_SPANS}
            continue
        notes, prompt = [], prompts.get(session)
        if more := crossings[session] - len(withheld[session]):
            notes.append(f"Not shown: {count(more, 'more cut crossing')}.")
        if not prompt and {original, session} <= with_calls:
            notes.append("Both trials sent the same prompts.")
        evidence[session] = {"withheld": withheld[session], "prompt": prompt, "note": " ".join(notes)}
    return evidence


def _withheld_text(sentences: list[str], arrived: str | None) -> str:
    """The sentences lack a record's keys and numbers, so a record that was withheld whole is shown whole."""
    with contextlib.suppress(ValueError, RecursionError):
        value = stored_value(arrived or "[]")
        if isinstance(value, dict) or not all(isinstance(part, str) for part in value):
            return outlined(value)
    return "\n".join(sentences)


def _first_prompts(db: DuckDBPyConnection, traces: Path, room: int) -> dict[str, dict[str, Any]]:
    prompts = {}
    with spooled(db, "FROM prompts", traces) as attributes_of:
        for pair, one, first, other, second in _rows(db, "FROM first_calls"):
            sides = [attributes_of(span) if span else {} for span in (one, other)]
            original, cut = (prompt_text(side.get("gen_ai.input.messages")) for side in sides)
            if (tools := [_tool_names(side) for side in sides])[0] != tools[1] and one and other:
                original, cut = f"{original}\n\n[tools]\n{tools[0]}", f"{cut}\n\n[tools]\n{tools[1]}"
            prompts[pair] = {"calls": [first, second], "texts": excerpts(original, cut, room)}
    return prompts


def _tool_names(attributes: Mapping[str, Any]) -> str:
    """The names of the tools that a call offered, one on each line."""
    try:
        tools = json.loads(attributes.get("gen_ai.tool.definitions") or "[]")
    except ValueError:
        return ""  # The store has cut them short.
    return "\n".join(str(tool.get("name")) for tool in tools)


def prompt_text(messages: str | None) -> str:
    """Write GenAI messages as readable text. Text of any other shape is returned unchanged."""
    try:
        read = read_stored(messages or "[]")
    except MALFORMED:
        return messages or ""
    return "\n\n".join(f"[{message.role}]\n{readable_text(message)}" for message in read)


def _rows(db: DuckDBPyConnection, query: str) -> Iterator[tuple[Any, ...]]:
    result = db.execute(query)
    while rows := result.fetchmany(_ROWS_AT_ONCE):
        yield from rows
