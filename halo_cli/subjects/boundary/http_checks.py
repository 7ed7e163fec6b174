"""Mistakes in the requests of a case's `http:` section, found before any is sent."""

import re
from collections.abc import Iterator
from typing import Any

from halo_cli.case.credentials import url_holds_secret
from halo_cli.case.document import Keys
from halo_cli.subjects.boundary.model import KINDS, BoundarySettings, Http, Listing, Request
from halo_cli.subjects.boundary.transport import url_problem
from halo_cli.subjects.boundary.placeholders import placeholders
from halo_plugin.language.secrets import is_secret_name
from halo_plugin.language.suggest import suggest

Problem = tuple[Keys, str]

FROM_ENVIRONMENT = "Put it in an environment variable, and write {env.NAME} here."
_FILLED = {"path", "query", "headers", "body", "form", "success"}
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def http_problems(settings: BoundarySettings, http: Http, in_turns: set[str | None]) -> Iterator[Problem]:
    """Each with its keys below `http`."""
    controls = [f"control.{name}" for name in settings.controls]
    yield from _url(http.url)
    yield from _templates(("headers",), http.headers, ["user"])
    yield from _headers(("headers",), http.headers)
    yield from _request(("send",), http.send, ["user", "conversation", "message", *controls])
    if http.switch:
        yield from _request(("switch",), http.switch, ["user", *controls])
    for kind in KINDS:
        if kept := http.kept(kind):
            yield from _request((kind, "list"), kept.list, ["user", "page", "offset", "cursor"])
            yield from _paging((kind, "list"), kept.list)
        if kept and kept.delete:
            yield from _request((kind, "delete"), kept.delete, ["user", "id"])
            if "id" not in _sent(http, kept.delete):
                yield (kind, "delete"), "it must hold {id}: HALO deletes one entry at a time, and never all."
    if "message" not in _sent(http, http.send):
        yield ("send",), "it never sends {message}. Put that in its `body:`, `form:` or `query:`."
    for name, request in (("send", http.send), ("switch", http.switch)):
        if request and not _names_identity(_sent(http, request), settings):
            yield (name,), "it never sends {user}, so it would not act under the test identity. Add that."
    switched = _sent(http, http.send) | (_sent(http, http.switch) if http.switch else set())
    for name in sorted(settings.controls.keys() - in_turns):
        if f"control.{name}" not in switched:
            yield ("send",), f'neither it nor `switch:` holds {{control.{name}}}, so "{name}" is never set.'


def _names_identity(sent: set[str], settings: BoundarySettings) -> bool:
    """An account's own key can stand for the one identity that all trials share."""
    return "user" in sent or (not settings.identity.per_trial and any(n.startswith("env.") for n in sent))


def _sent(http: Http, request: Request) -> set[str]:
    return placeholders([http.headers, request.model_dump(include=_FILLED - {"success"})])


def _url(url: str) -> Iterator[Problem]:
    if placeholders(url):
        yield from _templates(("url",), url, [])
    elif url_holds_secret(url):
        yield ("url",), f"the URL holds a password or key. {FROM_ENVIRONMENT}"
    elif problem := url_problem(url):
        yield ("url",), problem


def _request(keys: Keys, request: Request, known: list[str]) -> Iterator[Problem]:
    yield from _templates(keys, request.model_dump(include=_FILLED), known)
    yield from _headers((*keys, "headers"), request.headers)
    if not re.fullmatch(r"/[^?#\s]*", request.path) or not request.path.isprintable():
        yield (*keys, "path"), "a path starts with /, and has no space, ? or #. Put parameters in `query:`."
    if request.form is not None and request.body is not None:
        yield (*keys, "form"), "a request has a `body:` (JSON) or a `form:`. Remove one."


def _headers(keys: Keys, headers: dict[str, Any]) -> Iterator[Problem]:
    for name in headers:
        if not _HEADER.fullmatch(name):
            yield (*keys, name), "this cannot be the name of a header."


def _paging(keys: Keys, listing: Listing) -> Iterator[Problem]:
    if ("cursor" in placeholders(listing.model_dump(include=_FILLED))) != bool(listing.next):
        yield keys, "{cursor} and `next:`, the field that holds the next cursor, go together. Add the other."


def _templates(keys: Keys, template: Any, known: list[str]) -> Iterator[Problem]:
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
    elif (
        isinstance(template, dict)
        and list(template.values()) == [None]
        and _is_name(next(iter(template)), known)
    ):
        yield keys, f'YAML reads this as a mapping. Put quotes around it: "{{{next(iter(template))}}}".'
    elif isinstance(template, dict | list):
        for key, part in template.items() if isinstance(template, dict) else enumerate(template):
            yield from _templates((*keys, key), part, known)


def _is_name(key: str, known: list[str]) -> bool:
    return key in known or key.startswith("env.")
