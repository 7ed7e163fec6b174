"""What HALO needs from a closed product, however it is reached."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from halo_cli.base.records import Status
from halo_cli.subjects.boundary.model import Kind


class TurnFailed(Exception):
    """One trial is lost. Whatever ends the whole run is `Stopped`."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class Entry(NamedTuple):
    """A memory or a conversation. `owner` is None if the product names none."""

    kind: Kind
    id: str | int
    owner: str | None
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Message:
    user: str
    conversation: str
    first: bool
    text: str
    # The value of each control in this trial.
    controls: Mapping[str, Any]


@dataclass(frozen=True)
class Reply:
    text: str
    # All that came back, for a control's `check: reply.FIELD`.
    data: Any = field(default_factory=dict)


class Product(Protocol):
    """Making one contacts nothing. It says what the product can do, and the rest works after `open`."""

    lists: frozenset[Kind]
    deletes: frozenset[Kind]

    def address(self) -> str:
        """What tells this product from another. It may hold a secret."""

    def open(self) -> None: ...

    def close(self) -> None: ...

    def switch(self, user: str, controls: Mapping[str, Any]) -> None:
        """Before each trial."""

    def send(self, message: Message) -> Reply: ...

    def entries(self, kind: Kind, user: str) -> list[Entry]:
        """All that the product lists when asked for this user, which may include other users' entries."""

    def delete(self, entry: Entry, user: str) -> None:
        """Only a new listing shows whether it worked."""
