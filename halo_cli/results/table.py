"""The table of agents: a row for each run, with a cell for each channel and step, and its level."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from halo_cli.base.errors import BadInput
from halo_cli.base.wording import count, listed
from halo_cli.results.cells import Cell, CutLoop
from halo_cli.results.folder import RunFolder
from halo_cli.results.judgings import list_judgings
from halo_cli.results.levels import add_level
from halo_cli.results.progress import read_progress
from halo_cli.results.saved import SavedRun, find_run, naming_damage, open_run

# These settings of a model say how it is reached and paid, and not what it answers.
_ACCESS = {"model", "url", "api_key_env", "api", "headers", "price", "timeout"}


class RunCondition(NamedTuple):
    """Something that a run's verdicts hold for, such as its backbone."""

    name: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Row:
    run: str
    loop: CutLoop
    # By the heading of each: "backbone", "judge" and "inputs".
    conditions: dict[str, RunCondition]
    # The cells of each later judging, by its number. One that has no current result is left out.
    later: dict[int, dict[str, Cell]]

    @property
    def level(self) -> str:
        return self.loop.summary.level or ""


def read_rows(given: Sequence[str], runs: Path) -> list[Row]:
    """Read each run, as `find_run` takes it. Two folders with one name go by their paths. Raises BadInput."""
    folders = {folder.path.resolve(): folder for folder in (find_run(run, runs) for run in given)}
    rows = {path: read_row(folder) for path, folder in folders.items()}
    names = Counter(row.run for row in rows.values())
    return [row if names[row.run] == 1 else replace(row, run=str(path)) for path, row in rows.items()]


def read_row(folder: RunFolder) -> Row:
    if read_progress(folder):
        raise BadInput(f"{folder.path} is still running. Wait for it, or leave it out.")
    run = open_run(folder)
    settings = run.manifest["settings"]
    later = {}
    for judging in list_judgings(run)[1:]:
        if summary := judging.summary(run):
            later[judging.number] = CutLoop(summary, settings).cells
    with naming_damage(folder.path / "manifest.json"):
        add_level(run.summary, settings)
        return Row(run.title, CutLoop(run.summary, settings), _conditions(run), later)


def _conditions(run: SavedRun) -> dict[str, RunCondition]:
    settings, summary = run.manifest["settings"], run.summary
    inputs = f"{count(summary.items, 'item')} × {count(summary.samples, 'sample')}"
    rubrics = sorted({arm.rubric for arm in run.evidence.arms if arm.rubric})
    rules = {"checks": settings.get("checks"), "band": summary.band, "arms' rubrics": rubrics}
    return {
        "backbone": _model(settings["backbone"] or {}, summary.backbone.models),
        "judge": _model(settings["judge"] | rules, summary.judge.models),
        "inputs": RunCondition(inputs, {"content": run.manifest["inputs"]}),
    }


def _model(settings: dict[str, Any], answered: list[str]) -> RunCondition:
    """One name can stand for several versions, so those that answered count."""
    name = listed(answered or [settings.get("model") or "none"])
    given = {key: value for key, value in settings.items() if value not in (None, {}, [])}
    return RunCondition(name, {key: given[key] for key in given.keys() - _ACCESS})


def differences(rows: Sequence[Row]) -> Iterator[str]:
    """For example: "The runs differ in judge: small (a/r); small, differing in rubric (b/r)." """
    for heading in rows[0].conditions:
        groups = defaultdict(list)
        first_settings: dict[str, dict[str, Any]] = {}
        for row in rows:
            name, settings = row.conditions[heading]
            first = first_settings.setdefault(name, settings)
            changed = sorted(key for key in first | settings if first.get(key) != settings.get(key))
            groups[f"{name}, differing in {listed(changed)}" if changed else name].append(row.run)
        if len(groups) > 1:
            named = [f"{label} ({', '.join(runs)})" for label, runs in groups.items()]
            yield f"The runs differ in {heading}: {'; '.join(named)}."
