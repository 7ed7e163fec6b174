"""Checks and warnings for a case whose items are recorded turns."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Item
from halo_cli.case.mistakes import Where
from halo_cli.case.model import Settings
from halo_plugin.language.span_names import RECORDING

RECORDING_FORMAT = 1
_KEYS = {"format", "session", "time", "name", "parts", "method", "libraries", "request", "history", "answers"}
_HOW_IT_RUNS = (
    "The agent's code is run again. Its files are private copies, its memory writes are dropped, "
    "and its tools are not run."
)


def origins_of(settings: Settings, items: Sequence[Item], where: Where) -> tuple[str, ...]:
    """Check each item's recording, and return the sessions that they were recorded in. Raises BadInput."""
    if not (settings.command or settings.workdir or any(RECORDING in item.fields for item in items)):
        return ()
    for item in items:
        recording = item.fields.get(RECORDING)
        stated = recording.get("format") if isinstance(recording, dict) else None
        if isinstance(stated, int) and stated > RECORDING_FORMAT:
            raise BadInput(
                f'{where("inputs")}: item "{item.id}" has a recording of format {stated}, and this HALO '
                f"reads format {RECORDING_FORMAT}. Upgrade HALO."
            )
        if not isinstance(recording, dict) or not recording.keys() >= _KEYS:
            raise BadInput(
                f'{where("inputs")}: item "{item.id}" has no whole {RECORDING}. A case with `command:`, '
                "`workdir:` or any recording needs one in every item. See: halo case init --help"
            )
    return tuple(sorted({str(item.fields[RECORDING]["session"]) for item in items}))


def notice(settings: Settings) -> list[str]:
    """Return the warnings to show before a recording is run: the guard's limits, and where its text goes."""
    judge = settings.judge.endpoint if settings.judge else None
    roles = {"backbone": settings.backbone, "embedder": settings.embedder, "judge": judge}
    hosts = []
    for role, each in roles.items():
        if each:
            host = "this machine" if each.is_local else urlsplit(each.base_url).netloc.rpartition("@")[2]
            hosts.append(f"{host} ({role}: {each.model})")
    if not hosts:
        return [_HOW_IT_RUNS]
    return [_HOW_IT_RUNS, f"The recorded text will be sent to: {'; '.join(hosts)}."]
