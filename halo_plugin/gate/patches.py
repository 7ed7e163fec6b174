"""Changes to other libraries, made once the agent imports them, and all reversible."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

from halo_plugin.gate.gate import warn

# wrapt's form: (wrapped, instance, args, kwargs).
Wrapper = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]


class Patches:
    def __init__(self) -> None:
        self.active = True
        self._undo: list[Callable[[], None]] = []

    def when_imported(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        def hook(module: ModuleType) -> None:
            try:
                if self.active:
                    patch(module)
            except Exception as error:
                warn(f"this version of {name} cannot be fully observed ({type(error).__name__}: {error}).")

        wrapt.register_post_import_hook(hook, name)

    def wrap(self, owner: Any, name: str, wrapper: Wrapper) -> None:
        self.replace(owner, name, wrapt.FunctionWrapper(inspect.getattr_static(owner, name), wrapper))

    def replace(self, owner: Any, name: str, new: Any) -> None:
        own = vars(owner)
        restore = (
            functools.partial(setattr, owner, name, own[name])
            if name in own
            else functools.partial(delattr, owner, name)
        )
        setattr(owner, name, new)
        # Another tool may have wrapped it since. Then it stays, and does nothing.
        self.on_undo(lambda: restore() if vars(owner).get(name) is new else None)

    def on_undo(self, undo: Callable[[], None]) -> None:
        self._undo.append(undo)

    def undo(self) -> None:
        self.active = False
        while self._undo:
            with contextlib.suppress(Exception):
                self._undo.pop()()
