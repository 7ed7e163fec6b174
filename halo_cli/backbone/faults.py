"""Classify an endpoint's failed answers, and adapt later requests to the fields that it refuses."""

import contextlib
import json
import re
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

Kind = Literal["key", "quota", "model", "refused", "busy", "unreachable", "transient"]

_BAD_KEY = re.compile(r"invalid.api.key|api.key.(not valid|invalid|expired)|incorrect api key", re.I)
_NO_QUOTA = re.compile(r"insufficient.(quota|credit|balance|funds)|credit balance|billing.hard.limit", re.I)
_NO_MODEL = re.compile(
    r"model.not.found|model.decommissioned|(unknown|invalid|no such|not a valid) model"
    r"|\bmodel:? \S+ (does not exist|(is |was )?not found)",
    re.I,
)
# These only tune the sampling, so a model that refuses one can still give a fair answer.
_PENALTIES = ("presence_penalty", "frequency_penalty")
_TUNING = ("temperature", "top_p", "top_k", "seed", *_PENALTIES, "reasoning_effort")
_REFUSAL = re.compile(
    r"unsupported|not support|n't support|unknown|unrecogni[sz]ed|unexpected|not (permitted|allowed|enabled)"
    r"|extra.(input|field|forbidden)|deprecated|only .{0,20}(allowed|supported)|cannot both",
    re.I,
)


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


class Fault(Exception):
    """One attempt failed. `wait` is the endpoint's Retry-After, in seconds."""

    def __init__(self, kind: Kind, text: str, wait: float | None = None) -> None:
        super().__init__(text)
        self.kind = kind
        self.wait = wait


def fault_of(status: int, body: str, headers: Mapping[str, str]) -> Fault:
    text = f"{status}: {_error_message(body)}"
    if status == 402 or (status < 500 and _NO_QUOTA.search(body)):
        return Fault("quota", text)
    # A 403 is also how some providers refuse one prompt.
    if status == 401 or (status == 403 and not re.search("moderation|flagged", body)):
        return Fault("key", text)
    if status == 429:
        return Fault("busy", text, _retry_after(headers))
    if status in (408, 409, 425) or status >= 500:
        return Fault("transient", text, _retry_after(headers))
    if _BAD_KEY.search(body):
        return Fault("key", text)
    return Fault("model" if status in (404, 405) or _NO_MODEL.search(body) else "refused", text)


def read_reply(data: bytes, request: dict[str, Any]) -> dict[str, Any]:
    """Parse the body of a 200, or raise Fault. Proxies also send a 200 with an error or half a reply."""
    try:
        body = json.loads(data)
    except ValueError:
        raise Fault("transient", f"200 with a body that is not whole JSON: {data[:80]!r}") from None
    if isinstance(body, dict) and (error := body.get("error")):
        code = str(error.get("code")) if isinstance(error, dict) else ""
        text = json.dumps(body)
        if re.fullmatch(r"[45]\d\d", code):
            raise fault_of(int(code), text, {})
        is_permanent = _NO_QUOTA.search(text) or _BAD_KEY.search(text) or _NO_MODEL.search(text)
        raise fault_of(400 if is_permanent else 502, text, {})
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        is_whole = _has_choices(body) if "messages" in request else _has_vectors(body, len(request["input"]))
        if is_whole:
            return dict(body)
    raise Fault("transient", "200 with no whole reply in it")


def _has_choices(body: Any) -> bool:
    for choice in body["choices"]:
        message, finish_reason = choice["message"], choice.get("finish_reason")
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
    return " ".join(body.split())


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


class Adapter:
    """Leaves out the sampling fields that a model refuses. `max_tokens` is renamed, and never left out."""

    def __init__(self) -> None:
        self._refused: frozenset[str] = frozenset()

    def send(
        self, request: dict[str, Any], send: Callable[[dict[str, Any]], dict[str, Any]]
    ) -> tuple[dict[str, Any], list[str]]:
        """Return the reply, and the fields of `request` that could not be sent as they were."""
        while True:
            refused = self._refused & request.keys()
            sent = {name: value for name, value in request.items() if name not in refused}
            if "max_tokens" in refused:
                sent["max_completion_tokens"] = request["max_tokens"]
            try:
                return send(sent), sorted(refused)
            except Refused as error:
                field = _refused_field(error.reason, sent)
                if field is None:
                    raise
                self._refused |= {field}


def warning_for(field: str) -> str:
    if field == "max_tokens":
        return "refuses `max_tokens`, so the limit went as `max_completion_tokens`, reasoning included."
    return f"refuses `{field}`, so it was left out and the model's default applied."


def _refused_field(reason: str, sent: dict[str, Any]) -> str | None:
    if not _REFUSAL.search(reason):
        return None
    for name in ("max_tokens", *_TUNING):
        if name in sent and re.search(rf"(\b|_){name}\b", reason):
            return name
    return None
