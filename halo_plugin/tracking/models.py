"""A model call that the plugin observes: its span, and what it tells of the memories that were read."""

from collections.abc import Callable, Mapping
from typing import Any

from halo_plugin.language import vocabulary as v
from halo_plugin.language.span_names import CALL
from halo_plugin.language.text import parsed
from halo_plugin.language.values import texts_of
from halo_plugin.messages import Message, Reply
from halo_plugin.messages.routes import Request, Route, read_request, route_of
from halo_plugin.messages.span import (
    bounded_json,
    recorded_call,
    reply_attributes,
    request_attributes,
    span_name,
)
from halo_plugin.spans.boundary_messages import announced, conversation_of
from halo_plugin.spans.scope import Scope
from halo_plugin.tracking import texts
from halo_plugin.tracking.intercepted import InterceptedCall
from halo_plugin.tracking.lineage import latest_key


class ModelCallHook(InterceptedCall):
    keeps_elements = True
    _on_reply: Callable[[list[Message]], None] | None = None

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        """A framework's call and that of the client beneath it are one, and their tokens count once."""
        return not isinstance(scope.call, ModelCallHook)

    def record_request(self, request: Request) -> None:
        """Start the call's span."""
        prompt = request.messages
        span = self.start(span_name(request))
        span.kind = "client"
        if self.gate.cuts:
            self.spans.clear()  # The gateway records a trial's model calls.
        else:
            span.attributes |= request_attributes(request, bounded_json if self.keeps_text else None)
            span.attributes |= self._owner_of(request)
        if self.observer.on_prompt and prompt and request.operation == "chat":
            self._on_reply = self.observer.on_prompt(prompt)
        self.enclose(span if self.spans else None)
        # A memory library's own model calls are not the agent's prompts or replies.
        if prompt and not self.scope.memory:
            text = "\n".join(message.all_text for message in prompt)
            self.observer.prompted(self.scope.turn, self.session, text)
            if not self.scope.turn and prompt[-1].role == "user":
                self.observer.uttered(None, texts.HEARD, [prompt[-1].text])

    def _owner_of(self, request: Request) -> dict[str, str]:
        """The user that the request names, and the boundary test's conversation if it is a test's call."""
        owner = {}
        if request.user and not self.session.user:
            owner[v.USER_ID] = request.user
        if self.observer.traces and (test_messages := announced(self.observer.traces)):
            prompt = [message.all_text for message in request.messages]
            if conversation := conversation_of(prompt, test_messages):
                owner[v.SESSION_ID] = conversation
        return owner

    def fail(self, error: BaseException) -> None:
        if self._on_reply:
            self._on_reply([])
        super().fail(error)

    def record_reply(self, reply: Reply) -> None:
        if self._on_reply:
            self._on_reply(reply.messages)
        if reply.messages and not self.scope.memory:
            for message in reply.messages:
                self.observer.uttered(self.scope.turn, texts.SAID, said_in(message))
            if self.spans:
                latest = latest_key(self.session, "model call")
                self.observer.lineage.keep(self.spans, [latest], lasting=False)
        for span in self.spans:
            span.attributes |= reply_attributes(reply, bounded_json if self.keeps_text else None)
            if reply.error:
                span.set_error(reply.error)
            span.end()


class ClientCallHook(ModelCallHook):
    """A model call as a provider's client sends it."""

    # None if the request is no model call, or if a framework's call around it has the span.
    route: Route | None = None

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        return not isinstance(scope.call, ModelCallHook) or scope.call.keeps_text

    def record_http_request(self, url: str, body: Any, host: str | None) -> None:
        request = read_request(url, as_data(body), host) if route_of(url) else None
        if request is None:
            return
        outer = self.scope.call
        if not isinstance(outer, ModelCallHook):
            self.route = request.route
            self.record_request(request)
        elif self.keeps_text and request.operation == "chat":
            for span in outer.spans:
                span.attributes[CALL] = recorded_call(request)


def as_data(value: Any) -> Any:
    """Turn a client's objects into JSON data. Agents put them back into requests, too.

    `model_dump` is not used, since it warns the agent of every field that a provider fills in untidily.
    """
    if isinstance(value, dict):
        return {name: as_data(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        is_vector = bool(value) and isinstance(value[0], int | float)
        return value if is_vector else [as_data(element) for element in value]
    if hasattr(value, "model_fields_set"):
        given = value.model_fields_set
        return {name: as_data(inner) for name, inner in value if inner is not None or name in given}
    return value


def said_in(message: Message) -> list[str]:
    """The texts of a reply, with each field of a structured one, since agents store single fields."""
    said = texts_of(message.text) + _fields_in(message.text)
    for call in message.tool_calls:
        said += texts_of(call.arguments) if call.free_text else _fields_in(call.arguments)
    return said


def _fields_in(data: Any) -> list[str]:
    """The texts in a JSON object or list, whether it is given as data or as text."""
    fields = parsed(data)
    return texts_of(fields) if isinstance(fields, Mapping | list) else []
