"""The calls that reach a model and are paid for. Nothing heavy loads until the first one."""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from halo_cli.backbone.adapter import Adapter
from halo_cli.backbone.completions import NATIVE, Json, billed_tokens, estimate_tokens, usage_of, without
from halo_cli.backbone.endpoint import Api, Endpoint, Role, is_http_url
from halo_cli.backbone.faults import MalformedReply, ModelError
from halo_cli.backbone.keys import OPENAI_KEY, OPENAI_URL, owner_of, why_not_sent
from halo_cli.backbone.local import runtime
from halo_cli.backbone.meter import Meter, price_of
from halo_cli.backbone.reasoning import Recall
from halo_cli.backbone.soundness import is_malformed
from halo_cli.backbone.workarounds import Workaround
from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.files import digest

if TYPE_CHECKING:
    from halo_cli.backbone.upstream import Upstream

# How often a model may try to write a valid tool call.
DRAWS = 3

Connected = Callable[[], bool]


def missing(endpoint: Endpoint) -> str | None:
    """Say what must be fixed before this endpoint can be called, if anything. This makes no call."""
    if endpoint.is_local:
        return runtime.missing()
    if not is_http_url(endpoint.base_url):
        return f'The URL of "{endpoint.model}" is not valid. It should look like {OPENAI_URL}.'
    for variable in (endpoint.key_variable, *endpoint.header_variables):
        value = endpoint.secret(variable)
        if not (value.isascii() and value.isprintable()):
            return f"{variable} holds a character that no API key has. Copy the key again."
        if not value and variable in endpoint.header_variables:
            unset = f'The `headers` of "{endpoint.model}" need {variable}: set it.'
            return (
                why_not_sent(variable, endpoint.base_url) if os.environ.get(variable, "").strip() else unset
            )
    # A server of one's own often takes no key.
    if not endpoint.api_key and (owner_of(endpoint.base_url) or endpoint.api_key_env != OPENAI_KEY):
        unset = f'"{endpoint.model}" needs an API key: set {endpoint.key_variable}.'
        return endpoint.why_key_is_withheld or unset
    return None


class Caller:
    """Thread-safe. `warn` takes what follows the model's name in a sentence."""

    def __init__(self, endpoint: Endpoint, role: Role, meter: Meter, warn: Callable[[str], None]) -> None:
        self._endpoint = endpoint
        self._role = role
        self._meter = meter
        self._warn = warn
        self.throttle = meter.throttles.get(endpoint, role)
        # The judge has its own way to do without a schema.
        self._adapter = Adapter(endpoint.spoken_api, keep=("response_format",) if role == "judge" else ())
        self._start_lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._start_error: str | None = None
        self._upstream: Upstream | None = None
        self._embed_locally: Callable[[list[str]], list[list[float]]] | None = None

    def close(self) -> None:
        self._start_error = "The run has ended."
        self._resources.close()

    def prepare(self) -> None:
        """Load what the first call needs. If that fails, the call says so."""
        if not self._endpoint.is_local:
            with contextlib.suppress(Stopped):
                self._connect_once()
            price_of(self._endpoint)

    def shutdown_date(self) -> str | None:
        """Ask the endpoint, if it has been called, when this model closes."""
        return self._upstream.shutdown_date() if self._upstream else None

    def embed(self, request: Json, connected: Connected) -> tuple[Json, list[Workaround]]:
        return self._pay_for(request, lambda messages: {}, connected)

    def chat(self, request: Json, recall: Recall, connected: Connected) -> tuple[Json, list[Workaround]]:
        """Return a reply with all `n` choices. A model that gives fewer is asked again."""
        body, workarounds = self._draw(request, recall, connected)
        usage = body["usage"]
        while NATIVE not in body and len(body["choices"]) < request.get("n", 1):
            another = _reseeded(without("n", request), ["choice", len(body["choices"])])
            more, _ = self._draw(another, recall, connected)
            body["choices"] += more["choices"]
            usage["completion_tokens"] += more["usage"]["completion_tokens"]
            usage["total_tokens"] += more["usage"]["completion_tokens"]
        return body, workarounds

    def _draw(self, request: Json, recall: Recall, connected: Connected) -> tuple[Json, list[Workaround]]:
        """Ask again, with another seed, while the reply is a malformed tool call."""
        for draw in range(1, DRAWS):
            with contextlib.suppress(MalformedReply):
                body, workarounds = self._pay_for(request, recall, connected)
                if not is_malformed(body):
                    return body, workarounds
            request = _reseeded(request, ["draw", draw])
        return self._pay_for(request, recall, connected)

    def _pay_for(self, request: Json, recall: Recall, connected: Connected) -> tuple[Json, list[Workaround]]:
        price = price_of(self._endpoint)
        with self._meter.admit(self._role, price, estimate_tokens(request)):
            self._connect_once()
            body, workarounds = self._adapter.send(
                request, lambda sent, api: self._send(sent, api, connected), recall
            )
            body["usage"] = usage_of(request, body)
            self._meter.count_paid(self._role, price, billed_tokens(body))
        # A local server names the file of its weights, which differs from one machine to the next.
        if self._endpoint.is_local or not (isinstance(body.get("model"), str) and body["model"]):
            body["model"] = self._endpoint.model
        return body, workarounds

    def _count_abandoned(self, request: Json) -> None:
        self._warn(
            f"did not always answer within {self._endpoint.timeout:g} s. Providers may bill such calls, "
            "so the cost includes an estimate for them. Raise its `timeout`."
        )
        self._meter.count_abandoned(self._role, price_of(self._endpoint), estimate_tokens(request))

    def _send(self, request: Json, api: Api, connected: Connected) -> Json:
        if self._upstream:
            return self._upstream.send(request, api, connected)
        assert self._embed_locally
        if not all(isinstance(text, str) for text in request["input"]):
            raise ModelError("A local embedder takes text, and cannot read another model's token ids.", 400)
        vectors = self._embed_locally(request["input"])
        return {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]}

    def _connect_once(self) -> None:
        with self._start_lock:
            if not (self._upstream or self._embed_locally or self._start_error):
                try:
                    self._connect()
                except (BadInput, Stopped) as error:
                    self._start_error = str(error)
            if self._start_error:
                raise Stopped(self._start_error)

    def _connect(self) -> None:
        endpoint = self._endpoint
        if problem := missing(endpoint):
            raise Stopped(problem)
        url, name = endpoint.base_url, endpoint.local_name
        if endpoint.is_local and self._role == "embedder":
            from halo_cli.backbone.local import embedder

            self._embed_locally = embedder.load(name)
            return
        if endpoint.is_local:
            from halo_cli.backbone.local import chat

            url = self._resources.enter_context(chat.serve(name))
        from halo_cli.backbone.upstream import Upstream

        self._upstream = Upstream(endpoint, self._role, url, self.throttle, self._count_abandoned)
        self._resources.callback(self._upstream.close)


def _reseeded(request: Json, reason: object) -> Json:
    if "seed" not in request:
        return request
    return {**request, "seed": int(digest([request["seed"], reason])[:7], 16)}
