"""Workarounds that make a refused request acceptable. The words of the refusal decide which is used."""

import copy
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from halo_cli.backbone.completions import Json, text_of, without
from halo_cli.base.files import digest

_REFUSAL = re.compile(
    r"unsupported|not support|n't support|unknown|unrecogni[sz]ed|unexpected|not (permitted|allowed|enabled)"
    r"|extra.(input|field|forbidden)|deprecated|only .{0,20}(allowed|supported)|cannot both",
    re.I,
)
# These only tune the reply, so a model that refuses one can still give a fair answer.
_TUNING = (
    *("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty"),
    *("reasoning_effort", "thinking", "verbosity", "prediction", "moderation", "dimensions"),
)
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_LIMITS = ("max_tokens", "max_completion_tokens")
# How OpenAI, Groq, Anthropic and DeepSeek name a model's highest token limit.
_HIGHEST_LIMIT = re.compile(
    r"max_\w*tokens.*?(?:supports at most |less than or equal to `?|: \d+ > | is \[1, ?)(\d+)"
)
_ABOUT_CHOICES = re.compile(r"""['"`]n['"`]|\bn (value|must|is)\b|\bn: |multiple candidates""", re.I)
_ABOUT_FORMAT = re.compile(r"response.format|json_schema|json_object|(text|output_config)\.format", re.I)
_ABOUT_FORCING = re.compile(r"tool_choice.*not support|forces tool use", re.I)
_ABOUT_LONG_NAME = re.compile(r"\bname\b.*(too long|at most|maximum length|\{1,64\})", re.I)
_LONGEST_NAME = 64
_FENCED = re.compile(r"\s*```(?:json)?\s*(.*?)\s*```\s*", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Workaround:
    """`change` returns the request to send. `finish` does to a choice what the endpoint would not do."""

    field: str
    change: Callable[[Json], Json]
    finish: Callable[[Json], None] | None = None
    # How the reply may differ from the one asked for. It follows the model's name in a sentence.
    warning: str | None = None
    lowers_limit: bool = False


def workaround_for(reason: str, sent: Json) -> Workaround | None:
    """Return the workaround for the refusal of a setting, or None if there is none."""
    for find in (_lower_limit, _nearest_effort, _weaker_format, _one_choice, _ask_for_tool, _shorter_names):
        if workaround := find(reason, sent):
            return workaround
    return _for_unsupported_field(reason, sent)


def warning_for(field: str) -> str:
    if field == "max_tokens":
        return "refuses `max_tokens`, so the limit went as `max_completion_tokens`, reasoning included."
    return f"refuses `{field}`, so it was left out and the model's default applied."


def stop_in_halo(stop: str | list[str]) -> Workaround:
    """End the reply at the first stop sequence, which gives the text that the model would have sent."""
    sequences = [stop] if isinstance(stop, str) else stop

    def finish(choice: Json) -> None:
        message = choice["message"]
        text = text_of(message.get("content"))
        if ends := [text.index(sequence) for sequence in sequences if sequence and sequence in text]:
            message["content"] = text[: min(ends)]
            message.pop("tool_calls", None)
            choice["finish_reason"] = "stop"

    return omit("stop", finish)


def omit(field: str, finish: Callable[[Json], None] | None = None, warning: str | None = None) -> Workaround:
    """Send the request without this field."""
    return Workaround(field=field, change=partial(without, field), finish=finish, warning=warning)


def _set(field: str, value: object, warning: str) -> Workaround:
    return Workaround(field=field, change=lambda request: {**request, field: value}, warning=warning)


def _lower_limit(reason: str, sent: Json) -> Workaround | None:
    field = next((name for name in _LIMITS if name in sent), None)
    found = _HIGHEST_LIMIT.search(reason)
    if not (field and found and 0 < int(found[1]) < sent[field]):
        return None
    warning = f"writes at most {found[1]} tokens, so higher limits were lowered to that."
    return replace(_set(field, int(found[1]), warning), lowers_limit=True)


def _nearest_effort(reason: str, sent: Json) -> Workaround | None:
    """Replace a refused effort by the nearest one that the endpoint lists. The higher one wins a tie."""
    asked = sent.get("reasoning_effort")
    listed = re.search(r"reasoning.effort.*(?:supported values|one of)(.*)", reason, re.I)
    taken = [effort for effort in _EFFORTS if listed and re.search(rf"\b{effort}\b", listed[1])]
    if asked not in _EFFORTS or not taken or asked in taken:
        return None
    nearest = min(reversed(taken), key=lambda effort: abs(_EFFORTS.index(effort) - _EFFORTS.index(asked)))
    return _set("reasoning_effort", nearest, f"refuses `reasoning_effort` {asked}, so it got {nearest}.")


def _one_choice(reason: str, sent: Json) -> Workaround | None:
    """Leave out `n`. The caller asks again until it has all the choices."""
    is_refused = "n" in sent and _ABOUT_CHOICES.search(reason)
    return omit("n") if is_refused else None


def _ask_for_tool(reason: str, sent: Json) -> Workaround | None:
    """Ask for the tool in the prompt. A reply that does not call it counts as a malformed call."""
    choice = sent.get("tool_choice")
    name = choice.get("function", {}).get("name") if isinstance(choice, dict) else None
    if not ((name or choice == "required") and _ABOUT_FORCING.search(reason)):
        return None
    wish = f"Reply by calling the tool `{name}`." if name else "Reply by calling one of your tools."

    def change(request: Json) -> Json:
        return {**_with_instruction(wish, request), "tool_choice": "auto"}

    def finish(reply: Json) -> None:
        called = [function["name"] for function in _functions_in(reply["message"].get("tool_calls"))]
        has_obeyed = name in called if name else bool(called)
        if not has_obeyed and reply.get("finish_reason") in (None, "stop", "tool_calls"):
            reply["finish_reason"] = "malformed_function_call"

    warning = "refuses a forced `tool_choice`, so the prompt asked for the tool."
    return Workaround(field="tool_choice", change=change, finish=finish, warning=warning)


def _shorter_names(reason: str, sent: Json) -> Workaround | None:
    """Shorten the names of tools for the model, and restore them in its calls."""
    has_long_name = any(len(function["name"]) > _LONGEST_NAME for function in _named_functions(sent))
    if not (has_long_name and _ABOUT_LONG_NAME.search(reason)):
        return None
    full_names: dict[str, str] = {}

    def change(request: Json) -> Json:
        request = copy.deepcopy(request)
        for function in _named_functions(request):
            name = function["name"]
            if len(name) > _LONGEST_NAME:
                # The end says what the tool does, and the start only which server it is from.
                function["name"] = f"t{digest(name)[:6]}_{name[8 - _LONGEST_NAME :]}"
                full_names[function["name"]] = name
        return request

    def finish(choice: Json) -> None:
        for function in _functions_in(choice["message"].get("tool_calls")):
            function["name"] = full_names.get(function["name"], function["name"])

    warning = f"takes tool names of at most {_LONGEST_NAME} characters, so it saw longer ones shortened."
    return Workaround(field="tools", change=change, finish=finish, warning=warning)


def _named_functions(request: Json) -> list[Json]:
    """List each place where a request names a function: its tools, its choice of one, and earlier calls."""
    calls = [call for message in request.get("messages", ()) for call in message.get("tool_calls") or ()]
    return _functions_in([*request.get("tools", ()), request.get("tool_choice"), *calls])


def _functions_in(holders: list[Any] | None) -> list[Json]:
    functions = [holder.get("function", {}) for holder in holders or () if isinstance(holder, dict)]
    return [function for function in functions if "name" in function]


def _for_unsupported_field(reason: str, sent: Json) -> Workaround | None:
    if not _REFUSAL.search(reason):
        return None
    # The Responses API writes `reasoning.effort`.
    named = [name for name in sent if re.search(rf"(\b|_){re.escape(name).replace('_', '[_.]')}\b", reason)]
    if "max_tokens" in named:
        return Workaround(field="max_tokens", change=_rename_limit, warning=warning_for("max_tokens"))
    if "stop" in named:
        return stop_in_halo(sent["stop"])
    if "parallel_tool_calls" in named:
        return omit("parallel_tool_calls", None if sent["parallel_tool_calls"] else _keep_first_call)
    field = next((name for name in _TUNING if name in named), None)
    return omit(field, warning=warning_for(field)) if field else None


def _rename_limit(request: Json) -> Json:
    return {**without("max_tokens", request), "max_completion_tokens": request["max_tokens"]}


def _keep_first_call(choice: Json) -> None:
    if calls := choice["message"].get("tool_calls"):
        choice["message"]["tool_calls"] = calls[:1]


def _weaker_format(reason: str, sent: Json) -> Workaround | None:
    """Go down one step: from a schema to a strict one, to JSON mode, to a request in the prompt."""
    form = sent.get("response_format")
    if not (form and _ABOUT_FORMAT.search(reason)):
        return None
    if form["type"] == "text":
        return omit("response_format")
    if form["type"] == "json_object":
        warning = "refuses JSON mode, so the prompt asked for JSON, and nothing enforced it."
        change = partial(_ask_in_prompt, "Reply with one JSON object and nothing else.", None)
        return Workaround(field="response_format", change=change, finish=_unfence, warning=warning)
    if form["type"] != "json_schema":
        return None
    schema = form["json_schema"].get("schema", {})
    strict = {**form, "json_schema": {**form["json_schema"], "strict": True, "schema": _closed(schema)}}
    if strict != form and re.search("strict|additionalProperties", reason):
        warning = "takes only a strict `response_format`, so replies could have only the schema's own keys."
        return _set("response_format", strict, warning)
    wish = f"Reply in JSON that fits this JSON schema:\n{json.dumps(schema, ensure_ascii=False)}"
    warning = "refuses a JSON schema, so the schema went into the prompt, and nothing enforced it."
    change = partial(_ask_in_prompt, wish, {"type": "json_object"})
    return Workaround(field="response_format", change=change, warning=warning)


def _closed(schema: Any) -> Any:
    """Forbid other keys in each object that lists its keys. One that lists none could then only be empty."""
    if isinstance(schema, list):
        return [_closed(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {name: _closed(inner) for name, inner in schema.items()}
    if schema.get("type") in ("object", ["object", "null"]) and schema.get("properties"):
        closed.setdefault("additionalProperties", False)
    return closed


def _ask_in_prompt(wish: str, form: Json | None, request: Json) -> Json:
    changed = _with_instruction(wish, without("response_format", request))
    return {**changed, "response_format": form} if form else changed


def _with_instruction(wish: str, request: Json) -> Json:
    """Add to the first system message, since some chat templates take only one."""
    first, *others = request["messages"]
    if first["role"] != "system":
        return {**request, "messages": [{"role": "system", "content": wish}, first, *others]}
    if isinstance(first["content"], list):
        content: object = [*first["content"], {"type": "text", "text": wish}]
    else:
        content = f"{text_of(first['content'])}\n\n{wish}"
    return {**request, "messages": [{**first, "content": content}, *others]}


def _unfence(choice: Json) -> None:
    if fenced := _FENCED.fullmatch(text_of(choice["message"].get("content"))):
        choice["message"]["content"] = fenced[1]
