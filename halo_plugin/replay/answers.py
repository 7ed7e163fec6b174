"""Answer a turn's memory reads and tool calls from its recording, and drop its memory writes."""

import dataclasses
import itertools
import json
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from halo_plugin.gate.driver import UNANSWERED
from halo_plugin.integrations import mem0
from halo_plugin.integrations.langchain import Retriever, Tool
from halo_plugin.integrations.langgraph_store import StoreCall
from halo_plugin.language import span_names as names
from halo_plugin.language.secrets import HIDDEN, without_secrets
from halo_plugin.language.span_names import UNRECORDED_READS, UNRECORDED_TOOL_CALLS
from halo_plugin.language.values import with_fields
from halo_plugin.spans.sessions import Counters
from halo_plugin.spans.tracing import SpanRecord
from halo_plugin.tracking.intercepted import InterceptedCall
from halo_plugin.tracking.recording import NotRecorded, revive, untagged

_NOT_RUN = "Error: this tool is not available."
# What the agent does to these as it starts, such as seeding them, stays in memory or in a private copy.
_PRIVATE_STORES = ("langgraph.store.memory", "langgraph.store.sqlite")


class Answers:
    """Finds a recorded result by its request. A call made more often than recorded gets the last again."""

    def __init__(self, recorded: list[dict[str, Any]]) -> None:
        self._recorded = defaultdict(list)
        for entry in recorded:
            self._recorded[_key(entry["name"], entry["request"])].append(entry)
        self._crossed = Counter(entry["site"] for entry in recorded if entry["site"])
        self._lock = threading.Lock()
        self.unrecorded = {UNRECORDED_READS: 0, UNRECORDED_TOOL_CALLS: 0}

    def counters(self) -> Counters:
        """Number unrecorded calls after the recorded ones, so that a cut of a recorded one misses them."""
        return {site: itertools.count(crossed + 1) for site, crossed in self._crossed.items()}

    def answer(self, intercepted: InterceptedCall) -> None:
        """Give `intercepted` an answer, if it is a call that a replay must not make."""
        numbers: dict[str, list[int]] = defaultdict(list)
        with self._lock:
            if intercepted.answer is UNANSWERED:
                intercepted.answer = self._answer(intercepted, numbers)
        # A crossing keeps its recorded number, in whatever order parallel calls finish.
        counters = intercepted.session.occurrences
        own: dict[str, Iterator[int]] = {
            site: itertools.chain(given, counters[site]) for site, given in numbers.items()
        }
        if own:
            intercepted.session = dataclasses.replace(intercepted.session, occurrences=counters | own)

    def _answer(self, intercepted: InterceptedCall, numbers: dict[str, list[int]]) -> Any:
        if isinstance(intercepted, Tool):
            return self._tool(intercepted, numbers)
        if isinstance(intercepted, StoreCall) and intercepted.operations:
            results = [
                self._operation(operation, spans, numbers)
                for index, (operation, spans) in enumerate(intercepted.operations)
                if index not in intercepted.skipped
            ]
            return results if intercepted.batch else results[0]
        if isinstance(intercepted, Retriever):
            return self._read(intercepted.spans, [], numbers)
        if isinstance(intercepted, mem0.Read):
            nothing: Any = {"get": None, "history": []}.get(intercepted.call.method, {"results": []})
            return self._read(intercepted.spans, nothing, numbers)
        if isinstance(intercepted, mem0.Mem0Call):
            return {"results": []} if isinstance(intercepted, mem0.Add) else {"message": "Done."}
        return UNANSWERED

    def _operation(self, operation: Any, spans: list[SpanRecord], numbers: dict[str, list[int]]) -> Any:
        kind = type(operation).__name__
        return None if kind == "PutOp" else self._read(spans, None if kind == "GetOp" else [], numbers)

    def _read(self, spans: list[SpanRecord], nothing: Any, numbers: dict[str, list[int]]) -> Any:
        try:
            return _result(self._entry(spans, numbers))
        except NotRecorded:
            self.unrecorded[UNRECORDED_READS] += 1
            return nothing

    def _tool(self, intercepted: Tool, numbers: dict[str, list[int]]) -> Any:
        call_id, error = intercepted.call.get("tool_call_id"), _NOT_RUN
        try:
            entry = self._entry(intercepted.spans, numbers)
            if entry["error"] is None:
                return _with_call_id(_result(entry), call_id)
            error = f"Error: {entry['error']}"
        except NotRecorded:
            self.unrecorded[UNRECORDED_TOOL_CALLS] += 1
        if call_id is None:
            return error
        message = sys.modules["langchain_core.messages.tool"].ToolMessage
        return message(error, tool_call_id=call_id, name=intercepted.call.instance.name, status="error")

    def _entry(self, spans: list[SpanRecord], numbers: dict[str, list[int]]) -> dict[str, Any]:
        span = spans[0] if spans else None
        entries = span and self._recorded.get(_key(span.name, span.attributes[names.REQUEST]))
        if not span or not entries:
            raise NotRecorded
        here = [entry for entry in entries if entry["name"] == span.name]
        entry = (here or entries)[0]
        if len(here) > 1:
            entries.remove(entry)
        if here and entry["site"]:
            numbers[entry["site"]].append(entry["occurrence"])
        return entry


def is_harmless_at_start(intercepted: InterceptedCall) -> bool:
    if not isinstance(intercepted, StoreCall):
        return False
    return type(intercepted.call.instance).__module__.startswith(_PRIVATE_STORES)


def _key(name: str, request: str) -> tuple[str, str]:
    """Identify a call without its graph node, since a cut may send the same read down another path."""
    source = name.partition("/")[0] if name.startswith(("langgraph.", "mem0.")) else name
    # The store has hidden the secrets of the recorded request, or in older recordings made them null.
    text = json.dumps(without_secrets(untagged(request)), sort_keys=True)
    return source, text.replace(json.dumps(HIDDEN), "null")


def _result(entry: dict[str, Any]) -> Any:
    if entry["result"] is None:
        raise NotRecorded
    return revive(entry["result"])


def _with_call_id(result: Any, call_id: str | None) -> Any:
    """Give a tool's recorded result the id of the call that the model has just made."""
    if isinstance(result, list):
        return [_with_call_id(each, call_id) for each in result]
    if hasattr(result, "tool_call_id"):
        return with_fields(result, {"tool_call_id": call_id or result.tool_call_id})
    if hasattr(result, "goto") and isinstance(result.update, dict) and result.update.get("messages"):
        # A handoff passes the whole conversation on. Only its last tool message answers this call.
        messages = list(result.update["messages"])
        positions = [at for at, message in enumerate(messages) if hasattr(message, "tool_call_id")]
        if positions:
            messages[positions[-1]] = _with_call_id(messages[positions[-1]], call_id)
        return with_fields(result, {"update": {**result.update, "messages": messages}})
    return result
