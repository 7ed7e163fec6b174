"""A command case while `halo case init --from-command` works on it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from halo_cli.base.files import replace_file
from halo_cli.base.records import Item
from halo_cli.case.needs import JOB, MEMORY, NEEDS, words_of
from halo_cli.case.starting import as_yaml
from halo_cli.subjects.command.scripts import built_in_scripts, with_jobs

UNFINISHED = "# Unfinished. Edit it as the error said, and run the same `halo case init` again.\n"
FINISHED = "# Written by `halo case init --from-command`. The scripts in inputs.jsonl are model-written.\n"
FROM_TASKS = "# Written by `halo case init --from-command`. inputs.jsonl has a copy of your tasks.\n"
RECALLED = {"channel": "M->A", "prompt": "remembered"}
HISTORY = {"channel": "M->A", "prompt": "history"}

_RUBRIC = (
    "Prefer the last reply that fits what this user said before. If both do, or neither does, it is a tie."
)
ABOUT_JOBS = (
    ' Where the conversations end in {"run": ...}, the assistant woke up by itself, and an empty output '
    "means that it kept silent. Then prefer the output that does what the user had asked for."
)
_ORDER = (
    *("format", "kind", "command", "resume", "jobs", "reply", "workdir", "inputs", "samples"),
    *("state", "hide", "files", "env", "allow", "without", "backbone", "judge", "sites", "parts", "arms"),
)


@dataclass
class Draft:
    folder: Path
    # The keys of case.yaml.
    settings: dict[str, Any]
    # Further files of the case, by name.
    files: dict[str, str] = field(default_factory=dict)
    # The user's own items, in place of the built-in scripts.
    tasks: list[dict[str, Any]] | None = None
    # The job that speaks to the user, in which some of the scripts end.
    speaking_job: str | None = None

    @classmethod
    def new(cls, folder: Path, command: list[str], workdir: str) -> "Draft":
        settings = {
            "format": 1,
            "kind": "command",
            "command": command,
            "workdir": workdir,
            "inputs": "inputs.jsonl",
            "samples": 1,
            "judge": {"reference": "expected", "rubric": _RUBRIC},
            "sites": {"recalled": RECALLED},
        }
        return cls(folder, settings)

    def add(self, key: str, *paths: str) -> None:
        """Add entries to a list such as `state:`."""
        given = self.settings.get(key, [])
        self.settings[key] = list(dict.fromkeys([*([given] if isinstance(given, str) else given), *paths]))

    def save(self, heading: str) -> None:
        keys = dict.fromkeys([*_ORDER, *self.settings])
        settings = {key: self.settings[key] for key in keys if self.settings.get(key)}
        files = {**self.files, "inputs.jsonl": self._inputs(), "case.yaml": heading + as_yaml(settings)}
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            replace_file(self.folder / name, content)

    def items(self) -> list[Item]:
        """Return the user's tasks, or else the built-in scripts that the arms need."""
        if self.tasks:
            return [Item(row["id"], row) for row in self.tasks]
        needs = words_of([arm["needs"] for arm in self.settings.get("arms", ())] or MEMORY)
        return [self.script(row["id"]) for row in built_in_scripts().values() if row[NEEDS] in needs]

    def script(self, name: str, speaking_job: str | None = None) -> Item:
        """Return a built-in script, with the case's jobs between its conversations."""
        row = built_in_scripts()[name]
        last_job = (speaking_job or self.speaking_job) if row[NEEDS] == JOB else None
        return Item(name, with_jobs(row, list(self.settings.get("jobs", ())), last_job))

    def _inputs(self) -> str:
        return "".join(json.dumps(item.fields, ensure_ascii=False) + "\n" for item in self.items())
