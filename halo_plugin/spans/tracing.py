"""HALO's spans. They have OpenTelemetry's data model, and do not touch the application's tracer."""

import os
import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from time import time_ns
from typing import Any

from halo_plugin.language.span_names import LINK_BASIS

# Ids need a generator of their own, since the agent draws on the shared one and trials seed it.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


# A trace id and a span id, in hexadecimal.
SpanContext = tuple[str, str]
# What a span wrote or read: strings, numbers and tuples of them, whose `ascii` is the same in every process.
Key = tuple[Hashable, ...]


class Recorder:
    """Starts spans, and hands each finished one to `sink` as a row of the trace store."""

    def __init__(self, sink: Callable[[dict[str, Any]], None], *, agent: str) -> None:
        self.agent = agent
        # A writer with a thread of its own replaces this, to build the row off the agent's thread.
        self.finish: Callable[[SpanRecord], None] = lambda span: sink(span.row())

    def start(
        self,
        name: str,
        attributes: dict[str, Any],
        *,
        parent: SpanContext | None,
        kind: str = "internal",
        start_ns: int | None = None,
    ) -> "SpanRecord":
        """Start a span, which takes over `attributes`. Without a parent, it is the root of a new trace."""
        trace_id, parent_id = parent or (_new_id(16), None)
        context = (trace_id, _new_id(8))
        return SpanRecord(self, name, attributes, context, parent_id, kind, start_ns or time_ns())


@dataclass(eq=False)
class SpanRecord:
    """One span. It can be changed until `end` hands it to its recorder."""

    recorder: Recorder
    name: str
    attributes: dict[str, Any]
    context: SpanContext
    parent_id: str | None
    kind: str
    start_ns: int
    end_ns: int | None = None
    status: str = "unset"
    status_message: str | None = None
    # The earlier spans that its value came from, each with the basis of the link.
    links: Sequence[tuple[SpanContext, str]] = ()
    # For links between processes: the keys that lead to this span, and since when.
    kept_keys: Sequence[Key] = ()
    kept_ns: int = 0
    # The keys whose spans this process does not know, each with the basis of its link.
    wanted_keys: Sequence[tuple[Key, str]] = ()

    def set_error(self, message: str | None = None) -> None:
        self.status = "error"
        self.status_message = message

    def end(self, end_ns: int | None = None) -> None:
        self.end_ns = end_ns or self.end_ns or time_ns()
        self.recorder.finish(self)

    def row(self) -> dict[str, Any]:
        """The span as a row of the trace store. Attributes that are None are left out."""
        agent = self.recorder.agent
        return {
            **ids_of(self.context),
            "parent_id": self.parent_id,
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
            "links": [{**ids_of(source), "attributes": {LINK_BASIS: basis}} for source, basis in self.links],
        }


def _new_id(size: int) -> str:
    return _random.randbytes(size).hex()


def ids_of(context: SpanContext) -> dict[str, str]:
    trace_id, span_id = context
    return {"trace_id": trace_id, "span_id": span_id}
