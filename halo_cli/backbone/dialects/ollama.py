"""Ollama's own chat and embeddings API."""

import base64
import json
from datetime import UTC, datetime

from halo_cli.backbone.completions import CREATED
from halo_cli.backbone.dialects import base
from halo_cli.backbone.dialects.base import Dialect, Json, Response
from halo_cli.backbone.dialects.openai import Embeddings

_TRANSLATED = ("model", "messages", "tools", "format", "options", "stream", "keep_alive")
_PASSED_ON = ("temperature", "top_p", "top_k", "seed", "stop", "presence_penalty", "frequency_penalty")
# These say how Ollama loads a model.
_LOADING = ("num_ctx", "num_batch", "num_gpu", "num_thread", "main_gpu", "use_mmap", "use_mlock")
# Ollama's images come without a media type.
_IMAGE_TYPES = {b"\x89PNG": "png", b"RIFF": "webp", b"GIF8": "gif"}


class Ollama(Dialect):
    name = "Ollama"

    def read(self) -> Json:
        body = {name: value for name, value in self.body.items() if value}
        self.check_fields(body, _TRANSLATED, refused=("logprobs",))
        options = base.without_nulls(body.get("options", {}))
        self.check_fields(options, (*_PASSED_ON, *_LOADING, "num_predict"))
        limit = options.get("num_predict", -1)
        messages, form = self._messages(body["messages"]), body.get("format")
        if form == "json":
            messages = base.mentioning_json(messages)
        return {
            "messages": messages,
            **{name: options.get(name) for name in _PASSED_ON},
            "max_tokens": limit if limit > 0 else None,
            "response_format": {"type": "json_object"}
            if form == "json"
            else form and base.schema_format(form),
            "tools": [_tool(tool["function"]) for tool in body.get("tools", ())] or None,
        }

    def _messages(self, turns: list[Json]) -> list[Json]:
        calls = base.CallsWithoutIds()
        messages = []
        for turn in turns:
            parts = [base.text_part(turn.get("content") or ""), *map(_image, turn.get("images") or ())]
            if turn["role"] == "tool":
                call_id = calls.answer(turn.get("tool_name"), turn.get("tool_call_id"))
                messages += base.messages_of("user", [{"type": "tool_result", "id": call_id, "parts": parts}])
                continue
            for call in turn.get("tool_calls") or ():
                name, arguments = call["function"]["name"], call["function"].get("arguments") or {}
                parts.append(base.tool_call(calls.add(name, call.get("id")), name, arguments))
            messages += base.messages_of(turn["role"], parts)
        return messages

    def respond(self, reply: Json) -> Response:
        choice = reply["choices"][0]
        assistant = choice["message"]
        message: Json = {
            "role": "assistant",
            "content": assistant["content"] or assistant.get("refusal") or "",
        }
        if calls := assistant.get("tool_calls"):
            message["tool_calls"] = [_call(call) for call in calls]
        head = {"model": reply["model"], "created_at": datetime.fromtimestamp(CREATED, UTC).isoformat()}
        end = {
            "done": True,
            "done_reason": "length" if choice["finish_reason"] == "length" else "stop",
            "prompt_eval_count": reply["usage"]["prompt_tokens"],
            "eval_count": reply["usage"]["completion_tokens"],
        }
        # Unlike other APIs, this one streams unless it is told not to.
        if not self.body.get("stream", True):
            return base.as_json({**head, "message": message, **end})
        chunks = [
            {**head, "message": message, "done": False},
            {**head, "message": {"role": "assistant", "content": ""}, **end},
        ]
        lines = "".join(f"{json.dumps(chunk)}\n" for chunk in chunks)
        return Response(200, lines.encode(), "application/x-ndjson")


class OllamaEmbeddings(Embeddings):
    """Serves /api/embed, and the older /api/embeddings, which takes one `prompt`."""

    name = "Ollama embeddings"

    def read(self) -> Json:
        texts = self.body["prompt" if "prompt" in self.body else "input"]
        return {
            "input": [texts] if isinstance(texts, str) else texts,
            "dimensions": self.body.get("dimensions"),
        }

    def respond(self, reply: Json) -> Response:
        vectors = self.vectors(reply)
        if "prompt" in self.body:
            return base.as_json({"embedding": vectors[0]})
        return base.as_json({"model": reply["model"], "embeddings": vectors})


def _tool(function: Json) -> Json:
    return base.tool(function["name"], function.get("description"), function.get("parameters"))


def _call(call: Json) -> Json:
    function = {"name": call["function"]["name"], "arguments": base.arguments_of(call)}
    return {"id": call["id"], "function": function}


def _image(data: str) -> Json:
    kind = _IMAGE_TYPES.get(base64.b64decode(data[:8])[:4], "jpeg")
    return base.image_part(f"data:image/{kind};base64,{data}")
