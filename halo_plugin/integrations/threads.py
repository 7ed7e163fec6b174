"""Carry the session and the turn into threads. The agent's own context variables are left as they are."""

import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from halo_plugin.spans.scope import Scope, context, with_context
from halo_plugin.tracking.observer import Observer


def install(observer: Observer) -> None:
    patches = observer.patches

    def patch_pool(module: ModuleType) -> None:
        patches.wrap(module.ThreadPoolExecutor, "submit", _submit)

    patches.wrap(threading.Thread, "start", _start)
    patches.when_imported("concurrent.futures.thread", patch_pool)


def _start(start: Callable[..., Any], thread: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if context() != (Scope(), None) and thread.ident is None and "run" not in vars(thread):
        real_run = with_context(thread.run)

        def run() -> Any:
            # If this attribute stayed, it would keep the thread's object in a reference cycle.
            vars(thread).pop("run", None)
            return real_run()

        thread.run = run
    return start(*args, **kwargs)


def _submit(submit: Callable[..., Any], pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not args or type(pool).__name__ == "InterpreterPoolExecutor":  # That one pickles its tasks.
        return submit(*args, **kwargs)
    # Even an empty context is carried: the pool's thread has that of the task which started it.
    return submit(with_context(args[0]), *args[1:], **kwargs)
