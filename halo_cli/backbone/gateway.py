"""The loopback server that a trial's model clients talk to. Every call goes to the one backbone."""

import json
import socket
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import time_ns
from typing import Self

from halo_cli.backbone import rehearsal
from halo_cli.backbone.client import Call, CallAttempt, ChatEditor, GatewayClient, Received, TrialCalls
from halo_cli.backbone.completions import CREATED, Json, estimate_tokens
from halo_cli.backbone.dialects import as_http, dialect_for
from halo_cli.backbone.dialects.base import (
    Dialect,
    HttpRequest,
    Passthrough,
    Response,
    Untranslatable,
    as_json,
)
from halo_cli.backbone.faults import ModelError
from halo_cli.backbone.model import Model, ModelAnswer
from halo_cli.backbone.native.messages import without_withheld_reasoning
from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.files import digest
from halo_plugin.messages.chat_form import without_tool_marks
from halo_plugin.program.quiet import ROUTE as CALLS_IN_PROGRESS
from halo_plugin.trial.questions import ROUTE as QUESTIONS

_KEY_HEADERS = ("Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key")
# The routes that count a prompt's tokens, each with the field that holds its answer.
_TOKEN_COUNTS = {
    "/count_tokens": "input_tokens",
    "/input_tokens": "input_tokens",
    ":countTokens": "totalTokens",
}
# Ollama's facts about a model, and Claude Code's reports to its maker.
_OPTIONAL_ROUTES = ("/api/show", "/event_logging/batch")
_OUTSIDE_A_TRIAL = "A model was called outside a trial, as at import. Move the call into the case's entry."


