"""A product reached by the HTTP requests that its case describes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from halo_cli.base.errors import Stopped
from halo_cli.subjects.boundary.model import KINDS, Http, Kind, Listing
from halo_cli.subjects.boundary.placeholders import as_text, find_or_none, hide_secrets, placeholders
from halo_cli.subjects.boundary.product import Entry, Message, Reply, TurnFailed
from halo_cli.subjects.boundary.transport import Transport
from halo_plugin.language.paths import find_field

_MAX_PAGES = 10_000
_LISTING_ATTEMPTS = 3


class HttpProduct:
    def __init__(self, settings: Http, variables: list[str]) -> None:
        self._settings, self._variables = settings, variables
        requests = {kind: found for kind in KINDS if (found := settings.requests_for(kind))}
        self.lists = frozenset(requests)
        self.deletes = frozenset(kind for kind in requests if requests[kind].delete)
        # The product's own id for each conversation, where it gives them out itself.
        self._conversations: dict[str, Any] = {}

    @cached_property
    def _transport(self) -> Transport:
        return Transport(self._settings, self._variables)

    def address(self) -> str:
        return self._transport.address

    def open(self) -> None:
        """Connections are made as they are needed."""

    def close(self) -> None:
        self._transport.close()

    def switch(self, user: str, controls: Mapping[str, Any]) -> None:
        if self._settings.switch:
            self._transport.send_with_retries(
                "switch", self._settings.switch, {"user": user, **_control_values(controls)}
            )

    def send(self, message: Message) -> Reply:
        send = self._settings.send
        own = self._conversations.get(message.conversation) if send.conversation else message.conversation
        values = {"user": message.user, "conversation": own, "message": message.text}
        # A message is never retried, because the product may have received it.
        data = self._transport.send("send", send, values | _control_values(message.controls))
        if send.owner and (owner := as_text(find_or_none(data, send.owner))) != message.user:
            whose = f'"{hide_secrets(owner, self._variables)}"' if owner else "no user"
            raise Stopped(
                f"http.send: the product filed a message under {whose}, and not under the test "
                f'identity "{message.user}". HALO deletes nothing there: remove it yourself. Then check '
                "how http.send passes {user}, and its `owner:`."
            )
        try:
            if send.conversation and message.first:
                self._conversations[message.conversation] = find_field(data, send.conversation)
            text = find_field(data, send.reply)
            if text is None:
                raise LookupError(f'null in "{send.reply}".')
        except LookupError as error:
            raise TurnFailed("product_failed", f"http.send: the answer has {error}") from None
        return Reply(as_text(text), data)

    def entries(self, kind: Kind, user: str) -> list[Entry]:
        requests = self._settings.requests_for(kind)
        assert requests
        # A list that changes while it is read comes out short, so one short reading proves nothing.
        for _ in range(_LISTING_ATTEMPTS):
            try:
                found, total = self._read_pages(kind, requests.list, user)
            except LookupError as error:
                raise Stopped(
                    hide_secrets(f"http.{kind}.list: the answer has {error}", self._variables)
                ) from None
            if len(found) >= total:
                return found
        raise Stopped(
            f"http.{kind}.list: the product counts {total} {kind}, and its pages held {len(found)}. "
            "Check the request's {page}, {offset} or {cursor}, and `first_page:`."
        )

    def delete(self, entry: Entry, user: str) -> None:
        requests = self._settings.requests_for(entry.kind)
        assert requests
        assert requests.delete
        # Check before a retry: the delete may have worked, and another entry may have the id by now.
        self._transport.send_with_retries(
            f"{entry.kind}.delete",
            requests.delete,
            {"user": user, "id": entry.id},
            still_needed=lambda: entry in self.entries(entry.kind, user),
        )

    def _read_pages(self, kind: Kind, listing: Listing, user: str) -> tuple[list[Entry], int]:
        """Return the entries of all pages, and the product's own count of them, or 0 if it gives none."""
        is_paged = bool(placeholders(listing.model_dump()) & {"page", "offset"})
        found: dict[str | int, Entry] = {}
        offset, cursor, total = 0, None, 0
        for page in range(listing.first_page, listing.first_page + _MAX_PAGES):
            values = {"user": user, "page": page, "offset": offset, "cursor": cursor}
            data = self._transport.send_with_retries(f"{kind}.list", listing, values)
            rows = find_field(data, listing.entries or "")
            if not isinstance(rows, list):
                raise LookupError("no list where `entries:` points. Name the field that holds it.")
            count_before, last_cursor = len(found), cursor
            found |= {entry.id: entry for entry in (_read_entry(kind, listing, row) for row in rows)}
            offset, cursor = offset + len(rows), find_or_none(data, listing.next)
            if listing.total and page == listing.first_page:
                total = _read_number(data, listing.total)
            if listing.next:
                has_more = bool(cursor) and cursor != last_cursor
            else:
                has_more = is_paged and len(found) > count_before
            if not has_more or (listing.total and len(found) >= total):
                return list(found.values()), total
        raise Stopped(f"http.{kind}.list: there is no end after {_MAX_PAGES:,} pages.")


def _control_values(controls: Mapping[str, Any]) -> dict[str, Any]:
    return {f"control.{name}": value for name, value in controls.items()}


def _read_number(data: Any, path: str) -> int:
    if not (text := as_text(find_field(data, path))).isdecimal():
        raise LookupError(f'no whole number in "{path}".')
    return int(text)


def _read_entry(kind: Kind, listing: Listing, row: Any) -> Entry:
    name, owner = find_field(row, listing.id), find_field(row, listing.owner)
    if type(name) not in (str, int):
        raise LookupError(f'an entry whose "{listing.id}" is neither a text nor a whole number.')
    return Entry(kind, name, as_text(owner) or None, as_text(find_or_none(row, listing.text)))
