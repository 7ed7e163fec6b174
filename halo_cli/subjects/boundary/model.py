"""What a boundary case is once it has been read and checked."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from halo_cli.case.model import BaseCase, CommonSettings, Seconds, Section, Text, Whole, short_for
from halo_plugin.language.suggest import suggest
from halo_plugin.language.vocabulary import CHANNELS, STEPS, channel_named

Kind = Literal["memories", "conversations"]
# What a product keeps, with the word for one of them.
KINDS: dict[Kind, str] = {"memories": "memory", "conversations": "conversation"}


def _user(text: str) -> str:
    if text != text.strip() or not text.isprintable() or not text.strip("."):
        raise ValueError("a user id is one line, with no space around it and more than dots.")
    return text


def _channel(text: str) -> str:
    if channel := channel_named(text):
        return channel
    raise ValueError(f'"{text}" is not a channel. {suggest(text, CHANNELS)}')


def _step(text: str) -> str:
    if text not in STEPS:
        raise ValueError(f'"{text}" is not a step. {suggest(text, STEPS)}')
    return text


def _check(text: str) -> str:
    if not re.fullmatch(r"memories|none|reply\..+", text):
        raise ValueError(f'"{text}" is not a check. {suggest(text, ["memories", "reply.FIELD", "none"])}')
    return text


def _class(text: str) -> str:
    module, _, name = text.partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in (*module.split("."), name)):
        raise ValueError(f'"{text}" is not module:Class. For Chat in product.py, write product:Chat.')
    return text


def _switched(given: object) -> object:
    return {} if given is True else None if given is False else given


class Identity(Section):
    user: Annotated[Text, AfterValidator(_user)]
    per_trial: bool = False


class Control(Section):
    channel: Annotated[str, AfterValidator(_channel)] | None = None
    step: Annotated[str, AfterValidator(_step)] | None = None
    on: JsonValue = True
    off: JsonValue = False
    check: Annotated[str, AfterValidator(_check)] | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(label for label in (self.channel, self.step) if label)


class Request(Section):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    path: Text
    query: dict[str, JsonValue] = Field(default_factory=dict)
    headers: dict[str, JsonValue] = Field(default_factory=dict)
    body: JsonValue = None
    form: dict[str, JsonValue] | None = None
    success: dict[str, JsonValue] = Field(default_factory=dict)


class Send(Request):
    """Besides a request's keys, where the answer holds these things."""

    reply: Text
    owner: Text | None = None
    conversation: Text | None = None


class Listing(Request):
    method: Literal["GET", "POST"] = "GET"
    entries: Text | None = None
    id: Text = "id"
    owner: Text
    text: Text | None = None
    first_page: Whole = Field(default=1, ge=0)
    next: Text | None = None
    total: Text | None = None


class Deletion(Request):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "DELETE"


class Kept(Section):
    list: Listing
    delete: Deletion | None = None


class Http(Section):
    url: Text
    headers: dict[str, JsonValue] = Field(default_factory=dict)
    timeout: Seconds = Field(default=120.0, gt=0)
    send: Send
    switch: Request | None = None
    memories: Kept | None = None
    conversations: Kept | None = None

    def kept(self, kind: Kind) -> Kept | None:
        return self.memories if kind == "memories" else self.conversations


class ByHand(Section):
    lists: list[Kind] = Field(default=["memories"])


class Reach(Section):
    """The keys that a clean-up needs, and that its journal therefore keeps."""

    identity: Annotated[Identity, short_for("user")]
    http: Http | None = None
    python: Annotated[str, AfterValidator(_class)] | None = None
    by_hand: Annotated[ByHand | None, BeforeValidator(_switched)] = None
    settle: Seconds = Field(default=3.0, ge=0)


class BoundarySettings(Reach, CommonSettings):
    """The keys of a case.yaml with `kind: boundary`."""

    kind: Literal["boundary"]
    controls: dict[str, Annotated[Control, BeforeValidator(lambda given: {} if given is None else given)]]


class Turn(NamedTuple):
    message: str
    # The turn is left out when this control is off.
    control: str | None = None


Script = tuple[tuple[Turn, ...], ...]


@dataclass(frozen=True, kw_only=True)
class BoundaryCase(BaseCase):
    settings: BoundarySettings
    # Each item's conversations.
    scripts: dict[str, Script]
