"""A product reached by the HTTP requests that its case describes."""

import contextlib
import http.cookiejar
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx2

from halo_cli.backbone.keys import may_send, why_not_sent
from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.hosts import is_loopback, origin_of
from halo_cli.case.kinds.boundary import ENTRY_KINDS, EntryKind, Http, ListRequest
from halo_cli.case.kinds.boundary_http import url_problem
from halo_cli.case.requests import RequestTemplate, find_or_none, placeholders
from halo_cli.subjects.boundary.product import (
    Entry,
    Product,
    ProductMessage,
    ProductReply,
    TurnFailed,
    hide_secrets,
    variable_value,
)
from halo_plugin.language.paths import find_field
from halo_plugin.language.placeholders import as_text, fill, fill_fields, fill_text
from halo_plugin.trial.limits import too_much

# Seconds before each further attempt at a request that is safe to repeat.
PAUSES = (0.5, 2.0)
_LOCALHOST = ("localhost", "127.0.0.1", "::1")
_MAX_QUOTE_LENGTH = 300
_MAX_PAGES = 10_000
_LISTING_ATTEMPTS = 3


class HttpProduct(Product):
    def __init__(self, settings: Http, variables: list[str], answer_limit: int) -> None:
        self._settings, self.variables = settings, variables
        self._answer_limit = answer_limit
        self._secrets = {f"env.{name}": variable_value(name) for name in variables}
        requests = {kind: found for kind in ENTRY_KINDS if (found := getattr(settings, kind))}
        self._listings = {kind: found.list for kind, found in requests.items()}
        self._deletions = {kind: found.delete for kind, found in requests.items() if found.delete}
        self.lists, self.deletes = frozenset(self._listings), frozenset(self._deletions)
        # The product's own id for each conversation, where it gives them out itself.
        self._conversations: dict[str, Any] = {}

    @cached_property
    def _url(self) -> str:
        """The base URL. It is read late, so that `--plan` works without the variables. Raises BadInput."""
        if unset := [name for name in self.variables if not variable_value(name)]:
            raise BadInput(f"Set {', '.join(unset)} in the environment: the case's `http:` section needs it.")
        url = fill_text(self._settings.url, self._secrets).rstrip("/")
        if problem := url_problem(url):
            raise BadInput(f"http.url, with its variables filled in: {problem}")
        # Any variable may hold a secret, unless it is the address itself.
        sent = [name for name in self.variables if origin_of(variable_value(name)) != origin_of(url)]
        if refusals := [why_not_sent(name, url) for name in sent if not may_send(name, url)]:
            raise BadInput(hide_secrets("\n".join(refusals)))
        return url

    def address(self) -> str:
        url = httpx2.URL(self._url)
        return str(url.copy_with(host="localhost") if url.host in _LOCALHOST else url)

    def open(self) -> None:
        timeout = self._settings.timeout
        self._client = httpx2.Client(
            timeout=httpx2.Timeout(timeout, connect=min(timeout, 10.0)),
            trust_env=not is_loopback(httpx2.URL(self._url).host),
            follow_redirects=False,
            # A cookie would carry one trial's identity or switches into the next.
            cookies=http.cookiejar.CookieJar(http.cookiejar.DefaultCookiePolicy(allowed_domains=())),
        )

    def close(self) -> None:
        self._client.close()

    def switch(self, user: str, controls: Mapping[str, Any]) -> None:
        if self._settings.switch:
            values = {"user": user, **_control_values(controls)}
            self._request_with_retries("switch", self._settings.switch, values)

    def send(self, message: ProductMessage) -> ProductReply:
        send = self._settings.send
        own = self._conversations.get(message.conversation) if send.conversation else message.conversation
        values = {"user": message.user, "conversation": own, "message": message.text}
        # A message is never retried, because the product may have received it.
        data = self._request("send", send, values | _control_values(message.controls))
        if send.owner and (owner := as_text(find_or_none(data, send.owner))) != message.user:
            whose = f'"{self.hidden(owner)}"' if owner else "no user"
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
        return ProductReply(as_text(text), data)

    def entries(self, kind: EntryKind, user: str) -> list[Entry]:
        # A list that changes while it is read comes out short, so one short reading proves nothing.
        for _ in range(_LISTING_ATTEMPTS):
            try:
                found, total = self._read_pages(kind, self._listings[kind], user)
            except LookupError as error:
                problem = self.hidden(str(error))
                raise Stopped(f"http.{kind}.list: the answer has {problem}") from None
            if len(found) >= total:
                return found
        raise Stopped(
            f"http.{kind}.list: the product counts {total} {kind}, and its pages held {len(found)}. "
            "Check the request's {page}, {offset} or {cursor}, and `first_page:`."
        )

    def delete(self, entry: Entry, user: str) -> None:
        # Check before a retry: the delete may have worked, and another entry may have the id by now.
        self._request_with_retries(
            f"{entry.kind}.delete",
            self._deletions[entry.kind],
            {"user": user, "id": entry.id},
            still_needed=lambda: entry in self.entries(entry.kind, user),
        )

    def _read_pages(self, kind: EntryKind, listing: ListRequest, user: str) -> tuple[list[Entry], int]:
        """Return the entries of all pages, and the product's own count of them, or 0 if it gives none."""
        is_paged = bool(placeholders(listing.model_dump()) & {"page", "offset"})
        found: dict[str | int, Entry] = {}
        offset, cursor, total = 0, None, 0
        for page in range(listing.first_page, listing.first_page + _MAX_PAGES):
            values = {"user": user, "page": page, "offset": offset, "cursor": cursor}
            data = self._request_with_retries(f"{kind}.list", listing, values)
            rows = find_field(data, listing.entries or "")
            if not isinstance(rows, list):
                raise LookupError("no list where `entries:` points. Name the field that holds it.")
            count_before, last_cursor = len(found), cursor
            found |= {entry.id: entry for entry in (_read_entry(kind, listing, row) for row in rows)}
            offset, cursor = offset + len(rows), find_or_none(data, listing.next)
            if listing.total and page == listing.first_page:
                stated = as_text(find_field(data, listing.total))
                if not stated.isdecimal():
                    raise LookupError(f'no whole number in "{listing.total}".')
                total = int(stated)
            if listing.next:
                has_more = bool(cursor) and cursor != last_cursor
            else:
                has_more = is_paged and len(found) > count_before
            if not has_more or (listing.total and len(found) >= total):
                return list(found.values()), total
        raise Stopped(f"http.{kind}.list: there is no end after {_MAX_PAGES:,} pages.")

    def _request_with_retries(
        self,
        name: str,
        request: RequestTemplate,
        values: Mapping[str, Any],
        still_needed: Callable[[], bool] = lambda: True,
    ) -> Any:
        """Send a request that is safe to repeat. Raises Stopped if every attempt fails."""
        for pause in PAUSES:
            with contextlib.suppress(TurnFailed):
                return self._request(name, request, values)
            time.sleep(pause)
            if not still_needed():
                return None
        try:
            return self._request(name, request, values)
        except TurnFailed as error:
            raise Stopped(str(error)) from None

    def _request(self, name: str, request: RequestTemplate, values: Mapping[str, Any]) -> Any:
        """Return the answer as JSON data or text. Raises TurnFailed, or Stopped if no trial could work."""
        name = f"http.{name} ({request.method} {request.path})"
        values = {**values, **self._secrets}
        try:
            response = self._fetch(self._build(name, request, values))
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise Stopped(
                f"{name}: cannot reach {self._settings.url} ({self._quoted(str(error))}). "
                "Start the product, or correct http.url."
            ) from None
        except httpx2.TimeoutException:
            raise TurnFailed("timed_out", f"{name}: no answer in {self._settings.timeout:g} s.") from None
        except httpx2.HTTPError as error:
            raise TurnFailed("product_failed", f"{name}: {self._quoted(str(error))}") from None
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise TurnFailed("crashed", f"{name}: cannot be sent: {self._quoted(str(error))}") from None
        self._check_status(name, response)
        try:
            data = response.json()
        except (ValueError, RecursionError):
            data = response.text
        for path, wanted in fill(request.success, values).items():
            try:
                problem = None if as_text(find_field(data, path)) == as_text(wanted) else f'another "{path}".'
            except LookupError as error:
                problem = self._quoted(str(error))
            if problem:
                answer = self._quoted(response.text)
                raise TurnFailed(
                    "product_failed", f"{name}: no success, as the answer has {problem} {answer}"
                )
        return data

    def _fetch(self, request: httpx2.Request) -> httpx2.Response:
        """Send the request, and stop reading an answer as soon as it is past the limit."""
        body = bytearray()
        with contextlib.closing(self._client.send(request, stream=True)) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > self._answer_limit:
                    raise TurnFailed("product_failed", too_much("returned", self._answer_limit))
        headers = {"content-type": response.headers.get("content-type", "")}
        return httpx2.Response(response.status_code, headers=headers, content=bytes(body))

    def _build(self, name: str, request: RequestTemplate, values: Mapping[str, Any]) -> httpx2.Request:
        path = fill_text(request.path, values, lambda text: quote(text, safe="", errors="replace"))
        # Such an id would turn a request for one entry into a request for all of them.
        if _count_empty_segments(path) != _count_empty_segments(request.path):
            raise Stopped(f'{name}: a value for the path is empty, "." or "..", so nothing was sent.')
        given = {key.lower(): value for key, value in (self._settings.headers | request.headers).items()}
        headers = {key: as_text(value).strip(" ") for key, value in fill(given, values).items()}
        if broken := [key for key, value in headers.items() if not value.isprintable()]:
            raise TurnFailed("crashed", f"{name}: the header {broken[0]} cannot hold a control character.")
        return self._client.build_request(
            request.method,
            self._url + path,
            params=fill_fields(request.query, values),
            headers=[(key.encode(), value.encode()) for key, value in headers.items()],
            json=fill(request.body, values),
            data=None if request.form is None else fill_fields(request.form, values),
        )

    def _check_status(self, name: str, response: httpx2.Response) -> None:
        status = response.status_code
        if 300 <= status < 400:
            raise Stopped(
                f"{name}: the product redirects ({status}). HALO follows no redirect, which could take a "
                "secret to another host. Put the final address in the case."
            )
        message = f"{name}: the product answered {status}. {self._quoted(response.text)}".rstrip()
        if status in (401, 402, 403, 404, 405, 415, 422):
            raise Stopped(message)
        if not response.is_success:
            raise TurnFailed("product_failed", message)

    def _quoted(self, text: str) -> str:
        # Hide secrets before shortening the text, or half a secret could be left.
        return " ".join(self.hidden(text).split())[:_MAX_QUOTE_LENGTH]


def _control_values(controls: Mapping[str, Any]) -> dict[str, Any]:
    return {f"control.{name}": value for name, value in controls.items()}


def _read_entry(kind: EntryKind, listing: ListRequest, row: Any) -> Entry:
    name, owner = find_field(row, listing.id), find_field(row, listing.owner)
    if type(name) not in (str, int):
        raise LookupError(f'an entry whose "{listing.id}" is neither a text nor a whole number.')
    return Entry(kind, name, as_text(owner) or None, as_text(find_or_none(row, listing.text)))


def _count_empty_segments(path: str) -> int:
    return sum(part in ("", ".", "..") for part in path.split("/"))
