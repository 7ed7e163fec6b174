"""Ollama's own chat and embeddings API."""

import json
from datetime import UTC, datetime

from halo_cli.backbone.completions import CREATED
from halo_cli.backbone.dialects import base
from halo_cli.backbone.dialects.base import Dialect, Json, Response
from halo_cli.backbone.dialects.openai import Embeddings
from halo_plugin.messages.apis import ollama
from halo_plugin.messages.chat_form import function_tool, with_call_ids

_TRANSLATED = ("model", "messages", "tools", "format", "options", "stream", "keep_alive")
_PASSED_ON = ("temperature", "top_p", "top_k", "seed", "stop", "presence_penalty", "frequency_penalty")
# These say how Ollama loads a model.
_LOADING = ("num_ctx", "num_batch", "num_gpu", "num_thread", "main_gpu", "use_mmap", "use_mlock")


class Ollama(Dialect):
    name = "Ollama"
    api = ollama

    def read(self) -> Json:
        body = {name: value for name, value in self.body.items() if value}
        self.check_fields(body, _TRANSLATED, refused=("logprobs",))
        options = base.without_nulls(body.get("options", {}))
        self.check_fields(options, (*_PASSED_ON, *_LOADING, "num_predict"))
        limit = options.get("num_predict", -1)
        messages = self.chat_messages(with_call_ids(ollama.read_prompt({"messages": body["messages"]})))
        asked_for = body.get("format")
        form = {"type": "json_object"} if asked_for == "json" else asked_for and base.schema_format(asked_for)
        return {
            "messages": base.mentioning_json(messages, form),
            **{name: options.get(name) for name in _PASSED_ON},
            "max_tokens": limit if limit > 0 else None,
            "response_format": form,
            "tools": [_tool(tool["function"]) for tool in body.get("tools", ())] or None,
        }

    def respond(self, reply: Json) -> Response:
        choice = reply["choices"][0]
        text, calls = base.text_and_calls(choice)
        message: Json = {"role": "assistant", "content": text}
        for call in calls:
            function = {"name": call.name, "arguments": call.arguments}
            message.setdefault("tool_calls", []).append({"id": call.id, "function": function})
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
    api = ollama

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
    return function_tool(function["name"], function.get("description"), function.get("parameters"))
