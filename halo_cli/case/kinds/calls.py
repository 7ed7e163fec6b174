"""`kind: calls`: each item is one recorded model request, which HALO sends again. No code runs."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from halo_cli.backbone.dialects import OWN_API, as_http
from halo_cli.backbone.dialects.base import check_shape
from halo_cli.base.records import Item
from halo_cli.case.kinds.agent import AgentReader
from halo_cli.case.kinds.reader import Rows
from halo_cli.case.model import Settings
from halo_cli.case.units import recording_of

REQUEST = "request"

_FOR_CODE = (
    *("entry", "command", "workdir", "source", "clock", "env", "isolation", "builtin", "embedder"),
    *("state", "hide", "allow"),
)


class CallsSettings(Settings):
    runs_code: ClassVar[bool] = False

    kind: Literal["calls"]


class CallsReader(AgentReader[CallsSettings]):
    settings_type = CallsSettings

    def check_own_keys(self) -> None:
        self.optional_fields += ["message", REQUEST]
        for key in _FOR_CODE:
            if self.document.data.get(key) is not None:
                problem = f"{key}: no code runs in a case of recorded calls. Remove it."
                self.mistakes.add(self.where(key), problem)
        for name, spec in self.settings.sites.items():
            part = spec.get("prompt")
            if part in (None, "remembered") or (isinstance(part, dict) and "file" in part):
                self.mistakes.add(
                    self.where("sites", name),
                    f'site "{name}": HALO has only the request. Give the site a `prompt:` that is history, '
                    "a section, a tool, an offer, a text or a pattern.",
                )

    def check_items(self, rows: Rows) -> None:
        example = '"request": {"messages": [{"role": "user", "content": "Hello"}]}'
        for place, item in rows:
            try:
                check_shape(item.fields[REQUEST])
                if OWN_API in item.fields[REQUEST]:
                    as_http(item.fields[REQUEST])
            except (LookupError, TypeError, ValueError, AttributeError):
                problem = f'item "{item.id}" needs a chat request in OpenAI\'s form, such as {example}.'
                self.mistakes.add(place, problem)

    def find_origins(self, items: Sequence[Item]) -> tuple[str, ...]:
        sessions = set()
        for item in items:
            recording = recording_of(item)
            if "session" in recording:
                sessions.add(str(recording["session"]))
        return tuple(sorted(sessions))
