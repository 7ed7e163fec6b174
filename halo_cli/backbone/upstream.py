"""Send a request to an endpoint, and retry until it is answered or retrying is of no use."""

import contextlib
import json
import os
import random
import re
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from halo_cli.backbone import responses_api
from halo_cli.backbone.completions import NATIVE, Json, is_json, without
from halo_cli.backbone.endpoint import Api, Endpoint
from halo_cli.backbone.faults import Fault, MalformedReply, ModelError, Refused, fault_of, read_reply
from halo_cli.backbone.native import NATIVE_APIS, gemini
from halo_cli.backbone.native.base import NativeApi
from halo_cli.backbone.reasoning import ITEMS
from halo_cli.backbone.throttle import Attempt, Throttle
from halo_cli.base.errors import Stopped
from halo_cli.base.hosts import is_loopback
from halo_plugin.messages import MALFORMED
from halo_plugin.messages.routes import events_in

ATTEMPTS = 10
# The first and the longest pause, in seconds. A rate limit is usually counted by the minute.
PAUSES = (0.1, 4.0)
BUSY_PAUSES = (0.5, 20.0)
LONGEST_RETRY_AFTER = 120.0
# When so many different calls in a row use up their attempts, the endpoint is taken to be down.
MAX_FAILED_CALLS = 3


