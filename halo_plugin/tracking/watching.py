"""Patch a library's functions, so that each call of them runs under an InterceptedCall."""

import inspect
from collections.abc import Callable
from typing import Any

from halo_plugin.gate.driver import CallHandler, enter, follow_stream, run_call, run_coroutine
from halo_plugin.gate.gate import active_gate
from halo_plugin.gate.patching import intercept
from halo_plugin.spans.sessions import current_session
from halo_plugin.tracking.intercepted import Call, InterceptedCall, positional_names
from halo_plugin.tracking.observer import Observer
from halo_plugin.tracking.scope import current_scope


def watch_methods(observer: Observer, kind: type[InterceptedCall], owner: type, *methods: str) -> None:
    """Handle each call of these methods of `owner` with a new `kind`."""
    for method in methods:
        function = inspect.unwrap(inspect.getattr_static(owner, method))
        wrapper = _wrapper(observer, kind, function, method, positional_names(function)[1:])
        observer.patches.wrap(owner, method, wrapper)


def watch_function(observer: Observer, kind: type[InterceptedCall], function: Any) -> None:
    """As `watch_methods`, for a function that other modules import by name."""
    function = inspect.unwrap(function)
    wrapper = _wrapper(observer, kind, function, function.__name__, positional_names(function))
    undo = intercept(function, lambda original, args, kwargs: wrapper(original, None, args, kwargs))
    observer.patches.on_undo(undo)


def _wrapper(
    observer: Observer,
    kind: type[InterceptedCall],
    function: Callable[..., Any],
    method: str,
    positional: list[str],
) -> Callable[..., Any]:
    is_coroutine = inspect.iscoroutinefunction(function)
    is_stream = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)

    def wrapper(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        gate = active_gate()
        subject = args[0] if instance is None and args else instance
        if not (gate and observer.patches.active and kind.applies(current_scope.get(), subject)):
            return wrapped(*args, **kwargs)
        call = Call(wrapped, instance, method, positional, args, kwargs)
        if not is_stream:
            run = run_coroutine if is_coroutine else run_call
            return run(call.run, lambda: enter(kind(observer, gate, call), observer.on_enter))
        created_in = current_session.get()

        def start_stream() -> CallHandler | None:
            # A web framework reads a stream after the code that created it has left its session.
            read_in = current_session.get()
            current_session.set(created_in or read_in)
            handler = kind(observer, gate, call)
            current_session.set(read_in)
            return enter(handler, observer.on_enter)

        return follow_stream(call.run(), start_stream)

    return wrapper
