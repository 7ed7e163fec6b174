"""One model behind the cache and the meter. Nothing heavy loads until the first cache miss."""

import contextlib
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.completions import estimate_tokens, normalise_reply, request_digest, usage_of
from halo_cli.backbone.endpoint import OPENAI_URL, Endpoint, is_http_url
from halo_cli.backbone.faults import Adapter, ModelError, warning_for
from halo_cli.backbone.local import runtime
from halo_cli.backbone.meter import Meter, price_of
from halo_cli.backbone.soundness import Unsound, is_clipped, why_unsound
from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.files import digest

if TYPE_CHECKING:
    from halo_cli.backbone.upstream import Upstream

Role = Literal["backbone", "judge", "embedder"]
Body = dict[str, Any]
Accept = Callable[[Body], bool] | None


@dataclass(frozen=True)
class Reply:
    body: Body
    # The model that really answered.
    model: str
    cached: bool
    unsound: Unsound | None = None
    # Whether it ended at the agent's own token limit, which leaves it sound.
    at_own_limit: bool = False


def missing(endpoint: Endpoint) -> str | None:
    """Say what must be fixed before this endpoint can be called, if anything. This makes no call."""
    if endpoint.is_local:
        return runtime.missing()
    if not is_http_url(endpoint.base_url):
        return f'The URL of "{endpoint.model}" is not valid. It should look like {OPENAI_URL}.'
    key, variable = endpoint.api_key, endpoint.api_key_env
    if not (key.isascii() and key.isprintable()):
        return f"{variable} holds a character that no API key has. Copy the key again."
    # A server of one's own often takes no key.
    if not key and (endpoint.base_url == OPENAI_URL or variable != "OPENAI_API_KEY"):
        return f'"{endpoint.model}" needs an API key: set {variable}.'
    return None


