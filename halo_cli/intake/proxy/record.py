"""Turn the proxy's exchanges into spans. This runs on a thread of its own, after each call has ended."""

import contextlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from halo_cli.intake.proxy.echoes import Echoes
from halo_cli.intake.proxy.exchange import Exchange
from halo_plugin.gate.gate import Gate
from halo_plugin.language import span_names as names
from halo_plugin.language import vocabulary as v
from halo_plugin.language.sites import Site
from halo_plugin.language.withholding import Withhold
from halo_plugin.messages import Message
from halo_plugin.messages.routes import Request, broke_off, read_request, route_of
from halo_plugin.messages.span import bounded_json, reply_attributes, request_attributes, span_name
from halo_plugin.observing.delivery import key_of_store
from halo_plugin.spans.boundary_messages import conversation_of
from halo_plugin.spans.digests import Digester
from halo_plugin.spans.recent import Recent
from halo_plugin.spans.segments import SegmentWriter
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Recorder, SpanRecord

_RECALLED = Site(names.RECALLED, Withhold("empty"), channel="M->A", labelled_by=v.INFERRED)
_MOST_LINKS = 50


class ProxyRecorder:
    def __init__(self, traces: Path, session: Session, agent: str, *, content: bool) -> None:
        key = key_of_store(traces)
        self._rows: list[dict[str, Any]] = []
        self._gate = Gate(
            recorder=Recorder(self._rows.append, agent=agent),
            session=session,
            content=content,
            digest=Digester(key).of_text,
        )
        self._writer = SegmentWriter(traces / session.kind)
        self._echoes = Echoes(traces / session.kind, key)
        # The trace of each turn, by the hash of its session and of the user's messages up to it.
        self._turns: Recent[int, str] = Recent(1000)
        self.calls = 0

    def record(self, exchanges: list[Exchange]) -> None:
        """Raises whatever keeps a call from being stored, once the others are."""
        errors = []
        for exchange in exchanges:
            try:
                self._add_spans(exchange)
            except Exception as error:
                errors.append(error)
        rows, self._rows[:] = list(self._rows), []
        self._writer.append(rows)
        if errors:
            raise errors[0]

    def _add_spans(self, exchange: Exchange) -> None:
        if route_of(exchange.path) is None:
            return
        self.calls += 1
        body = json.loads(exchange.request.decoded())
        request = read_request(exchange.path, body, exchange.host)
        if request is None or request.route is None:
            return
        answer = exchange.answer.decoded()
        prompt, reply = request.messages, request.route.read_reply(answer)
        reply.error = exchange.error or reply.error
        if exchange.is_read_to_end and not reply.error and broke_off(answer, reply):
            reply.error = "unfinished_stream"
        session = self._session_of(exchange, request)
        write = bounded_json if self._gate.keeps_text(session) else None
        attributes = (
            session.attributes() | request_attributes(request, write) | reply_attributes(reply, write)
        )
        span = self._gate.recorder.start(
            span_name(request), attributes, parent=None, kind="client", start_ns=exchange.start_ns
        )
        self._join_turn(span, session, prompt)
        if reply.error:
            span.set_error(reply.error)
        span.end(exchange.end_ns)
        if prompt and not reply.error:
            self._add_recalled(span, session, prompt)
            with contextlib.suppress(OSError):  # The spans' own write reports a full disk.
                self._echoes.keep(session.id, prompt, reply.messages, span.context, exchange.end_ns)

    def _session_of(self, exchange: Exchange, request: Request) -> Session:
        session = self._gate.session
        prompt = [message.all_text for message in request.messages]
        if name := conversation_of(prompt, exchange.test_messages) or exchange.session:
            session = session.named(name)
        return replace(session, user=request.user)

    def _join_turn(self, span: SpanRecord, session: Session, prompt: list[Message]) -> None:
        """A call that brings a tool's result goes into the trace of the call that asked for it."""
        turn = hash(
            (session.id, session.user, *(message.text for message in prompt if message.role == "user"))
        )
        trace_id, span_id = span.context
        if prompt and prompt[-1].role == "tool":
            trace_id = self._turns.get(turn) or trace_id
        span.context = (trace_id, span_id)
        self._turns.put(turn, trace_id)

    def _add_recalled(self, call: SpanRecord, session: Session, prompt: list[Message]) -> None:
        echoes = self._echoes.find(session.id, prompt)
        if not echoes:
            return
        span = self._gate.recorder.start(
            _RECALLED.name, session.attributes(), parent=call.context, start_ns=call.start_ns
        )
        origins = list(dict.fromkeys(echo.origin for echo in echoes))
        span.links = [(origin, "content") for origin in origins[-_MOST_LINKS:]]
        texts: list[str] = []
        for echo in echoes:
            # A later sentence of one saying is found again by itself.
            if not (texts and echo.text in texts[-1]):
                texts.append(echo.text)
        self._gate.label(span, _RECALLED, session).hand_on(["\n".join(dict.fromkeys(texts))])
        span.end(call.start_ns)
