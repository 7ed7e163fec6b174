"""Carry the session and the turn into threads and tasks. The agent's context variables stay as they are."""

import contextvars
import sys
import threading
from collections.abc import Callable
from types import CoroutineType, FrameType, MethodType, ModuleType
from typing import Any

from halo_plugin.spans.claims import (
    current_claim,
    current_setting,
    own_claim,
    running_generator_claim,
    set_claim,
)
from halo_plugin.spans.scope import context, with_context
from halo_plugin.tracking.observer import Observer


def install(observer: Observer) -> None:
    patches = observer.patches
    patches.wrap(threading.Thread, "start", _start)
    patches.wrap_when_imported("concurrent.futures.thread:ThreadPoolExecutor", _submit, "submit")
    patches.wrap_when_imported("asyncio:BaseEventLoop", _create_task, "create_task")
    patches.wrap_when_imported("uvloop:Loop", _create_task, "create_task")
    # Libraries import this function by name, perhaps before HALO starts.
    real_copy = contextvars.copy_context
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and vars(module).get("copy_context") is real_copy:
            patches.wrap(module, "copy_context", _copy_context)


def _start(start: Callable[..., Any], thread: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if thread.ident is None and "run" not in vars(thread):
        scope, claim = context()
        claim = claim.for_worker(is_daemon=thread.daemon, is_inherited=True)
        real_run = with_context(thread.run, (scope, claim))

        def run() -> Any:
            # If this attribute stayed, it would keep the thread's object in a reference cycle.
            vars(thread).pop("run", None)
            return real_run()

        thread.run = run
    return start(*args, **kwargs)


def _submit(submit: Callable[..., Any], pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not args or type(pool).__name__ == "InterpreterPoolExecutor":  # That one pickles its tasks.
        return submit(*args, **kwargs)
    scope, claim = context()
    claim = own_claim() if _is_queue_get(args[0]) else claim.for_worker(is_lasting=True)
    return submit(with_context(args[0], (scope, claim)), *args[1:], **kwargs)


def _create_task(create: Callable[..., Any], loop: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A task copies the context in which it is made."""
    # The first task of a loop only carries on the work of its thread.
    carries_on = not loop.is_running() or (args and _is_queue_get(args[0]))
    claim = own_claim() if carries_on else current_claim().for_worker(is_inherited=_agent_starts_task())
    outside = current_setting.get()
    set_claim(claim)
    try:
        return create(*args, **kwargs)
    finally:
        current_setting.set(outside)


def _agent_starts_task() -> bool:
    """False for a task that a framework or `asyncio.gather` makes, which does one job for its caller."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name.endswith(("create_task", "ensure_future")):
        frame = frame.f_back
    if frame is None or str(frame.f_globals.get("__name__")).startswith("asyncio."):
        return False
    return not any(folder in frame.f_code.co_filename for folder in ("site-packages", "dist-packages"))


def _copy_context(copy: Callable[..., Any], _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A generator's session is in no context variable, so a copy has to be given it."""
    copied = copy(*args, **kwargs)
    if running_generator_claim():
        copied.run(set_claim, current_claim())
    return copied


def _is_queue_get(job: Any) -> bool:
    """Whether it only fetches an item for its caller, as in `wait_for(queue.get(), 5)`."""
    is_named = isinstance(job, MethodType | CoroutineType)
    return is_named and getattr(job, "__qualname__", "").endswith("Queue.get")
