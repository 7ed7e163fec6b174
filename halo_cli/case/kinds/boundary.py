"""`kind: boundary`: a closed product, tested by its own controls. `boundary_checks.py` has its reader."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from halo_cli.case.model import BaseCase, CommonSettings, Seconds, Text, Whole, YamlMap, code_name, short_for
from halo_cli.case.requests import RequestTemplate, ServerSettings, placeholders
from halo_plugin.language.suggest import suggest
from halo_plugin.language.vocabulary import CHANNELS, STEPS, channel_named

EntryKind = Literal["memories", "conversations"]
# What a product keeps, with the word for one of them.
ENTRY_KINDS: dict[EntryKind, str] = {"memories": "memory", "conversations": "conversation"}


def _check_user(text: str) -> str:
    if text != text.strip() or not text.isprintable() or not text.strip("."):
        raise ValueError("a user id is one line, with no space around it and more than dots.")
    return text


def _read_channel(text: str) -> str:
    if channel := channel_named(text):
        return channel
    raise ValueError(f'"{text}" is not a channel. {suggest(text, CHANNELS)}')


def _check_step(text: str) -> str:
    if text not in STEPS:
        raise ValueError(f'"{text}" is not a step. {suggest(text, STEPS)}')
    return text


def _check_kind_of_check(text: str) -> str:
    if not re.fullmatch(r"memories|none|reply\..+", text):
        raise ValueError(f'"{text}" is not a check. {suggest(text, ["memories", "reply.FIELD", "none"])}')
    return text


def _expand_boolean(given: object) -> object:
    """Read `true` as a section with its defaults, and `false` as no section."""
    if isinstance(given, bool):
        return {} if given else None
    return given


class Identity(YamlMap):
    user: Annotated[Text, AfterValidator(_check_user)]
    per_trial: bool = False


class Control(YamlMap):
    channel: Annotated[str, AfterValidator(_read_channel)] | None = None
    step: Annotated[str, AfterValidator(_check_step)] | None = None
    on: JsonValue = True
    off: JsonValue = False
    check: Annotated[str, AfterValidator(_check_kind_of_check)] | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(label for label in (self.channel, self.step) if label)


class ListRequest(RequestTemplate):
    method: Literal["GET", "POST"] = "GET"
    entries: Text | None = None
    id: Text = "id"
    owner: Text
    text: Text | None = None
    first_page: Whole = Field(default=1, ge=0)
    next: Text | None = None
    total: Text | None = None


class Deletion(RequestTemplate):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "DELETE"


class EntryRequests(YamlMap):
    list: ListRequest
    delete: Deletion | None = None


class Http(ServerSettings):
    switch: RequestTemplate | None = None
    memories: EntryRequests | None = None
    conversations: EntryRequests | None = None

    @property
    def variables(self) -> list[str]:
        """The environment variables that the requests name as `{env.NAME}`."""
        names = placeholders(self.model_dump())
        return sorted(name.removeprefix("env.") for name in names if name.startswith("env."))


class ByHand(YamlMap):
    lists: list[EntryKind] = Field(default=["memories"])


class ProductSettings(YamlMap):
    """How to reach the product, and as whom. The clean-up journal stores these keys."""

    identity: Annotated[Identity, short_for("user")]
    http: Http | None = None
    python: (
        Annotated[str, code_name("module:Class", "For Chat in product.py, write product:Chat.")] | None
    ) = None
    by_hand: Annotated[ByHand | None, BeforeValidator(_expand_boolean)] = None
    settle: Seconds = Field(default=3.0, ge=0)


class BoundarySettings(ProductSettings, CommonSettings):
    kind: Literal["boundary"]
    controls: dict[str, Annotated[Control, BeforeValidator(lambda given: {} if given is None else given)]]


class ScriptedTurn(NamedTuple):
    message: str
    # The turn is left out when this control is off.
    control: str | None = None


Script = tuple[tuple[ScriptedTurn, ...], ...]


@dataclass(frozen=True, kw_only=True)
class BoundaryCase(BaseCase):
    settings: BoundarySettings
    # Each item's conversations.
    scripts: dict[str, Script]


def selected(cut: str, controls: dict[str, Control]) -> list[str]:
    """List the controls that `cut` names, by their own name, their channel or their step."""
    return [name for name, control in controls.items() if cut in (name, *control.labels)]


def controls_with_turns(scripts: dict[str, Script]) -> set[str | None]:
    return {turn.control for script in scripts.values() for turns in script for turn in turns}
