"""The HTTP requests that a case describes, and the placeholders in them."""

from typing import Any, Literal

from pydantic import Field, JsonValue

from halo_cli.case.document import texts_in
from halo_cli.case.model import Seconds, Text, YamlMap
from halo_plugin.language.paths import find_field
from halo_plugin.language.placeholders import PLACEHOLDER

NO_MESSAGE = "it never sends {message}. Put that in its `body:`, `form:` or `query:`."


class RequestTemplate(YamlMap):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    path: Text
    query: dict[str, JsonValue] = Field(default_factory=dict)
    headers: dict[str, JsonValue] = Field(default_factory=dict)
    body: JsonValue = None
    form: dict[str, JsonValue] | None = None
    success: dict[str, JsonValue] = Field(default_factory=dict)


class Send(RequestTemplate):
    """The request for one turn. Its further keys are paths to fields of the answer."""

    reply: Text
    owner: Text | None = None
    conversation: Text | None = None


class ServerSettings(YamlMap):
    url: Text
    headers: dict[str, JsonValue] = Field(default_factory=dict)
    timeout: Seconds = Field(default=120.0, gt=0)
    send: Send


def placeholders(template: Any) -> set[str]:
    return {name for _, text in texts_in(template) for _, name in PLACEHOLDER.findall(text) if name}


def find_or_none(data: Any, path: str | None) -> Any:
    try:
        return find_field(data, path) if path else None
    except LookupError:
        return None
