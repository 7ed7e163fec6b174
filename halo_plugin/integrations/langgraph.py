"""LangGraph's graphs, nodes, checkpointed history and interrupts."""

import sys
from types import ModuleType
from typing import Any

from halo_plugin.language import span_names as names
from halo_plugin.tracking import texts
from halo_plugin.tracking.intercepted import InterceptedCall
from halo_plugin.tracking.lineage import key_of
from halo_plugin.tracking.memory import MemoryCall
from halo_plugin.tracking.observer import Observer
from halo_plugin.tracking.running import watch_function, watch_methods
from halo_plugin.tracking.scope import Node, Scope
from halo_plugin.tracking.turns import TurnCall

# What an `@entrypoint` function saved, and gets back as `previous`. It has no other state.
_PREVIOUS = "__previous__"


class Graph(TurnCall):
    family = "langgraph"
    # LangGraph's own object for this invocation, once it has made one.
    loop: Any = None

    def enter(self) -> None:
        graph = self.call.instance
        span = self.begin(graph.name, self.call.get("input"))
        span.attributes[names.NODES] = [name for name in graph.nodes if not name.startswith("__")]

    def leave(self, result: Any) -> Any:
        self._keep_state()
        return super().leave(result)

    def fail(self, error: BaseException) -> None:
        self._keep_state()
        super().fail(error)

    def _keep_state(self) -> None:
        loop, self.loop = self.loop, None
        if loop and self.turn:
            self.record(self.spans[0], names.RESULT, getattr(loop, "output", None))
        if loop and loop.checkpointer:
            self.observer.lineage.keep(
                self.spans, [key_of(self.session, "checkpoint", loop.checkpoint["id"])]
            )


class NodeRun(InterceptedCall):
    family = "langgraph.node"

    @staticmethod
    def applies(scope: Scope, subject: Any) -> bool:
        return getattr(subject, "name", None) != "__start__"

    def enter(self) -> None:
        name = self.call.get("task").name
        span = self.start(f"node {name}")
        span.attributes[names.NODE] = name
        self.enclose(span, Scope(self.scope.turn, Node(name), memory=self.scope.memory))


class History(MemoryCall):
    """The moment at which a graph has loaded its thread's state, and has yet to add the input.

    A checkpointer's own reads would not do: some channels are put together from many checkpoints.
    """

    family = "langgraph.history"

    @staticmethod
    def applies(scope: Scope, subject: Any) -> bool:
        graph = scope.point
        return isinstance(graph, Graph) and (graph.keeps_text or bool(getattr(subject, "checkpointer", None)))

    def enter(self) -> None:
        loop, graph = self.call.instance, self.scope.point
        graph.loop = loop
        if not loop.checkpointer or loop.checkpoint_metadata["step"] < -1:
            return
        keys = [loop.stream_keys] if isinstance(loop.stream_keys, str) else loop.stream_keys
        if _PREVIOUS in loop.channels:
            keys = [_PREVIOUS]
        state = {key: loop.channels[key].get() for key in keys if loop.channels[key].is_available()}
        if graph.turn and self.keeps_text:
            checkpoint = {**loop.checkpoint, "channel_values": {**loop.checkpoint["channel_values"], **state}}
            saved = {"metadata": loop.checkpoint_metadata, "pending_writes": loop.checkpoint_pending_writes}
            self.record(graph.spans[0], names.HISTORY, {"checkpoint": checkpoint, **saved})
        if not _resumes(loop) and not self.scope.memory:
            self._read(loop, state)

    def _read(self, loop: Any, state: dict[str, Any]) -> None:
        self.inner_sources = []
        span = self.start(self.family, "search_memory")
        self.spans.clear()
        source = key_of(self.session, "checkpoint", loop.checkpoint["id"])
        memories = [texts.texts_of(held) for held in state.values()]
        handed = self.read(span, self.family, state, memories, [source])
        for key in state if handed is not state else ():
            if texts.texts_of(state[key]):
                loop.channels[key] = loop.channels[key].from_checkpoint(handed[key])


def _resumes(loop: Any) -> bool:
    """Then the state is that of unfinished work, not a memory of earlier turns."""
    resuming = loop.config["configurable"].get("__pregel_resuming")
    return bool(resuming) or loop.input is None or getattr(loop.input, "resume", None) is not None


class Interrupt(InterceptedCall):
    """The pause is an action, and the answer that resumes it is that action's outcome."""

    family = "langgraph.interrupt"

    @staticmethod
    def applies(scope: Scope, subject: Any) -> bool:
        return scope.node is not None

    def enter(self) -> None:
        assert self.scope.node
        settings = sys.modules["langgraph.config"].get_config()["configurable"]
        index = next(self.scope.node.interrupts)
        self._pause = key_of(self.session, "interrupt", settings["checkpoint_ns"], index)
        # A node runs again from its start, and so is given the answers to its earlier pauses again.
        pad = settings["__pregel_scratchpad"]
        self._repeated = index < len(pad.resume) - (pad.get_null_resume(False) is None)

    def leave(self, result: Any) -> Any:
        if self._repeated and not self.gate.cuts:
            return result
        site = self.site(self.family, "outcome")
        span = self.start(site.name)
        self.observer.lineage.link(span, [self._pause], "identity")
        _, [handed] = self.cross(span, site, [result], linked=True)
        self.observer.uttered(self.scope.turn, texts.HEARD, texts.texts_of(handed))
        span.end()
        return handed

    def fail(self, error: BaseException) -> None:
        self.record(self.start("interrupt"), names.REQUEST, self.call.get("value"))
        self.observer.lineage.keep(self.spans, [self._pause])
        super().fail(error)


def install(observer: Observer) -> None:
    def watch_graphs(module: ModuleType) -> None:
        watch_methods(observer, Graph, module.Pregel, "stream", "astream")
        retry = _pregel_module("retry")
        watch_function(observer, NodeRun, retry.run_with_retry)
        watch_function(observer, NodeRun, retry.arun_with_retry)
        watch_function(observer, Interrupt, sys.modules["langgraph.types"].interrupt)
        watch_methods(observer, History, _pregel_module("loop").PregelLoop, "_first")

    observer.patches.when_imported("langgraph.pregel", watch_graphs)


def _pregel_module(name: str) -> Any:
    """LangGraph 0.6 gave these an underscore."""
    return sys.modules.get(f"langgraph.pregel._{name}") or sys.modules[f"langgraph.pregel.{name}"]
