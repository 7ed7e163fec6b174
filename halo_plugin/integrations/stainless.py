"""The `openai` and `anthropic` clients. Stainless generates both, so they share their inner parts."""

import contextlib
import functools
from typing import Any

from halo_plugin.gate.driver import CallHandler, follow_stream
from halo_plugin.tracking.intercepted import watch
from halo_plugin.tracking.models import ClientCallHook, as_data
from halo_plugin.tracking.observer import Observer

_BODY_METHODS = ("iter_bytes", "aiter_bytes", "close", "aclose")


class StainlessCall(ClientCallHook):
    """Every method of the client comes through here, with its body built and before any retry."""

    family = "openai.request"
    _streaming = False

    def enter(self) -> None:
        options = self.call.get("options")
        if options.method == "post" and isinstance(options.json_data, dict):
            body = {**options.json_data, **(options.extra_json or {})}
            self.record_http_request(options.url, body, self.call.instance.base_url.host)

    def leave(self, result: Any) -> Any:
        if not (route := self.route):
            return result
        if self._streaming and result and isinstance(result[0], bytes):
            self.record_reply(route.read_reply(b"".join(result)))
        elif self._streaming:
            self.record_reply(route.read_reply(as_data(result)))
        elif _follow_body(result, self) or (self.call.get("stream") and _follow_events(result, self)):
            self._streaming = True
        else:
            self.record_reply(route.read_reply(_body(result)))
        return result


def _follow_events(stream: Any, handler: CallHandler) -> bool:
    """Private API: give `handler` the events of a Stream when it ends. A raw response has none."""
    if not hasattr(stream, "_iterator"):
        return False
    stream._iterator = follow_stream(stream._iterator, lambda: handler)
    return True


def _follow_body(raw: Any, handler: CallHandler) -> bool:
    """Give `handler` the bytes of a raw response that is still open, once the agent has read them.

    `parse`, `json` and `iter_lines` all read through `iter_bytes`, or through `aiter_bytes`.
    """
    response = getattr(raw, "http_response", None)
    if response is None or response.is_closed:
        return False

    def first_use(name: str, *args: Any, **kwargs: Any) -> Any:
        for method in _BODY_METHODS:
            vars(response).pop(method, None)
        if name.endswith("close"):
            list(follow_stream(iter(()), lambda: handler))  # The call ends with its body unread.
            return getattr(response, name)(*args, **kwargs)
        return follow_stream(getattr(response, name)(*args, **kwargs), lambda: handler)

    for name in _BODY_METHODS:
        setattr(response, name, functools.partial(first_use, name))
    return True


def _body(result: Any) -> bytes | list[Any]:
    """A raw response's body only if it has been read: reading it here would take it from the agent."""
    if not hasattr(result, "http_response"):
        return result if isinstance(result, bytes) else [as_data(result)]
    with contextlib.suppress(RuntimeError):
        return bytes(result.http_response.content)
    return b""


def install(observer: Observer) -> None:
    # Private API: every client inherits `request` from one of these classes.
    for package in ("openai", "anthropic"):
        for client in ("SyncAPIClient", "AsyncAPIClient"):
            watch(observer, StainlessCall, f"{package}._base_client:{client}", "request")
