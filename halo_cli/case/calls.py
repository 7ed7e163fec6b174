"""The keys and items of a case with `kind: calls`, in which each item is one model request."""

from collections.abc import Sequence
from typing import Literal

from halo_cli.backbone.dialects.base import check_shape
from halo_cli.base.records import Item
from halo_cli.case.document import Document
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.model import Settings
from halo_plugin.language.span_names import RECORDING

REQUEST = "request"

_FOR_CODE = (
    *("entry", "command", "workdir", "source", "clock", "env", "isolation", "builtin", "embedder"),
    *("state", "hide", "allow"),
)


class CallsSettings(Settings):
    kind: Literal["calls"]
    entry: str = ""


def check_calls(settings: CallsSettings, document: Document, mistakes: Mistakes) -> None:
    for key in _FOR_CODE:
        if document.data.get(key) is not None:
            mistakes.add(document.where(key), f"{key}: no code runs in a case of recorded calls. Remove it.")
    for name, spec in settings.sites.items():
        part = spec.get("prompt")
        if part in (None, "remembered") or (isinstance(part, dict) and "file" in part):
            mistakes.add(
                document.where("sites", name),
                f'site "{name}": HALO has only the request. Give the site a `prompt:` that is history, '
                "a section, a tool, a text or a pattern.",
            )


def check_requests(items: list[tuple[str, Item]], mistakes: Mistakes) -> None:
    for place, item in items:
        try:
            check_shape(item.fields[REQUEST])
        except (LookupError, TypeError, ValueError, AttributeError):
            example = '"request": {"messages": [{"role": "user", "content": "Hello"}]}'
            mistakes.add(
                place, f'item "{item.id}" needs a chat request in OpenAI\'s form, such as {example}.'
            )


def sessions_of(items: Sequence[Item]) -> tuple[str, ...]:
    """Return the daily sessions that the calls were recorded in, if they were."""
    recordings = [item.fields.get(RECORDING) for item in items]
    return tuple(
        sorted({str(each["session"]) for each in recordings if isinstance(each, dict) and "session" in each})
    )
