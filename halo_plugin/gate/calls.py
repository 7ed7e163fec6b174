"""Pass the arguments or the result of a call through a declared site."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from halo_plugin.gate.carrying import carry_back
from halo_plugin.gate.driver import CallHandler, enter, follow_stream, run_call, run_coroutine
from halo_plugin.gate.gate import Crossing, Gate, active_gate
from halo_plugin.language.paths import Missing
from halo_plugin.language.sites import Site


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """The function's signature. Native code may have none, and then counts as taking anything."""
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
    gate = active_gate()
    if gate is None:
        return function(*args, **kwargs)
    call = _SiteCall(gate, site, signature, function, args, kwargs)
    return run_call(call.run, lambda: enter(call))


@dataclass
class _SiteCall(CallHandler):
    _gate: Gate
    _site: Site
    _signature: inspect.Signature
    _function: Callable[..., Any]
    _args: tuple[Any, ...]
    _kwargs: dict[str, Any]
    _cross_result: bool = False
    # Set if an argument is withheld. It copies what the function wrote there to the real argument.
    _carry: Callable[[], None] | None = None

    def run(self) -> Any:
        return self._function(*self._args, **self._kwargs)

    def enter(self) -> None:
        try:
            bound = self._signature.bind(*self._args, **self._kwargs)
        except TypeError:
            return  # The real call will raise this, in the agent's own words.
        bound.apply_defaults()
        parameters = self._signature.parameters.values()
        rest = next((each.name for each in parameters if each.kind is each.VAR_KEYWORD), "")
        arguments = {**bound.arguments.get(rest, {}), **bound.arguments}
        if not all(condition.holds(arguments) for condition in self._site.when):
            return
        if self._site.takes_result:
            self._cross_result = True
        else:
            self._cross_arguments(bound, arguments, rest)

    def leave(self, result: Any) -> Any:
        if not self._cross_result and not self._carry:
            return result
        if self._carry:
            self._carry()
        # The body of a coroutine or a generator has yet to run, so its end is followed too.
        if inspect.iscoroutine(result):
            return run_coroutine(lambda: result, lambda: self)
        is_stream = inspect.isgenerator(result) or inspect.isasyncgen(result)
        if carry := self._carry:
            return self._follow(result, lambda elements: carry()) if is_stream else result
        if not is_stream:
            return self._cross(result)[0]
        return self._cross_stream(result) if inspect.isgenerator(result) else self._cross_async_stream(result)

    def fail(self, error: BaseException) -> None:
        if self._carry:
            self._carry()

    def fault(self, error: Exception) -> None:
        self._gate.fault(self._site, error)

    def _cross_arguments(self, bound: inspect.BoundArguments, arguments: dict[str, Any], rest: str) -> None:
        """`rest` is the name of the `**kwargs` parameter, whose keys are among `arguments` too."""
        if not self._site.values[0].steps:
            arguments = {name: held for name, held in arguments.items() if name not in ("self", "cls", rest)}
        handed, is_cut = self._cross(arguments)
        if not is_cut:
            return
        if self._site.withhold.how == "skip":
            self.answer = _skipped_result(self._function)
            return
        for name, value in handed.items():
            if value is not arguments[name]:
                holder = bound.arguments if name in bound.arguments else bound.arguments[rest]
                holder[name] = value
        self._args, self._kwargs = bound.args, bound.kwargs
        self._carry = carry_back([(arguments[name], value) for name, value in handed.items()])

    def _cross(self, root: Any, crossing: Crossing | None = None) -> tuple[Any, bool]:
        """Return `root` as it should be handed on, and whether it was cut."""
        paths, parts = [], []
        with self._gate.harmless(self._site):
            for path in self._site.values:
                try:
                    parts += path.find(root)
                    paths.append(path)
                except Missing as missing:
                    self._gate.misses[self._site.name] = f"{path.text}: {missing}"
            if paths:
                crossing = crossing or self._gate.open(self._site)
                handed = iter(crossing.close(parts))
                if crossing.cut_by and self._site.withhold.how != "skip":
                    for path in paths:
                        root = path.put(root, handed)
                return root, bool(crossing.cut_by)
        return root, False

    def _cross_stream(self, stream: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """A stream is one crossing, whose value is the list of all that it yields. Uncut, it stays lazy."""
        crossing = None
        with self._gate.harmless(self._site):
            crossing = self._gate.open(self._site)
        if crossing and crossing.cut_by:
            return (yield from self._withheld_elements(list(stream), crossing))
        return (yield from self._follow(stream, lambda elements: self._cross(elements, crossing)))

    def _cross_async_stream(self, stream: AsyncGenerator[Any, Any]) -> Any:
        crossing = self._gate.open(self._site)

        async def withheld() -> AsyncGenerator[Any, Any]:
            for element in self._withheld_elements([each async for each in stream], crossing):
                yield element

        if crossing.cut_by:
            return withheld()
        return self._follow(stream, lambda elements: self._cross(elements, crossing))

    def _withheld_elements(self, elements: list[Any], crossing: Crossing) -> Iterable[Any]:
        """A replacement for a whole stream may be given as one value."""
        handed, _ = self._cross(elements, crossing)
        return handed if isinstance(handed, list) else [handed]

    def _follow(self, stream: Any, on_end: Callable[[list[Any]], object]) -> Any:
        return follow_stream(stream, lambda: _StreamEnd(self, on_end))


class _StreamEnd(CallHandler):
    """Calls `on_end` with all that a stream has yielded, however the stream ends."""

    keeps_elements = True

    def __init__(self, call: _SiteCall, on_end: Callable[[list[Any]], object]) -> None:
        self._call, self._on_end = call, on_end

    def leave(self, result: Any) -> None:
        self._on_end(self.elements)

    def fail(self, error: BaseException) -> None:
        self._on_end(self.elements)

    def fault(self, error: Exception) -> None:
        self._call.fault(error)


def _skipped_result(function: Callable[..., Any]) -> Any:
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
