"""Collect mistakes and warnings, so that one run of the command shows them all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from halo_cli.base.errors import BadInput

MOST_SHOWN = 20
# Gives the `file:line` of the value at some keys of a case file.
Where = Callable[..., str]


class Mistakes:
    def __init__(self) -> None:
        self._messages: dict[str, None] = {}
        self.warnings: list[str] = []

    def __len__(self) -> int:
        return len(self._messages)

    @property
    def full(self) -> bool:
        """Whether further mistakes would go unshown, so that checking may stop."""
        return len(self) > MOST_SHOWN

    def add(self, where: str, message: str) -> None:
        self._messages[f"{where}: {message}"] = None

    def warn(self, where: str | Path, message: str) -> None:
        self.warnings.append(f"{where}: {message}")

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Record a `BadInput` as a mistake, and continue after the block."""
        try:
            yield
        except BadInput as error:
            self._messages[str(error)] = None

    @contextmanager
    def at(self, where: str, prefix: str = "") -> Iterator[None]:
        """Record a `ValueError` as a mistake at that place, and continue after the block."""
        try:
            yield
        except ValueError as error:
            self.add(where, f"{prefix}{error}")

    def raise_any(self) -> None:
        shown = list(self._messages)[:MOST_SHOWN]
        if self.full:
            shown.append("... and more.")
        if shown:
            raise BadInput("\n".join(shown))