class Gateway:
    """With no backbone, the gateway rehearses: each call gets a placeholder, and no model is called."""

    def __init__(
        self,
        backbone: Model | None,
        embedder: Model | None,
        script: Sequence[Json] = (),
        passthrough: Passthrough | None = None,
    ) -> None:
        """Give `passthrough` where the backbone is not open here: in a rehearsal, or on a cluster."""
        self._passthrough = passthrough or Passthrough(backbone.endpoint.spoken_api if backbone else None)
        self._script = script
        self._backbone, self._embedder = backbone, embedder
        self._default_embedders: dict[str, Model] = {}
        self._lock = threading.Lock()
        self._clients: dict[tuple[str, str], GatewayClient] = {}
        self.answer: Callable[[CallAttempt], ModelAnswer] = self._ask_model

    @property
    def warnings(self) -> list[str]:
        """Say how requests have had to be adapted to the models so far."""
        with self._lock:
            models = [self._backbone, self._embedder, *self._default_embedders.values()]
        return [warning for model in models if model for warning in model.warnings]

    def __enter__(self) -> Self:
        # Imported here, so that commands which run no trial do not load uvicorn.
        from halo_cli.backbone.server import GatewayServer

        listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = listener.getsockname()[1]
        self.server = GatewayServer(self.handle)
        self.server.listen(listener)
        return self

    def __exit__(self, *error: object) -> None:
        self.server.close()

    def prepare_backbone(self) -> None:
        if self._backbone:
            self._backbone.caller.prepare()

    def new_client(self, token: str = "", entrance: str = "") -> GatewayClient:
        """A worker that is forked from a template has its token, and is known by its `entrance`."""
        client = GatewayClient(f"http://127.0.0.1:{self.port}", self.answer, token)
        self._clients[client.token, entrance] = client
        return client

    def ask(self, request: Json, scope: Json, editor: ChatEditor) -> Call:
        """Answer the request of a recorded call, as the only call of a trial. This needs no server."""
        trial = TrialCalls(scope, editor, None)
        _serve_call(as_http(request), self.answer, trial, self._passthrough)
        return trial.calls()[0]

    def handle(self, http: HttpRequest) -> Response:
        client = self._client_of(http)
        if client is None:
            return Dialect.failure(401, "This key belongs to no worker of this run.")
        trial = client.trial
        if trial and http.path.endswith(CALLS_IN_PROGRESS):
            return as_json(trial.count_in_progress())
        if http.method in ("GET", "HEAD", "OPTIONS") or http.path.endswith(_OPTIONAL_ROUTES):
            return self._list_models(http)
        if http.path.endswith(tuple(_TOKEN_COUNTS)):
            return _count_tokens(http)
        # Refuse a disconnected client: it may be the previous trial.
        if trial is None or not http.client_connected():
            return Dialect.failure(403, _OUTSIDE_A_TRIAL)
        if answer := client.routes.get(http.path.removeprefix(f"/{client.token}")):
            return as_json(answer(http.body))
        if trial.editor and http.path.endswith(QUESTIONS):
            return as_json(trial.editor.next_question(http.body))
        return _serve_call(http, client.answer, trial, self._passthrough)

    def _client_of(self, http: HttpRequest) -> GatewayClient | None:
        in_path = http.path.lstrip("/").partition("/")[0]
        in_headers = [http.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        tokens = (in_path, *in_headers, http.query.get("key", ""))
        return next(filter(None, (self._clients.get((token, http.entrance)) for token in tokens)), None)

    def _list_models(self, http: HttpRequest) -> Response:
        if not http.path.endswith("/models"):
            return Dialect.failure(404, "There is no such page.")
        name = self._backbone.endpoint.model if self._backbone else rehearsal.MODEL
        model = {"id": name, "object": "model", "created": CREATED, "owned_by": "halo"}
        return as_json({"object": "list", "data": [model]})

    def _ask_model(self, attempt: CallAttempt) -> ModelAnswer:
        if self._backbone is None:
            return rehearsal.answer(attempt, self._script)
        call, connected = attempt.call, attempt.client_connected
        if call.operation == "chat":
            reply = self._backbone.chat(
                call.request, scope=attempt.scope, keyed_as=attempt.keyed_as, client_connected=connected
            )
        else:
            embedder = self._embedder or self._default_embedder(self._backbone, call.asked_model)
            reply = embedder.embed(call.request, client_connected=connected)
        for field in call.left_out:
            self._backbone.warn(
                f"The agent's `{field}` ({call.dialect}) has no match at the backbone and was left out."
            )
        return reply

    def _default_embedder(self, backbone: Model, name: str) -> Model:
        if not (backbone.endpoint.has_embedders and name):
            raise Stopped(
                "The agent asks for embeddings, and the backbone makes none. Add `embedder:` to case.yaml, "
                'such as `embedder: {model: "local:all-MiniLM-L6-v2"}`.'
            )
        with self._lock:
            if name not in self._default_embedders:
                self._default_embedders[name] = backbone.embedder_at_same_url(name)
            return self._default_embedders[name]


def _count_tokens(http: HttpRequest) -> Response:
    """Answer with an estimate. The prompt has not been cut, so it goes to no model."""
    [field] = [name for ending, name in _TOKEN_COUNTS.items() if http.path.endswith(ending)]
    try:
        return as_json({field: estimate_tokens(json.loads(http.body))})
    except (ValueError, RecursionError):
        return Dialect.failure(400, "The request is not JSON.")


def _serve_call(
    http: HttpRequest,
    answer: Callable[[CallAttempt], ModelAnswer],
    trial: TrialCalls,
    passthrough: Passthrough,
) -> Response:
    dialect_class = dialect_for(http.path)
    call = Call(operation=dialect_class.operation, dialect=dialect_class.name, start_ns=time_ns())
    editor = trial.editor if call.operation == "chat" else None
    attempt = None
    try:
        dialect = dialect_class(http, trial.conversations, passthrough)
        trial.received.append(Received(http, dialect.request, call.start_ns))
        request = editor.edit(dialect.request) if editor else without_tool_marks(dialect.request)
        sent = request
        if dialect.native:
            came, blocks = dialect.request["messages"], dialect.native.blocks
            sent = {**request, "messages": without_withheld_reasoning(came, request["messages"], blocks)}
        # The call begins after the edit, so that its crossings come before it in the trace.
        call = replace(
            call,
            start_ns=time_ns(),
            request=sent,
            asked_model=dialect.asked_model,
            left_out=tuple(dialect.left_out),
        )
        attempt = trial.begin(call, http.client_connected)
        call = attempt.call
        reply = answer(attempt)
        call = _answered(call, reply)
        if editor:
            editor.see_reply(request, reply.body)
        response = dialect.respond(reply.body)
    except Exception as error:  # Even after a bug, the agent needs an answer and the trial needs a reason.
        call, response = _failed(call, error)
    if attempt is None:
        # Record the failure, so that the trial fails even if the agent swallows the error.
        call = replace(call, request={}, request_digest=digest(http.body.hex()))
        attempt = trial.begin(call, http.client_connected)
    trial.record(attempt, call)
    return response


def _answered(call: Call, reply: ModelAnswer) -> Call:
    return replace(
        call,
        response=reply.body,
        model=reply.model,
        cached=reply.cached,
        unsound=reply.unsound,
        at_own_limit=reply.at_own_limit,
    )


def _failed(call: Call, error: Exception) -> tuple[Call, Response]:
    """Return the call as the trial records it, and the response that the agent gets."""
    reason = str(error)
    if isinstance(error, Untranslatable):
        return replace(call, error=reason), Dialect.failure(400, reason)
    if isinstance(error, Stopped | BadInput):
        return replace(call, error=reason, stopped=Stopped(reason)), Dialect.failure(403, reason)
    if isinstance(error, ModelError):
        return replace(call, error=reason), Dialect.failure(error.status, reason)
    return replace(call, error=f"HALO's gateway failed: {error!r}"), Dialect.failure(500, repr(error))
