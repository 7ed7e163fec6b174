"""The `google-genai` client."""

import json
from typing import Any
from urllib.parse import urlsplit

from halo_plugin.gate.driver import follow_stream
from halo_plugin.tracking.intercepted import watch
from halo_plugin.tracking.models import ClientCallHook
from halo_plugin.tracking.observer import Observer

_METHODS = ("request", "request_streamed", "async_request", "async_request_streamed")


class GenaiCall(ClientCallHook):
    family = "google_genai.request"

    def enter(self) -> None:
        # Keys that start with an underscore fill the URL, and are not sent.
        body = {key: held for key, held in self.call.get("request_dict").items() if not key.startswith("_")}
        options = getattr(self.call.instance, "_http_options", None)
        host = urlsplit(getattr(options, "base_url", None) or "").hostname
        self.record_http_request(self.call.get("path"), body, host)

    def leave(self, result: Any) -> Any:
        if not self.route:
            return result
        if hasattr(result, "__anext__"):
            return follow_stream(result, lambda: self)
        responses = result if isinstance(result, list) else [result]
        events = [json.loads(response.body or "{}") for response in responses]
        self.record_reply(self.route.read_reply(events))
        return result


def install(observer: Observer) -> None:
    # Private API: the public methods run tools and make several requests. These make one each.
    watch(observer, GenaiCall, "google.genai._api_client:BaseApiClient", *_METHODS)
