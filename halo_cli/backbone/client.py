"""A worker as a client of the gateway: its token, its current trial, and that trial's model calls."""

import os
import re
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import time_ns
from typing import Any, Literal, NamedTuple, Protocol

from halo_cli.backbone.completions import BOOKKEEPING, Json, request_digest, without
from halo_cli.backbone.dialects.base import HttpRequest
from halo_cli.backbone.model import ModelAnswer
from halo_cli.backbone.soundness import Unsound
from halo_cli.base.errors import Stopped

_KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY", "GROQ_API_KEY")
_URL_VARIABLES = (
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_API_URL",
    "GOOGLE_GEMINI_BASE_URL",
    "GROQ_BASE_URL",
    "GROQ_API_BASE",
    "OLLAMA_HOST",
)
_V1_URL_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
_AZURE_SETTING = re.compile(r"(AZURE_)?OPENAI_\w*(API_TYPE|API_VERSION|DEPLOYMENT(_NAME)?)")
UNANSWERED = "The agent stopped waiting before the model's reply came."


class ChatEditor(Protocol):
    """Changes one trial's chat requests, whatever their dialect. Several threads may call it at once."""

    def edit(self, request: Json) -> Json:
        """Return the request to send in place of this one, which must not be changed."""

    def see_reply(self, request: Json, reply: Json) -> None:
        """Take note of the chat completion that answers an edited request, before the agent gets it."""

    def next_question(self, answer: bytes) -> object:
        """Take the trial's answer to the last question, and wait until there is another to ask it."""


@dataclass(frozen=True, kw_only=True)
class Call:
    """One model call of a trial. `request` and `response` are in OpenAI's form, whatever the dialect."""

    operation: Literal["chat", "embeddings"]
    dialect: str
    request: dict[str, Any] = field(default_factory=dict)
    request_digest: str = ""
    asked_model: str = ""
    # The agent's settings that have no equivalent in OpenAI's form.
    left_out: tuple[str, ...] = ()
    start_ns: int
    end_ns: int = 0
    response: dict[str, Any] | None = None
    model: str | None = None
    cached: bool = False
    unsound: Unsound | None = None
    at_own_limit: bool = False
    error: str | None = None
    stopped: Stopped | None = None


@dataclass
class CallAttempt:
    call: Call
    # The trial's part of the cache key, and `repeat`, which counts equal requests in the trial from 1.
    scope: dict[str, Any]
    client_connected: Callable[[], bool]
    # The request as the cache key has it.
    keyed_as: Json
    ended: bool = False

    @property
    def failed(self) -> bool:
        if self.ended:
            return self.call.error is not None
        return not self.client_connected()


class Received(NamedTuple):
    """A request as the agent sent it, before any cut. `body` is in OpenAI's form."""

    http: HttpRequest
    body: Json
    time_ns: int


class TrialCalls:
    """The record of one trial's calls. Any thread may use it."""

    def __init__(
        self, scope: Json, editor: ChatEditor | None, for_key: Callable[[Json], Json] | None
    ) -> None:
        self._scope = scope
        self.editor = editor
        self._for_key = for_key
        # Earlier turns by reply id, for dialects in which the server remembers the conversation.
        self.conversations: dict[str, list[dict[str, Any]]] = {}
        self.received: list[Received] = []
        self._attempts: dict[tuple[str, int], CallAttempt] = {}
        self._lock = threading.Lock()

    def begin(self, call: Call, client_connected: Callable[[], bool]) -> CallAttempt:
        """Start an attempt. A retry replaces the failed attempt, so it has the cache key that a rerun has."""
        keyed_as = without(BOOKKEEPING, call.request)
        if self._for_key and "messages" in keyed_as:
            keyed_as = self._for_key(keyed_as)
        call = replace(call, request_digest=call.request_digest or request_digest(keyed_as))
        with self._lock:
            repeat = 1
            while (earlier := self._attempts.get((call.request_digest, repeat))) and not earlier.failed:
                repeat += 1
            attempt = CallAttempt(call, {**self._scope, "repeat": repeat}, client_connected, keyed_as)
            self._attempts[call.request_digest, repeat] = attempt
            return attempt

    def record(self, attempt: CallAttempt, call: Call) -> None:
        with self._lock:
            if call.error is None and attempt.failed:
                call = replace(call, error=UNANSWERED)
            attempt.call = replace(call, end_ns=time_ns())
            attempt.ended = True

    def count_in_progress(self) -> int:
        with self._lock:
            return sum(not attempt.ended for attempt in self._attempts.values())

    def calls(self) -> list[Call]:
        """Return the calls in the order in which they started. A call in flight counts as unanswered."""
        with self._lock:
            calls = [
                attempt.call if attempt.ended else replace(attempt.call, end_ns=time_ns(), error=UNANSWERED)
                for attempt in self._attempts.values()
            ]
        return sorted(calls, key=lambda call: call.start_ns)


class GatewayClient:
    """One worker, which runs one trial at a time. `answer` gives the reply to each of its calls."""

    def __init__(
        self, gateway_url: str, answer: Callable[[CallAttempt], ModelAnswer], token: str = ""
    ) -> None:
        self.answer = answer
        self.token = token or f"halo-{secrets.token_hex(16)}"
        self.trial: TrialCalls | None = None
        # What a running trial can ask of HALO. Each route takes a request's body, and returns JSON.
        self.routes: dict[str, Callable[[bytes], object]] = {}
        # The token is in the URL too, for agents that pass a key of their own in code.
        url = f"{gateway_url}/{self.token}"
        users_no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        no_proxy = f"127.0.0.1,{users_no_proxy}" if users_no_proxy else "127.0.0.1"
        self.env = {
            **dict.fromkeys(_KEY_VARIABLES, self.token),
            **dict.fromkeys(_URL_VARIABLES, url),
            **dict.fromkeys(_V1_URL_VARIABLES, f"{url}/v1"),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), no_proxy),
            **_azure_variables(url, self.token),
            "HALO_GATEWAY_URL": gateway_url,
            "HALO_GATEWAY_TOKEN": self.token,
        }

    def open(
        self, scope: Json, editor: ChatEditor | None = None, for_key: Callable[[Json], Json] | None = None
    ) -> None:
        """Begin a trial. `for_key` may take times and ids out of a chat request, for the cache key alone."""
        self.trial = TrialCalls(scope, editor, for_key)

    def close(self) -> list[Call]:
        """End the trial and return its calls. A call still in flight never counts for a later trial."""
        trial, self.trial = self.trial, None
        return trial.calls() if trial else []


def _azure_variables(url: str, token: str) -> dict[str, str]:
    """Only a user of Azure gets these, since libraries choose their provider by them."""
    if not any(name.startswith("AZURE_OPENAI_") for name in os.environ):
        return {}
    return {
        # The `openai` module refuses to guess between two sets of variables.
        "OPENAI_API_TYPE": "openai",
        **{name: value for name, value in os.environ.items() if _AZURE_SETTING.fullmatch(name)},
        "AZURE_OPENAI_ENDPOINT": url,
        "AZURE_OPENAI_API_KEY": token,
    }
