"""Checks and warnings for a case whose items are recorded turns."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.base.errors import BadInput
from halo_cli.base.records import Item
from halo_cli.case.credentials import url_holds_secret
from halo_cli.case.mistakes import Where
from halo_cli.case.model import BaseCase, Case, Settings
from halo_cli.case.units import recording_of
from halo_plugin.language.span_names import RECORDING

RECORDING_FORMAT = 1
_KEYS = {"format", "session", "time", "name", "parts", "method", "libraries", "request", "history", "answers"}
HOW_IT_RUNS = (
    "The agent's code is run again. Its files are private copies, its memory writes are dropped, "
    "and its tools are not run."
)


def origins_of(items: Sequence[Item], where: Where) -> tuple[str, ...]:
    """Check each item's recording, and return the sessions that they were recorded in. Raises BadInput."""
    for item in items:
        recording = recording_of(item)
        stated = recording.get("format")
        if isinstance(stated, int) and stated > RECORDING_FORMAT:
            raise BadInput(
                f'{where("inputs")}: item "{item.id}" has a recording of format {stated}, and this HALO '
                f"reads format {RECORDING_FORMAT}. Upgrade HALO."
            )
        if not recording.keys() >= _KEYS:
            raise BadInput(
                f'{where("inputs")}: item "{item.id}" has no whole {RECORDING}. A case with `command:`, '
                "`workdir:` or any recording needs one in every item: see `halo case init --help`. "
                "For a program that answers messages, add `kind: command`."
            )
    return tuple(sorted({str(item.fields[RECORDING]["session"]) for item in items}))


def with_notices(case: BaseCase) -> BaseCase:
    """If the items were recorded, warn of how the agent is run, and of where their text goes."""
    if not (isinstance(case, Case) and case.origins):
        return case
    notices = [HOW_IT_RUNS] if case.settings.runs_code else []
    notices += where_text_goes(case.settings)
    return replace(case, warnings=(*case.warnings, *notices), notices=tuple(notices))


def where_text_goes(settings: Settings) -> list[str]:
    judge = settings.judge.endpoint if settings.judge else None
    roles = {"backbone": settings.backbone, "embedder": settings.embedder, "judge": judge}
    hosts = []
    for role, endpoint in roles.items():
        if endpoint:
            host = (
                "this machine" if endpoint.is_local else urlsplit(endpoint.base_url).netloc.rpartition("@")[2]
            )
            hosts.append(f"{host} ({role}: {endpoint.model})")
    return [f"The recorded text will be sent to: {'; '.join(hosts)}."] if hosts else []


def usual_model(calls: Iterable[tuple[str | None, str | None]]) -> str | None:
    """Return the usual model of these (model, host), unless its maker would get what went elsewhere."""
    has_own_url = os.environ.get("OPENAI_BASE_URL")
    asked: Counter[str] = Counter()
    for model, host in calls:
        if model and (has_own_url or host == urlsplit(Endpoint(model=model).base_url).hostname):
            asked[model] += 1
    return asked.most_common(1)[0][0] if asked else None


def at_usual_url(model: str | None) -> dict[str, str]:
    """Return a case's `backbone:`. It names the URL, so that no later run sends the text elsewhere."""
    url = os.environ.get("OPENAI_BASE_URL")
    place = {"url": url} if url and not url_holds_secret(url) else {}
    return {"model": model, **place} if model else {}
