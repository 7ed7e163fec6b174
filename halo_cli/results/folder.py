"""The run folder, `runs/<case>/<name>/`."""

import contextlib
import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, fields
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
from pydantic import TypeAdapter

from halo_cli.base.errors import BadInput
from halo_cli.base.files import Journal, replace_file
from halo_cli.base.records import Arm, Item, Outcome, Trial
from halo_cli.judge.pairs import Judgement, last_verdicts
from halo_cli.results.hidden import EXACT, ExactCopies, Record, with_hidden
from halo_cli.results.manifest import FORMAT, changes, upgrade
from halo_plugin.language.secrets import without_secrets
from halo_plugin.spans.private import ignored_folder

_NAME = re.compile(r"\w[\w.+=@ -]{0,99}")
_STAGES = "stages"
_MOST_CHANGES_LISTED = 8
_OUTCOME_FIELDS = [each.name for each in fields(Outcome)]
# The keys of these are the user's own names, such as that of a site.
_NAMED_BY_THE_USER = ("arm", "item", "metrics", "misses", "values")
_OUTCOME_TEXTS = [name for name in _OUTCOME_FIELDS if name not in _NAMED_BY_THE_USER]
# For each file, the keys that hold what the user wrote in a case.
_SETTINGS = {"manifest.json": ("settings", "arms"), "judging.json": ("judge",)}
# The failure of a trial whose output has a secret hidden, once the reply cache has lost the exact one.
COPY_LOST = "hidden"


