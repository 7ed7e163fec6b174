"""The keys of case.yaml, and the case that results from reading and checking them."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    JsonValue,
    model_validator,
)

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.base.records import Arm, Item

FORMAT = 1
# The key of a case, and the field of an item, that holds checks.
CHECKS = "checks"
DEFAULT_RUBRIC = "Prefer the reply that serves the user better."


def in_case(folder: Path, path: str | Path) -> Path:
    """Resolve a path in case.yaml, which is absolute, under `~`, or relative to the case."""
    return folder / os.path.expanduser(path)


def absolute_in_case(folder: Path, path: str | Path) -> Path:
    """As `in_case`, with no `..` left. Links are not followed."""
    return Path(os.path.abspath(in_case(folder, path)))


def short_for(key: str) -> BeforeValidator:
    """Let a bare text stand for a mapping with that one key, as in `backbone: NAME`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def code_name(form: str, example: str) -> AfterValidator:
    """Check that a text names something in a Python module, as `agent:run` does."""

    def check(text: str) -> str:
        module, _, name = text.partition(":")
        if module.endswith(".py") or not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
            raise ValueError(f'"{text}" is not {form}. {example}')
        return text

    return AfterValidator(check)


def _parse_clock(value: Any) -> datetime | None:
    """Parse an ISO date and time. Pydantic's own rule would read 2026 as a time in January 1970."""
    if value is None or isinstance(value, datetime):
        return value
    try:
        return datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f'"{value}" is not a date and time such as 2026-03-01T09:00:00.') from None


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number.")
    return value


def _check_port(entry: str) -> str:
    """To the sandbox, port 0 would mean every port."""
    server = re.fullmatch(r"[^/]+:(\d+)", entry)
    if server and not 0 < int(server[1]) < 65536:
        raise ValueError(f"{server[1]} is not a port. Give one from 1 to 65535, or * for all.")
    return entry


one_or_several = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_as_words = BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
Whole = Annotated[int, BeforeValidator(_refuse_bool)]
Seconds = Annotated[float, BeforeValidator(_refuse_bool)]
Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], one_or_several]
Words = Annotated[list[str], _as_words]


class YamlMap(BaseModel):
    """A mapping in case.yaml."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class JudgeSettings(Endpoint):
    """The judge's model, and what it is asked. Loading fills in the backbone where no model is named."""

    model: str = ""
    rubric: Text = DEFAULT_RUBRIC
    context: Texts = Field(default_factory=list)
    reference: Text | None = None

    @property
    def endpoint(self) -> Endpoint | None:
        if not self.model:
            return None
        return Endpoint(**{name: getattr(self, name) for name in Endpoint.model_fields})

    def with_default_context(self, fields: list[str]) -> Self:
        """Show the judge these fields of each item, unless the case has its own `context:`."""
        return self if "context" in self.model_fields_set else self.model_copy(update={"context": fields})


class ArmSettings(YamlMap):
    cut: Text
    name: Text | None = None
    field: Text = "output"
    rubric: Text | None = None
    needs: Texts = []
    fallback: Literal["intended"] | None = None


class Source(YamlMap):
    """The user's own checkout of the system under test. Loading makes `path` absolute."""

    path: Path = Path("upstream")
    url: Text | None = None
    commit: Text | None = None


class Tally(YamlMap):
    """Pairs won by each side. `tie` is None where the source does not give it."""

    original: int = Field(ge=0)
    cut: int = Field(ge=0)
    tie: int | None = Field(default=None, ge=0)


class Published(YamlMap):
    """What others found for the case's arms, by arm name."""

    credit: Text
    tallies: dict[str, Tally]


class RehearsedReply(YamlMap):
    """What answers in place of a model, if the prompt holds `when` and the request offers `tool`."""

    when: str = ""
    tool: Text | None = None
    reply: JsonValue = {}

    @model_validator(mode="after")
    def _check_arguments(self) -> "RehearsedReply":
        if self.tool and not isinstance(self.reply, dict):
            raise ValueError("with `tool`, `reply` must be a mapping of the tool's arguments")
        return self


class PartSettings(YamlMap):
    """Stands for many sites: each main section of a file, each file or folder, or each tool."""

    sections: Text | None = None
    each: Text | None = None
    offers: Text | None = None

    @model_validator(mode="after")
    def _has_one_kind(self) -> "PartSettings":
        if sum(map(bool, (self.sections, self.each, self.offers))) != 1:
            raise ValueError('write {sections: FILE}, {each: "GLOB"} or {offers: "GLOB"}')
        return self


class Limits(YamlMap):
    """What one trial may write, hold in memory, and return or print."""

    disk: ByteSize = Field(default=ByteSize(4 * 10**9), ge=1000)
    memory: ByteSize = Field(default=ByteSize(8 * 10**9), ge=1000)
    output: ByteSize = Field(default=ByteSize(10 * 10**6), ge=1000)


