"""Find where a program has its model's address, from the servers that the sandbox refused it."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from halo_cli.backbone.keys import OPENAI_KEY, owner_of
from halo_cli.base.hosts import origin_of
from halo_cli.case.credentials import url_holds_secret
from halo_cli.sandbox.servers import plain_host, runs_here
from halo_cli.subjects.command.draft import Draft
from halo_cli.subjects.command.failures import servers_tried
from halo_cli.subjects.command.kept import own_folders, spelled
from halo_cli.subjects.command.probes import Probe

_URL = re.compile(r"""https?://[^\s"'`<>,;(){}\\]+""")
_API_ROUTE = re.compile(r"/v1(?:beta)?(?:/.*)?$|/chat/completions$|/api/(?:chat|generate)$")
_MODEL_ROUTE = re.compile(r"/chat/completions$|/api/(?:chat|generate)$|(?<=/v1)/(?:messages|responses)$")
_OLLAMA_PORT = 11434
_SETTINGS_FILE = re.compile(r".*\.(jsonc?|json5|ya?ml|toml|ini|cfg|conf|env)|\..*rc|config|settings")
_MOST_BYTES = 1_000_000


@dataclass(frozen=True)
class Address:
    """A URL in a file, in an environment variable, or else in the command."""

    url: str
    file: Path | None = None
    variable: str | None = None

    @property
    def place(self) -> str:
        return spelled(self.file, None) if self.file else self.variable or "the command"

    @property
    def looks_like_a_model(self) -> bool:
        parts = urlsplit(self.url)
        return bool(_API_ROUTE.search(parts.path) or owner_of(self.url) or parts.port == _OLLAMA_PORT)

    def point_at_gateway(self, draft: Draft) -> None:
        """For example, "https://llm.example/api/v1" becomes "{gateway}/v1"."""
        route = _API_ROUTE.search(urlsplit(self.url).path)
        new, settings = "{gateway}" + (route[0] if route else ""), draft.settings
        if self.file:
            path = spelled(self.file, draft.folder)
            draft.add("state", path)
            edit = settings.setdefault("files", {}).setdefault(path, {})
            edit.setdefault("replace", {})[self.url] = new
        elif self.variable:
            settings.setdefault("env", {})[self.variable] = os.environ[self.variable].replace(self.url, new)
        else:
            for words in (
                settings["command"],
                settings.get("resume", []),
                *settings.get("jobs", {}).values(),
            ):
                words[:] = [word.replace(self.url, new) for word in words]


def redirected_urls(draft: Draft) -> list[str]:
    """List the URLs in files and variables for which the draft has the gateway, also from an earlier try."""
    edits = [edit for edit in draft.settings.get("files", {}).values() if isinstance(edit, dict)]
    variables = [name for name, value in draft.settings.get("env", {}).items() if "{gateway}" in value]
    texts = [old for edit in edits for old in edit.get("replace", ())]
    return list(filter(_URL.fullmatch, [*texts, *(os.environ.get(name, "") for name in variables)]))


def endpoint_at(url: str) -> dict[str, str]:
    """Return the keys of a `backbone:` at a program's own address. One that holds a key gives none."""
    if url_holds_secret(url):
        return {}
    url = _MODEL_ROUTE.sub("", url.rstrip("/"))
    if maker := owner_of(url):
        variable = maker.variables[0]
        return {"url": maker.url} | ({} if variable == OPENAI_KEY else {"api_key_env": variable})
    return {"url": url if urlsplit(url).path else f"{url}/v1"}


def refused_addresses(draft: Draft, failed: Probe) -> list[Address]:
    """List the places that name a server which the trial could not reach, the likeliest first."""
    tried = servers_tried(failed.outcome)
    refused = [
        address for address in find_addresses(draft, failed.result.written) if _was_refused(address, tried)
    ]
    return sorted(refused, key=lambda address: not address.looks_like_a_model)


def find_addresses(draft: Draft, written: Sequence[str]) -> list[Address]:
    """List the URLs that the program may know. `written` are the files that a trial of it has written."""
    words = draft.settings["command"]
    found = [Address(url) for word in words for url in _URL.findall(word)]
    for file in dict.fromkeys(_settings_files(draft, written)):
        with contextlib.suppress(OSError, ValueError):
            lines = file.read_text(encoding="utf-8-sig").splitlines()
            in_use = [line for line in lines if not line.lstrip().startswith(("#", "//", ";"))]
            found += [Address(url, file) for line in in_use for url in _URL.findall(line)]
    for name, value in os.environ.items():
        found += [Address(value, variable=name)] if _URL.fullmatch(value) else []
    return [
        address
        for address in dict.fromkeys(found)
        if origin_of(address.url) and not url_holds_secret(address.url)
    ]


def _was_refused(address: Address, tried: Sequence[str]) -> bool:
    server = origin_of(address.url)
    assert server
    host = plain_host(server.host)
    # The sandbox does not list a port on which nothing runs, since daily use would fail there too.
    is_off = host == "localhost" and not runs_here(server.port) and address.looks_like_a_model
    return host in tried or f"{host}:{server.port}" in tried or (is_off and not address.variable)


def _settings_files(draft: Draft, written: Sequence[str]) -> Iterator[Path]:
    """Yield the files that the command names, and the settings in the program's folders and the project."""
    words = draft.settings["command"]
    named = [Path(os.path.abspath(os.path.expanduser(word.rpartition("=")[2]))) for word in words]
    folders = [*own_folders(words, written), *(path for path in named if os.path.isdir(path))]
    candidates = [*named, *(file for folder in folders for file in sorted(folder.glob("*")))]
    candidates += [file for folder in folders for file in sorted(folder.glob("*/*"))]
    candidates += [*sorted(Path.cwd().glob("*")), *sorted(Path.home().glob(".*"))]
    for file in candidates:
        is_settings = _SETTINGS_FILE.fullmatch(file.name) and os.path.isfile(file)
        is_the_cases = file.is_relative_to(draft.folder.resolve()) and file.name.startswith("case.")
        entry = draft.settings.get("files", {}).get(spelled(file, draft.folder), {})
        leads_to_gateway = isinstance(entry, str) or "set" in entry
        if is_settings and file.stat().st_size <= _MOST_BYTES and not (is_the_cases or leads_to_gateway):
            yield file
