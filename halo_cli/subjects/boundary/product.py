"""What HALO needs from a closed product, however it is reached, and how to quote it without secrets."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from halo_cli.base.records import Status
from halo_cli.case.kinds.boundary import EntryKind
from halo_plugin.language.secrets import is_secret_variable, printed_forms

# Hiding a value such as "1" would garble every reply.
_SHORTEST_SECRET = 6


class TurnFailed(Exception):
    """A request failed, and its trial fails with it. An error that ends the whole run is `Stopped`."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class Entry(NamedTuple):
    """A memory or a conversation. `owner` is None if the product names none."""

    kind: EntryKind
    id: str | int
    owner: str | None
    text: str = ""


class ProductMessage(NamedTuple):
    user: str
    conversation: str
    first: bool
    text: str
    # The value of each control in this trial.
    controls: Mapping[str, Any]


class ProductReply(NamedTuple):
    text: str
    # All that came back, for a control's `check: reply.FIELD`.
    data: Any = None


class Product(Protocol):
    """A way to reach a product. Nothing is contacted before `open`."""

    # The kinds of entry that it can list, and those that it can delete.
    lists: frozenset[EntryKind]
    deletes: frozenset[EntryKind]
    # The environment variables that its requests name as `{env.NAME}`.
    variables: Sequence[str] = ()

    def hidden(self, text: str) -> str:
        """Return a text that came from the product, with no secret in it."""
        return hide_secrets(text, self.variables)

    def address(self) -> str:
        """Return a text that identifies this product. It may hold a secret."""

    def open(self) -> None: ...

    def close(self) -> None:
        return None

    def switch(self, user: str, controls: Mapping[str, Any]) -> None:
        """Set the controls, before each trial, if the product does not get them with each message."""
        return

    def send(self, message: ProductMessage) -> ProductReply: ...

    def entries(self, kind: EntryKind, user: str) -> list[Entry]:
        """Ask the product for this user's entries. The answer may include other users' entries."""

    def delete(self, entry: Entry, user: str) -> None:
        """Delete an entry. Only a new listing shows whether it worked."""


def variable_value(name: str) -> str:
    return os.environ.get(name, "").strip()


def hide_secrets(text: str, variables: Iterable[str] = ()) -> str:
    """Replace each secret by its placeholder, also where the secret was encoded for a URL or JSON."""
    # A Python class reads its own variables, so HALO can recognise those only by their names.
    names = {*variables, *filter(is_secret_variable, os.environ)}
    longest_first = sorted(names, key=lambda name: (-len(variable_value(name)), name))
    for name in longest_first:
        value = variable_value(name)
        if len(value) >= _SHORTEST_SECRET:
            for form in sorted(printed_forms(value), key=len, reverse=True):
                text = text.replace(form, f"{{env.{name}}}")
    return text
