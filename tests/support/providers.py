"""Scripted servers that keep to each provider's documented rules, in the provider's own words.

`reply(request)` always sees a chat request, also when the call came through the Responses API.
"""

import hashlib
import json

from tests.support.model_server import Fault, ModelServer, prompt_of

NO_FORCED_TOOL = 'tool_choice: type "tool" and "any" are not supported for this model.'


class Refusal(Exception):
    pass


def refuse_if(broken, message):
    if broken:
        raise Refusal(message)


def seal(message):
    """An opaque value that belongs to these tool calls, as a signature does."""
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    said = [[call["name"], json.loads(call["arguments"])] for call in calls] or message["content"]
    return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()


def current_turn(messages):
    last_user = max(index for index, message in enumerate(messages) if message["role"] == "user")
    return messages[last_user + 1 :]


def form_of(request):
    return request.get("response_format", {}).get("type")


class Provider(ModelServer):
    """`refusals` holds what it refused, and `requests` what it took."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.refusals = []

    def answer(self, path, request):
        try:
            return self.serve(path, request)
        except Refusal as refusal:
            self.refusals.append(str(refusal))
            return self.refusal(str(refusal))

    def serve(self, path, request):
        if path.endswith("/chat/completions"):
            check_pairs(request["messages"])
            self.check(request)
        answer = super().answer(path, request)
        if isinstance(answer, dict):
            for choice in answer.get("choices", ()):
                choice["message"] = self.dress(choice["message"])
        return answer

    def refusal(self, message):
        return Fault(400, message)

    def check(self, request):
        pass

    def dress(self, message):
        return message


def check_pairs(messages):
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            refuse_if(message["tool_call_id"] not in waiting, "A tool message must answer a tool call.")
            waiting.remove(message["tool_call_id"])
        else:
            refuse_if(waiting, "Tool calls must be followed by tool messages.")
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
        refuse_if(any(name.startswith("halo") for name in message), "Unknown field in a message.")


def check_names(request):
    calls = [call for message in request["messages"] for call in message.get("tool_calls") or ()]
    for holder in [*request.get("tools", ()), *calls]:
        refuse_if(
            len(holder["function"]["name"]) > 64,
            "Invalid 'tools[0].function.name': string too long. Expected a string with maximum length 64.",
        )


class OpenAI(Provider):
    """A reasoning model such as gpt-6-luna, which takes tools only through the Responses API."""

    EFFORTS = ("none", "low", "medium", "high")
    RESPONSES_FIELDS = (
        *("model", "input", "store", "include", "reasoning", "text", "max_output_tokens"),
        *("tools", "tool_choice", "parallel_tool_calls"),
    )

    def check(self, request):
        refuse_if(
            "tools" in request and request.get("reasoning_effort") != "none",
            "Function tools with reasoning_effort are not supported for gpt-6-luna in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
        )
        refuse_if(
            "max_tokens" in request,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        )
        for name in ("stop", "n", "temperature", "top_p"):
            refuse_if(name in request, f"Unsupported parameter: '{name}' is not supported with this model.")
        self.check_effort("reasoning_effort", request.get("reasoning_effort"))
        limit = request.get("max_completion_tokens", 0)
        refuse_if(
            limit > 128000,
            f"max_tokens is too large: {limit}. This model supports at most 128000 completion tokens, "
            f"whereas you provided {limit}.",
        )

    def check_effort(self, name, effort):
        refuse_if(
            effort not in (None, *self.EFFORTS),
            f"Unsupported value: '{name}' does not support '{effort}' with this model. "
            f"Supported values are: {', '.join(map(repr, self.EFFORTS))}.",
        )

    def serve(self, path, request):
        if not path.endswith("/responses"):
            return super().serve(path, request)
        for name in sorted(request.keys() - set(self.RESPONSES_FIELDS)):
            raise Refusal(f"Unsupported parameter: '{name}' is not supported with this model.")
        self.check_effort("reasoning.effort", request.get("reasoning", {}).get("effort"))
        refuse_if(request.get("max_output_tokens", 16) < 16, "Invalid 'max_output_tokens': expected >= 16.")
        refuse_if(request.get("store", True), "This test's organisation stores nothing.")
        chat = {"model": request["model"], "messages": self.messages_in(request["input"]), "sent": request}
        if "tools" in request:
            own = [tool for tool in request["tools"] if "vector_store_ids" not in tool]
            refuse_if(not all("name" in tool for tool in own), "Missing 'tools[0].name'.")
            chat["tools"] = [{"type": "function", "function": tool} for tool in own]
        answer = ModelServer.answer(self, "/v1/chat/completions", chat)
        return self.response_for(answer, request) if isinstance(answer, dict) else answer

    def messages_in(self, items):
        messages, thought = [], None
        for item in items:
            kind = item.get("type", "message")
            if kind == "reasoning":
                refuse_if("encrypted_content" not in item, f"Item with id '{item['id']}' not found.")
                thought = item["encrypted_content"]
            elif kind == "function_call":
                if messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                function = {"name": item["name"], "arguments": item["arguments"]}
                messages[-1].setdefault("tool_calls", []).append(
                    {"id": item["call_id"], "function": function}
                )
                messages[-1]["thought"] = thought
            elif kind == "function_call_output":
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
            else:
                parts = item["content"] if isinstance(item["content"], list) else []
                refuse_if(any(not part["type"].startswith("input_") for part in parts), "Invalid part type.")
                messages.append(dict(item))
        check_pairs(messages)
        for message in messages:
            refuse_if(message.get("thought") and message["thought"] != seal(message), "Wrong reasoning item.")
        return messages

    def response_for(self, completion, request):
        [choice], usage = completion["choices"], completion["usage"]
        message = choice["message"]
        output = [{"type": "reasoning", "id": "rs_1", "summary": []}]
        if "reasoning.encrypted_content" in request.get("include", ()):
            output[0]["encrypted_content"] = seal(message)
        if message["content"]:
            content = [{"type": "output_text", "text": message["content"], "annotations": []}]
            output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
        for call in message.get("tool_calls") or ():
            output.append({"type": "function_call", "id": "fc_1", "call_id": "call_1", **call["function"]})
        cut = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(choice["finish_reason"])
        return {
            "model": completion["model"],
            "error": None,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": cut} if cut else None,
            "output": output,
            "usage": {
                "input_tokens": usage["prompt_tokens"],
                "output_tokens": usage["completion_tokens"] + 50,
                "output_tokens_details": {"reasoning_tokens": 50},
                "total_tokens": usage["total_tokens"] + 50,
            },
        }


class Gemini(Provider):
    """Gemini 3 at its OpenAI-compatible URL."""

    def check(self, request):
        refuse_if("seed" in request, 'Invalid JSON payload received. Unknown name "seed": Cannot find field.')
        for message in current_turn(request["messages"]):
            for call in (message.get("tool_calls") or [])[:1]:
                signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                refuse_if(
                    not signature, "Function call is missing a thought_signature in functionCall parts."
                )
                refuse_if(signature not in (seal(message), "skip_thought_signature_validator"), "Corrupted.")

    def refusal(self, message):
        return Fault(400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}])

    def dress(self, message):
        if not message.get("tool_calls"):
            return message
        first, *others = message["tool_calls"]
        signed = {**first, "extra_content": {"google": {"thought_signature": seal(message)}}}
        return {**message, "tool_calls": [signed, *others]}


class DeepSeek(Provider):
    def check(self, request):
        refuse_if(form_of(request) == "json_schema", "This response_format type is unavailable now")
        refuse_if(
            form_of(request) == "json_object" and "json" not in prompt_of(request).lower(),
            "Prompt must contain the word 'json' in some form to use 'response_format'.",
        )
        refuse_if(request.get("n", 1) > 1, "Invalid n value (currently only n = 1 is supported)")
        refuse_if(
            request.get("max_tokens", 1) > 8192,
            "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        )
        for message in request["messages"]:
            refuse_if(
                "tools" in request
                and message["role"] == "assistant"
                and not message.get("reasoning_content"),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )

    def dress(self, message):
        return {**message, "reasoning_content": seal(message)}


class Claude(Provider):
    """Claude at its OpenAI-compatible URL."""

    def check(self, request):
        refuse_if(
            form_of(request) in ("json_object", "text"), "response_format.type: Input should be 'json_schema'"
        )
        refuse_if(request.get("tool_choice", "auto") not in ("auto", "none"), NO_FORCED_TOOL)
        if form_of(request) == "json_schema":
            form = request["response_format"]["json_schema"]
            refuse_if(not form.get("strict"), "response_format.json_schema.strict: Field required")
            text = json.dumps(form["schema"])
            refuse_if(
                text.count('"type": "object"') != text.count('"additionalProperties": false'),
                "response_format.json_schema.schema: For 'object' type, 'additionalProperties' must be "
                "explicitly set to false",
            )
        limit = request.get("max_tokens", 1)
        refuse_if(limit > 64000, f"max_tokens: {limit} > 64000, which is the maximum allowed number")


class Groq(Provider):
    def check(self, request):
        check_names(request)
        refuse_if(request.get("n", 1) > 1, "'n' : number must be at most 1")
        refuse_if(request.get("max_tokens", 1) > 65536, "`max_tokens` must be less than or equal to `65536`")
        for message in request["messages"]:
            for name in message.keys() & {"reasoning_content", "reasoning_details", "extra_content"}:
                raise Refusal(f"'messages.1' : property '{name}' is unsupported")

    def dress(self, message):
        return {**message, "reasoning": "Hm."}


class OpenRouter(Claude):
    """Claude behind OpenRouter, which wraps the maker's errors."""

    def refusal(self, message):
        metadata = {"raw": json.dumps({"error": {"message": message}}), "provider_name": "Anthropic"}
        return Fault(
            400, {"error": {"message": "Provider returned error", "code": 400, "metadata": metadata}}
        )

    def dress(self, message):
        return {**message, "reasoning_details": [{"type": "reasoning.encrypted", "data": seal(message)}]}
