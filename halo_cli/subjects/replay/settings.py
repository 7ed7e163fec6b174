"""What a case of recorded turns adds to loading a case, and to starting its workers."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.base.errors import BadInput
from halo_cli.base.records import Item
from halo_cli.case.model import Case, Settings
from halo_cli.case.surroundings import in_case
from halo_cli.subjects.replay.command import Program, find_program
from halo_plugin.language.replay_names import RECORDING, is_dropped_write
from halo_plugin.language.selectors import parse_selectors

FORMAT = 1
_KEYS = {"format", "session", "time", "name", "parts", "method", "libraries", "request", "history", "answers"}
_UNSEEN = (
    "The agent runs under a guard: files and SQLite databases are private copies, memory writes are dropped "
    "and tools are not run. The guard cannot see native database drivers (such as Postgres's), other native "
    "code, or programs that the agent starts. What the agent does through those is real."
)


def origins_of(settings: Settings, items: Sequence[Item], where: Callable[..., str]) -> tuple[str, ...]:
    """The sessions that the items were recorded in. Raises BadInput."""
    if not (settings.command or settings.workdir or any(RECORDING in item.fields for item in items)):
        return ()
    for item in items:
        recording = item.fields.get(RECORDING)
        stated = recording.get("format") if isinstance(recording, dict) else None
        if isinstance(stated, int) and stated > FORMAT:
            raise BadInput(
                f'{where("inputs")}: item "{item.id}" has a recording of format {stated}, and this HALO '
                f"reads format {FORMAT}. Upgrade HALO."
            )
        if not isinstance(recording, dict) or not recording.keys() >= _KEYS:
            raise BadInput(
                f'{where("inputs")}: item "{item.id}" has no whole {RECORDING}. A case with `command:`, '
                "`workdir:` or any recording needs one in every item. See: halo case init --help"
            )
    return tuple(sorted({str(item.fields[RECORDING]["session"]) for item in items}))


def refuse_cuts_of_writes(case: Case) -> None:
    """The original drops them too, so such an arm would show no effect whatever they do. Raises BadInput."""
    channels = [spec.get("channel") for spec in case.settings.sites.values() if spec.get("at")]
    declared = {parse_selectors(str(channel))[0].name for channel in channels if channel}

    def is_dropped(cut: str) -> bool:
        [selector] = parse_selectors(cut)
        if selector.kind == "channel":
            return selector.name.endswith("->M") and selector.name not in declared
        return is_dropped_write(selector.name)

    for arm in case.arms:
        if arm.cuts and all(map(is_dropped, arm.cuts)):
            raise BadInput(
                f"{arm.name} cuts only memory writes. A recorded turn drops those in every arm, so the cut "
                "could show nothing. Cut the read in a later turn, or write a case whose entry runs several "
                "turns: halo case init DIR"
            )


def workdir(case: Case) -> Path:
    return Path(os.path.realpath(in_case(case.folder, case.settings.workdir or ".")))


def program(case: Case) -> Program | None:
    """Raises BadInput."""
    if not workdir(case).is_dir():
        raise BadInput(f"{case.where('workdir')}: there is no folder {workdir(case)}.")
    try:
        return find_program(case.settings.command, workdir(case)) if case.settings.command else None
    except ValueError as error:
        if case.settings.entry:
            return None
        raise BadInput(f"{case.where('command')}: {error}") from None


def replay_settings(case: Case, originals: Path) -> dict[str, Any]:
    found = program(case)
    return {
        "folder": workdir(case),
        "arguments": found.arguments if found else [],
        "libraries": case.items[0].fields[RECORDING]["libraries"],
        "originals": originals,
    }


def notice(settings: Settings) -> list[str]:
    """What to know before a recording is run."""
    judge = settings.judge.endpoint if settings.judge else None
    roles = {"backbone": settings.backbone, "embedder": settings.embedder, "judge": judge}
    hosts = "; ".join(f"{_host(each)} ({role}: {each.model})" for role, each in roles.items() if each)
    return [_UNSEEN, *[f"The recorded text will be sent to: {hosts}."] * bool(hosts)]


def _host(endpoint: Endpoint) -> str:
    return "this machine" if endpoint.is_local else urlsplit(endpoint.base_url).netloc.rpartition("@")[2]
