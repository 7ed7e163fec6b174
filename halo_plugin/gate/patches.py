"""Patch functions and classes once the agent imports them, in a way that can be undone."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import wrapt

from halo_plugin.gate.gate import warn

# It takes wrapt's (wrapped, instance, args, kwargs). With `intercept`, the instance is None.
Wrapper = Callable[..., Any]


class Patches:
    def __init__(self) -> None:
        self.active = True
        self._undo: list[Callable[[], None]] = []

    def when_imported(self, place: str, patch: Callable[[Any], None]) -> None:
        """Call `patch` with a module, such as "queue", or with one of its classes, such as "queue:Queue"."""
        name, _, member = place.partition(":")

        def hook(module: ModuleType) -> None:
            with self.warning_if_unfit(name):
                if self.active:
                    patch(getattr(module, member) if member else module)

        wrapt.register_post_import_hook(hook, name)

    @contextlib.contextmanager
    def warning_if_unfit(self, library: str) -> Iterator[None]:
        """A patch that does not fit the library must not break the agent."""
        try:
            yield
        except Exception as error:
            warn(f"this version of {library} cannot be fully observed ({type(error).__name__}: {error}).")

    def wrap(self, owner: Any, name: str, wrapper: Wrapper) -> None:
        self.replace(owner, name, wrapt.FunctionWrapper(inspect.getattr_static(owner, name), wrapper))

    def wrap_when_imported(self, place: str, wrapper: Wrapper, *methods: str) -> None:
        for method in methods:
            self.when_imported(place, functools.partial(self.wrap, name=method, wrapper=wrapper))

    def replace(self, owner: Any, name: str, new: Any) -> None:
        inherited = name not in vars(owner)
        old = vars(owner).get(name)

        def restore() -> None:
            if vars(owner).get(name) is not new:
                return  # Another tool has wrapped it since. The patch stays, and does nothing.
            if inherited:
                delattr(owner, name)
            else:
                setattr(owner, name, old)

        setattr(owner, name, new)
        self.on_undo(restore)

    def on_undo(self, undo: Callable[[], None]) -> None:
        self._undo.append(undo)

    def undo(self) -> None:
        self.active = False
        while self._undo:
            with contextlib.suppress(Exception):
                self._undo.pop()()


# A string constant in the relay's source. The compiled code gets the hook in its place.
_MARK = "the hook"
_ASYNC_STREAM = """
        _halo_stream = {call}
        _halo_step = _halo_stream.asend(None)
        while True:
            try: _halo_element = await _halo_step
            except StopAsyncIteration: return
            try: _halo_step = _halo_stream.asend((yield _halo_element))
            except BaseException as _halo_thrown: _halo_step = _halo_stream.athrow(_halo_thrown)"""


@dataclass(frozen=True, eq=False)
class _Hook:
    wrapper: Wrapper
    original: FunctionType


def intercept(function: FunctionType, wrapper: Wrapper) -> Callable[[], None]:
    """Send every call of `function` to `wrapper`. Returns a function that undoes this.

    Rebinding a name would miss `from x import y`, and a graph that took its nodes at import. So the
    function object stays, and its code is swapped for a relay with the same parameters.
    """
    code = function.__code__
    original = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    for name in ("__kwdefaults__", "__annotations__", "__qualname__", "__module__", "__doc__"):
        setattr(original, name, getattr(function, name))
    function.__code__ = _relay(code, _Hook(wrapper, original))
    # Frameworks that read a node's source or globals follow this.
    vars(function)["__wrapped__"] = original

    def undo() -> None:
        function.__code__ = code
        vars(function).pop("__wrapped__", None)

    return undo


def _relay(code: CodeType, hook: _Hook) -> CodeType:
    """Compile code of the same kind and parameters as `code`, which only calls `hook`."""
    parameters, arguments = _parameters(code)
    call = f"{_MARK!r}.wrapper({_MARK!r}.original, None, {arguments})"
    if code.co_flags & inspect.CO_ASYNC_GENERATOR:
        keyword, body = "async def", _ASYNC_STREAM.format(call=call)
    elif code.co_flags & inspect.CO_COROUTINE:
        keyword, body = "async def", f"return await {call}"
    elif code.co_flags & inspect.CO_GENERATOR:
        keyword, body = "def", f"return (yield from {call})"
    else:
        keyword, body = "def", f"return {call}"
    # A function accepts only code with as many free variables as it has cells.
    free = ", ".join(code.co_freevars)
    declared = f"nonlocal {free}; " if free else ""
    if body.startswith("\n"):
        declared = f"\n        {declared}"
    source = f"def outer({free}):\n    {keyword} relay({parameters}): {declared}{body}"
    relay = _first_code(_first_code(compile(source, code.co_filename, "exec")))
    named: dict[str, Any] = {"co_qualname": code.co_qualname} if hasattr(code, "co_qualname") else {}
    return relay.replace(
        co_consts=tuple(hook if constant == _MARK else constant for constant in relay.co_consts),
        co_name=code.co_name,
        co_firstlineno=code.co_firstlineno,
        **named,
    )


def _first_code(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def _parameters(code: CodeType) -> tuple[str, str]:
    """The source of the code's parameter list, and of their values as `args, kwargs`."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    star = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
    rest = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    declared = [*positional, *star, *keywords, *rest]
    if keywords and not star:
        declared.insert(len(positional), "*")
    if code.co_posonlyargcount:
        declared.insert(code.co_posonlyargcount, "/")
    args = "".join(f"{name}, " for name in (*positional, *star))
    kwargs = ", ".join([*(f"{name!r}: {name}" for name in keywords), *rest])
    return ", ".join(declared), f"({args}), {{{kwargs}}}"
