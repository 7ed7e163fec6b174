"""Find mistakes in the requests of a case's `http:` section, before any is sent."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import httpx2

from halo_cli.backbone.endpoint import is_http_url
from halo_cli.case.credentials import url_holds_secret
from halo_cli.case.document import Keys
from halo_cli.case.kinds.boundary import ENTRY_KINDS, BoundarySettings, Http
from halo_cli.case.requests import NO_MESSAGE, RequestTemplate, placeholders
from halo_plugin.language.secrets import is_secret_name
from halo_plugin.language.suggest import suggest

# The keys that lead to a mistake, and what it is.
Problem = tuple[Keys, str]

FROM_ENVIRONMENT = "Put it in an environment variable, and write {env.NAME} here."
_CURSOR_PROBLEM = "{cursor} and `next:`, the field that holds the next cursor, go together. Add the other."
_TEMPLATE_KEYS = {"path", "query", "headers", "body", "form", "success"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def http_problems(
    settings: BoundarySettings, http: Http, controls_with_turns: set[str | None]
) -> Iterator[Problem]:
    """Yield each mistake, with the path of keys that leads to it from `http`."""
    controls = [f"control.{name}" for name in settings.controls]
    yield from _url_problems(http.url)
    yield from _template_problems(("headers",), http.headers, ["user"])
    yield from _header_problems(("headers",), http.headers)
    yield from _request_problems(("send",), http.send, ["user", "conversation", "message", *controls])
    if http.switch:
        yield from _request_problems(("switch",), http.switch, ["user", *controls])
    for kind in ENTRY_KINDS:
        if requests := getattr(http, kind):
            yield from _request_problems((kind, "list"), requests.list, ["user", "page", "offset", "cursor"])
            uses_cursor = "cursor" in placeholders(requests.list.model_dump(include=_TEMPLATE_KEYS))
            if uses_cursor != bool(requests.list.next):
                yield (kind, "list"), _CURSOR_PROBLEM
        if requests and requests.delete:
            yield from _request_problems((kind, "delete"), requests.delete, ["user", "id"])
            if "id" not in _placeholders_sent(http, requests.delete):
                yield (kind, "delete"), "it must hold {id}: HALO deletes one entry at a time, and never all."
    if "message" not in _placeholders_sent(http, http.send):
        yield ("send",), NO_MESSAGE
    for name, request in (("send", http.send), ("switch", http.switch)):
        if request and not _names_identity(_placeholders_sent(http, request), settings):
            yield (name,), "it never sends {user}, so it would not act under the test identity. Add that."
    switched = _placeholders_sent(http, http.send) | (
        _placeholders_sent(http, http.switch) if http.switch else set()
    )
    for name in sorted(settings.controls.keys() - controls_with_turns):
        if f"control.{name}" not in switched:
            yield ("send",), f'neither it nor `switch:` holds {{control.{name}}}, so "{name}" is never set.'


def _names_identity(sent: set[str], settings: BoundarySettings) -> bool:
    """Say whether a request names the test identity. An account's key can stand for a shared identity."""
    return "user" in sent or (not settings.identity.per_trial and any(n.startswith("env.") for n in sent))


def _placeholders_sent(http: Http, request: RequestTemplate) -> set[str]:
    return placeholders([http.headers, request.model_dump(include=_TEMPLATE_KEYS - {"success"})])


def _url_problems(url: str) -> Iterator[Problem]:
    if placeholders(url):
        yield from _template_problems(("url",), url, [])
    elif url_holds_secret(url):
        yield ("url",), f"the URL holds a password or key. {FROM_ENVIRONMENT}"
    elif problem := url_problem(url):
        yield ("url",), problem


def _request_problems(keys: Keys, request: RequestTemplate, known: list[str]) -> Iterator[Problem]:
    yield from _template_problems(keys, request.model_dump(include=_TEMPLATE_KEYS), known)
    yield from _header_problems((*keys, "headers"), request.headers)
    if not re.fullmatch(r"/[^?#\s]*", request.path) or not request.path.isprintable():
        yield (*keys, "path"), "a path starts with /, and has no space, ? or #. Put parameters in `query:`."
    if request.form is not None and request.body is not None:
        yield (*keys, "form"), "a request has a `body:` (JSON) or a `form:`. Remove one."


def _header_problems(keys: Keys, headers: dict[str, Any]) -> Iterator[Problem]:
    for name in headers:
        if not _HEADER_NAME.fullmatch(name):
            yield (*keys, name), "this cannot be the name of a header."


def _template_problems(keys: Keys, template: Any, known: list[str]) -> Iterator[Problem]:
    if isinstance(template, str):
        names = placeholders(template)
        if not names and is_secret_name(str(keys[-1])):
            yield (
                keys,
                f"this looks like a secret, and would be copied into the run folder. {FROM_ENVIRONMENT}",
            )
        for name in sorted(names):
            if name not in known and not re.fullmatch(r"env\.\w+", name):
                yield keys, f"{{{name}}} has no value here. {suggest(name, [*known, 'env.NAME'])}"
    elif unquoted := _unquoted_placeholder(template, known):
        yield keys, f'YAML reads this as a mapping. Put quotes around it: "{{{unquoted}}}".'
    elif isinstance(template, dict | list):
        for key, part in template.items() if isinstance(template, dict) else enumerate(template):
            yield from _template_problems((*keys, key), part, known)


def _unquoted_placeholder(template: Any, known: list[str]) -> str | None:
    """Recognise `{user}` written without quotes, which YAML reads as `{"user": None}`."""
    if not isinstance(template, dict) or list(template.values()) != [None]:
        return None
    [name] = template
    return name if name in known or name.startswith("env.") else None


def url_problem(url: str) -> str | None:
    """Say what is wrong with a base URL, without quoting it, since it may hold a secret."""
    with contextlib.suppress(httpx2.InvalidURL, UnicodeError):
        if is_http_url(url) and httpx2.URL(url).host and not re.search(r"[?#].", url):
            return None
    return "this is not a base URL such as https://HOST/v1 or http://localhost:7777."
