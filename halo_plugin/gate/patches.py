"""Patch other libraries once the agent imports them, in a way that can be undone."""

import contextlib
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