class Upstream:
    """One endpoint, shared by all threads. Once it has stopped the run, it sends nothing more."""

    def __init__(
        self, endpoint: Endpoint, role: str, url: str, throttle: Throttle, abandoned: Callable[[Json], None]
    ) -> None:
        """`abandoned` is told of each attempt that timed out, since the provider may bill it."""
        address = urlsplit(url)
        shown = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"
        self._name = f'The {role} "{endpoint.model}"' + ("" if endpoint.is_local else f" at {shown}")
        self._endpoint = endpoint
        self._role = role
        self._throttle = throttle
        self._abandoned = abandoned
        query = dict(parse_qsl(address.query))
        in_query = [value for name, value in query.items() if "version" not in name]
        in_variables = map(endpoint.secret, (endpoint.key_variable, *endpoint.header_variables))
        self._secrets = [text for text in (*in_variables, address.password, *in_query) if text]
        on_this_machine = is_loopback(address.hostname or "")
        key = endpoint.api_key or "none"
        base_url = address._replace(query="").geturl()
        self._native = NATIVE_APIS.get(endpoint.native_api or "")
        self._headers: Json = {name.lower(): value for name, value in endpoint.filled_headers.items()}
        if self._native:
            base_url = self._native.base_url(base_url)
            self._headers = {"authorization": openai.omit, self._native.key_header: key} | self._headers
        self._client = openai.OpenAI(
            base_url=base_url,
            default_query=query,
            api_key=key,
            default_headers=None if _is_openai(address.hostname) else _without_openai_headers(key),
            max_retries=0,
            timeout=self._timeout(turns=1),
            # A redirect to another host drops `Authorization`, but would carry a key in any other header.
            http_client=openai.DefaultHttpxClient(
                trust_env=not on_this_machine, follow_redirects=not self._headers
            ),
        )
        self._ended = threading.Event()
        self._stop_reason = "The run has ended."
        self._has_answered = False
        self._failed_calls: list[str] = []

    def close(self) -> None:
        self._ended.set()
        self._client.close()

    def shutdown_date(self) -> str | None:
        """Read the date from OpenAI's list of models. Other providers give none."""
        if self._native:
            return None
        with contextlib.suppress(openai.APIError, ValueError, LookupError, TypeError):
            for model in json.loads(self._client.get("/models", cast_to=bytes))["data"]:
                if model["id"] == self._endpoint.model and model["shutdown_date"]:
                    return str(model["shutdown_date"])
        return None

    def send(self, request: Json, api: Api, client_connected: Callable[[], bool]) -> Json:
        """Return the reply's body. Retrying ends early if the client that asked for it disconnects."""
        first_made, attempt = time.monotonic(), 0
        obstacle = "a rate limit"

        def check_still_wanted() -> None:
            if self._ended.is_set():
                raise Stopped(self._stop_reason)
            if not client_connected():
                raise ModelError(f"{self._name} gave no reply in time ({obstacle}).")

        while not self._ended.is_set():
            attempt += 1
            try:
                with self._throttle.sending(first_made, check_still_wanted) as sent:
                    body = self._measured_attempt(request, api, attempt, sent)
            except Fault as fault:
                if fault.kind == "timeout":
                    self._throttle.note_timeout()
                    self._abandoned(request)
                self._raise_if_permanent(fault, attempt, api)
                if attempt == ATTEMPTS:
                    self._give_up(fault, request)
                if fault.kind != "busy":
                    self._ended.wait(_pause(fault, attempt))
                obstacle = self._describe(fault)
            else:
                self._has_answered, self._failed_calls = True, []
                return body
            check_still_wanted()
        raise Stopped(self._stop_reason)

    def _measured_attempt(self, request: Json, api: Api, attempt: int, sent: Attempt) -> Json:
        # The server may queue this call behind those that are ahead, which must not use up its time.
        turns = self._throttle.turns_to_wait(sent) if attempt == 1 else 1
        try:
            body = self._attempt(request, api, partial(self._post, self._timeout(turns)))
        except Fault as fault:
            # A server that is overloaded while it has other calls of ours may take only a few at once.
            if fault.kind == "busy" or (fault.kind == "overloaded" and sent.ahead):
                self._throttle.note_refusal(sent, _pause(fault, attempt))
            raise
        self._throttle.note_answer(sent)
        return body

    def _timeout(self, turns: int) -> httpx2.Timeout:
        # A local model never drops a call, so a long wait is no fault.
        seconds = None if self._endpoint.is_local else self._endpoint.timeout * turns
        return httpx2.Timeout(seconds, connect=10.0)

    def _attempt(self, request: Json, api: Api, post: Callable[..., bytes]) -> Json:
        if self._native and "messages" in request:
            return self._ask_natively(self._native, request, post)
        if api == "gemini":
            return read_reply(post(*gemini.embedding_call(request)), request, gemini.to_embeddings)
        if "messages" not in request:
            return read_reply(post("/embeddings", request), request)
        if api == "responses":
            data = post("/responses", responses_api.to_request(request))
            return read_reply(data, request, responses_api.to_completion)
        messages = [without(ITEMS, message) for message in request["messages"]]
        return read_reply(post("/chat/completions", {**request, "messages": messages}), request)

    def _ask_natively(self, api: NativeApi, request: Json, post: Callable[..., bytes]) -> Json:
        removed = {name: None for name, value in self._endpoint.options.items() if value is None}
        try:
            body = api.to_body(request | removed)
        except MALFORMED as error:
            raise Fault("refused", str(error)) from None
        path, headers = api.route(request)
        query = request.get(NATIVE, {}).get("query", {})
        data = post(path, body, headers, query)
        completion = read_reply(data, request, api.to_completion, events_in)
        if NATIVE not in request:
            return completion
        # The agent gets this text as it is, so it must have the form that the agent's client expects.
        text = data.decode(errors="replace")
        wants_events = bool(body.get("stream")) or query.get("alt") == "sse"
        if wants_events == is_json(text):
            asked_for = "a stream of events" if wants_events else "JSON"
            raise Fault("transient", f"the request asked for {asked_for}, and the reply has another form")
        return completion | {NATIVE: text}

    def _post(
        self,
        timeout: httpx2.Timeout,
        path: str,
        body: Json,
        headers: Json | None = None,
        query: Json | None = None,
    ) -> bytes:
        all_headers = (headers or {}) | self._headers
        options: openai.RequestOptions = {
            # Older versions of the SDK replace their own "Authorization" only if the case is the same.
            "headers": {name.title(): value for name, value in all_headers.items()},
            "params": query or {},
            "timeout": timeout,
        }
        try:
            # `post` skips the typed methods' walk over every message, which costs more than the rest.
            return self._client.post(path, cast_to=bytes, content=json.dumps(body).encode(), options=options)
        except openai.APIStatusError as error:
            raise fault_of(error.status_code, error.response.text, error.response.headers) from None
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            text = str(cause) or error.message
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                raise Fault("unreachable", text) from None
            raise Fault("timeout" if isinstance(cause, httpx2.ReadTimeout) else "transient", text) from None

    def _raise_if_permanent(self, fault: Fault, attempt: int, api: Api) -> None:
        detail, variable = self._describe(fault), self._endpoint.key_variable
        if fault.kind == "refused":
            raise Refused(self._name, detail) from None
        if fault.kind == "malformed":
            raise MalformedReply(f"{self._name} wrote no valid reply ({detail}).", 400) from None
        if fault.kind == "key":
            if withheld := self._endpoint.why_key_is_withheld:
                self._stop(f"asks for an API key ({detail}). {withheld}")
            unset = "" if self._endpoint.api_key else ", which is not set"
            self._stop(f"refused the API key ({detail}). Check {variable}{unset}.")
        if fault.kind == "quota":
            self._stop(f"has no quota left ({detail}). Add credit, then run again.")
        if fault.kind == "model" and api == "responses":
            self._stop(
                f"was not found at /responses ({detail}). If this URL has no Responses API, set `api: chat` "
                f"under `{self._role}:`. Tools may then need `options: {{reasoning_effort: none}}`."
            )
        if fault.kind == "model":
            hint = "" if self._native else "; most URLs end in /v1"
            self._stop(f"was not found ({detail}). Check `model` and `url` under `{self._role}:`{hint}.")
        if (fault.wait or 0) > LONGEST_RETRY_AFTER:
            self._stop(f"asks for a wait of {fault.wait:.0f} s ({detail}). Run again after that.")
        if fault.kind == "unreachable" and not self._has_answered and attempt >= 3:
            self._stop(f"cannot be reached ({detail}). Check the URL, and that the server is running.")

    def _give_up(self, fault: Fault, request: dict[str, Any]) -> None:
        detail = self._describe(fault)
        if fault.kind == "busy":
            self._stop(f"keeps to a rate limit ({detail}). Run again later.")
        # A working server may fail on one item, which recurs in every arm and sample. Count that once.
        self._failed_calls.append(str(request.get("messages", [request])[-1]))
        failures = len(set(self._failed_calls)) if self._has_answered else len(self._failed_calls)
        if failures >= MAX_FAILED_CALLS or fault.kind == "unreachable":
            self._stop(f"keeps failing ({detail}). Run again when it works.")
        raise ModelError(f"{self._name} failed {ATTEMPTS} times ({detail}).") from None

    def _stop(self, reason: str) -> None:
        self._stop_reason = f"{self._name} {reason}"
        self._ended.set()
        raise Stopped(self._stop_reason) from None

    def _describe(self, fault: Fault) -> str:
        """Quote the fault with keys hidden. Providers quote a key whole, or with its middle starred out."""
        text = str(fault)
        for secret in self._secrets:
            text = re.sub(rf"(?<![A-Za-z]){re.escape(secret)}(?![A-Za-z])", "[key]", text)
        return re.sub(r"[\w-]+\*{4,}[\w-]*", "[key]", text)[:500]


def _is_openai(host: str | None) -> bool:
    return f".{host}".endswith(".api.openai.com")


def _without_openai_headers(key: str) -> dict[str, Any]:
    """Undo the headers that the SDK makes of OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    custom = [line.partition(":")[0].strip() for line in lines if ":" in line]
    names = [name for name in custom if name.lower() != "authorization"]
    omitted = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *names], openai.omit)
    return {**omitted, "Authorization": f"Bearer {key}"}


def _pause(fault: Fault, attempt: int) -> float:
    first, longest = BUSY_PAUSES if fault.kind == "busy" and fault.wait is None else PAUSES
    # The jitter keeps calls that failed together from returning together.
    return max(fault.wait or 0.0, min(first * 2.0 ** (attempt - 1), longest) * random.uniform(0.75, 1.25))
