"""Read recorded turns from the trace store, and make them items of a case."""

import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Item
from halo_cli.base.wording import Json
from halo_cli.case.recorded import NO_CONTENT, RECORDING_FORMAT, usual_model
from halo_cli.store.ids import resolve_trace
from halo_plugin.language import span_names as names
from halo_plugin.language import vocabulary as v
from halo_plugin.language.sites import BUILT_IN_PREFIXES
from halo_plugin.language.span_names import RECORDING
from halo_plugin.tracking.recording import untagged
from halo_plugin.tracking.texts import texts_of

_LONGEST_KNOWN = 2000
_LANGMEM_TOOLS = ("execute_tool search_memory", "execute_tool manage_memory")
_SPANS = """
SELECT trace_id, span_id, parent_id, name, status, status_message, session_id, run, operation,
    site, channel, step, occurrence, labelled_by, attributes,
    epoch_us(start_time) AS start_us, epoch_us(coalesce(end_time, start_time)) AS end_us
FROM spans WHERE trace_id IN (SELECT unnest(?::TEXT[])) ORDER BY start_time, span_id
"""


class Crossing:
    def __init__(self, span: Json, occurrence: int, *, is_inside: bool) -> None:
        self.span_id: str = span["span_id"]
        self.site: str = span["site"]
        # This counts within the turn, whereas the store counts within the session.
        self.occurrence = occurrence
        self.selector = f"{self.site}#{occurrence}"
        self.channel: str | None = span["channel"]
        self.step: str | None = span["step"]
        self.text: str = span["attributes"].get(v.VALUE, "")
        self.is_declared = span["labelled_by"] == v.DECLARED and not self.site.startswith(BUILT_IN_PREFIXES)
        # Whether it happened inside a tool or a memory call.
        self.is_inside = is_inside
        self.is_write = span["operation"] in names.WRITES
        found_nothing = span["attributes"].get(names.RECORD_COUNT) == 0
        self.is_empty = found_nothing or self.text in ("", "null", "[]", "{}")


class ModelCall(NamedTuple):
    provider: str | None
    model: str | None
    host: str | None


class Turn:
    """One recorded invocation. `spans` leaves out what happened inside a tool or a memory library."""

    def __init__(self, root: Json, children: dict[str, list[Json]]) -> None:
        self.root = root
        self.spans = _below([root], children, closed=(*names.ANSWERED, *names.WRITES))
        self._inside = {
            span["span_id"]: _below(children.pop(span["span_id"], []), children, closed=names.WRITES)
            for span in self.spans
            if span["operation"] in names.ANSWERED
        }
        self.has_content = _is_json(root["attributes"].get(names.REQUEST))
        inside = [span for spans in self._inside.values() for span in spans if _comes_out(span)]
        self.crossings = _crossings([span for span in self.spans if span["site"]], inside)
        self._numbers = {crossing.span_id: crossing.occurrence for crossing in self.crossings}

    def holds(self, span_id: str) -> bool:
        """Whether a span of this turn has an id that starts so."""
        spans = itertools.chain(self.spans, *self._inside.values())
        return any(span["span_id"].startswith(span_id) for span in spans)

    def calls(self) -> Iterator[Json]:
        """Yield the reads and tool calls that the recording answers."""
        for span in self.spans:
            request, result = (span["attributes"].get(name) for name in (names.REQUEST, names.RESULT))
            if span["operation"] in names.ANSWERED and _is_json(request):
                failed = result is None and span["status"] == "error"
                yield {
                    "name": span["name"],
                    "site": span["site"],
                    "occurrence": self._numbers.get(span["span_id"]),
                    "request": request,
                    "result": result if _is_json(result) else None,
                    "error": (span["status_message"] or "it failed") if failed else None,
                    "inside": list(self._crossed_inside(span)),
                }

    def _crossed_inside(self, call: Json) -> Iterator[Json]:
        spans = self._inside[call["span_id"]]
        prompted = [span["start_us"] for span in spans if span["operation"] == "chat"]
        for span in filter(_comes_out, spans):
            result = span["attributes"].get(names.RESULT)
            yield {
                **{key: span[key] for key in ("site", "channel", "step", "operation")},
                "occurrence": self._numbers[span["span_id"]],
                "text": span["attributes"].get(v.VALUE, ""),
                "result": result if _is_json(result) else None,
                # A model inside the tool may have put the value in other words.
                "reworded": any(start >= span["end_us"] for start in prompted),
            }

    def prompts(self) -> Json | None:
        """Return the model calls, or None if some prompt is not known. Each message is kept once."""
        places: dict[str, int] = {}
        calls = []
        for span in (span for span in self.spans if span["operation"] == "chat"):
            prompt, reply = (
                span["attributes"].get(f"gen_ai.{side}.messages") for side in ("input", "output")
            )
            if not _is_json(prompt):
                return None
            call = {
                "prompt": [places.setdefault(json.dumps(each), len(places)) for each in json.loads(prompt)],
                "reply": json.loads(reply) if _is_json(reply) else None,
                "awaited": span["end_us"] <= self.root["end_us"],
            }
            calls.append(call)
        return {"messages": list(map(json.loads, places)), "calls": calls} if calls else None

    def labels(self) -> dict[str, list[str]]:
        """Return the channel and step of each site that carried something."""
        return {
            each.site: labels
            for each in self.crossings
            if not (each.is_write or each.is_empty) and (labels := [*filter(None, (each.channel, each.step))])
        }

    def models(self) -> list[ModelCall]:
        chats = (span["attributes"] for span in self.spans if span["operation"] == "chat")
        keys = ("gen_ai.provider.name", "gen_ai.request.model", "server.address")
        return [ModelCall(*map(chat.get, keys)) for chat in chats]


