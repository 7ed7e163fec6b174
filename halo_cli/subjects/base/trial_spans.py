"""The test session of one trial, and the spans that HALO itself adds to it."""

import json
from collections.abc import Sequence
from typing import Any

from halo_cli.backbone.client import Call
from halo_cli.base.records import Trial
from halo_plugin.language import vocabulary as v
from halo_plugin.language.span_names import ORIGIN
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Recorder, ids_of

_SETTINGS = ("temperature", "top_p", "top_k", "max_tokens")
_MODALITIES = {"image_url": "image", "input_audio": "audio"}


class TrialSpans:
    """Collects the spans of one trial at a time. Use it from one thread."""

    def __init__(self, case: str, run: str) -> None:
        self._case, self._run = case, run
        self._rows: list[dict[str, Any]] = []
        self.recorder = Recorder(self._rows.append, agent=case)

    def begin(self, trial: Trial, origin: str | None = None) -> None:
        place = {
            v.CASE: self._case,
            v.RUN: self._run,
            v.ARM: trial.arm,
            v.ITEM: trial.item,
            v.SAMPLE: trial.sample,
        }
        if origin:
            place[ORIGIN] = origin
        self.session = Session(kind=v.TEST, label=f"{self._case}/{self._run}/{trial.arm}", trial=place)
        self._rows.clear()
        self.root = self.recorder.start("trial", self.session.attributes(), parent=None)
        self.ids = ids_of(self.root.context)

    def end(self, status: str, calls: Sequence[Call] = ()) -> list[dict[str, Any]]:
        """Add a span for each model call, end the trial, and return all its spans as rows."""
        for call in calls:
            span = self.recorder.start(
                f"{call.operation} {call.model or call.asked_model}",
                {**self.session.attributes(), **call_attributes(call), v.REQUEST_DIGEST: call.request_digest},
                parent=self.root.context,
                kind="client",
                start_ns=call.start_ns,
            )
            if call.error:
                span.set_error(call.error)
            span.end(call.end_ns)
        if status != "ok":
            self.root.set_error(status)
        self.root.end()
        return list(self._rows)


def call_attributes(call: Call) -> dict[str, Any]:
    """Describe a call. Images, sound and files are named, but their data is left out."""
    request = call.request
    messages = request.get("messages") or [
        {"role": "user", "content": text} for text in request.get("input", ()) if isinstance(text, str)
    ]
    attributes = {
        "gen_ai.operation.name": call.operation,
        "gen_ai.request.model": call.asked_model,
        "gen_ai.input.messages": _as_json([_message(message) for message in messages]),
        **{f"gen_ai.request.{name}": request[name] for name in _SETTINGS if name in request},
    }
    if tools := request.get("tools"):
        definitions = [{"type": tool.get("type"), **tool.get("function", {})} for tool in tools]
        attributes["gen_ai.tool.definitions"] = _as_json(definitions)
    if call.error:
        attributes["error.type"] = "stopped" if call.stopped else "model_error"
    if call.response:
        attributes["gen_ai.response.model"] = call.model
        attributes["gen_ai.usage.input_tokens"] = call.input_tokens
        attributes["gen_ai.usage.output_tokens"] = call.output_tokens
        if choices := call.response.get("choices"):
            replies = [{**_message(c["message"]), "finish_reason": c["finish_reason"]} for c in choices]
            attributes["gen_ai.output.messages"] = _as_json(replies)
            attributes["gen_ai.response.finish_reasons"] = [choice["finish_reason"] for choice in choices]
    return attributes


def _message(message: dict[str, Any]) -> dict[str, Any]:
    content = message.get("content") or []
    if isinstance(content, str):
        content = [{"text": content}]
    parts = [_part(part) for part in content]
    if message["role"] == "tool":
        result = "\n".join(part.get("content", "") for part in parts)
        parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": result}]
    for call in message.get("tool_calls") or ():
        function = call.get("function") or call.get("custom") or {}
        arguments = _parse_arguments(function.get("arguments", function.get("input")))
        parts.append(
            {"type": "tool_call", "id": call.get("id"), "name": function.get("name"), "arguments": arguments}
        )
    return {"role": message["role"], "parts": parts}


def _part(part: dict[str, Any]) -> dict[str, Any]:
    if "text" in part or "refusal" in part:
        return {"type": "text", "content": str(part.get("text", part.get("refusal")))}
    return {"type": "blob", "modality": _MODALITIES.get(str(part.get("type")), "document")}


def _parse_arguments(arguments: Any) -> Any:
    """Parse a tool call's arguments. As text they would be escaped twice, and a search would miss them."""
    try:
        return json.loads(arguments, parse_constant=str)
    except (TypeError, ValueError):
        return arguments


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
