"""One intercepted call of a library: a turn, a node, a model call, a tool run, a read or a write."""

import inspect
from typing import Any

from halo_plugin.gate import driver
from halo_plugin.gate.driver import CallHandler, FunctionCall, positional_names
from halo_plugin.gate.gate import Crossing, Gate, active_gate, shortened
from halo_plugin.gate.patches import intercept
from halo_plugin.language import span_names as names
from halo_plugin.language import vocabulary as v
from halo_plugin.language.sites import Site
from halo_plugin.spans.claims import current_claim
from halo_plugin.spans.scope import Context, Scope, context, with_context
from halo_plugin.spans.tracing import SpanRecord
from halo_plugin.tracking import recording
from halo_plugin.tracking.lineage import chain
from halo_plugin.tracking.observer import Observer

# An interrupt, a handoff to a parent graph, a cancelled task and a stream left early are no errors.
_CONTROL_FLOW = {"GraphBubbleUp", "CancelledError", "GeneratorExit"}


class InterceptedCall(CallHandler):
    """The base of every built-in site. A subclass starts spans in `enter`, and ends them in `leave`."""

    # The start of its sites' names.
    family = ""
    # Whether to ignore a call that is made directly inside another of its family.
    outermost_only = False
    # Whether the watched function returns an asynchronous context manager.
    is_context_manager = False
    inside: Context

    def __init__(self, observer: Observer, gate: Gate, call: FunctionCall) -> None:
        self.observer = observer
        self.gate = gate
        self.call = call
        self.scope, self.outer_claim = context()
        self.claim = self.outer_claim.for_call()
        self.inside = (self.scope, self.claim)
        self.session = gate.session_for(self.claim.session)
        self.keeps_text = gate.keeps_text(self.session)
        self.spans: list[SpanRecord] = []

    @classmethod
    def applies(cls, scope: Scope, subject: Any) -> bool:
        """False if there is nothing to record. `subject` is the instance, or else the first argument."""
        return not (cls.outermost_only and scope.call and scope.call.family == cls.family)

    def leave(self, result: Any) -> Any:
        for span in self.spans:
            span.end()
        return result

    def fail(self, error: BaseException) -> None:
        is_error = _CONTROL_FLOW.isdisjoint(kind.__name__ for kind in type(error).__mro__)
        for span in self.spans:
            if is_error:
                span.attributes[names.ERROR_TYPE] = type(error).__qualname__
                span.set_error(shortened(str(error)) if self.keeps_text else None)
            span.end()

    def fault(self, error: Exception) -> None:
        self.gate.fault(self.site(self.family, None), error)

    def release(self) -> None:
        """A thread or task that the call started keeps its scope, but is no longer a part of the call."""
        scope = self.inside[0]
        if scope.call is self:
            scope.call = scope.memory = None

    def start(self, name: str, operation: str | None = None) -> SpanRecord:
        scope, gate = self.scope, self.gate
        attributes = self.session.attributes()
        if operation:
            attributes[names.OPERATION] = operation
        if scope.node:
            attributes[names.NODE] = scope.node.name
        span = gate.recorder.start(name, attributes, parent=scope.parent or gate.parent)
        self.spans.append(span)
        return span

    def enclose(self, span: SpanRecord | None) -> Scope:
        """Make the spans of the real call children of `span`. Returns the real call's scope."""
        outer = self.scope
        inner = Scope(outer.turn, outer.node, self, outer.memory, span.context if span else outer.parent)
        self.inside = (inner, self.claim)
        return inner

    def record(self, span: SpanRecord, attribute: str, value: Any) -> None:
        """Keep `value` on the span for a replay, if this session keeps text."""
        if self.keeps_text:
            span.attributes[attribute] = recording.freeze(value)

    def site(self, family: str, label: str | None, place: str | None = None) -> Site:
        """The site in the present node, unless `place` names another."""
        place = place or (self.scope.node.name if self.scope.node else None)
        return self.observer.labels.site(family, place, label, self.gate.cuts is not None)

    def cross(
        self, span: SpanRecord, site: Site, parts: list[Any], *, linked: bool = False, text: str | None = None
    ) -> tuple[Crossing, list[Any]]:
        """Pass `parts` through the gate. The span stays open."""
        crossing = self.gate.label(span, site, self.session)
        if self.gate.cuts:
            # A name without a place selects the site in every place.
            family = site.name.partition("/")[0]
            if family != site.name and family in map(str, self.gate.cuts.selectors):
                crossing.cut_by.append(family)
        handed = crossing.hand_on(parts, text)
        if site.step or site.labelled_by == v.DECLARED:
            chain(self.observer.lineage, crossing, parts, linked=linked)
        return crossing, handed


def watch(observer: Observer, kind: type[InterceptedCall], place: str, *methods: str) -> None:
    """As `watch_methods`, once the agent imports a class such as "crewai.crew:Crew"."""
    observer.patches.when_imported(place, lambda owner: watch_methods(observer, kind, owner, *methods))


def watch_methods(observer: Observer, kind: type[InterceptedCall], owner: type, *methods: str) -> None:
    """Handle each call of these methods of `owner` with a new `kind`."""
    for method in methods:
        function = inspect.unwrap(inspect.getattr_static(owner, method))
        observer.patches.wrap(owner, method, _wrapper(observer, kind, function, method, skip=1))


def watch_function(observer: Observer, kind: type[InterceptedCall], function: Any) -> None:
    """As `watch_methods`, for a function that other modules import by name."""
    function = inspect.unwrap(function)
    wrapper = _wrapper(observer, kind, function, function.__name__, skip=0)
    observer.patches.on_undo(intercept(function, wrapper))


def _wrapper(observer: Observer, kind: type[InterceptedCall], function: Any, method: str, skip: int) -> Any:
    """`skip` is 1 for a method, whose `self` is not among its arguments."""
    positional = positional_names(function)[skip:]
    is_coroutine = inspect.iscoroutinefunction(function)
    is_stream = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)

    def wrapper(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        gate = active_gate()
        subject = args[0] if instance is None and args else instance
        if not (gate and observer.patches.active and kind.applies(context()[0], subject)):
            return wrapped(*args, **kwargs)
        call = FunctionCall(wrapped, args, kwargs, instance, method, positional)

        def start() -> CallHandler | None:
            """A call may really start only when it is entered or awaited, so its handler is made then."""
            return driver.enter(kind(observer, gate, call), observer.on_enter)

        if kind.is_context_manager:
            return driver.run_context(call.run, start)
        if is_coroutine:
            return driver.run_coroutine(call.run, start)
        if is_stream:
            return run_stream(gate, call)
        return driver.run_call(call, start())

    def run_stream(gate: Gate, call: FunctionCall) -> Any:
        created_in = current_claim().for_call()

        def start() -> CallHandler | None:
            # A web framework reads a stream after the code that created it has left its session.
            scope, read_in = context()
            claim = created_in if created_in.session else read_in
            handler = with_context(kind, (scope, claim))(observer, gate, call)
            return driver.enter(handler, observer.on_enter)

        return driver.follow_stream(call.run(), start)

    return wrapper
