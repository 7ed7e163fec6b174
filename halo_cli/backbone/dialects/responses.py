"""OpenAI Responses."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from halo_cli.backbone.dialects import base
from halo_cli.backbone.dialects.base import Dialect, Json, Response
from halo_cli.backbone.dialects.openai import BOOKKEEPING
from halo_cli.backbone.dialects.responses_tools import Toolbox, as_plain_function
from halo_plugin.messages.apis import openai_responses
from halo_plugin.messages.chat_form import results_after_calls

_PASSED_ON = ("temperature", "top_p")
_TRANSLATED = (
    "model",
    "input",
    "instructions",
    "previous_response_id",
    "max_output_tokens",
    "text",
    "reasoning",
)
_TOOLS = ("tools", "tool_choice", "parallel_tool_calls")
_NO_EFFECT = (*BOOKKEEPING, "stream", "stream_options", "include", "client_metadata", "storage_routing")
_REFUSED = ("conversation", "prompt", "background", "top_logprobs")
_ECHOED = (
    *_PASSED_ON,
    *_TOOLS,
    "instructions",
    "previous_response_id",
    "max_output_tokens",
    "text",
    "metadata",
)
_BEFORE_DELTAS: dict[str, Json] = {
    "message": {"content": []},
    "function_call": {"arguments": ""},
    "custom_tool_call": {"input": ""},
}
_UNFINISHED = {"length": "max_output_tokens", "content_filter": "content_filter"}


class Responses(Dialect):
    name = "OpenAI Responses"
    api = openai_responses
    backbone_api = "responses"
    reasoning_name = "input.reasoning"
    optional_parts: ClassVar[Mapping[str, str]] = {
        kind: f"input.{kind}" for kind in ("web_search_call", "file_search_call", "code_interpreter_call")
    }

    def read(self) -> Json:
        body = self.body
        switched_on = {name: value for name, value in body.items() if value and value != "disabled"}
        self.check_fields(switched_on, (*_PASSED_ON, *_TRANSLATED, *_TOOLS, *_NO_EFFECT), _REFUSED)
        self.check_fields(dict.fromkeys(body.get("include", ())), ("reasoning.encrypted_content",))
        text, reasoning = (base.without_nulls(body.get(name, {})) for name in ("text", "reasoning"))
        self.check_fields(text, ("format",))
        self.check_fields(reasoning, ("effort", "summary", "generate_summary", "context"))
        self._toolbox = Toolbox(self)
        self._toolbox.add(body.get("tools", []))
        earlier_turns = self.earlier_turns("previous_response_id", body.get("previous_response_id"))
        # Instructions are not part of the conversation that a later call may go on with.
        self._conversation = earlier_turns + self._messages(body.get("input", []))
        instructions = body.get("instructions")
        system = [{"role": "system", "content": instructions}] if instructions else []
        return {
            "messages": system + self._conversation,
            **{name: body.get(name) for name in _PASSED_ON},
            "max_tokens": body.get("max_output_tokens"),
            "reasoning_effort": reasoning.get("effort"),
            "response_format": _format(text.get("format", {"type": "text"})),
            **self._toolbox.request_fields(body.get("tool_choice"), body.get("parallel_tool_calls")),
        }

    def _messages(self, items: str | list[Json]) -> list[Json]:
        for item in items if isinstance(items, list) else ():
            if item.get("type") in ("tool_search_output", "additional_tools"):
                self._toolbox.add(item["tools"])
        messages = openai_responses.read_items(items)
        for message in messages:
            message.parts = [as_plain_function(part) for part in message.parts]
        return results_after_calls(self.chat_messages(messages))

    def respond(self, reply: Json) -> Response:
        choice, usage, serial = reply["choices"][0], reply["usage"], reply["id"].removeprefix("chatcmpl-")
        unfinished = _UNFINISHED.get(choice["finish_reason"])
        output = _output(choice["message"], serial, self._toolbox)
        self.conversations[f"resp_{serial}"] = self._conversation + self._messages(output)
        response = {
            "id": f"resp_{serial}",
            "object": "response",
            "created_at": reply["created"],
            "model": reply["model"],
            "status": "incomplete" if unfinished else "completed",
            "incomplete_details": {"reason": unfinished} if unfinished else None,
            "error": None,
            "output": output,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            **{name: self.body[name] for name in _ECHOED if name in self.body},
            "usage": {
                "input_tokens": usage["prompt_tokens"],
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": usage["completion_tokens"],
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage["total_tokens"],
            },
        }
        if not self.body.get("stream"):
            return base.as_json(response)
        events = ({**event, "sequence_number": number} for number, event in enumerate(_events(response)))
        return base.as_events(events, named=True)


def _format(form: Json) -> Json | None:
    if form["type"] == "json_schema":
        return {"type": "json_schema", "json_schema": {name: form[name] for name in form if name != "type"}}
    return None if form["type"] == "text" else form


def _output(assistant: Json, serial: str, toolbox: Toolbox) -> list[Json]:
    items: list[Json] = []
    if assistant["content"] or not assistant.get("tool_calls"):
        part: Json = {"type": "output_text", "text": assistant["content"] or "", "annotations": []}
        content = [{"type": "refusal", "refusal": assistant["refusal"]} if assistant.get("refusal") else part]
        items.append({"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content})
    items += map(toolbox.item_for, assistant.get("tool_calls", ()))
    return [{**item, "status": "completed"} for item in items]


def _events(response: Json) -> Iterator[Json]:
    started: Json = {
        **response,
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    yield {"type": "response.created", "response": started}
    yield {"type": "response.in_progress", "response": started}
    for index, item in enumerate(response["output"]):
        begun = {**item, **_BEFORE_DELTAS.get(item["type"], {}), "status": "in_progress"}
        yield {"type": "response.output_item.added", "output_index": index, "item": begun}
        yield from ({**event, "item_id": item["id"], "output_index": index} for event in _item_events(item))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _item_events(item: Json) -> Iterator[Json]:
    if item["type"] == "function_call":
        yield {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        yield {
            "type": "response.function_call_arguments.done",
            "name": item["name"],
            "arguments": item["arguments"],
        }
    elif item["type"] == "custom_tool_call":
        yield {"type": "response.custom_tool_call_input.delta", "delta": item["input"]}
        yield {"type": "response.custom_tool_call_input.done", "input": item["input"]}
    elif item["type"] == "message":
        yield from _part_events(item["content"][0])


def _part_events(part: Json) -> Iterator[Json]:
    kind, field = part["type"], "refusal" if part["type"] == "refusal" else "text"
    yield {"type": "response.content_part.added", "content_index": 0, "part": {**part, field: ""}}
    yield {"type": f"response.{kind}.delta", "content_index": 0, "delta": part[field], "logprobs": []}
    yield {"type": f"response.{kind}.done", "content_index": 0, field: part[field], "logprobs": []}
    yield {"type": "response.content_part.done", "content_index": 0, "part": part}