class Model:
    """Thread-safe. Raises Stopped if the run cannot go on, and ModelError if one call failed."""

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        role: Role,
        cache: ReplyCache,
        meter: Meter,
        seed: int,
        origins: tuple[str, ...] = (),
    ) -> None:
        meter.check_price(role, endpoint)
        self.endpoint = endpoint
        self.role = role
        self._cache = cache
        self._meter = meter
        self._seed = seed
        self._origins = origins
        self._identity = [endpoint.model, _location(endpoint)]
        self._adapter = Adapter()
        self._warnings: set[str] = set()
        self._start_lock = threading.Lock()
        self._resources = contextlib.ExitStack()
        self._start_error: str | None = None
        self._upstream: Upstream | None = None
        self._embed_locally: Callable[[list[str]], list[list[float]]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._start_error = "The run has ended."
        self._resources.close()

    @property
    def warnings(self) -> list[str]:
        """List each way in which a request was not answered as the agent made it."""
        return sorted(self._warnings.copy())

    def warn(self, sentence: str) -> None:
        self._warnings.add(sentence)

    def embedder_at_same_url(self, name: str) -> "Model":
        """Make the embedding model `name` at this model's URL. It is closed with this model."""
        endpoint = Endpoint(model=name, **self.endpoint.model_dump(include={"url", "api_key_env", "timeout"}))
        shared: dict[str, Any] = {"cache": self._cache, "meter": self._meter, "origins": self._origins}
        return self._resources.enter_context(Model(endpoint, role="embedder", seed=self._seed, **shared))

    def chat(
        self,
        request: Body,
        *,
        scope: Body,
        accept: Accept = None,
        keyed_as: Body | None = None,
        client_connected: Callable[[], bool] = lambda: True,
    ) -> Reply:
        """Answer a chat request. A body that `accept` refuses is returned but not cached.

        The cache key is made of `scope`, and of `keyed_as` or else the request.
        """
        agents_limit = request.get("max_tokens")
        keyed_request = self._with_settings(keyed_as or request)
        key = digest([self._identity, self._seed, scope, request_digest(keyed_request)])
        request = self._with_settings(request)
        if self.endpoint.options.get("seed", 0) is not None:
            # A fixed seed, such as the agent's own, would make every sample and the control the same.
            request["seed"] = int(key[:7], 16)
        reply = self._answer(key, request, accept, client_connected)
        for choice in reply.body["choices"]:
            message = choice["message"]
            if choice["finish_reason"] == "length" and not (message["content"] or "tool_calls" in message):
                self._warn_of("used up its token limit before it wrote anything. Raise `max_tokens`.")
        own_limit = agents_limit if request.get("max_tokens") == agents_limit else None
        unsound = why_unsound(request, reply.body, own_limit=own_limit)
        return replace(reply, unsound=unsound, at_own_limit=not unsound and is_clipped(reply.body))

    def embed(self, request: Body, *, client_connected: Callable[[], bool] = lambda: True) -> Reply:
        """Embed the list in `input`. Embeddings are not sampled, so all trials and seeds share them."""
        sent = request | self.endpoint.options | {"model": self.endpoint.model, "encoding_format": "float"}
        sent = {name: value for name, value in sent.items() if value is not None}
        reply = self._answer(digest([self._identity, sent]), sent, None, client_connected)
        size = len(reply.body["data"][0]["embedding"])
        if size > request.get("dimensions", size):
            raise ModelError(
                f'The agent asks for vectors of {request["dimensions"]} numbers, and "{self.endpoint.model}" '
                f"gives {size}. Name another model under `embedder:`.",
                400,
            )
        return reply

    def _with_settings(self, request: Body) -> Body:
        endpoint = self.endpoint
        request = dict(request)
        # Servers that do not know the newer name ignore it, whereas those that refuse the older one say so.
        if limit := request.pop("max_completion_tokens", None):
            request["max_tokens"] = limit
        request |= endpoint.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
        if "max_completion_tokens" in endpoint.options:
            request["max_tokens"] = None
        request |= endpoint.options
        request |= {"model": endpoint.model, "stream": None, "stream_options": None}
        if endpoint.is_local:
            # With llama.cpp's prompt cache, one seed's replies vary. So they get cache keys of their own.
            request["cache_prompt"] = os.environ.get("HALO_PREFIX_CACHE") == "1"
        return {name: value for name, value in request.items() if value is not None}

    def _answer(self, key: str, request: Body, accept: Accept, client_connected: Callable[[], bool]) -> Reply:
        with self._cache.lock(key):
            entry = self._cache.get(key, self._origins)
            cached = entry is not None
            if entry is None:
                entry = self._call_model(key, request, client_connected)
                if accept is None or accept(entry["body"]):
                    entry = self._cache.put(key, entry, self._origins)
            else:
                self._meter.count_cached(self.role)
        for field in entry.get("refused", ()):
            self._warn_of(warning_for(field))
        return Reply(entry["body"], entry["body"]["model"], cached)

    def _call_model(self, key: str, request: Body, client_connected: Callable[[], bool]) -> Body:
        price = price_of(self.endpoint)
        with self._meter.admit(self.role, price, estimate_tokens(request)):
            self._connect_once()
            body, refused = self._adapter.send(request, lambda sent: self._send(sent, client_connected))
            body["usage"] = usage = usage_of(request, body)
            self._meter.count_paid(self.role, price, usage["prompt_tokens"], usage["completion_tokens"])
        # A local server names the file of its weights, which differs from one machine to the next.
        if self.endpoint.is_local or not (isinstance(body.get("model"), str) and body["model"]):
            body["model"] = self.endpoint.model
        if "messages" not in request:
            return {"body": {name: body[name] for name in ("model", "data", "usage")}}
        if len(body["choices"]) < request.get("n", 1):
            raise ModelError(f'"{self.endpoint.model}" gave fewer than the {request["n"]} choices asked for.')
        return {"body": normalise_reply(body, key), "refused": refused}

    def _send(self, request: Body, client_connected: Callable[[], bool]) -> Body:
        if self._upstream:
            path = "/chat/completions" if "messages" in request else "/embeddings"
            return self._upstream.send(path, request, client_connected)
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
        if problem := missing(self.endpoint):
            raise Stopped(problem)
        url, name = self.endpoint.base_url, self.endpoint.local_name
        if self.endpoint.is_local and self.role == "embedder":
            from halo_cli.backbone.local import embedder

            self._embed_locally = embedder.load(name)
            return
        if self.endpoint.is_local:
            from halo_cli.backbone.local import chat

            url = self._resources.enter_context(chat.serve(name))
        from halo_cli.backbone.upstream import Upstream

        self._upstream = Upstream(self.endpoint, self.role, url)
        self._resources.callback(self._upstream.close)

    def _warn_of(self, behaviour: str) -> None:
        self.warn(f'The {self.role} "{self.endpoint.model}" {behaviour}')


def _location(endpoint: Endpoint) -> object:
    """Return what tells two models of one name apart: the URL, or the sizes and times of the files."""
    if not endpoint.is_local:
        return endpoint.base_url
    with contextlib.suppress(OSError, RuntimeError):
        path = Path(endpoint.local_name).expanduser()
        files = sorted([*path.glob("*"), *path.glob("*/*")]) if path.is_dir() else [path]
        return [[stat.st_size, stat.st_mtime_ns] for stat in map(Path.stat, files)]
    return None
