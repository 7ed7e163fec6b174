"""OpenAI chat completions, as Groq and most other providers speak them too."""

from collections.abc import Iterator

from halo_cli.backbone.dialects.base import Dialect, Json, Response, as_events, as_json

# These fields do not affect the reply, and often hold an id that would defeat the cache.
BOOKKEEPING = (
    "metadata",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "user",
)


class Chat(Dialect):
    """Passes a chat request on. Fields that HALO does not know go to the backbone as they are."""

    name = "OpenAI chat"

    def read(self) -> Json:
        dropped = ("model", "stream", "stream_options", *BOOKKEEPING)
        request = {name: value for name, value in self.body.items() if name not in dropped}
        request["messages"] = [
            {**message, "role": "system"} if message["role"] == "developer" else message
            for message in request["messages"]
        ]
        if "max_completion_tokens" in request:
            request["max_tokens"] = request.pop("max_completion_tokens")
        return request

    def respond(self, reply: Json) -> Response:
        if not self.body.get("stream"):
            return as_json(reply)
        return as_events(self._chunks(reply), last="data: [DONE]\n\n")

    def _chunks(self, reply: Json) -> Iterator[Json]:
        head = {name: reply[name] for name in ("id", "created", "model")} | {
            "object": "chat.completion.chunk"
        }
        for choice in reply["choices"]:
            delta = dict(choice["message"])
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(calls)]
            step: Json = {"index": choice["index"], "delta": {}, "finish_reason": None}
            yield {**head, "choices": [{**step, "delta": {"role": delta.pop("role"), "content": ""}}]}
            yield {**head, "choices": [{**step, "delta": delta, "logprobs": choice.get("logprobs")}]}
            yield {**head, "choices": [{**step, "finish_reason": choice["finish_reason"]}]}
        if self.body.get("stream_options", {}).get("include_usage"):
            yield {**head, "choices": [], "usage": reply["usage"]}
