"""Find the code that a declared site names, check the site against it, and put the gate there."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import wrapt

from halo_plugin.gate.calls import call_through, signature_of
from halo_plugin.gate.patches import Wrapper, intercept
from halo_plugin.language.sites import Site, SiteError
from halo_plugin.language.suggest import suggest


def attach(site: Site, module: ModuleType) -> Callable[[], None]:
    """Attach `site` in its imported module. Returns a function that undoes this. Raises SiteError."""
    try:
        owner, name = find_member(module, site.at)
    except LookupError as error:
        raise SiteError(("at",), str(error)) from None
    dotted = site.at.replace(":", ".")
    member = getattr(owner, name)
    function = _unwrapped(member)
    if not callable(function):
        raise SiteError(("at",), f"{dotted} is a {type(member).__name__}, not a function.")
    signature = signature_of(function)
    check_parameters(site, signature, dotted)
    receives = _receiver_test(owner, name, member) if isinstance(function, FunctionType) else None

    def wrapper(original: Callable[..., Any], _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if receives and not (args and receives(args[0])):
            return original(*args, **kwargs)
        return call_through(site, signature, original, args, kwargs)

    if isinstance(function, FunctionType):
        return intercept(function, wrapper)
    return _rebind(owner, name, wrapper, dotted)


def find_member(module: ModuleType, reference: str) -> tuple[Any, str]:
    """The owner and last name of `module:a.b`. Raises LookupError with the nearest right name."""
    walked, _, path = reference.partition(":")
    owner: Any = None
    member: Any = module
    for name in path.split("."):
        if not hasattr(member, name):
            raise LookupError(f'{walked} has no "{name}". {suggest(name, _members(member))}')
        owner, member, walked = member, getattr(member, name), f"{walked}.{name}"
    return owner, name


def check_parameters(site: Site, signature: inspect.Signature, function_name: str) -> None:
    """Raise SiteError if the site names a parameter that the function does not have."""
    parameters = signature.parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    used: list[tuple[tuple[str, ...], Any]] = [(("value",), path) for path in site.values]
    used += [(("when", condition.subject), condition.path) for condition in site.when if condition.path]
    for keys, path in used:
        if path.root == "args" and path.steps and (name := path.steps[0]) not in parameters:
            raise SiteError(keys, f'{function_name} has no parameter "{name}". {suggest(name, parameters)}')


def _members(owner: Any) -> list[str]:
    """The owner's names, with its own functions and classes before those that it imported."""
    names = [name for name in dir(owner) if not name.startswith("__")]
    home = getattr(owner, "__name__", None) if isinstance(owner, ModuleType) else None
    held = {name: inspect.getattr_static(owner, name, None) for name in names}
    own = [name for name in names if home and getattr(held[name], "__module__", None) == home]
    return own + [name for name in names if not isinstance(held[name], ModuleType)]


def _unwrapped(member: Any) -> Any:
    """The function beneath any decorators: the one whose parameters the user sees in the source."""
    if isinstance(member, type):
        return _unwrapped(inspect.getattr_static(member, "__init__"))
    # In turn: functools.wraps, methods, properties, partials and LangChain's tools.
    for name in ("__func__", "__wrapped__", "fget", "func", "coroutine"):
        inner = getattr(member, name, None)
        if callable(inner) and (name.startswith("__") or not isinstance(member, FunctionType)):
            return _unwrapped(inner)
    call = inspect.getattr_static(type(member), "__call__", None)
    return _unwrapped(call) if isinstance(call, FunctionType) else member


def _receiver_test(owner: Any, name: str, member: Any) -> Callable[[Any], bool] | None:
    """A test of a method's `self` or `cls`, since its code also serves other classes and instances."""
    if inspect.ismethod(member):
        bound = member.__self__
        if isinstance(bound, type):
            return lambda receiver: isinstance(receiver, type) and issubclass(receiver, bound)
        return lambda receiver: receiver is bound
    if isinstance(owner, type) and not isinstance(inspect.getattr_static(owner, name, None), staticmethod):
        return lambda receiver: isinstance(receiver, owner)
    return None


def _rebind(owner: Any, name: str, wrapper: Wrapper, dotted: str) -> Callable[[], None]:
    """Wrap native code under this one name, since its code cannot be swapped."""
    native = getattr(owner, name)
    try:
        setattr(owner, name, wrapt.FunctionWrapper(native, wrapper))
    except (TypeError, AttributeError):
        raise SiteError(("at",), f"{dotted} is native code. Name a Python function beside it.") from None
    return functools.partial(setattr, owner, name, native)
