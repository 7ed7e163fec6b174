"""HALO's own OpenTelemetry tracer, apart from any that the application has."""

import os
import random
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from time import time_ns
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    TraceFlags,
    set_span_in_context,
)

# Not OpenTelemetry's own context: the application's spans must not become children of HALO's.
current_parent: ContextVar[SpanContext | None] = ContextVar("halo_parent", default=None)

_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_LIMITS = ("attributes", "events", "links", "span_attributes", "event_attributes", "link_attributes")


class Recorder:
    """Makes SDK spans and hands each finished one to `sink` as a row of the trace store."""

    def __init__(self, sink: Callable[[dict[str, Any]], None], *, agent: str) -> None:
        # What takes a finished SpanRecord. A writer with a thread of its own makes the row there.
        self.finish: Callable[[SpanRecord], None] = lambda draft: sink(draft.row())
        self.agent = agent
        limits = (*_LIMITS, "attribute_length", "span_attribute_length")
        self.provider = _Provider(
            sampler=ALWAYS_ON,
            resource=Resource({"service.name": agent}),
            id_generator=_ids,
            span_limits=SpanLimits(**{f"max_{name}": SpanLimits.UNSET for name in limits}),
            shutdown_on_exit=False,
        )
        # OTEL_SDK_DISABLED is the application's setting, and the SDK has no argument against it.
        self.provider._disabled = False
        self.provider.add_span_processor(_ToSink(sink))
        self._tracer = self.provider.get_tracer("halo")

    def start(
        self,
        name: str,
        attributes: Mapping[str, Any],
        *,
        parent: SpanContext | None,
        links: Sequence[SpanContext] = (),
        kind: SpanKind = SpanKind.INTERNAL,
        start_ns: int | None = None,
    ) -> Span:
        """Attributes that are None are left out."""
        return self._tracer.start_span(
            name,
            context=set_span_in_context(NonRecordingSpan(parent), Context()) if parent else Context(),
            kind=kind,
            attributes={key: value for key, value in attributes.items() if value is not None},
            links=[Link(target) for target in links],
            start_time=start_ns,
        )


class SpanRecord:
    """The span of a built-in site, which may get its label after its call has ended.

    It has the methods of an SDK span that the gate uses, at a fifth of the cost: a turn makes many.
    """

    def __init__(
        self, recorder: Recorder, name: str, attributes: dict[str, Any], parent: SpanContext | None
    ) -> None:
        self.name = name
        self.attributes = attributes
        self.kind = "internal"
        self.status = "unset"
        self.status_message: str | None = None
        self.start_ns = time_ns()
        self.end_ns: int | None = None
        self._recorder = recorder
        self.parent = parent
        self._links: list[tuple[SpanContext, Mapping[str, Any]]] = []
        trace_id = parent.trace_id if parent else _ids.generate_trace_id()
        self._context = SpanContext(trace_id, _ids.generate_span_id(), False, _SAMPLED)

    def get_span_context(self) -> SpanContext:
        return self._context

    def set_attribute(self, key: str, value: Any) -> None:
        self.attributes[key] = value

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self.attributes.update(attributes)

    def add_link(self, context: SpanContext, attributes: Mapping[str, Any]) -> None:
        self._links.append((context, attributes))

    def end(self) -> None:
        self.end_ns = self.end_ns or time_ns()
        self._recorder.finish(self)

    def row(self) -> dict[str, Any]:
        """Attributes that are None are left out."""
        agent = self._recorder.agent
        return {
            **ids_of(self._context),
            "parent_id": f"{self.parent.span_id:016x}" if self.parent else None,
            "name": self.name,
            "kind": self.kind,
            "start_ns": self.start_ns,
            "end_ns": self.end_ns,
            "agent": agent,
            "status": self.status,
            "status_message": self.status_message,
            "attributes": {key: value for key, value in self.attributes.items() if value is not None},
            "resource": {"service.name": agent},
            "events": [],
            "links": [{**ids_of(context), "attributes": attributes} for context, attributes in self._links],
        }


def span_context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), True, _SAMPLED)


def ids_of(context: SpanContext) -> dict[str, str]:
    return {"trace_id": f"{context.trace_id:032x}", "span_id": f"{context.span_id:016x}"}


def row_of(span: ReadableSpan) -> dict[str, Any]:
    resource = dict(span.resource.attributes)
    return {
        **ids_of(span.context),
        "parent_id": f"{span.parent.span_id:016x}" if span.parent else None,
        "name": span.name,
        "kind": span.kind.name.lower(),
        "start_ns": span.start_time,
        "end_ns": span.end_time,
        "agent": resource["service.name"],
        "status": span.status.status_code.name.lower(),
        "status_message": span.status.description,
        "attributes": dict(span.attributes or {}),
        "resource": resource,
        "events": [
            {"name": event.name, "time_ns": event.timestamp, "attributes": dict(event.attributes or {})}
            for event in span.events
        ],
        "links": [{**ids_of(link.context), "attributes": dict(link.attributes or {})} for link in span.links],
    }


class _Provider(TracerProvider):
    def _handle_fork(self) -> None:
        """The SDK's own handler uses a thread pool, whose lock a forked child may still hold: a deadlock."""


class _ToSink(SpanProcessor):
    def __init__(self, sink: Callable[[dict[str, Any]], None]) -> None:
        self._sink = sink

    def on_end(self, span: ReadableSpan) -> None:
        self._sink(row_of(span))


class _UnseededIds(IdGenerator):
    """The SDK's ids come from `random`, which the agent draws on too and which trials seed."""

    def generate_span_id(self) -> int:
        return _random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return _random.getrandbits(128) or 1


_ids = _UnseededIds()
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)
