"""`kind: command`: the agent is a program in any language. `command_checks.py` has its reader."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from halo_cli.base.records import Item
from halo_cli.case.model import Seconds, Settings, Text, Words, YamlMap, in_case, one_or_several
from halo_cli.case.requests import ServerSettings
from halo_cli.case.scripts import CONVERSATIONS, conversations_of
from halo_cli.case.validation import described
from halo_plugin.language.conditions import parse_pattern
from halo_plugin.language.suggest import suggest
from halo_plugin.language.text import valid_text

# A message, or `{"run": NAME}` for one of the case's jobs.
MessageOrJob = str | dict[str, str]


# An item's field: for paths in the working folder, the case's file that the item's trials find there.
GIVEN_FILES = "given_files"


def _check_command(words: list[str]) -> list[str]:
    if not words or not words[0]:
        raise ValueError('name a program and its arguments, such as [node, agent.mjs, "{message}"].')
    return words


Command = Annotated[Words, AfterValidator(_check_command)]
Pattern = Annotated[Text, AfterValidator(lambda text: parse_pattern(text).pattern)]


class ReplySettings(YamlMap):
    """Which part of standard output is the reply."""

    matches: Pattern | None = None
    field: Text | None = None

    @model_validator(mode="after")
    def _has_one_way(self) -> "ReplySettings":
        if bool(self.matches) == bool(self.field):
            raise ValueError("write {matches: REGEX} or {field: PATH}.")
        return self


class FileEdit(YamlMap):
    """Changes to the user's own file: texts to replace, and settings to merge into its JSON or TOML."""

    replace: dict[Text, str] = Field(default_factory=dict)
    set: dict[str, JsonValue] = Field(default_factory=dict)


def _template_or_edit(value: object) -> object:
    """Choose here, so that a mistake is not reported once for each of the two."""
    return FileEdit.model_validate(value) if isinstance(value, dict) else value


class CommandSettings(Settings):
    kind: Literal["command"]
    command: Command
    # For the turns after a conversation's first, if they need another command.
    resume: Words = Field(default_factory=list)
    jobs: dict[str, Command] = Field(default_factory=dict)
    # The case's file that is written to each path, or how to edit the file that is there.
    files: dict[str, Annotated[Text | FileEdit, BeforeValidator(_template_or_edit)]] = Field(
        default_factory=dict
    )
    reply: ReplySettings | None = None
    http: ServerSettings | None = None
    # How long a server or a daemon still works after a conversation. With None, that is measured.
    settle: Seconds | None = Field(default=None, ge=0, exclude_if=lambda value: value is None)
    volatile: Annotated[list[Pattern], one_or_several] = Field(default_factory=list)

    @property
    def templates(self) -> dict[str, str]:
        """The entries of `files` that name a file of the case."""
        return {path: source for path, source in self.files.items() if isinstance(source, str)}

    def folder_to_run_in(self, case_folder: Path) -> Path:
        return in_case(case_folder, self.workdir or ".").resolve()


def script_of(item: Item, settings: CommandSettings) -> list[list[MessageOrJob]]:
    """Return the item's conversations. A flat item is one turn, with its `message`. Raises ValueError."""
    if CONVERSATIONS not in item.fields:
        return [[_message(item.fields["message"]) if "message" in item.fields else ""]]
    return [[_turn(turn, settings) for turn in turns] for turns in conversations_of(item)]


def given_files(item: Item) -> dict[str, str]:
    """Raises ValueError."""
    files = item.fields.get(GIVEN_FILES) or {}
    if not (isinstance(files, dict) and all(isinstance(source, str) for source in files.values())):
        raise ValueError(f'write "{GIVEN_FILES}": {{"PATH IN THE WORKDIR": "FILE OF THE CASE"}}.')
    for place in map(Path, files):
        if place.is_absolute() or ".." in place.parts or not place.name:
            raise ValueError(f'"{place}" under "{GIVEN_FILES}" is not a path inside the working folder.')
    return files


def _turn(given: object, settings: CommandSettings) -> MessageOrJob:
    if not (isinstance(given, dict) and given.keys() == {"run"}):
        return _message(given)
    job = str(given["run"])
    if job not in settings.jobs:
        raise ValueError(f'the case has no job "{job}" under `jobs:`. {suggest(job, settings.jobs)}')
    return {"run": job}


def _message(given: object) -> str:
    if not isinstance(given, str) or not given.strip():
        raise ValueError(f'a turn is a text, or {{"run": JOB}}, but one is {described(given)}.')
    if "\0" in given:
        raise ValueError("a message holds a NUL, which no command can be given. Remove it.")
    return valid_text(given)
