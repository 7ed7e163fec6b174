"""Answer a turn's memory reads and tool calls from its recording, and drop its memory writes."""

import contextlib
import dataclasses
import itertools
import json
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from halo_plugin.gate.driver import UNANSWERED
from halo_plugin.integrations import deepagents, mem0
from halo_plugin.integrations.langchain import Retriever, Tool
from halo_plugin.integrations.langgraph_store import StoreCall
from halo_plugin.language import span_names as names
from halo_plugin.language.secrets import HIDDEN, without_secrets
from halo_plugin.language.sites import Site
from halo_plugin.language.span_names import UNRECORDED_READS, UNRECORDED_TOOL_CALLS
from halo_plugin.language.values import with_fields
from halo_plugin.replay.inside import cross_inside
from halo_plugin.spans.sessions import Counters
from halo_plugin.spans.tracing import SpanRecord
from halo_plugin.tracking.intercepted import InterceptedCall
from halo_plugin.tracking.recording import NotRecorded, revive, untagged

_NOT_RUN = "Error: this tool is not available."
# What the agent does to these as it starts, such as seeding them, stays in memory or in a private copy.
_PRIVATE_STORES = ("langgraph.store.memory", "langgraph.store.sqlite")
_SEARCHES = ("langgraph.store.search", "langchain.retriever", "mem0.search")
# The arguments of a tool that searches a memory, which say how it searches and not where.
_WORDING = ("query", "limit")


