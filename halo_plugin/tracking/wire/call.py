"""A model call as a provider's client sends it."""

from typing import Any

from halo_plugin.language.span_names import CALL
from halo_plugin.spans.scope import Scope
from halo_plugin.tracking import wire
from halo_plugin.tracking.models import ModelCall


class WireCall(ModelCall):
    # None if the request is no model call, or if a framework's call around it has the span.
    route: wire.Route | None = None

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        return not isinstance(scope.call, ModelCall) or scope.call.keeps_text

    def record_wire(self, url: str, body: Any, client: Any) -> None:
        route = wire.route_of(url) if isinstance(body, dict) else None
        if route is None:
            return
        call = self.scope.call
        if not isinstance(call, ModelCall):
            call, self.route = self, route
            model = wire.model_of(url, body)
            self.record_request(route.operation, route.provider, model, route.prompt_of(body), client)
        for span in call.spans if self.keeps_text and route.operation == "chat" else ():
            span.attributes[CALL] = wire.recorded_call(url, body)
