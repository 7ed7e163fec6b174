"""What a replay needs of a recorded turn: its crossings, the answers to its calls, and its prompts."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Item
from halo_cli.base.wording import Json
from halo_cli.case.recorded import RECORDING_FORMAT, usual_model
from halo_cli.store.conversations import read_traces
from halo_cli.store.ids import resolve_trace
from halo_cli.store.spans import Span
from halo_cli.store.turns import Turn
from halo_plugin.language import span_names as names
from halo_plugin.language.sites import BUILT_IN_PREFIXES
from halo_plugin.language.text import parsed
from halo_plugin.language.vocabulary import DECLARED

NO_CONTENT = "Record it with its text: halo observe --content -- COMMAND"
_LANGMEM_TOOLS = ("execute_tool search_memory", "execute_tool manage_memory")


class RecordedCrossing(NamedTuple):
    span: Span
    site: str
    # This counts within the turn, whereas the store counts within the session.
    occurrence: int
    # The outermost tool call or memory call that it is in.
    caller: Span | None

    @property
    def selector(self) -> str:
        return f"{self.site}#{self.occurrence}"

    @property
    def text(self) -> str:
        return self.span.text or ""

    @property
    def labels(self) -> dict[str, str]:
        """For example, {"channel": "M->A"}."""
        labels = {"channel": self.span.channel, "step": self.span.step}
        return {key: label for key, label in labels.items() if label}

    @property
    def is_declared(self) -> bool:
        return self.span.labelled_by == DECLARED and not self.site.startswith(BUILT_IN_PREFIXES)

    @property
    def why_not_cut(self) -> str | None:
        if self.span.operation in names.WRITES:
            return "a replay drops every memory write"
        if self.span.memory_records == 0 or self.text in ("", "null", "[]", "{}"):
            return "it carried nothing"
        return None


class Recording:
    """A turn of a framework that HALO can run again. No tool runs then: the recording answers for it."""

    def __init__(self, turn: Turn, root: Span) -> None:
        self.turn, self.root = turn, root
        self.has_content = bool(_whole_json(root, names.REQUEST))
        self.calls = [call for call in turn.calls if not call.callers and call.span.operation == "chat"]
        self.crossings = _crossings(turn)

    def item(self) -> Item:
        """Its `known` field lets the judge tell a real memory from an invented one."""
        root, attributes = self.root, self.root.attributes
        carrying = [crossing for crossing in self.crossings if not crossing.why_not_cut]
        known = [crossing.text for crossing in carrying if not crossing.caller]
        recording = {
            "format": RECORDING_FORMAT,
            "session": root.session_id,
            "trace": root.trace_id,
            "time": int(root.start_time.timestamp()),
            "name": attributes.get(names.GRAPH, ""),
            "parts": attributes.get(names.NODES, []),
            "method": attributes.get("code.function.name", "invoke"),
            "libraries": self._libraries(),
            "request": attributes[names.REQUEST],
            "history": attributes.get(names.HISTORY),
            "answers": [self._answer(span) for span in self.turn.spans if self._is_answered(span)],
            "labels": {
                crossing.site: [*crossing.labels.values()] for crossing in carrying if crossing.labels
            },
            names.PROMPTS: self._prompts(),
        }
        fields = {"id": root.span_id, "message": self.turn.question, "known": "\n".join(dict.fromkeys(known))}
        return Item(root.span_id, fields | {names.RECORDING: recording})

    def _is_answered(self, span: Span) -> bool:
        if span.operation not in names.ANSWERED or self.turn.callers_of(span):
            return False
        return bool(_whole_json(span, names.REQUEST))

    def _answer(self, span: Span) -> Json:
        """What a read or a tool call returned, and what crossed inside it."""
        failed = span.failed and names.RESULT not in span.attributes
        return {
            "name": span.name,
            "site": span.site,
            "occurrence": next(
                (crossing.occurrence for crossing in self.crossings if crossing.span is span), None
            ),
            "request": span.attributes[names.REQUEST],
            "result": _whole_json(span, names.RESULT),
            "error": (span.status_message or "it failed") if failed else None,
            "inside": [self._inside(crossing) for crossing in self.crossings if crossing.caller is span],
        }

    def _inside(self, crossing: RecordedCrossing) -> Json:
        span = crossing.span
        calls = [call.span for call in self.turn.all_calls if crossing.caller in call.callers]
        return {
            "site": span.site,
            "channel": span.channel,
            "step": span.step,
            "operation": span.operation,
            "occurrence": crossing.occurrence,
            "text": crossing.text,
            "result": _whole_json(span, names.RESULT),
            # A model inside the tool may have put the value in other words.
            "reworded": any(call.start_time >= span.end_time for call in calls),
        }

    def _prompts(self) -> Json | None:
        """Return the model calls, or None if some prompt is not known. Each message is kept once."""
        places: dict[str, int] = {}
        calls = []
        for call in self.calls:
            prompt = _whole_json(call.span, "gen_ai.input.messages")
            reply = _whole_json(call.span, "gen_ai.output.messages")
            if not prompt:
                return None
            numbers = [places.setdefault(json.dumps(message), len(places)) for message in json.loads(prompt)]
            awaited = call.span.end_time <= self.root.end_time
            calls.append({"prompt": numbers, "reply": parsed(reply), "awaited": awaited})
        return {"messages": list(map(json.loads, places)), "calls": calls} if calls else None

    def _libraries(self) -> list[str]:
        """The modules that a worker imports once for all trials."""
        providers = {call.span.attributes.get("gen_ai.provider.name") for call in self.calls}
        libraries = ["langchain_core.runnables.base"]
        if self.root.framework == "langgraph":
            libraries += ["langgraph.graph", "langgraph.prebuilt"]
        if any(span.name in _LANGMEM_TOOLS for span in self.turn.spans):
            libraries += ["langchain.agents", "langmem"]
        return libraries + [f"langchain_{name}" for name in ("anthropic", "openai") if name in providers]


def read_recordings(db: DuckDBPyConnection, trace_ids: Iterable[str]) -> list[Recording]:
    """Return the turns of these traces that a replay could run, in the order in which they started."""
    recordings = []
    for trace in read_traces(db, trace_ids):
        for turn in trace.split():
            if turn.root and turn.root.framework in names.REPLAYABLE:
                recordings.append(Recording(turn, turn.root))
    return sorted(recordings, key=lambda recording: recording.root.start_time)


def find_recording(db: DuckDBPyConnection, given: str, cuts: Sequence[str] = ()) -> Recording | None:
    """Find the turn that the start of a trace, span or session id leads to, if any. Raises BadInput.

    Where a trace has several turns, a `span:ID` among the cuts chooses one.
    """
    what, found, trace = resolve_trace(db, given)
    recordings = read_recordings(db, [trace])
    if not recordings:
        return None
    prefixes = (found,) if what == "span" else tuple(re.findall(r"span:([0-9a-f]+)", " ".join(cuts).lower()))
    named = [one for one in recordings if any(span_id.startswith(prefixes) for span_id in one.turn.by_id)]
    if len(recordings) > 1 and not named:
        roots = ", ".join(recording.root.span_id[:8] for recording in recordings)
        raise BadInput(f"Trace {trace[:8]} holds several turns. Give the id of one in its place: {roots}.")
    recording = (named or recordings)[0]
    if recording.root.run:
        raise BadInput(f"Trace {trace[:8]} is a trial. To repeat it, run its case or its replay again.")
    if not recording.has_content:
        raise BadInput(
            f"Trace {trace[:8]} was recorded without content, so it cannot be replayed. {NO_CONTENT}"
        )
    return recording


def recorded_model(recordings: Sequence[Recording]) -> str | None:
    return usual_model((call.model, call.host) for recording in recordings for call in recording.calls)


def _crossings(turn: Turn) -> list[RecordedCrossing]:
    """List the crossings by their start. Inside a tool, only what could show in its result counts."""
    counts: Counter[str] = Counter()
    crossings = []
    for span in sorted(turn.spans, key=lambda span: span.occurrence or 0):
        callers = turn.callers_of(span) if span.site else []
        if not span.site or (callers and not turn.root_that_can_cut(span)):
            continue
        counts[span.site] += 1
        crossings.append(
            RecordedCrossing(span, span.site, counts[span.site], callers[-1] if callers else None)
        )
    return sorted(crossings, key=lambda crossing: crossing.span.start_time)


def _whole_json(span: Span, attribute: str) -> str | None:
    """Return the attribute, if it is whole JSON. It is not if the store shortened it for being too long."""
    try:
        json.loads(span.attributes[attribute])
    except (KeyError, TypeError, ValueError):
        return None
    return str(span.attributes[attribute])
