"""Requests and replies in OpenAI's form, which is the one form used inside HALO."""

import json
import re
from dataclasses import replace

from halo_cli.base.files import digest
from halo_plugin.messages import TokenUsage
from halo_plugin.messages.apis import openai_chat
from halo_plugin.messages.model import Json as Json

# An agent may put a reply's time into its next prompt, so every reply has the same one.
CREATED = 1_700_000_000
_TOKENS_PER_IMAGE = 1000
_FILE = re.compile(r"data:|[\w+/-]{4000}", re.ASCII)
# What a request in a maker's own API has beyond OpenAI's form. In a reply: the body as that API sent it.
NATIVE = "halo_native"
# A native reply's counts in the maker's own form. They serve to price the call, and are not cached.
NATIVE_USAGE = "halo_native_usage"
# Fields that are sent, but are in no cache key, such as a native request's ids.
BOOKKEEPING = "halo_bookkeeping"


def request_digest(request: Json) -> str:
    """Digest a request. Key order counts only in schemas, whose properties a model fills in in order."""
    return digest([request, json.dumps([request.get("tools"), request.get("response_format")])])


def without(field: str, fields: Json) -> Json:
    return {name: value for name, value in fields.items() if name != field}


def is_json(body: str) -> bool:
    """Tell a reply's body in JSON from one in server-sent events."""
    return body.lstrip().startswith(("{", "["))


def normalise_reply(body: Json, key: str) -> Json:
    """Normalise a chat completion, and derive its ids from `key`, so that a rerun gets the same bytes."""
    choices = []
    for index, choice in enumerate(body["choices"]):
        message: Json = {"content": None, **choice["message"], "role": "assistant"}
        if isinstance(message["content"], list):
            message["content"] = text_of(message["content"])
        calls = message.pop("tool_calls", None)
        if calls:
            message["tool_calls"] = [
                _normalise_tool_call(call, [key, index, n], keep_id=NATIVE in body)
                for n, call in enumerate(calls)
            ]
        finish_reason = choice.get("finish_reason") or ("tool_calls" if calls else "stop")
        choices.append({**choice, "index": index, "message": message, "finish_reason": finish_reason})
    return {
        "id": f"chatcmpl-{key[:24]}",
        "object": "chat.completion",
        "created": CREATED,
        "model": body["model"],
        "choices": choices,
        **{name: body[name] for name in ("usage", NATIVE) if name in body},
    }


def _normalise_tool_call(call: Json, source: object, *, keep_id: bool) -> Json:
    # Nine letters and digits is the one form of id that every provider takes back.
    call_id = (keep_id and call.get("id")) or digest(source)[:9]
    call = {**call, "id": call_id, "type": call.get("type") or "function"}
    call.pop("index", None)
    if function := call.get("function"):
        arguments = function.get("arguments") or "{}"
        call["function"] = {
            **function,
            "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
        }
    return call


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return content or ""


def usage_of(request: Json, body: Json) -> Json:
    """Return the token counts. Those that the server left out are estimated, so that a budget holds."""
    usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
    counted = openai_chat.read_usage(usage)
    input_tokens, output_tokens = counted.input_tokens, counted.output_tokens
    if input_tokens is None:
        input_tokens = estimate_tokens(request)
    if output_tokens is None:
        output_tokens = sum(estimate_tokens(choice["message"]) for choice in body.get("choices", ()))
    if counted.reasoning_tokens:
        details = usage.get("completion_tokens_details") or {}
        usage = {
            **usage,
            "completion_tokens_details": details | {"reasoning_tokens": counted.reasoning_tokens},
        }
    return {
        **usage,
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
    }


def billed_tokens(body: Json) -> TokenUsage:
    """Read the counts of a reply whose `usage` has been completed by `usage_of`."""
    return replace(openai_chat.read_usage(body["usage"]), source=body.get(NATIVE_USAGE) or body["usage"])


def estimate_tokens(value: object) -> int:
    """Estimate the tokens in JSON data, at one for every four characters of text."""
    if isinstance(value, str):
        return _TOKENS_PER_IMAGE if _FILE.match(value) else (len(value) + 3) // 4
    if isinstance(value, dict):
        # A native request has its tools and settings in both forms.
        return sum(
            estimate_tokens(value[name]) for name in value if name != NATIVE or "messages" not in value
        )
    return sum(map(estimate_tokens, value)) if isinstance(value, list) else 1
