"""The loopback server that a trial's model clients talk to. Every call goes to the one backbone."""

import json
import threading
from dataclasses import replace
from time import time_ns
from typing import Any, Self

from halo_cli.backbone import rehearsal
from halo_cli.backbone.client import Call, CallAttempt, GatewayClient, TrialCalls
from halo_cli.backbone.completions import CREATED, request_digest
from halo_cli.backbone.dialects import dialect_for
from halo_cli.backbone.dialects.base import Dialect, Untranslatable
from halo_cli.backbone.faults import ModelError
from halo_cli.backbone.model import Model, Reply
from halo_cli.backbone.server import Request, Response, Server
from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.files import digest

_KEY_HEADERS = ("Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key")
_OUTSIDE_A_TRIAL = "A model was called outside a trial, as at import. Move the call into the case's entry."


class Gateway:
    """With no backbone it rehearses: each call gets a placeholder, and no model is called."""

    def __init__(self, backbone: Model | None, embedder: Model | None) -> None:
        self._backbone = backbone
        self._embedder = embedder
        self._embedders_beside: dict[str, Model] = {}
        self._lanes: dict[str, GatewayClient] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._server = Server(self._answer)
        self.port: int = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def lane(self) -> GatewayClient:
        lane = GatewayClient(f"http://127.0.0.1:{self.port}")
        self._lanes[lane.token] = lane
        return lane

    def _answer(self, http: Request) -> Response:
        kind = dialect_for(http.path)
        lane = self._lane_of(http)
        if lane is None:
            return kind.failure(401, "This key belongs to no worker of this run.")
        if http.method == "GET":
            return (
                self._models()
                if http.path.endswith("/models")
                else kind.failure(404, "There is no such page.")
            )
        visit = lane.visit
        # A request whose sender has gone may be the last words of the trial before this one.
        if visit is None or not http.waiting():
            return kind.failure(403, _OUTSIDE_A_TRIAL)
        call = Call(
            operation=kind.operation,
            dialect=kind.name,
            request={},
            request_digest="",
            asked_model="",
            start_ns=time_ns(),
        )
        try:
            dialect = kind(http, visit.conversations)
        except Untranslatable as error:
            # It is recorded, so that an agent which swallows the error does not pass for a sound trial.
            call = replace(call, request_digest=digest(http.body.hex()), error=str(error))
            visit.end(visit.begin(call, http.waiting), call)
            return kind.failure(400, str(error))
        call = replace(
            call,
            request=dialect.request,
            request_digest=request_digest(dialect.request),
            asked_model=dialect.asked_model,
        )
        return self._relay(http, dialect, visit, visit.begin(call, http.waiting))

    def _relay(self, http: Request, dialect: Dialect, visit: TrialCalls, ticket: CallAttempt) -> Response:
        call = ticket.call
        try:
            reply = self._ask(http, dialect, {**visit.scope, "repeat": ticket.repeat})
            usage = reply.body["usage"]
            call = replace(
                call,
                response=reply.body,
                model=reply.model,
                cached=reply.cached,
                input_tokens=usage["prompt_tokens"],
                output_tokens=usage["completion_tokens"],
            )
            response = dialect.respond(reply.body)
        except (Stopped, BadInput) as error:
            call = replace(call, error=str(error), stopped=Stopped(str(error)))
            response = dialect.failure(403, str(error))
        except ModelError as error:
            call = replace(call, error=str(error))
            response = dialect.failure(error.status, str(error))
        except Exception as error:  # the agent must get an answer, and the trial its reason
            call = replace(call, error=f"HALO's gateway failed: {error!r}")
            response = dialect.failure(500, repr(error))
        visit.end(ticket, call)
        return response

    def _ask(self, http: Request, dialect: Dialect, scope: dict[str, Any]) -> Reply:
        if self._backbone is None:
            return rehearsal.reply_to(dialect.request, scope)
        if dialect.operation == "chat":
            reply = self._backbone.chat(dialect.request, scope=scope, wanted=http.waiting)
        else:
            embedder = self._embedder or self._embedder_beside(self._backbone, dialect.asked_model)
            reply = embedder.embed(dialect.request, wanted=http.waiting)
        for field in dialect.left_out:
            self._backbone.warn(
                f"The agent's `{field}` ({dialect.name}) has no match at the backbone and was left out."
            )
        return reply

    def _embedder_beside(self, backbone: Model, name: str) -> Model:
        if backbone.endpoint.is_local or not name:
            raise Stopped(
                "The agent asks for embeddings, and the backbone makes none. Add `embedder:` to case.yaml, "
                'such as `embedder: {model: "local:all-MiniLM-L6-v2"}`.'
            )
        with self._lock:
            if name not in self._embedders_beside:
                self._embedders_beside[name] = backbone.embedder_beside(name)
            return self._embedders_beside[name]

    def _lane_of(self, http: Request) -> GatewayClient | None:
        keys = [http.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        tokens = [http.path.lstrip("/").partition("/")[0], *keys, http.query.get("key", "")]
        return next((self._lanes[token] for token in tokens if token in self._lanes), None)

    def _models(self) -> Response:
        name = self._backbone.endpoint.model if self._backbone else rehearsal.MODEL
        model = {"id": name, "object": "model", "created": CREATED, "owned_by": "halo"}
        return Response(200, json.dumps({"object": "list", "data": [model]}).encode())
