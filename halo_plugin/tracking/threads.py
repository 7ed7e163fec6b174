"""Carry the session and the turn into threads. The agent's own context variables are left as they are."""

import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from halo_plugin.gate.patches import Patches
from halo_plugin.tracking.scope import Scope, carrying, context


def install(patches: Patches) -> None:
    def patch_pool(module: ModuleType) -> None:
        patches.wrap(module.ThreadPoolExecutor, "submit", _submit)

    patches.wrap(threading.Thread, "start", _start)
    patches.when_imported("concurrent.futures.thread", patch_pool)


def _start(start: Callable[..., Any], thread: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if context() != (Scope(), None, None) and thread.ident is None and "run" not in vars(thread):
        run = carrying(thread.run)
        # Left in place, it would keep the thread's object in a cycle with itself.
        thread.run = lambda: (vars(thread).pop("run", None), run())[1]
    return start(*args, **kwargs)


def _submit(submit: Callable[..., Any], pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not args or type(pool).__name__ == "InterpreterPoolExecutor":  # That one pickles its tasks.
        return submit(*args, **kwargs)
    # Even an empty context is carried: the pool's thread has that of the task which started it.
    return submit(carrying(args[0]), *args[1:], **kwargs)