class Answers:
    """Finds a recorded result by its request. A call made more often than recorded gets the last again."""

    def __init__(self, recorded: list[dict[str, Any]], sites: Sequence[Site] = ()) -> None:
        self._recorded = defaultdict(list)
        self._numbered: dict[str, set[int]] = defaultdict(set)
        self._searches: dict[tuple[str, str], dict[str, Any]] = {}
        for entry in recorded:
            self._recorded[_key(entry["name"], entry["request"])].append(entry)
            for crossing in _crossings(entry):
                self._numbered[crossing["site"]].add(crossing["occurrence"])
            if any(crossing["site"].startswith(_SEARCHES) for crossing in entry.get("inside", ())):
                self._searches.setdefault(_key(entry["name"], entry["request"], _WORDING), entry)
        self._sites = {site.name: site for site in sites}
        self._lock = threading.Lock()
        self.unrecorded = {UNRECORDED_READS: 0, UNRECORDED_TOOL_CALLS: 0}

    def counters(self) -> Counters:
        """Give other crossings the numbers that are left, so that a cut of a recorded one misses them."""
        return {
            site: itertools.filterfalse(taken.__contains__, itertools.count(1))
            for site, taken in self._numbered.items()
        }

    def answer(self, intercepted: InterceptedCall) -> None:
        """Give `intercepted` an answer, if it is a call that a replay must not make."""
        used: list[dict[str, Any]] = []
        with self._lock:
            if intercepted.answer is UNANSWERED:
                intercepted.answer = self._answer(intercepted, used)
        numbers = defaultdict(list)
        for crossing in (crossing for entry in used for crossing in _crossings(entry)):
            numbers[crossing["site"]].append(crossing["occurrence"])
        # A crossing keeps its recorded number, in whatever order parallel calls finish.
        counters = intercepted.session.occurrences
        own: dict[str, Iterator[int]] = {
            site: itertools.chain(given, counters[site]) for site, given in numbers.items()
        }
        if own:
            intercepted.session = dataclasses.replace(intercepted.session, occurrences=counters | own)
        for entry in used:
            cross_inside(intercepted, entry.get("inside", []), self._sites)

    def _answer(self, intercepted: InterceptedCall, used: list[dict[str, Any]]) -> Any:
        if isinstance(intercepted, Tool):
            return self._tool(intercepted, used)
        if isinstance(intercepted, StoreCall) and intercepted.operations:
            results = [
                self._operation(operation, spans, used)
                for index, (operation, spans) in enumerate(intercepted.operations)
                if index not in intercepted.skipped
            ]
            return results if intercepted.batch else results[0]
        if isinstance(intercepted, Retriever):
            return self._read(intercepted.spans, [], used)
        if isinstance(intercepted, deepagents.MemoryFiles):
            # An older recording has no such read, and the replay gets today's files.
            with contextlib.suppress(NotRecorded):
                return _result(self._entry(intercepted.spans, used))
        if isinstance(intercepted, mem0.Mem0Read):
            nothing: Any = {"get": None, "history": []}.get(intercepted.call.method, {"results": []})
            return self._read(intercepted.spans, nothing, used)
        if isinstance(intercepted, mem0.Mem0Call):
            return {"results": []} if isinstance(intercepted, mem0.Add) else {"message": "Done."}
        return UNANSWERED

    def _operation(self, operation: Any, spans: list[SpanRecord], used: list[dict[str, Any]]) -> Any:
        kind = type(operation).__name__
        return None if kind == "PutOp" else self._read(spans, None if kind == "GetOp" else [], used)

    def _read(self, spans: list[SpanRecord], nothing: Any, used: list[dict[str, Any]]) -> Any:
        try:
            return _result(self._entry(spans, used))
        except NotRecorded:
            self.unrecorded[UNRECORDED_READS] += 1
            return nothing

    def _tool(self, intercepted: Tool, used: list[dict[str, Any]]) -> Any:
        call_id, error = intercepted.call.get("tool_call_id"), _NOT_RUN
        try:
            entry = self._entry(intercepted.spans, used)
            if entry["error"] is None:
                return _with_call_id(_result(entry), call_id)
            error = f"Error: {entry['error']}"
        except NotRecorded:
            self.unrecorded[UNRECORDED_TOOL_CALLS] += 1
        if call_id is None:
            return error
        message = sys.modules["langchain_core.messages.tool"].ToolMessage
        return message(error, tool_call_id=call_id, name=intercepted.call.instance.name, status="error")

    def _entry(self, spans: list[SpanRecord], used: list[dict[str, Any]]) -> dict[str, Any]:
        if not spans:
            raise NotRecorded
        name, request = spans[0].name, spans[0].attributes[names.REQUEST]
        if entries := self._recorded.get(_key(name, request)):
            here = [entry for entry in entries if entry["name"] == name]
            entry = (here or entries)[0]
            if len(here) > 1:
                entries.remove(entry)
        elif search := self._searches.get(_key(name, request, _WORDING)):
            # A model seldom words a search twice alike. An error in its place would leave nothing to cut.
            entry = search
            self.unrecorded[UNRECORDED_TOOL_CALLS] += 1
        else:
            raise NotRecorded
        used.append(entry if entry["name"] == name else {**entry, "site": None})
        return entry


def _crossings(entry: dict[str, Any]) -> list[dict[str, Any]]:
    """The crossings inside a call, and then its own."""
    return [crossing for crossing in (*entry.get("inside", ()), entry) if crossing["site"]]


def is_harmless_at_start(intercepted: InterceptedCall) -> bool:
    if not isinstance(intercepted, StoreCall):
        return False
    return type(intercepted.call.instance).__module__.startswith(_PRIVATE_STORES)


def _key(name: str, request: str, ignored: tuple[str, ...] = ()) -> tuple[str, str]:
    """Identify a call without its graph node, since a cut may send the same read down another path."""
    source = name.partition("/")[0] if name.startswith(("langgraph.", "mem0.")) else name
    asked = untagged(request)
    if isinstance(asked, dict):
        asked = {argument: held for argument, held in asked.items() if argument not in ignored}
    # The store has hidden the secrets of the recorded request, or in older recordings made them null.
    text = json.dumps(without_secrets(asked), sort_keys=True)
    return source, text.replace(json.dumps(HIDDEN), "null")


def _result(entry: dict[str, Any]) -> Any:
    if entry["result"] is None:
        raise NotRecorded
    return revive(entry["result"])


def _with_call_id(result: Any, call_id: str | None) -> Any:
    """Give a tool's recorded result the id of the call that the model has just made."""
    if isinstance(result, list):
        return [_with_call_id(message, call_id) for message in result]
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