class CommonSettings(YamlMap):
    """The keys that every kind of case has."""

    format: Whole = Field(default=FORMAT, ge=1, le=FORMAT)
    # Python cases and replays need not state their kind, so their manifests leave it out.
    kind: str = Field(default="python", exclude=True)
    inputs: Text
    samples: Whole = Field(default=3, ge=1)
    seed: Whole = 0
    judge: Annotated[JudgeSettings | None, short_for("model")] = None
    checks: dict[str, JsonValue] = Field(default={}, exclude_if=lambda value: not value)
    arms: Annotated[list[Annotated[ArmSettings, short_for("cut")]], one_or_several] = []
    band: float = Field(default=0.2, gt=0, lt=1)
    # Items that share this field are one unit of evidence.
    group: Text | None = None
    published: Published | None = None
    # These stay out of the manifest, so that a run can resume with other values.
    limits: Limits = Field(default=Limits(), exclude=True)
    expect: dict[str, Texts] = Field(default={}, exclude=True)

    def changed(self, **values: object) -> Self:
        """Return a copy with the values that are not None: `settings.changed(seed=flags.seed)`."""
        return self.model_copy(update={key: value for key, value in values.items() if value is not None})


class Settings(CommonSettings):
    """The keys of a case that has sites and a backbone. Each kind narrows them, in `kinds/`."""

    # False where HALO only sends requests again.
    runs_code: ClassVar[bool] = True

    entry: str = ""
    backbone: Annotated[Endpoint | None, short_for("model")] = None
    embedder: Annotated[Endpoint | None, short_for("model")] = None
    sites: dict[str, dict[str, JsonValue]] = {}
    parts: list[PartSettings] = Field(default=[], exclude_if=lambda parts: not parts)
    # The parts that `halo trim` leaves in, by name or pattern. No trial depends on it.
    keep: Texts = Field(default=[], exclude=True)
    source: Annotated[Source | None, short_for("path")] = None
    clock: Annotated[datetime | None, BeforeValidator(_parse_clock)] = None
    timeout: Seconds = Field(default=300.0, gt=0)
    env: dict[str, str] = {}
    isolation: Literal["fork", "spawn"] | None = None
    state: Texts = []
    allow: Annotated[list[Annotated[Text, AfterValidator(_check_port)]], one_or_several] = []
    hide: Texts = []
    # The servers, files and variables that the agent reaches for and does not need. No trial depends on it.
    without: Texts = Field(default=[], exclude=True)
    # The manifest has the protection that was really used, in place of this.
    sandbox: Literal["auto", "required", "off"] = Field(default="auto", exclude=True)
    builtin: bool | None = None
    # No real trial uses it, so it stays out of the manifest.
    rehearsal: list[RehearsedReply] = Field(default=[], exclude=True)
    # For items that are recorded turns: how the agent is started, and in which folder.
    command: Words = []
    workdir: Text | None = None


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """What the command line changes in a case."""

    cuts: tuple[str, ...] = ()
    items: int | None = None
    samples: int | None = None
    seed: int | None = None
    backbone: str | None = None
    backbone_url: str | None = None
    judge: str | None = None
    judge_url: str | None = None
    source: Path | None = None
    sandbox: str | None = None


@dataclass(frozen=True, kw_only=True)
class BaseCase:
    """What the plan, the judge and the run folder need of any case."""

    name: str
    folder: Path
    settings: CommonSettings
    items: tuple[Item, ...]
    # The cut arms, without `original` and `control`.
    arms: tuple[Arm, ...]
    # The selector that each `span:ID` of the arms stands for, once that is resolved.
    spans: dict[str, str] = field(default_factory=dict)
    # If the items are recorded turns, the sessions that they come from.
    origins: tuple[str, ...] = ()
    placebo_in_code: bool = False
    # The kinds of check that its items have, such as "run".
    check_kinds: frozenset[str] = frozenset()
    # Each function that a `python` check names, and the `file:line` that does.
    check_functions: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    # Those of the warnings that are shown before a run only. They may name a host, so no summary keeps them.
    notices: tuple[str, ...] = ()
    # `where("sites", "notes", "at")` is "cases/mine/case.yaml:14", or the nearest line above it.
    where: Callable[..., str] = field(compare=False, repr=False)

    @property
    def kind(self) -> str:
        """The name of the case's kind. Python code whose items are recorded turns is a replay."""
        return "replay" if self.origins and self.settings.kind == "python" else self.settings.kind

    @property
    def has_checks(self) -> bool:
        return bool(self.check_kinds)

    @property
    def has_judge(self) -> bool:
        """Whether a model judges. In a case with checks, none does unless it is asked for."""
        return bool(self.settings.judge and self.settings.judge.model)

    @property
    def has_placebo(self) -> bool:
        """Whether a site is known to have `withhold: other`."""
        declared = getattr(self.settings, "sites", {}).values()
        return self.placebo_in_code or any(spec.get("withhold") == "other" for spec in declared)


@dataclass(frozen=True, kw_only=True)
class Case(BaseCase):
    settings: Settings
    # The channel or step of each site that the case's own Python files mark.
    in_code_sites: dict[str, str] = field(default_factory=dict)
    # Every channel and step that they mark, even where a site has several or its name is computed.
    in_code_labels: frozenset[str] = frozenset()
    # Whether neither the case nor `--cut` names the arms, so that each part gets one.
    has_default_arms: bool = False

    def path_of(self, entry: str) -> Path:
        """The absolute path that an entry of case.yaml names."""
        return absolute_in_case(self.folder, entry)
