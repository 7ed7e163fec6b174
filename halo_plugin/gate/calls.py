"""Pass one call's arguments or result through the gate."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from typing import Any

from halo_plugin.gate.carrying import carry_back
from halo_plugin.gate.gate import Crossing, Gate, active_gate
from halo_plugin.language.paths import Missing
from halo_plugin.language.sites import Site

_RECEIVERS = ("self", "cls")


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.signature(lambda *args, **kwargs: None)


def call_through(
    site: Site,
    signature: inspect.Signature,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Call `function` as the agent asked, with `site` on its arguments or its result."""
    gate, call = active_gate(), None
    if gate:
        with gate.harmless(site):
            call = _Call.matching(gate, site, signature, args, kwargs)
    if call is None:
        return function(*args, **kwargs)
    if site.takes_result:
        return call.pass_result(function(*args, **kwargs))
    return call.pass_arguments(function, args, kwargs)


class _Call:
    def __init__(self, gate: Gate, site: Site, bound: inspect.BoundArguments) -> None:
        self._gate, self._site, self._bound = gate, site, bound
        parameters = bound.signature.parameters.values()
        self._rest = next((each.name for each in parameters if each.kind is each.VAR_KEYWORD), "")
        self._arguments = {**bound.arguments.get(self._rest, {}), **bound.arguments}

    @classmethod
    def matching(
        cls,
        gate: Gate,
        site: Site,
        signature: inspect.Signature,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> "_Call | None":
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return None  # The call itself will raise this, in the agent's own words.
        bound.apply_defaults()
        call = cls(gate, site, bound)
        return call if all(condition.holds(call._arguments) for condition in site.when) else None

    def pass_arguments(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        arguments = self._arguments
        if not self._site.values[0].steps:
            arguments = {
                name: held for name, held in arguments.items() if name not in (*_RECEIVERS, self._rest)
            }
        handed, cut = self._cross(arguments)
        if not cut:
            return function(*args, **kwargs)
        if self._site.withhold.how == "skip":
            return _nothing_like(function)
        for name, value in handed.items():
            if value is not arguments[name]:
                named = name in self._bound.arguments
                (self._bound.arguments if named else self._bound.arguments[self._rest])[name] = value
        carry = carry_back([(arguments[name], value) for name, value in handed.items()])
        try:
            result = function(*self._bound.args, **self._bound.kwargs)
        finally:
            carry()
        return _then(result, carry)

    def pass_result(self, result: Any) -> Any:
        if inspect.iscoroutine(result):
            return self._awaited(result)
        if inspect.isgenerator(result):
            return self._streamed(result)
        if inspect.isasyncgen(result):
            return self._streamed_async(result)
        return self._cross(result)[0]

    def _open(self) -> Crossing | None:
        with self._gate.harmless(self._site):
            return self._gate.open(self._site)
        return None

    def _cross(self, root: Any, crossing: Crossing | None = None) -> tuple[Any, bool]:
        """`root` as it should be handed on, and whether it was cut."""
        with self._gate.harmless(self._site):
            found = {}
            for index, path in enumerate(self._site.values):
                try:
                    found[index] = path.find(root)
                except Missing as missing:
                    self._gate.misses[self._site.name] = f"{path.text}: {missing}"
            if found:
                crossing = crossing or self._gate.open(self._site)
                handed = iter(crossing.close([part for parts in found.values() for part in parts]))
                if crossing.cut_by and self._site.withhold.how != "skip":
                    for index in found:
                        root = self._site.values[index].put(root, handed)
                return root, bool(crossing.cut_by)
        return root, False

    async def _awaited(self, result: Awaitable[Any]) -> Any:
        value = await result
        return await self._awaited(value) if inspect.iscoroutine(value) else self.pass_result(value)

    def _streamed(self, stream: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """A stream is one crossing, whose value is the list of all that it yields. Uncut, it stays lazy."""
        crossing, seen = self._open(), []
        if crossing and crossing.cut_by:
            return (yield from _elements(self._cross(list(stream), crossing)[0]))
        try:
            element = next(stream)
            while True:
                seen.append(element)
                try:
                    sent = yield element
                except BaseException as thrown:
                    element = stream.throw(thrown)
                else:
                    element = stream.send(sent)
        except StopIteration as end:
            return end.value
        finally:
            self._cross(seen, crossing)

    def _streamed_async(self, stream: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
        crossing = self._open()

        async def withheld() -> AsyncGenerator[Any, Any]:
            for element in _elements(self._cross([each async for each in stream], crossing)[0]):
                yield element

        if crossing and crossing.cut_by:
            return withheld()
        return _relayed(stream, lambda seen: self._cross(seen, crossing))


def _elements(handed: Any) -> Iterable[Any]:
    """A replacement for a whole stream may be given as one value."""
    return handed if isinstance(handed, list) else [handed]


def _then(result: Any, action: Callable[[], None]) -> Any:
    """Run `action` again once a coroutine or generator, whose body has yet to run, is done."""

    async def awaited() -> Any:
        try:
            return await result
        finally:
            action()

    def streamed() -> Generator[Any, Any, Any]:
        try:
            return (yield from result)
        finally:
            action()

    if inspect.iscoroutine(result):
        return awaited()
    if inspect.isasyncgen(result):
        return _relayed(result, lambda _: action())
    return streamed() if inspect.isgenerator(result) else result


async def _relayed(
    stream: AsyncGenerator[Any, Any], on_end: Callable[[list[Any]], object]
) -> AsyncGenerator[Any, Any]:
    """`yield from` for an async stream. `on_end` gets all that it yielded."""
    seen = []
    try:
        element = await anext(stream)
        while True:
            seen.append(element)
            try:
                sent = yield element
            except BaseException as thrown:
                element = await stream.athrow(thrown)
            else:
                element = await stream.asend(sent)
    except StopAsyncIteration:
        return
    finally:
        on_end(seen)


def _nothing_like(function: Callable[..., Any]) -> Any:
    """The result of a skipped call, in the form that its caller will await or iterate."""
    nothing: tuple[None, ...] = ()

    async def awaitable() -> None:
        return None

    async def stream() -> AsyncGenerator[None, None]:
        for element in nothing:
            yield element

    if inspect.iscoroutinefunction(function):
        return awaitable()
    if inspect.isasyncgenfunction(function):
        return stream()
    return (element for element in nothing) if inspect.isgeneratorfunction(function) else None
