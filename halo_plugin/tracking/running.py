"""Run a library's call under its point, whether it returns, is awaited or streams."""

import inspect
from collections.abc import Callable
from typing import Any

import wrapt

from halo_plugin.gate.gate import Gate, active_gate
from halo_plugin.gate.patching import intercept
from halo_plugin.spans.sessions import current_session
from halo_plugin.tracking.intercepted import UNANSWERED, Call, InterceptedCall, positional_names
from halo_plugin.tracking.observer import Observer
from halo_plugin.tracking.scope import current_scope, switch


def watch_methods(observer: Observer, kind: type[InterceptedCall], owner: type, *methods: str) -> None:
    for method in methods:
        function = inspect.unwrap(inspect.getattr_static(owner, method))
        wrapper = _wrapper(observer, kind, function, method, positional_names(function)[1:])
        observer.patches.wrap(owner, method, wrapper)


def watch_function(observer: Observer, kind: type[InterceptedCall], function: Any) -> None:
    """For a function that other modules import by name."""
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
    run: Callable[[Observer, Gate, type[InterceptedCall], Call], Any] = _called
    if inspect.iscoroutinefunction(function):
        run = _awaited
    elif inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        run = _streamed

    def wrapper(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        gate = active_gate()
        subject = args[0] if instance is None and args else instance
        if gate and observer.patches.active and kind.applies(current_scope.get(), subject):
            return run(observer, gate, kind, Call(wrapped, instance, method, positional, args, kwargs))
        return wrapped(*args, **kwargs)

    return wrapper


def _called(observer: Observer, gate: Gate, kind: type[InterceptedCall], call: Call) -> Any:
    point = _enter(kind(observer, gate, call))
    if point is None:
        return call.function(*call.args, **call.kwargs)
    outside = switch(point.inside)
    try:
        result = call.function(*call.args, **call.kwargs) if point.answer is UNANSWERED else point.answer
    except BaseException as error:
        _fail(point, error)
        raise
    finally:
        switch(outside)
    return _leave(point, result)


async def _awaited(observer: Observer, gate: Gate, kind: type[InterceptedCall], call: Call) -> Any:
    point = _enter(kind(observer, gate, call))
    if point is None:
        return await call.function(*call.args, **call.kwargs)
    outside = switch(point.inside)
    try:
        unanswered = point.answer is UNANSWERED
        result = await call.function(*call.args, **call.kwargs) if unanswered else point.answer
    except BaseException as error:
        _fail(point, error)
        if isinstance(error, GeneratorExit):
            outside = switch(outside)  # The collector closed this, in the midst of other work.
        raise
    finally:
        switch(outside)
    return _leave(point, result)


def _streamed(observer: Observer, gate: Gate, kind: type[InterceptedCall], call: Call) -> Any:
    made_in = current_session.get()

    def enter() -> InterceptedCall | None:
        # A web framework reads a stream after the handler that made it has left its session.
        read_in = current_session.get()
        current_session.set(made_in or read_in)
        point = kind(observer, gate, call)
        current_session.set(read_in)
        return _enter(point)

    return followed(call.function(*call.args, **call.kwargs), enter)


def followed(stream: Any, enter: Callable[[], InterceptedCall | None]) -> Any:
    """`stream`, with a point that is entered at its first step and left at its end."""
    return (_AsyncStream if hasattr(stream, "__anext__") else _Stream)(stream, enter)


def _enter(point: InterceptedCall) -> InterceptedCall | None:
    try:
        point.enter()
        if point.observer.on_enter:
            point.observer.on_enter(point)
    except Exception as error:
        _fault(point, error)
        return None
    return point


def _leave(point: InterceptedCall, result: Any) -> Any:
    try:
        return point.leave(result)
    except Exception as error:
        _fault(point, error)
        return result
    finally:
        point.release()


def _fail(point: InterceptedCall, error: BaseException) -> None:
    try:
        point.fail(error)
    except Exception as own:
        _fault(point, own)
    point.release()


def _fault(point: InterceptedCall, error: Exception) -> None:
    point.gate.fault(point.site(point.family, None), error)


class _Progress:
    """In force only during each step, so that the reader's own work is no part of the stream's span."""

    def __init__(self, enter: Callable[[], InterceptedCall | None]) -> None:
        self._enter: Callable[[], InterceptedCall | None] | None = enter
        self._point: InterceptedCall | None = None
        self.elements: list[Any] = []

    def __enter__(self) -> None:
        if self._enter:
            enter, self._enter = self._enter, None
            self._point = enter()
        self._outside = switch(self._point.inside) if self._point else None

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if self._outside and not isinstance(error, GeneratorExit):
            switch(self._outside)
        if error:
            self.end(None if isinstance(error, StopIteration | StopAsyncIteration) else error)

    def passed(self, element: Any) -> Any:
        if self._point and self._point.keeps_elements:
            self.elements.append(element)
        return element

    def end(self, error: BaseException | None = None) -> None:
        point, self._point, self._enter = self._point, None, None
        if point and error:
            _fail(point, error)
        elif point:
            _leave(point, self.elements)

    def __del__(self) -> None:
        self.end()


# Proxies, since a second generator around an asynchronous one is finalised apart from it, which logs errors.
class _Followed(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, stream: Any, enter: Callable[[], InterceptedCall | None]) -> None:
        super().__init__(stream)
        self._self_progress = _Progress(enter)


class _Stream(_Followed):
    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        with self._self_progress:
            return self._self_progress.passed(next(self.__wrapped__))

    def send(self, value: Any) -> Any:
        with self._self_progress:
            return self._self_progress.passed(self.__wrapped__.send(value))

    def close(self) -> None:
        try:
            self.__wrapped__.close()
        finally:
            self._self_progress.end()


class _AsyncStream(_Followed):
    def __aiter__(self) -> Any:
        return self

    async def __anext__(self) -> Any:
        with self._self_progress:
            return self._self_progress.passed(await self.__wrapped__.__anext__())

    async def asend(self, value: Any) -> Any:
        with self._self_progress:
            return self._self_progress.passed(await self.__wrapped__.asend(value))

    async def aclose(self) -> None:
        try:
            await self.__wrapped__.aclose()
        finally:
            self._self_progress.end()