class _Verdicts(Journal):
    def append(self, record: Record, *, durable: bool = False) -> None:
        """A judge's reasons may quote an output."""
        super().append(with_hidden(record, ["orders"]), durable=durable)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.outputs = Journal(path / "outputs.jsonl", _outcome)
        self.verdicts = _Verdicts(path / "verdicts.jsonl", _verdict)
        self._files_recorded: set[str] = set()

    def locked(self) -> contextlib.AbstractContextManager[object]:
        """Keep other runs out during a `with` block. If this process is killed, the system frees the lock."""
        try:
            return filelock.FileLock(self.path / ".lock", mode=0o600, blocking=False).acquire()
        except filelock.Timeout:
            raise BadInput(
                f"{self.path} is in use by another run. Wait for it, or choose another --name."
            ) from None

    def stage(self, name: str) -> "RunFolder":
        """`halo trim` keeps its search, and each of its comparisons, as a run inside its own folder."""
        return RunFolder(self.path / _STAGES / name)

    def folders_with_trials(self) -> list["RunFolder"]:
        """This folder, or else the stages of a trim. A trim's own folder has a copy of its last stage."""
        return [RunFolder(path) for path in sorted(self.path.glob(f"{_STAGES}/*/"))] or [self]

    def all_outcomes(self) -> list[Outcome]:
        """Those of every stage, with their secrets hidden."""
        inner = self.folders_with_trials()
        return [outcome for folder in inner for outcome in folder.outcomes(exact=False).values()]

    def read(self, name: str) -> dict[str, Any] | None:
        """Read manifest.json or summary.json. Return None if it is not written yet."""
        path = self.path / name
        try:
            data: dict[str, Any] = json.loads(path.read_bytes())
            found = int(data["format"])
            if name == "manifest.json" and found <= FORMAT:
                upgrade(data)
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise BadInput(f"{path} is damaged. Restore it, or choose another --name.") from None
        if found > FORMAT:
            raise BadInput(f"{path} has format {found}, and this HALO reads up to {FORMAT}. Upgrade HALO.")
        return self._exact_copies(data).restore(data) if EXACT in data else data

    def manifest(self) -> dict[str, Any]:
        """It is empty until the run has begun."""
        return self.read("manifest.json") or {}

    def write(self, name: str, content: dict[str, Any] | str) -> None:
        if not isinstance(content, str):
            shown = with_hidden(content, _SETTINGS.get(name, ()))
            if shown != content:
                exact = {key: content[key] for key in _SETTINGS[name]}
                shown[EXACT] = self._exact_copies(content).keep(exact)
            content = json.dumps(shown, indent=2, ensure_ascii=False) + "\n"
        replace_file(self.path / name, content)

    def begin(self, manifest: dict[str, Any], items: Sequence[Item], case_folder: Path) -> dict[str, Any]:
        """Start the run, or check that it can resume. Return the manifest that applies."""
        stored = self.manifest()
        if "trim" in stored:
            raise BadInput(f"{self.path} holds a trim, which a run cannot resume. Choose another --name.")
        if not stored or not any(self.outputs):
            # The report and a second judge need the items, whatever becomes of the case.
            replace_file(self.path / "inputs.jsonl", (json.dumps(asdict(item)) + "\n" for item in items))
            self.write("manifest.json", manifest)
            return manifest
        if EXACT in stored:
            # The exact settings are lost, so only what is shown can be compared.
            manifest = with_hidden(manifest, _SETTINGS["manifest.json"])
        if changed := changes(stored, manifest, case_folder):
            listed = ", ".join(changed[:_MOST_CHANGES_LISTED])
            if len(changed) > _MOST_CHANGES_LISTED:
                listed += ", ..."
            raise BadInput(
                f"{self.path} cannot resume. Changed since it began: {listed}. "
                "Choose another --name: replies that still apply come from the cache."
            )
        if any(arm["added"] for arm in manifest["arms"]):
            stored["arms"] = manifest["arms"]
            self.write("manifest.json", stored)
        return stored

    def record_files(self, digests: dict[str, str]) -> None:
        """Add to the manifest the files that trials have read. A file's first digest stays."""
        if digests.keys() <= self._files_recorded:
            return
        manifest = self.manifest()
        manifest["code"] = dict(sorted((digests | manifest["code"]).items()))
        self.write("manifest.json", manifest)
        self._files_recorded = set(manifest["code"])

    def added_arms(self) -> list[Arm]:
        """The joint arms that HALO added when this run first ran."""
        arms = self.manifest().get("arms", [])
        return TypeAdapter(list[Arm]).validate_python([arm for arm in arms if arm["added"]])

    def items(self) -> list[Item]:
        return [Item(**record) for record in Journal(self.path / "inputs.jsonl")]

    def save_outcome(self, outcome: Outcome) -> None:
        """Add a line to outputs.jsonl, without its secrets."""
        line = with_hidden(asdict(outcome), _OUTCOME_TEXTS)
        line["values"] = {site: without_secrets(values) for site, values in outcome.values.items()}
        exact = {"output": outcome.output, "fields": outcome.fields, "values": outcome.values}
        if line != line | exact:
            manifest = self.manifest()
            # A field that no arm judges need not be kept.
            judged = {arm["field"] for arm in manifest["arms"]} & outcome.fields.keys()
            exact["fields"] = line["fields"] | {name: outcome.fields[name] for name in judged}
            if line != line | exact:
                line[EXACT] = self._exact_copies(manifest).keep(exact)
        self.outputs.append(line)

    def outcomes(self, *, exact: bool = True) -> dict[Trial, Outcome]:
        """Return the last outcome of each trial: as a judge must see it, or else with its secrets hidden."""
        outcomes = {}
        for line in self.outputs:
            if exact and EXACT in line:
                line = self._exact_outputs.restore(line)
                if EXACT in line:
                    line["unsound"] = COPY_LOST
            outcome = _outcome(line)
            outcomes[outcome.trial] = outcome
        return outcomes

    @cached_property
    def _exact_outputs(self) -> ExactCopies:
        return self._exact_copies(self.manifest())

    def _exact_copies(self, manifest: Record) -> ExactCopies:
        run = self.path.absolute()
        if run.parent.name in ("judgings", _STAGES) and (run.parents[1] / "manifest.json").exists():
            run = run.parents[1]
        return ExactCopies(run.parent.parent / ".cache", manifest.get("origins", ()))


def _outcome(line: dict[str, Any]) -> Outcome:
    return Outcome(**{name: line[name] for name in _OUTCOME_FIELDS if name in line})


def _verdict(line: dict[str, Any]) -> object:
    return last_verdicts([line]), line["pair"], Judgement.from_record(line)


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise BadInput(
            f'--name "{name}" cannot name a folder. Use up to 100 letters, digits, "-", "_" and ".".'
        )


def claim_folder(runs: Path, case: str, name: str | None) -> RunFolder:
    """Return the folder of that name. With no name, make one that is named for the time."""
    parent = ignored_folder(runs / case)
    if name is not None:
        check_name(name)
        (parent / name).mkdir(mode=0o700, exist_ok=True)
        return RunFolder(parent / name)
    moment = datetime.now().strftime("%Y-%m-%d-%H%M%S")
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            path = parent / (moment if number == 1 else f"{moment}-{number}")
            path.mkdir(mode=0o700)
            break
    return RunFolder(path)