def read_turns(db: DuckDBPyConnection, traces: Sequence[str]) -> list[Turn]:
    """Return the turns of these traces, in the order in which they started."""
    cursor = db.execute(_SPANS, [list(traces)])
    columns = [column[0] for column in cursor.description]
    spans = [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]
    children: dict[str, dict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for span in spans:
        span["attributes"] = json.loads(span["attributes"] or "{}")
        children[span["trace_id"]][span["parent_id"]].append(span)
    roots = [span for span in spans if span["attributes"].get(names.TURN) in names.REPLAYABLE]
    return [Turn(root, children[root["trace_id"]]) for root in roots]


def find_turn(db: DuckDBPyConnection, given: str, cuts: Sequence[str] = ()) -> Turn | None:
    """Find the turn that the start of a trace, span or session id leads to, if any. Raises BadInput.

    Where a trace has several turns, a `span:ID` among the cuts chooses one.
    """
    what, found, trace = resolve_trace(db, given)
    turns = read_turns(db, [trace])
    if not turns:
        return None
    named = [found] if what == "span" else re.findall(r"span:([0-9a-f]+)", " ".join(cuts).lower())
    holding = [turn for turn in turns if any(map(turn.holds, named))]
    if len(turns) > 1 and not holding:
        roots = ", ".join(turn.root["span_id"][:8] for turn in turns)
        raise BadInput(f"Trace {trace[:8]} holds several turns. Give the id of one in its place: {roots}.")
    turn = (holding or turns)[0]
    if turn.root["run"]:
        raise BadInput(f"Trace {trace[:8]} is a trial. To repeat it, run its case or its replay again.")
    if not turn.has_content:
        raise BadInput(
            f"Trace {trace[:8]} was recorded without content, so it cannot be replayed. {NO_CONTENT}"
        )
    return turn


def item_of(turn: Turn) -> Item:
    """Make an item of the turn. Its `known` field lets the judge tell a real memory from an invented one."""
    root, attributes = turn.root, turn.root["attributes"]
    read = [each.text for each in turn.crossings if not (each.is_write or each.is_empty or each.is_inside)]
    fields = {
        "id": root["span_id"],
        "message": newest_message(untagged(attributes[names.REQUEST])),
        "known": "\n".join(dict.fromkeys(_excerpt(text) for text in read)),
        RECORDING: {
            "format": RECORDING_FORMAT,
            "session": root["session_id"],
            "trace": root["trace_id"],
            "time": root["start_us"] // 10**6,
            "name": attributes.get(names.GRAPH, ""),
            "parts": attributes.get(names.NODES, []),
            "method": attributes.get("code.function.name", "invoke"),
            "libraries": _libraries(turn),
            "request": attributes[names.REQUEST],
            "history": attributes.get(names.HISTORY),
            "answers": list(turn.calls()),
            "labels": turn.labels(),
            names.PROMPTS: turn.prompts(),
        },
    }
    return Item(root["span_id"], fields)


def recorded_model(turns: Sequence[Turn]) -> str | None:
    return usual_model((call.model, call.host) for turn in turns for call in turn.models())


def _libraries(turn: Turn) -> list[str]:
    providers = {"openai", "anthropic"}.intersection(call.provider for call in turn.models())
    libraries = ["langchain_core.runnables.base"]
    if turn.root["attributes"][names.TURN] == "langgraph":
        libraries += ["langgraph.graph", "langgraph.prebuilt"]
    # These take seconds to import, which every trial would spend again.
    if any(span["name"] in _LANGMEM_TOOLS for span in turn.spans):
        libraries += ["langchain.agents", "langmem"]
    return libraries + [f"langchain_{name}" for name in sorted(providers)]


def newest_message(request: Any) -> str:
    """The text of the last message in a turn's recorded request."""
    given = request["input"] if request else None
    last = given.get("messages", given) if isinstance(given, dict) else given
    if isinstance(last, list) and last:
        last = last[-1]
    if isinstance(last, list) and len(last) == 2:  # A role and a text.
        last = last[1]
    return "\n".join(texts_of(last.get("content", last) if isinstance(last, dict) else last))


def _excerpt(text: str) -> str:
    return text if len(text) <= _LONGEST_KNOWN else f"{text[:_LONGEST_KNOWN]} ..."


def _below(spans: list[Json], children: dict[str, list[Json]], closed: tuple[str, ...]) -> list[Json]:
    """Return the spans and their descendants by start, without what is inside the `closed` operations."""
    found, waiting = [], list(spans)
    while waiting:
        found.append(span := waiting.pop())
        if span["operation"] not in closed:
            waiting += children.pop(span["span_id"], ())
    return sorted(found, key=lambda span: span["start_us"])


def _comes_out(span: Json) -> bool:
    """Whether this span inside a tool is a crossing that could show in the tool's result."""
    is_write = span["operation"] in names.WRITES or names.keeps_something(span["channel"], span["step"])
    return bool(span["site"]) and not is_write


def _crossings(outside: list[Json], inside: list[Json]) -> list[Crossing]:
    spans = sorted([*outside, *inside], key=lambda span: span["start_us"])
    inner = {span["span_id"] for span in inside}
    counts: Counter[str] = Counter()
    numbers = {}
    for span in sorted(spans, key=lambda span: span["occurrence"] or 0):
        counts[span["site"]] += 1
        numbers[span["span_id"]] = counts[span["site"]]
    return [Crossing(span, numbers[span["span_id"]], is_inside=span["span_id"] in inner) for span in spans]


def _is_json(text: Any) -> bool:
    """Whether the text is whole JSON. It is not if the store shortened it for being too long."""
    try:
        json.loads(text)
    except (TypeError, ValueError):
        return False
    return True
