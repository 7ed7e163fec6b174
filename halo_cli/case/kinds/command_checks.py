"""Find the mistakes that only a case with `kind: command` can have."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from halo_cli.base.records import Arm, Item
from halo_cli.case.document import Keys, dotted, texts_in
from halo_cli.case.items import FieldUse
from halo_cli.case.kinds.agent import AgentReader
from halo_cli.case.kinds.command import CommandSettings, given_files, script_of
from halo_cli.case.kinds.reader import Rows
from halo_cli.case.model import Case, JudgeSettings, absolute_in_case, in_case
from halo_cli.case.requests import NO_MESSAGE, placeholders
from halo_cli.case.scripts import CONVERSATIONS
from halo_cli.case.text import no_such_file
from halo_plugin.language.suggest import suggest

RUN_AS_CODE = "an item's text would be run as code. Pass it as an argument:"
_OWN_SERVER = (
    "each trial starts its own server on a free port. Write http://127.0.0.1:{port}, and pass {port} "
    "to the program in `command:`, `env:` or `files:`."
)
_FOR_PYTHON = ("entry", "clock", "isolation", "builtin")
_IN_A_TRIAL = ("gateway", "key", "case", "port")
_IN_A_TURN = ("message", "conversation")
_SHELL = re.compile(r"(ba|da|z|k|fi|c|tc|a)?sh|cmd|pwsh|powershell")
_INTERPRETER = re.compile(r"python[\d.]*|node|deno|bun|ruby|perl|php|osascript")
_TAKES_CODE = re.compile(r"-[a-z]{0,2}[ce]|--eval|-p|--print|-r|/c|-command", re.IGNORECASE)


class CommandReader(AgentReader[CommandSettings]):
    settings_type = CommandSettings

    def report_missing_state(self, where: str, entry: str) -> None:
        # A program that has never been used has made no files yet.
        self.mistakes.warn(where, f"there is no {entry}, so trials start without it.")

    def check_own_keys(self) -> None:
        self.optional_fields += [CONVERSATIONS, "message"]
        if self.broken:
            return
        self._check_keys()
        self._check_paths()
        self._check_commands()
        self._check_server()
        self._check_placeholders()

    def check_items(self, rows: Rows) -> None:
        if self.broken:
            return
        settings = self.settings
        in_command = placeholders(settings.command)
        uses_other_fields = settings.templates or any(name.startswith("item.") for name in in_command)
        needs_message = "message" in in_command or settings.http or not uses_other_fields
        for place, item in rows:
            with self.mistakes.at(place, f'item "{item.id}": '):
                if script_of(item, settings) == [[""]] and needs_message:
                    advice = suggest(CONVERSATIONS, item.fields)
                    raise ValueError(f'it has no field "{CONVERSATIONS}" or "message". {advice}')
                self._check_given_files(item)

    def make_case(self, items: tuple[Item, ...], arms: tuple[Arm, ...]) -> Case:
        """Show the judge what the user said, unless the case names another context."""
        said = [name for name in (CONVERSATIONS, "message") if all(name in item.fields for item in items)]
        judge = self.settings.judge or JudgeSettings()
        self.settings = self.settings.changed(judge=judge.with_default_context(said))
        return super().make_case(items, arms)

    def _check_keys(self) -> None:
        report = self.document.report
        for key in _FOR_PYTHON:
            if self.document.data.get(key) is not None:
                report((key,), "this is for Python code, and has no effect on a command. Remove it.")
        for name, spec in self.settings.sites.items():
            if not spec.keys() & {"prompt", "writes", "reads"}:
                advice = "Give the site `prompt:` or `writes:`, or `reads:` for a file."
                report(("sites", name), f"HALO cannot see inside a command. {advice}")

    def _check_paths(self) -> None:
        settings, folder, report = self.settings, self.folder, self.document.report
        if not (workdir := settings.folder_to_run_in(folder)).is_dir():
            report(("workdir",), f"there is no folder {workdir}.")
        private = [absolute_in_case(folder, entry) for entry in (*settings.state, *settings.hide)]
        written: dict[Keys, Any] = {("files", path): path for path in settings.files}
        written |= {("sites", name, "writes"): spec.get("writes") for name, spec in settings.sites.items()}
        for keys, path in written.items():
            if isinstance(path, str) and not any(map(absolute_in_case(folder, path).is_relative_to, private)):
                report(keys, f"trials have no copy of {path}. List it, or a folder above it, under `state:`.")
        for path, source in settings.templates.items():
            if not in_case(folder, source).is_file():
                report(("files", path), no_such_file(in_case(folder, source)))
            elif _read(in_case(folder, source)) is None:
                report(("files", path), f"{source} is not text in UTF-8.")

    def _check_commands(self) -> None:
        settings = self.settings
        commands: dict[Keys, list[str]] = {("command",): settings.command, ("resume",): settings.resume}
        commands |= {("jobs", name): words for name, words in settings.jobs.items()}
        for keys, words in commands.items():
            in_code = placeholders(list(words_run_as_code(words)))
            if any(name == "message" or name.startswith("item.") for name in in_code):
                example = """[sh, -c, 'agent "$1"', sh, "{message}"]"""
                self.document.report(keys, f"{RUN_AS_CODE} {example}")

    def _check_server(self) -> None:
        http, report = self.settings.http, self.document.report
        if not http:
            return
        url = urlsplit(http.url)
        if url.scheme != "http" or url.netloc not in ("127.0.0.1:{port}", "localhost:{port}"):
            report(("http", "url"), _OWN_SERVER)
        if "message" not in placeholders(http.send.model_dump()):
            report(("http", "send"), NO_MESSAGE)
        if http.send.owner:
            report(("http", "send", "owner"), "a trial's own server has no test identity. Remove it.")
        for key in ("resume", "reply"):
            if getattr(self.settings, key):
                report((key,), "with `http:`, the turns are requests, and `send:` describes them. Remove it.")

    def _check_placeholders(self) -> None:
        for keys, name in _placeholders_used(self.settings, self.folder):
            known = _known_placeholders(keys[0], self.settings)
            if name.startswith("item."):
                use = FieldUse(name.removeprefix("item."), self.where(*keys), dotted(keys))
                self.required_fields.append(use)
            elif name not in known:
                advice = f"{suggest(name, (*known, 'item.FIELD'))} For the text itself, write {{{{{name}}}}}."
                self.document.report(keys, f"{{{name}}} stands for nothing here. {advice}")

    def _check_given_files(self, item: Item) -> None:
        """Raises ValueError."""
        folder, state = self.folder, self.settings.state
        workdir = self.settings.folder_to_run_in(folder)
        for place, source in given_files(item).items():
            if not in_case(folder, source).is_file():
                raise ValueError(no_such_file(in_case(folder, source)))
            if not any(workdir.is_relative_to(in_case(folder, entry).resolve()) for entry in state):
                raise ValueError(
                    f"trials have no copy of {workdir} to put {place} in. List it under `state:`."
                )


def _known_placeholders(key: str | int, settings: CommandSettings) -> tuple[str, ...]:
    """Return the placeholders that have a value under a top-level key of the case."""
    if key in ("resume", "http") or (key == "command" and not settings.http):
        return (*_IN_A_TRIAL, *_IN_A_TURN)
    if key == "jobs":
        return (*_IN_A_TRIAL, "conversation")
    return _IN_A_TRIAL


def _read(file: Path) -> str | None:
    try:
        return file.read_text(encoding="utf-8")
    except (OSError, ValueError):
        return None


def words_run_as_code(words: list[str]) -> Iterator[str]:
    """Yield the program's name, and the text that a shell or an interpreter is told to run."""
    yield from words[:1]
    for place, word in enumerate(words):
        name = Path(word).name.removesuffix(".exe")
        if _SHELL.fullmatch(name) or _INTERPRETER.fullmatch(name):
            for option, following in zip(words[place + 1 :], words[place + 2 :], strict=False):
                if _TAKES_CODE.fullmatch(option):
                    yield following
                if not option.startswith("-") and option.lower() != "/c" and option != "pipefail":
                    break


def _placeholders_used(settings: CommandSettings, folder: Path) -> Iterator[tuple[Keys, str]]:
    templates = settings.model_dump(include={"command", "resume", "jobs", "http"})
    for keys, text in texts_in(templates):
        yield from ((keys, name) for name in sorted(placeholders(text)))
    # Braces are common in these, so any other name in braces stays as it is.
    lenient = {("files", path): _read(in_case(folder, source)) for path, source in settings.templates.items()}
    lenient |= {("env", name): value for name, value in settings.env.items()}
    for keys, content in lenient.items():
        yield from ((keys, name) for name in sorted(placeholders(content)) if name.startswith("item."))
