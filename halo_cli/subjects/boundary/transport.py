"""Fill in and send the HTTP requests that a case describes."""

import contextlib
import http.cookiejar
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.subjects.boundary.model import Http, Request
from halo_cli.subjects.boundary.placeholders import as_text, fill, fill_text, hide_secrets, variable_value
from halo_cli.subjects.boundary.product import TurnFailed
from halo_plugin.language.paths import find_field

# Seconds before each further attempt at a request that is safe to repeat.
PAUSES = (0.5, 2.0)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MAX_QUOTE_LENGTH = 300


def url_problem(url: str) -> str | None:
    """Say what is wrong with a base URL, without quoting it, since it may hold a secret."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.port != 0 and httpx2.URL(url).host
    except (ValueError, httpx2.InvalidURL):
        is_valid = False
    if not is_valid or parts.query or parts.fragment or " " in url:
        return "this is not a base URL such as https://HOST/v1 or http://localhost:7777."
    return None


class Transport:
    def __init__(self, settings: Http, variables: list[str]) -> None:
        """Raises BadInput if a variable is unset or the URL is invalid."""
        if unset := [name for name in variables if not variable_value(name)]:
            raise BadInput(f"Set {', '.join(unset)} in the environment: the case's `http:` section needs it.")
        self._settings, self._variables = settings, variables
        self._secrets = {f"env.{name}": variable_value(name) for name in variables}
        self._url = fill_text(settings.url, self._secrets).rstrip("/")
        if problem := url_problem(self._url):
            raise BadInput(f"http.url, with its variables filled in: {problem}")
        url = httpx2.URL(self._url)
        self.address = str(url.copy_with(host="localhost") if url.host in _LOOPBACK else url)
        self._client = httpx2.Client(
            timeout=httpx2.Timeout(settings.timeout, connect=min(settings.timeout, 10.0)),
            trust_env=url.host not in _LOOPBACK,
            follow_redirects=False,
            # A cookie would carry one trial's identity or switches into the next.
            cookies=http.cookiejar.CookieJar(http.cookiejar.DefaultCookiePolicy(allowed_domains=())),
        )

    def close(self) -> None:
        self._client.close()

    def send_with_retries(
        self,
        name: str,
        request: Request,
        values: Mapping[str, Any],
        still_needed: Callable[[], bool] = lambda: True,
    ) -> Any:
        """Send a request that is safe to repeat. Raises Stopped if every attempt fails."""
        for pause in PAUSES:
            with contextlib.suppress(TurnFailed):
                return self.send(name, request, values)
            time.sleep(pause)
            if not still_needed():
                return None
        try:
            return self.send(name, request, values)
        except TurnFailed as error:
            raise Stopped(str(error)) from None

    def send(self, name: str, request: Request, values: Mapping[str, Any]) -> Any:
        """Return the answer as JSON data or text. Raises TurnFailed, or Stopped if no trial could work."""
        name = f"http.{name} ({request.method} {request.path})"
        values = {**values, **self._secrets}
        try:
            response = self._client.send(self._build(name, request, values))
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

    def _build(self, name: str, request: Request, values: Mapping[str, Any]) -> httpx2.Request:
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
            params=_url_fields(fill(request.query, values)),
            headers=[(key.encode(), value.encode()) for key, value in headers.items()],
            json=fill(request.body, values),
            data=None if request.form is None else _url_fields(fill(request.form, values)),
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
        return " ".join(hide_secrets(text, self._variables).split())[:_MAX_QUOTE_LENGTH]


def _count_empty_segments(path: str) -> int:
    return sum(part in ("", ".", "..") for part in path.split("/"))


def _url_fields(fields: Mapping[str, Any]) -> dict[str, list[str]]:
    """Prepare query or form fields. A list is sent by repeating its key."""
    return {
        key: [as_text(each) for each in (value if isinstance(value, list) else [value])]
        for key, value in fields.items()
    }
