"""A product reached by a class of the case's own, which runs inside HALO."""

import contextlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.case.kinds.boundary import ENTRY_KINDS, EntryKind
from halo_cli.subjects.boundary.product import Entry, Product, ProductMessage, ProductReply, TurnFailed
from halo_plugin.language.suggest import suggest

_PARAMETERS = {
    "send": ("user", "conversation", "message", "controls"),
    **{f"list_{kind}": ("user",) for kind in ENTRY_KINDS},
    **{f"delete_{one}": ("user", "id") for one in ENTRY_KINDS.values()},
}


class PythonProduct(Product):
    def __init__(self, target: str, folder: Path, where: str) -> None:
        self._target, self._folder, self._where = target, folder, f"{where}: python"
        self._class = self._load(folder)
        for name, parameters in _PARAMETERS.items():
            if name == "send" or hasattr(self._class, name):
                self._check_method(name, parameters)
        self.lists = frozenset(kind for kind in ENTRY_KINDS if hasattr(self._class, f"list_{kind}"))
        self.deletes = frozenset(
            kind for kind in self.lists if hasattr(self._class, f"delete_{ENTRY_KINDS[kind]}")
        )
        self._instance: Any = None

    def address(self) -> str:
        return f"{self._target} in {self._folder}"

    def open(self) -> None:
        with self._stop_on_error("__init__"):
            self._instance = self._class()

    def close(self) -> None:
        if hasattr(self._instance, "close"):
            with self._stop_on_error("close"):
                self._instance.close()

    def send(self, message: ProductMessage) -> ProductReply:
        try:
            data = self._instance.send(
                message.user, message.conversation, message.text, dict(message.controls)
            )
        except (Exception, SystemExit) as error:
            raise TurnFailed("crashed", self._describe(error)) from None
        text = data.get("reply") if isinstance(data, dict) else data
        if not isinstance(text, str):
            raise TurnFailed("crashed", f'{self._target}.send must return a text, or a dict with "reply".')
        return ProductReply(text, data)

    def entries(self, kind: EntryKind, user: str) -> list[Entry]:
        with self._stop_on_error(f"list_{kind}"):
            rows = list(getattr(self._instance, f"list_{kind}")(user))
        entries = []
        for row in rows:
            if not (isinstance(row, dict) and type(row.get("id")) in (str, int) and "owner" in row):
                raise Stopped(
                    f'{self._target}.list_{kind} must return dicts, each with an "id" and an "owner".'
                )
            owner = None if row["owner"] in (None, "") else str(row["owner"])
            entries.append(Entry(kind, row["id"], owner, str(row.get("text") or "")))
        return entries

    def delete(self, entry: Entry, user: str) -> None:
        name = f"delete_{ENTRY_KINDS[entry.kind]}"
        with self._stop_on_error(name):
            getattr(self._instance, name)(user, entry.id)

    def _load(self, folder: Path) -> type:
        module_name, _, name = self._target.partition(":")
        sys.path.insert(0, str(folder))
        # `halo cleanup` may have loaded another case's module of the same name.
        sys.modules.pop(module_name, None)
        try:
            module = importlib.import_module(module_name)
        except (Exception, SystemExit) as error:
            raise BadInput(f"{self._where}: cannot import {module_name}.\n{self._describe(error)}") from None
        classes = {key: value for key, value in vars(module).items() if inspect.isclass(value)}
        if name not in classes:
            raise BadInput(f'{self._where}: {module_name} has no class "{name}". {suggest(name, classes)}')
        return classes[name]

    def _check_method(self, name: str, parameters: tuple[str, ...]) -> None:
        method = getattr(self._class, name, None)
        with contextlib.suppress(TypeError):
            if method and not inspect.iscoroutinefunction(method):
                inspect.signature(method).bind("self", *parameters)
                return
        raise BadInput(f"{self._where}: {self._target} needs `def {name}(self, {', '.join(parameters)})`.")

    @contextlib.contextmanager
    def _stop_on_error(self, method: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise Stopped(f"{self._target}.{method} failed.\n{self._describe(error)}") from None

    def _describe(self, error: BaseException) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename != __file__ and "importlib" not in frame.filename]
        place = f"{own[0].filename}:{own[0].lineno}: " if own else ""
        return self.hidden(place + "".join(traceback.format_exception_only(error)).strip())
