"""Gemini's Interactions API."""

import json
from collections.abc import Iterator

from halo_cli.backbone.dialects import base
from halo_cli.backbone.dialects.base import Dialect, Json, Response
from halo_cli.backbone.dialects.gemini import unwrap, wrap_in_object
from halo_plugin.messages.apis import gemini_interactions
from halo_plugin.messages.apis.common import listed
from halo_plugin.messages.chat_form import function_tool

_TRANSLATED = (
    "model",
    "input",
    "system_instruction",
    "previous_interaction_id",
    "tools",
    "generation_config",
)
_FORMATS = ("response_format", "response_mime_type", "response_modalities")
_NO_EFFECT = ("stream", "store", "labels", "service_tier", "cache_control")
_REFUSED = ("agent", "background", "cached_content", "environment", "continuation_token", "webhook_config")
_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
}
_CHOICES = {"any": "required", "none": "none"}


class Interactions(Dialect):
    name = "Gemini Interactions"
    api = gemini_interactions
    reasoning_name = "thought"

    def read(self) -> Json:
        body = {name: value for name, value in self.body.items() if value}
        self.check_fields(body, (*_TRANSLATED, *_FORMATS, *_NO_EFFECT), _REFUSED)
        config = base.without_nulls(body.get("generation_config", {}))
        self.check_fields(config, (*_SETTINGS, "tool_choice", "thinking_summaries"))
        earlier_turns = self.earlier_turns("previous_interaction_id", body.get("previous_interaction_id"))
        self._conversation = earlier_turns + self._messages(body["input"])
        messages = self.chat_messages(gemini_interactions.read_prompt({**body, "input": []}))
        messages += self._conversation
        form = self._format(body)
        return {
            "messages": base.mentioning_json(messages, form),
            **{ours: config.get(theirs) for theirs, ours in _SETTINGS.items()},
            "response_format": form,
            **self._tools(body.get("tools", []), config.get("tool_choice")),
        }

    def _messages(self, steps: str | Json | list[Json]) -> list[Json]:
        messages = [self.without_optional_parts(turn) for turn in gemini_interactions.read_steps(steps)]
        return self.chat_messages(gemini_interactions.joined_by_side(messages))

    def _format(self, body: Json) -> Json | None:
        forms = listed(body.get("response_format"))
        kinds = [*(form.get("type") for form in forms), *body.get("response_modalities", ())]
        if media := next((kind for kind in kinds if kind in ("image", "audio", "video")), None):
            raise self.cannot(f"a reply in {media}")
        form: Json = forms[0] if forms else {"type": "text"}
        # Older clients give the schema itself as the format.
        schema: Json = form.get("schema", {}) if form.get("type") == "text" else form
        self._wrapped = bool(schema) and schema.get("type") != "object"
        if schema:
            return base.schema_format(wrap_in_object(schema) if self._wrapped else schema)
        wants_json = form.get("mime_type", body.get("response_mime_type")) == "application/json"
        return {"type": "json_object"} if wants_json else None

    def _tools(self, declared: list[Json], choice: str | Json | None) -> Json:
        allowed: Json = choice["allowed_tools"] if isinstance(choice, dict) else {"mode": choice}
        tools = []
        for tool in declared:
            if tool["type"] != "function":
                raise self.cannot(f"the built-in tool `{tool['type']}`")
            if not allowed.get("tools") or tool["name"] in allowed["tools"]:
                tools.append(function_tool(tool["name"], tool.get("description"), tool.get("parameters")))
        return {"tools": tools, "tool_choice": _CHOICES.get(allowed.get("mode") or "auto")} if tools else {}

    def respond(self, reply: Json) -> Response:
        choice, usage = reply["choices"][0], reply["usage"]
        text, calls = base.text_and_calls(choice)
        content = [{"type": "text", "text": unwrap(text) if self._wrapped else text}]
        steps: list[Json] = [{"type": "model_output", "content": content}] if text or not calls else []
        for call in calls:
            function = {"id": call.id, "name": call.name, "arguments": call.arguments}
            steps.append({"type": "function_call", **function})
        status = "requires_action" if calls else "completed"
        interaction = {
            "id": reply["id"].replace("chatcmpl-", "v1_"),
            "model": reply["model"],
            "status": "incomplete" if choice["finish_reason"] in ("length", "content_filter") else status,
            "steps": steps,
            "usage": {
                "total_input_tokens": usage["prompt_tokens"],
                "total_output_tokens": usage["completion_tokens"],
                "total_tokens": usage["total_tokens"],
            },
        }
        self.conversations[interaction["id"]] = self._conversation + self._messages(steps)
        if not self.body.get("stream"):
            return base.as_json(interaction)
        return base.as_events(_events(interaction), last="data: [DONE]\n\n")


def _events(interaction: Json) -> Iterator[Json]:
    started = {"id": interaction["id"], "model": interaction["model"], "status": "in_progress"}
    yield {"event_type": "interaction.created", "interaction": started}
    for index, step in enumerate(interaction["steps"]):
        empty: Json
        if step["type"] == "model_output":
            empty, delta = {"type": "model_output"}, step["content"][0]
        else:
            empty = {**step, "arguments": {}}
            delta = {"type": "arguments_delta", "arguments": json.dumps(step["arguments"])}
        yield {"event_type": "step.start", "index": index, "step": empty}
        yield {"event_type": "step.delta", "index": index, "delta": delta}
        yield {"event_type": "step.stop", "index": index}
    yield {"event_type": "interaction.completed", "interaction": interaction}
