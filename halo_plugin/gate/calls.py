"""Pass the arguments or the result of a call through a declared site."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from halo_plugin.gate import driver
from halo_plugin.gate.carrying import WithheldArguments
from halo_plugin.gate.driver import UNANSWERED, CallHandler, FunctionCall, follow_stream, run_coroutine
from halo_plugin.gate.gate import Crossing, Gate, active_gate, shortened
from halo_plugin.language.paths import Missing
from halo_plugin.language.sites import Site
from halo_plugin.language.span_names import ERROR_TYPE, keeps_something


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """The function's signature. Native code may have none, and then counts as taking anything."""
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.signature(lambda *args, **kwargs: None)


def call_through(
    site: Site, signature: inspect.Signature, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Call `function` as the agent asked, with `site` on its arguments or its result."""
    gate = active_gate()
    if gate is None:
        return function(*args, **kwargs)
    call = FunctionCall(function, args, kwargs)
    return driver.run_call(call, driver.enter(_SiteCall(gate, site, signature, call)))


@dataclass
class _SiteCall(CallHandler):
    _gate: Gate
    _site: Site
    _signature: inspect.Signature
    _call: FunctionCall
    _cross_result: bool = False
    _withheld: WithheldArguments | None = None

    # Set once the call has returned a stream. `leave` or `fail` then runs again at the stream's end.
    _streaming: bool = False
    _crossing: Crossing | None = None
    # The crossing of a write's arguments. It stays open until it is known whether the write raises.
    _write: Crossing | None = None
    keeps_elements = True

    def enter(self) -> None:
        try:
            bound = self._signature.bind(*self._call.args, **self._call.kwargs)
        except TypeError:
            return  # The real call will raise this, in the agent's own words.
        bound.apply_defaults()
        names_by_kind = {parameter.kind: name for name, parameter in self._signature.parameters.items()}
        rest = names_by_kind.get(inspect.Parameter.VAR_KEYWORD, "")
        arguments = {**bound.arguments.get(rest, {}), **bound.arguments}
        if not all(condition.holds(arguments) for condition in self._site.when):
            return
        if self._site.takes_result:
            self._cross_result = True
        else:
            self._cross_arguments(bound, arguments, rest)

    def leave(self, result: Any) -> Any:
        self._finish()
        if self._write and self.answer is UNANSWERED and inspect.iscoroutine(result):
            return run_coroutine(lambda: result, lambda: self)
        self._end_write(None)
        if self._streaming or not (self._cross_result or self._withheld):
            return result
        # The body of a coroutine or a generator has yet to run, so its end is followed too.
        if inspect.iscoroutine(result):
            return run_coroutine(lambda: result, lambda: self)
        self._streaming = inspect.isgenerator(result) or inspect.isasyncgen(result)
        if self._withheld:
            return follow_stream(result, lambda: self) if self._streaming else result
        if not self._streaming:
            return self._cross(result)[0]
        return self._cross_stream(result) if inspect.isgenerator(result) else self._cross_async_stream(result)

    def fail(self, error: BaseException) -> None:
        self._end_write(error)
        self._finish()

    def _end_write(self, error: BaseException | None) -> None:
        write, self._write = self._write, None
        if write is None:
            return
        if isinstance(error, Exception):
            write.span.attributes[ERROR_TYPE] = type(error).__qualname__
            write.span.set_error(shortened(str(error)) if self._gate.keeps_text(write.session) else None)
            # No later read can come from it.
            write.span.kept_keys = ()
        write.span.end()

    def _finish(self) -> None:
        if self._withheld:
            self._withheld.carry_back()
        elif self._streaming:
            self._cross(self.elements)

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
            self.answer = _skipped_result(self._call.function)
            return
        for name, value in handed.items():
            if value is not arguments[name]:
                holder = bound.arguments if name in bound.arguments else bound.arguments[rest]
                holder[name] = value
        self._call.args, self._call.kwargs = bound.args, bound.kwargs
        self._withheld = WithheldArguments([(arguments[name], value) for name, value in handed.items()])

    def _cross(self, root: Any) -> tuple[Any, bool]:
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
                crossing = self._crossing or self._gate.open(self._site)
                if _is_write(self._site) and not self._site.takes_result:
                    handed = iter(crossing.declare(parts))
                    self._write = crossing
                else:
                    handed = iter(crossing.close(parts))
                if crossing.cut_by and self._site.withhold.how != "skip":
                    for path in paths:
                        root = path.put(root, handed)
                return root, bool(crossing.cut_by)
        return root, False

    def _cross_stream(self, stream: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """A stream is one crossing, whose value is the list of all that it yields. Uncut, it stays lazy."""
        with self._gate.harmless(self._site):
            self._crossing = self._gate.open(self._site)
        if self._crossing and self._crossing.cut_by:
            return (yield from self._withheld_elements(list(stream)))
        return (yield from follow_stream(stream, lambda: self))

    def _cross_async_stream(self, stream: AsyncGenerator[Any, Any]) -> Any:
        async def withheld() -> AsyncGenerator[Any, Any]:
            for element in self._withheld_elements([given async for given in stream]):
                yield element

        self._crossing = self._gate.open(self._site)
        return withheld() if self._crossing.cut_by else follow_stream(stream, lambda: self)

    def _withheld_elements(self, elements: list[Any]) -> Iterable[Any]:
        """A replacement for a whole stream may be given as one value."""
        handed, _ = self._cross(elements)
        return handed if isinstance(handed, list) else [handed]


def _is_write(site: Site) -> bool:
    return keeps_something(site.channel, site.step) or site.step == "record"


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
