"""Find the recorded graph or chain in this process, and invoke it as it was invoked."""

import asyncio
import gc
import sys
from typing import Any

from halo_plugin.tracking.recording import revive


def shape(runnable: Any) -> tuple[str, list[str]]:
    """Return its name, and the names of its nodes or steps."""
    name = getattr(runnable, "name", None) or type(runnable).__name__
    if hasattr(runnable, "checkpointer"):
        return name, [node for node in runnable.nodes if not node.startswith("__")]
    return name, [step.get_name() for step in getattr(runnable, "steps", ())]


def is_runnable(value: Any) -> bool:
    """Check the type alone, since `isinstance` would make a lazy proxy load its target."""
    base = getattr(sys.modules.get("langchain_core.runnables.base"), "Runnable", None)
    return base in type.mro(type(value))


def is_recorded(runnable: Any, recording: dict[str, Any]) -> bool:
    try:
        name, parts = shape(runnable)
    except AttributeError:
        return False  # It is still being made.
    return name == recording["name"] and sorted(parts) == sorted(recording["parts"])


def find_built(recording: dict[str, Any]) -> list[Any]:
    """Find the graphs that could be the recorded one. Several compilations of one builder count once."""
    gc.collect()
    objects = gc.get_objects()
    samples = {type(value): value for value in objects}
    kinds = {kind for kind, sample in samples.items() if is_runnable(sample)}
    found = [value for value in objects if type(value) in kinds and is_recorded(value, recording)]
    # Of one builder's compilations, keep the one that has a checkpointer and a config.
    found.sort(key=lambda graph: [bool(getattr(graph, name, None)) for name in ("checkpointer", "config")])
    return list({id(getattr(graph, "builder", graph)): graph for graph in found}.values())


def invoke(runnable: Any, recording: dict[str, Any]) -> tuple[Any, Any]:
    """Invoke it as recorded, and return the input and the result. Raises NotRecorded."""
    request = revive(recording["request"])
    config = {"configurable": request["configurable"]}
    options = {} if request["context"] is None else {"context": request["context"]}
    if hasattr(runnable, "checkpointer"):
        _isolate(runnable, config, recording["history"])
    batch = recording["method"].endswith("batch")
    if not recording["method"].startswith("a"):
        method = runnable.batch if batch else runnable.invoke
        return request["input"], method(request["input"], config, **options)
    leave_running_loop()
    method = runnable.abatch if batch else runnable.ainvoke
    return request["input"], asyncio.run(method(request["input"], config, **options))


def _isolate(graph: Any, config: dict[str, Any], history: str | None) -> None:
    """Give the graph a checkpointer in memory, which holds the thread as it was before the turn."""
    from langgraph.checkpoint.memory import MemorySaver  # type: ignore[import-not-found,unused-ignore]
    from langgraph.store.memory import InMemoryStore  # type: ignore[import-not-found,unused-ignore]

    # A server may have supplied the store. Reads never reach this one.
    if graph.store is None:
        graph.store = InMemoryStore()
    if not (graph.checkpointer or history):
        return
    saver = graph.checkpointer = MemorySaver(serde=getattr(graph.checkpointer, "serde", None))
    thread = config["configurable"].setdefault("thread_id", "replay")
    if history:
        saved = revive(history)
        checkpoint = saved["checkpoint"]
        place: Any = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
        place = saver.put(place, checkpoint, saved["metadata"], checkpoint["channel_versions"])
        writes = saved["pending_writes"]
        for task in dict.fromkeys(write[0] for write in writes):
            saver.put_writes(place, [tuple(write[1:]) for write in writes if write[0] == task], task)


def leave_running_loop() -> None:
    """Abandon the agent's event loop, through asyncio's private functions, so that a new one can run.

    The turn cannot run in another thread instead, since a SQLite connection is tied to its thread.
    """
    if loop := asyncio._get_running_loop():
        if task := asyncio.current_task():
            asyncio._leave_task(loop, task)
        asyncio._set_running_loop(None)
