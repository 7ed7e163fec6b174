"""One worker's way into the gateway: which trial a call belongs to, and what that trial has asked."""

import itertools
import os
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import time_ns
from typing import Any, Literal

from halo_cli.base.errors import Stopped

_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY", "GROQ_API_KEY")
_URLS = (
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_API_URL",
    "GOOGLE_GEMINI_BASE_URL",
    "GROQ_BASE_URL",
    "GROQ_API_BASE",
)
_VERSIONED_URLS = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
UNANSWERED = "The agent stopped waiting before the model's reply came."


@dataclass(frozen=True, kw_only=True)
class Call:
    """One model call of a trial. `request` and `response` are in OpenAI's form, whatever the dialect."""

    operation: Literal["chat", "embeddings"]
    dialect: str
    request: dict[str, Any]
    request_digest: str
    asked_model: str
    start_ns: int
    end_ns: int = 0
    response: dict[str, Any] | None = None
    model: str | None = None
    cached: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    error: str | None = None
    stopped: Stopped | None = None


@dataclass
class CallAttempt:
    """A call's place in its trial. `repeat` counts the same request within the trial, from 1."""

    call: Call
    repeat: int
    # Whether the agent still waits on its connection. None once the call has ended.
    waiting: Callable[[], bool] | None

    @property
    def failed(self) -> bool:
        return not self.waiting() if self.waiting else self.call.error is not None


@dataclass
class TrialCalls:
    """One trial's calls."""

    scope: dict[str, Any]
    # For dialects in which the server remembers earlier turns.
    conversations: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    _tickets: dict[tuple[str, int], CallAttempt] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def begin(self, call: Call, waiting: Callable[[], bool]) -> CallAttempt:
        """A retry takes the place of the attempt that failed, and so gets the reply that a rerun will."""
        with self._lock:
            for repeat in itertools.count(1):
                earlier = self._tickets.get((call.request_digest, repeat))
                if earlier is None or earlier.failed:
                    break
            ticket = self._tickets[call.request_digest, repeat] = CallAttempt(call, repeat, waiting)
            return ticket

    def end(self, ticket: CallAttempt, call: Call) -> None:
        with self._lock:
            if call.error is None and ticket.failed:
                call = replace(call, error=UNANSWERED)
            ticket.call, ticket.waiting = replace(call, end_ns=time_ns()), None

    def calls(self) -> list[Call]:
        with self._lock:
            calls = [
                replace(ticket.call, end_ns=time_ns(), error=UNANSWERED) if ticket.waiting else ticket.call
                for ticket in self._tickets.values()
            ]
        return sorted(calls, key=lambda call: call.start_ns)


class GatewayClient:
    """Its worker runs one trial at a time, between `open` and `close`."""

    def __init__(self, gateway_url: str) -> None:
        self.token = f"halo-{secrets.token_hex(16)}"
        self.visit: TrialCalls | None = None
        # The token is in the URL too, for agents that pass a key of their own in code.
        url = f"{gateway_url}/{self.token}"
        unproxied = ",".join(
            filter(None, ["127.0.0.1", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")])
        )
        self.env = {
            **dict.fromkeys(_KEYS, self.token),
            **dict.fromkeys(_URLS, url),
            **dict.fromkeys(_VERSIONED_URLS, f"{url}/v1"),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), unproxied),
            "HALO_GATEWAY_URL": gateway_url,
            "HALO_GATEWAY_TOKEN": self.token,
        }

    def open(self, scope: dict[str, Any]) -> None:
        self.visit = TrialCalls(scope)

    def close(self) -> list[Call]:
        """The trial's calls. One still in flight is listed as unanswered, and reaches no later trial."""
        visit, self.visit = self.visit, None
        return visit.calls() if visit else []
