"""Run an intercepted call between its handler's hooks, whether it returns, is awaited or streams."""

import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import wrapt

from halo_plugin.spans.claims import claimed, current_claim, current_setting
from halo_plugin.spans.scope import Context, restore, switch

UNANSWERED: Any = object()


@dataclass(slots=True)
class FunctionCall:
    """A function with its arguments. A handler may change them when it is entered."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    instance: Any = None
    method: str = ""
    # The names of the positional parameters.
    positional: Sequence[str] = ()

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def get(self, name: str) -> Any:
        """An argument by name, however it was passed. None if it was not."""
        if name in self.positional[: len(self.args)]:
            return self.args[self.positional.index(name)]
        return self.kwargs.get(name)

    def arguments(self) -> dict[str, Any]:
        return {**dict(zip(self.positional, self.args, strict=False)), **self.kwargs}

    def replace(self, name: str, value: Any) -> None:
        if name in self.positional[: len(self.args)]:
            index = self.positional.index(name)
            self.args = (*self.args[:index], value, *self.args[index + 1 :])
        else:
            self.kwargs = {**self.kwargs, name: value}


def positional_names(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]


class CallHandler:
    """`enter` runs before the real call, and `leave` or `fail` after it. Their errors go to `fault`."""

    # If `enter` sets this, the real call is not made, and `leave` gets this as its result.
    answer: Any = UNANSWERED
    # Whether `leave` and `fail` need the elements that a stream has yielded.
    keeps_elements = False
    elements: list[Any]
    # HALO's context variables during the real call, if it changes them.
    inside: Context | None = None

    def enter(self) -> None:
        """Prepare for the real call."""

    def leave(self, result: Any) -> Any:
        """Return what the agent gets: `result` itself, unless it is cut. A stream's result is `elements`."""
        return result

    def fail(self, error: BaseException) -> None:
        """Note the error of the real call. The agent gets it unchanged."""

    def fault(self, error: Exception) -> None:
        """Report an error of HALO's own."""
        raise NotImplementedError

    def release(self) -> None:
        """Drop references once the call is over."""


# Gives the entered handler when the call really starts, or None to leave the call alone.
Start = Callable[[], CallHandler | None]


def enter(handler: CallHandler, on_enter: Callable[[Any], None] | None = None) -> CallHandler | None:
    """Enter `handler` and return it. After a fault, return None, so that the call runs unobserved."""
    try:
        handler.enter()
        if on_enter:
            on_enter(handler)
    except Exception as error:
        handler.fault(error)
        return None
    return handler


def run_call(call: FunctionCall, handler: CallHandler | None) -> Any:
    """For a function that returns its result. `handler` has been entered."""
    with _Driver(lambda: handler, suspends=False) as driver:
        result = call.function(*call.args, **call.kwargs) if driver.answer is UNANSWERED else driver.answer
    return driver.leave(result)


async def run_coroutine(function: Callable[[], Any], start: Start) -> Any:
    with _Driver(start, suspends=True) as driver:
        result = await function() if driver.answer is UNANSWERED else driver.answer
    return driver.leave(result)


@contextlib.asynccontextmanager
async def run_context(function: Callable[[], Any], start: Start) -> AsyncIterator[Any]:
    """For a function that returns an asynchronous context manager. The call lasts as long as its block."""
    outside = current_setting.get()
    with _Driver(start, suspends=True) as driver:
        # The block is the agent's own code, and may be in a generator.
        inside = current_claim()
        current_setting.set(outside)
        with claimed(inside):
            async with function() as value:
                yield value
    driver.leave(None)


def follow_stream(stream: Any, start: Start) -> Any:
    """Wrap `stream`, so that its handler starts at the first element and is left after the last."""
    is_async = hasattr(stream, "__anext__")
    proxy: Any = _AsyncStream(stream) if is_async else _Stream(stream)
    proxy._self_driver = _StreamDriver(start, suspends=is_async)
    return proxy


class _Driver:
    """The context manager around a real call. It leaves the handler at most once."""

    def __init__(self, start: Start, suspends: bool) -> None:
        self.answer: Any = UNANSWERED
        self._handler: CallHandler | None = None
        self._start: Start | None = start
        self._suspends = suspends

    def __enter__(self) -> "_Driver":
        handler = self._handler
        if self._start:
            start, self._start = self._start, None
            self._handler = handler = start()
            if handler:
                handler.elements = []
                self.answer = handler.answer
        if handler and handler.inside:
            self._outside = switch(handler.inside)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        # The garbage collector closes a coroutine in the middle of other work, whose context must stay.
        collected = self._suspends and kind is GeneratorExit
        if self._handler and self._handler.inside and not collected:
            restore(self._outside)
        if error is not None:
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        self.leave(error, failed=True)

    def leave(self, outcome: Any, failed: bool = False) -> Any:
        handler, self._handler, self._start = self._handler, None, None
        if handler is None:
            return outcome
        try:
            if failed:
                return handler.fail(outcome)
            return handler.leave(outcome)
        except Exception as error:
            handler.fault(error)
            return outcome
        finally:
            handler.release()


class _StreamDriver(_Driver):
    """It is entered for each element, so that the reader's own work is no part of the stream's span."""

    def step(self, advance: Callable[..., Any], *args: Any) -> Any:
        with self:
            return self.keep(advance(*args))

    def keep(self, element: Any) -> Any:
        if self._handler and self._handler.keeps_elements:
            self._handler.elements.append(element)
        return element

    def fail(self, error: BaseException) -> None:
        if isinstance(error, StopIteration | StopAsyncIteration):
            self.end()
        else:
            super().fail(error)

    def end(self) -> None:
        self.leave(self._handler.elements if self._handler else [])

    __del__ = end


# These are proxies, since a generator around an asynchronous one is finalised separately, which logs errors.
class _Stream(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return self._self_driver.step(next, self.__wrapped__)

    def send(self, value: Any) -> Any:
        return self._self_driver.step(self.__wrapped__.send, value)

    def throw(self, *thrown: Any) -> Any:
        return self._self_driver.step(self.__wrapped__.throw, *thrown)

    def close(self) -> None:
        try:
            self.__wrapped__.close()
        finally:
            self._self_driver.end()


class _AsyncStream(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __aiter__(self) -> Any:
        return self

    async def __anext__(self) -> Any:
        with self._self_driver:
            return self._self_driver.keep(await self.__wrapped__.__anext__())

    async def asend(self, value: Any) -> Any:
        with self._self_driver:
            return self._self_driver.keep(await self.__wrapped__.asend(value))

    async def athrow(self, *thrown: Any) -> Any:
        # The driver is not entered: it would take a thrown GeneratorExit for the garbage collector's.
        try:
            return self._self_driver.keep(await self.__wrapped__.athrow(*thrown))
        except BaseException as error:
            self._self_driver.fail(error)
            raise

    async def aclose(self) -> None:
        try:
            await self.__wrapped__.aclose()
        finally:
            self._self_driver.end()
