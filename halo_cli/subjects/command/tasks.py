"""Read the user's tasks for `halo case init --inputs`: any file of inputs, an evals.json or a tasks.yaml."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from halo_cli.base.records import Item
from halo_cli.case.checks import refuse_bad_syntax
from halo_cli.case.items import read_items
from halo_cli.case.kinds.command import GIVEN_FILES
from halo_cli.case.mistakes import Mistakes
from halo_cli.case.model import DEFAULT_RUBRIC
from halo_cli.case.scripts import CONVERSATIONS
from halo_cli.case.validation import described
from halo_plugin.language.suggest import suggest

_MESSAGE_FIELDS = ("message", "prompt", "task", "question", "input")
# What a good result is, in the words of an evals.json or of HALO's own scripts.
_EXPECTED_FIELDS = ("expected_output", "expectations", "expected")
_KNOWN_FIELDS = (*_MESSAGE_FIELDS, *_EXPECTED_FIELDS, CONVERSATIONS, "assertions", "files", "check", "checks")
_RUBRIC = "Prefer the reply that meets more of what is expected. If both meet the same, it is a tie."


@dataclass
class Tasks:
    # The rows of the case's inputs.jsonl.
    rows: list[dict[str, Any]] = field(default_factory=list)
    # For each file that the case needs a copy of, the user's own.
    files: dict[str, Path] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def judge(self) -> dict[str, Any] | None:
        """Return the case's `judge:`, or None if checks decide every task."""
        expected = [name for name in _EXPECTED_FIELDS if name in self.rows[0]]
        if expected:
            said = [name for name in ("message", CONVERSATIONS) if all(name in row for row in self.rows)]
            return {"rubric": _RUBRIC, "context": [*said, *expected]}
        return None if all(row.get("checks") for row in self.rows) else {"rubric": DEFAULT_RUBRIC}


def read_tasks(path: Path, *, needs_message: bool) -> Tasks:
    """Raises BadInput, with the line of each mistake."""
    mistakes = Mistakes()
    tasks = Tasks(warnings=mistakes.warnings)
    for where, item in read_items(path, _KNOWN_FIELDS, mistakes):
        try:
            row = _as_row(item, needs_message)
            _add_files(row, path, tasks)
            tasks.rows.append(row)
        except ValueError as error:
            mistakes.add(where, f'task "{item.id}": {error}')
    mistakes.raise_any()
    # The judge is shown the same fields of every item.
    for name in _EXPECTED_FIELDS:
        is_used = any(row.get(name) for row in tasks.rows)
        for row in tasks.rows:
            value = row.pop(name, None)
            if is_used:
                row[name] = value or ""
    return tasks


def _as_row(item: Item, needs_message: bool) -> dict[str, Any]:
    row: dict[str, Any] = {"id": item.id}
    for name, value in item.fields.items():
        known = name.strip().lower()
        row[known if known in _KNOWN_FIELDS and needs_message else name] = value
    if needs_message and CONVERSATIONS not in row:
        said = next((name for name in _MESSAGE_FIELDS if name in row), None)
        if said is None:
            raise ValueError(f'it has no "prompt" or "message". {suggest("prompt", item.fields)}')
        if not (isinstance(row[said], str) and row[said].strip()):
            raise ValueError(f'"{said}" must be a text, but it is {described(row[said])}.')
        row["message"] = row.pop(said)
    if expectations := [*_as_list(row.pop("expectations", None)), *_as_list(row.pop("assertions", None))]:
        sentences = [each.get("text", each) if isinstance(each, dict) else each for each in expectations]
        row["expectations"] = "\n".join(f"- {sentence}" for sentence in sentences)
    if (line := row.pop("check", None)) not in (None, ""):
        if not isinstance(line, str):
            raise ValueError(f'"check" is a shell line, but this is {described(line)}. Put it in quotes.')
        if row.get("checks"):
            raise ValueError('it has both "check" and "checks". Keep one.')
        refuse_bad_syntax("sh", line)
        row["checks"] = {"task": {"run": ["sh", "-c", line]}}
    return row


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def _add_files(row: dict[str, Any], tasks_file: Path, tasks: Tasks) -> None:
    """Give the task's trials each of its `files`, where its prompt says that the file is."""
    given, untold = {}, []
    message = row.get("message", "")
    for name in map(str, _as_list(row.pop("files", None))):
        source = _find_file(name, tasks_file)
        place = Path(os.path.normpath(name.replace("\\", "/")))
        if place.as_posix() not in message and (
            source.name in message or ".." in place.parts or place.is_absolute()
        ):
            place = Path(source.name)
        if place.as_posix() not in message:
            untold.append(place.as_posix())
        for file in filter(Path.is_file, [source, *sorted(source.rglob("*"))]):
            in_workdir = (place / file.relative_to(source)).as_posix()
            given[in_workdir] = f"files/{len(tasks.rows) + 1}/{in_workdir}"
            tasks.files[given[in_workdir]] = file
    if given:
        row[GIVEN_FILES] = given
    if untold and message:
        row["message"] = f"{message}\n\nInput files: {', '.join(untold)}"


def _find_file(name: str, tasks_file: Path) -> Path:
    """An evals.json lies in the folder evals of a skill, and its paths start at the skill."""
    beside = tasks_file.resolve().parent
    folders = [beside.parent, beside, Path.cwd()] if beside.name == "evals" else [beside, Path.cwd()]
    for folder in folders:
        if (file := (folder / name.replace("\\", "/")).resolve()).exists():
            if not any(map(file.is_relative_to, folders)):
                raise ValueError(f"{name} lies outside {folders[0]} and the project. Copy it there first.")
            return file
    raise ValueError(f'there is no file "{name}" in {folders[0]}.')
