"""One model behind the cache and the meter. Nothing heavy loads until the first cache miss."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.caller import Caller, missing
from halo_cli.backbone.completions import BOOKKEEPING, NATIVE, Json, normalise_reply, request_digest, without
from halo_cli.backbone.endpoint import Endpoint, Role
from halo_cli.backbone.faults import ModelError
from halo_cli.backbone.meter import Meter
from halo_cli.backbone.reasoning import ITEMS, Replies
from halo_cli.backbone.soundness import Unsound, is_clipped, why_unsound
from halo_cli.backbone.workarounds import Workaround, warning_for
from halo_cli.base.files import digest
from halo_plugin.messages.model import without_nulls

__all__ = ["Model", "ModelAnswer", "missing"]

Accept = Callable[[Json], bool] | None


@dataclass(frozen=True)
class ModelAnswer:
    body: Json
    # The model that really answered.
    model: str
    cached: bool
    unsound: Unsound | None = None
    # Whether it ended at the agent's own token limit, which leaves it sound.
    at_own_limit: bool = False


@dataclass(eq=False, repr=False)
class Model:
    """Thread-safe. Raises Stopped if the run cannot go on, and ModelError if one call failed."""

    endpoint: Endpoint
    _: KW_ONLY
    role: Role
    cache: ReplyCache
    meter: Meter
    seed: int
    origins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        endpoint = self.endpoint
        self.meter.check_price(self.role, endpoint)
        self._identity: list[object] = [endpoint.model, _location(endpoint)]
        if endpoint.api == "responses":
            self._identity.append(endpoint.api)
        if endpoint.native_api or endpoint.headers:
            self._identity.append([endpoint.native_api, endpoint.headers, endpoint.options])
        self._warnings: set[str] = set()
        self._replies = Replies(partial(self.cache.get, origins=self.origins))
        self.caller = Caller(endpoint, self.role, self.meter, self._warn_of)
        self.throttle = self.caller.throttle
        self._resources = contextlib.ExitStack()
        self._resources.callback(self.caller.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    @property
    def warnings(self) -> list[str]:
        """List each way in which a request was not answered as the agent made it."""
        return sorted(self._warnings.copy())

    def warn(self, sentence: str) -> None:
        self._warnings.add(sentence)

    def embedder_at_same_url(self, name: str) -> "Model":
        """Make the embedding model `name` at this model's URL. It is closed with this model."""
        place = self.endpoint.model_dump(include={"url", "api_key_env", "headers", "timeout"})
        endpoint = Endpoint(model=name, api=self.endpoint.native_api, **place)
        return self._resources.enter_context(replace(self, endpoint=endpoint, role="embedder"))

    def chat(
        self,
        request: Json,
        *,
        scope: Json,
        accept: Accept = None,
        keyed_as: Json | None = None,
        client_connected: Callable[[], bool] = lambda: True,
    ) -> ModelAnswer:
        """Answer a chat request. A body that `accept` refuses is returned but not cached.

        The cache key is made of `scope`, and of `keyed_as` or else the request.
        """
        agents_limit = request.get("max_tokens")
        keyed_request = self._with_settings(keyed_as or request)
        key = digest([self._identity, self.seed, scope, request_digest(keyed_request)])
        if NATIVE not in request:
            request = without(BOOKKEEPING, request) | request.get(BOOKKEEPING, {})
        request = self._with_settings(request)
        if self.endpoint.options.get("seed", 0) is not None:
            # A fixed seed, such as the agent's own, would make every sample and the control the same.
            request["seed"] = int(key[:7], 16)

        def call_model() -> Json:
            body, workarounds = self.caller.chat(
                request, partial(self._replies.recall, scope), client_connected
            )
            return _entry(normalise_reply(body, key), workarounds)

        entry, cached = self._answer(key, call_model, accept)
        if NATIVE not in request:
            self._replies.remember(scope, request["messages"], key, entry["body"])
        reply = ModelAnswer(_for_agent(entry["body"]), entry["body"]["model"], cached)
        for choice in reply.body["choices"]:
            message = choice["message"]
            if choice["finish_reason"] == "length" and not (message["content"] or "tool_calls" in message):
                self._warn_of("used up its token limit before it wrote anything. Raise `max_tokens`.")
        is_own_limit = request.get("max_tokens") == agents_limit and not entry.get("limit_lowered")
        own_limit = agents_limit if is_own_limit else None
        unsound = why_unsound(request, entry["body"], own_limit=own_limit)
        return replace(reply, unsound=unsound, at_own_limit=not unsound and is_clipped(reply.body))

    def embed(self, request: Json, *, client_connected: Callable[[], bool] = lambda: True) -> ModelAnswer:
        """Embed the list in `input`. Embeddings are not sampled, so all trials and seeds share them."""
        sent = request | self.endpoint.options | {"model": self.endpoint.model, "encoding_format": "float"}
        sent = without_nulls(sent)

        def call_model() -> Json:
            body, workarounds = self.caller.embed(sent, client_connected)
            return _entry({name: body[name] for name in ("model", "data", "usage")}, workarounds)

        entry, cached = self._answer(digest([self._identity, sent]), call_model, None)
        reply = ModelAnswer(entry["body"], entry["body"]["model"], cached)
        size = len(reply.body["data"][0]["embedding"])
        if size > request.get("dimensions", size):
            raise ModelError(
                f'The agent asks for vectors of {request["dimensions"]} numbers, and "{self.endpoint.model}" '
                f"gives {size}. Name another model under `embedder:`.",
                400,
            )
        return reply

    def _with_settings(self, request: Json) -> Json:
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
        return without_nulls(request)

    def _answer(self, key: str, call_model: Callable[[], Json], accept: Accept) -> tuple[Json, bool]:
        """Return the cache's entry for `key`, and whether it was there already."""
        with self.cache.lock(key):
            entry = self.cache.get(key, self.origins)
            cached = entry is not None
            if entry is None:
                entry = call_model()
                if accept is None or accept(entry["body"]):
                    entry = self.cache.put(key, entry, self.origins)
            else:
                self.meter.count_cached(self.role)
        # Older entries name only the fields that were refused.
        for warning in [*entry.get("warnings", ()), *map(warning_for, entry.get("refused", ()))]:
            self._warn_of(warning)
        return entry, cached

    def _warn_of(self, behaviour: str) -> None:
        self.warn(f'The {self.role} "{self.endpoint.model}" {behaviour}')


def _entry(body: Json, workarounds: list[Workaround]) -> Json:
    entry: Json = {"body": body, "warnings": []}
    for workaround in workarounds:
        if workaround.warning:
            entry["warnings"].append(workaround.warning)
        if workaround.lowers_limit:
            entry["limit_lowered"] = True
    return entry


def _for_agent(body: Json) -> Json:
    choices = [{**choice, "message": without(ITEMS, choice["message"])} for choice in body["choices"]]
    return {**body, "choices": choices}


def _location(endpoint: Endpoint) -> object:
    """Return what tells two models of one name apart: the URL, or the sizes and times of the files."""
    if not endpoint.is_local:
        return endpoint.base_url
    with contextlib.suppress(OSError, RuntimeError):
        path = Path(endpoint.local_name).expanduser()
        files = sorted([*path.glob("*"), *path.glob("*/*")]) if path.is_dir() else [path]
        return [[stat.st_size, stat.st_mtime_ns] for stat in map(Path.stat, files)]
    return None
