"""Classify an endpoint's failed answers."""

import contextlib
import json
import re
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from halo_plugin.messages.apis.common import listed

Kind = Literal[
    "key",
    "quota",
    "model",
    "refused",
    "malformed",
    "busy",
    "overloaded",
    "unreachable",
    "timeout",
    "transient",
]

_BAD_KEY = re.compile(r"invalid.api.key|api.key.(not valid|invalid|expired)|incorrect api key", re.I)
_NO_QUOTA = re.compile(
    r"insufficient.(quota|credit|balance|funds)|credit balance|billing.hard.limit"
    # Anthropic's monthly limit, and Gemini's daily quota or spending cap.
    r'|reached your [\w ]*API usage limit|"quotaId": ?"\w*PerDay|spending cap',
    re.I,
)
_RETRY_DELAY = re.compile(r'"retryDelay": ?"(\d+(?:\.\d+)?)s"')
_NO_MODEL = re.compile(
    r"model.not.found|model.decommissioned|(unknown|invalid|no such|not a valid) model"
    r"|\bmodel:? \S+ (does not exist|(is |was )?not found)",
    re.I,
)
# Groq checks the model's tool calls and JSON itself, and answers 400 if they are not valid.
_MALFORMED = re.compile(r'"code": ?"(tool_use_failed|json_validate_failed|output_parse_failed)"')
# Some providers answer 403 or 429 for the sake of one request, and would answer the next.
_BLOCKED = re.compile("moderation|flagged|guardrail|request blocked|content.(filter|policy)", re.I)
_TOO_LARGE = re.compile("request too large", re.I)
NEEDS_RESPONSES = re.compile(r"\b(use|only supported in) (the )?(/?v1/responses|responses api)", re.I)


class ModelError(Exception):
    """One call failed for good. Others may still succeed."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status


class Refused(ModelError):
    """The endpoint will not take this request. `reason` is in its own words."""

    def __init__(self, who: str, reason: str) -> None:
        super().__init__(f"{who} refused the request ({reason})", 400)
        self.reason = reason


class MalformedReply(ModelError):
    """The endpoint found that its model's reply was not valid, and sent none."""


class Fault(Exception):
    """One attempt failed. `wait` is the endpoint's Retry-After, in seconds."""

    def __init__(self, kind: Kind, text: str, wait: float | None = None) -> None:
        super().__init__(text)
        self.kind = kind
        self.wait = wait


def fault_of(status: int, body: str, headers: Mapping[str, str]) -> Fault:
    text = f"{status}: {_error_message(body)}"
    # This comes first, since the body quotes the model, which may write anything.
    if status == 400 and _MALFORMED.search(body):
        return Fault("malformed", text)
    if status == 402 or (status < 500 and _NO_QUOTA.search(body)):
        return Fault("quota", text)
    is_blocked = status == 403 and _BLOCKED.search(body)
    if is_blocked or (status == 429 and _TOO_LARGE.search(body)) or NEEDS_RESPONSES.search(body):
        return Fault("refused", text)
    if status == 401 or (status == 403 and not _NO_MODEL.search(body)):
        return Fault("key", text)
    if status == 429:
        return Fault("busy", text, _retry_after(headers, body))
    if status in (503, 529):
        return Fault("overloaded", text, _retry_after(headers, body))
    if status in (408, 409, 425) or status >= 500:
        return Fault("transient", text, _retry_after(headers, body))
    if _BAD_KEY.search(body):
        return Fault("key", text)
    return Fault("model" if status in (404, 405) or _NO_MODEL.search(body) else "refused", text)


def read_reply(
    data: bytes,
    request: dict[str, Any],
    translate: Callable[[Any], Any] = dict,
    parse: Callable[[bytes], Any] = json.loads,
) -> dict[str, Any]:
    """Parse the body of a 200, or raise Fault. Proxies also send a 200 with an error or half a reply."""
    try:
        body = parse(data)
    except ValueError:
        raise Fault("transient", f"200 with a body that is not whole JSON: {data[:80]!r}") from None
    for event in listed(body):
        _raise_if_error(event)
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
        body = translate(body)
        is_whole = _has_choices(body) if "messages" in request else _has_vectors(body, len(request["input"]))
        if is_whole:
            return dict(body)
    raise Fault("transient", "200 with no whole reply in it")


def _raise_if_error(body: Any) -> None:
    if isinstance(body, dict) and (error := body.get("error")):
        code = str(error.get("code")) if isinstance(error, dict) else ""
        text = json.dumps(body)
        if re.fullmatch(r"[45]\d\d", code):
            raise fault_of(int(code), text, {})
        is_permanent = _NO_QUOTA.search(text) or _BAD_KEY.search(text) or _NO_MODEL.search(text)
        # The Responses API reports a bad prompt or image like this.
        is_permanent = is_permanent or re.search("invalid_|image_|policy", code)
        raise fault_of(400 if is_permanent else 502, text, {})


def _has_choices(body: Any) -> bool:
    for choice in body["choices"]:
        finish_reason = choice.get("finish_reason")
        # Gemini sends no message at all if it filtered the reply, or could not read its own tool call.
        if "filter" in str(finish_reason) and not choice.get("message"):
            choice["message"] = {}
        message = choice["message"]
        calls = message.get("tool_calls") or []
        if finish_reason == "error" or not (finish_reason or calls or message.get("content")):
            return False
        if not all(call[call.get("type") or "function"]["name"] for call in calls):
            return False
    return bool(body["choices"])


def _has_vectors(body: Any, count: int) -> bool:
    vectors = [row["embedding"] for row in body["data"]]
    return len(vectors) == count and all(vector and isinstance(vector, list) for vector in vectors)


def _error_message(body: str) -> str:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        parsed = json.loads(body)
        error = (parsed[0] if isinstance(parsed, list) else parsed)["error"]
        body = str(error["message"] if isinstance(error, dict) else error)
        # OpenRouter's own message says only that the provider behind it failed.
        body += f": {_error_message(str(error['metadata']['raw']))}"
    return " ".join(body.split())


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    if in_body := _RETRY_DELAY.search(body):
        return float(in_body[1])
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
