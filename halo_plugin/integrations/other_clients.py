"""Notice a model call that no integration has seen, so that HALO can say what it has missed."""

import contextlib
from collections.abc import Callable
from typing import Any

from halo_plugin.gate.gate import active_gate, warn
from halo_plugin.language.span_names import OPERATION, UNOBSERVED_CALL
from halo_plugin.messages.routes import is_model_call
from halo_plugin.spans.scope import context
from halo_plugin.tracking.models import ModelCallHook
from halo_plugin.tracking.observer import Observer

# The method with which each HTTP client sends a request. It takes it whole, or its method and URL.
_SENDERS = {
    "http.client:HTTPConnection": "putrequest",
    **dict.fromkeys(("httpx:Client", "httpx:AsyncClient", "httpx2:Client", "httpx2:AsyncClient"), "send"),
    "aiohttp.client:ClientSession": "_request",
}
_ADVICE = (
    "the agent calls a model through a client that HALO does not cover, so its prompts are not observed. "
    "To observe them: halo observe --proxy -- COMMAND"
)


def _note_request(args: tuple[Any, ...]) -> None:
    gate = active_gate()
    scope, _ = context()
    if gate is None or gate.cuts or isinstance(scope.call, ModelCallHook):
        return
    method, url = args[:2] if isinstance(args[0], str) else (args[0].method, args[0].url)
    if method.upper() == "POST" and is_model_call(str(url)):
        attributes = {**gate.current_session().attributes(), OPERATION: UNOBSERVED_CALL}
        gate.recorder.start("model call, not observed", attributes, parent=scope.parent).end()
        warn(_ADVICE)


def _send(send: Callable[..., Any], _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with contextlib.suppress(Exception):
        _note_request(args or (kwargs["request"],))
    return send(*args, **kwargs)


def install(observer: Observer) -> None:
    for place, method in _SENDERS.items():
        observer.patches.wrap_when_imported(place, _send, method)
