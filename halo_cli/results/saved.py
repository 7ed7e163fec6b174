"""Find and list saved runs, and read one back from its folder."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from halo_cli.base.errors import BadInput
from halo_cli.base.files import Journal, digest
from halo_cli.base.records import Arm, ArmAudit, Audit, Evidence, Trial
from halo_cli.base.wording import Json
from halo_cli.case.model import JudgeSettings
from halo_cli.judge.needed import planned_and_fresh
from halo_cli.judge.pairs import last_verdicts
from halo_cli.judge.stage import with_units_used
from halo_cli.results.folder import RunFolder
from halo_cli.results.model import Summary
from halo_plugin.language.suggest import suggest

COLUMNS = ("run", "began", "state", "items", "samples", "backbone", "judgings", "verdicts")


@dataclass(frozen=True)
class SavedRun:
    folder: RunFolder
    manifest: dict[str, Any]
    summary: Summary
    judge: JudgeSettings
    evidence: Evidence

    @property
    def title(self) -> str:
        """CASE/NAME, as commands take it. A folder that was moved or renamed goes by its new name."""
        return f"{self.folder.path.parent.name}/{self.folder.path.name}"

    @cached_property
    def outputs_digest(self) -> str:
        return digest(sorted((*trial, outcome.trace_id) for trial, outcome in self.evidence.outcomes.items()))


def run_folders(runs: Path) -> dict[str, RunFolder]:
    """Return each run's folder by its CASE/NAME."""
    paths = (manifest.parent for manifest in sorted(runs.glob("*/*/manifest.json")))
    return {f"{path.parent.name}/{path.name}": RunFolder(path) for path in paths}


def find_run(given: str, runs: Path) -> RunFolder:
    """Find the run that `given` means: a folder, CASE/NAME, or a name that only one run has."""
    if given and any(Path(given).glob("manifest.json")):
        return RunFolder(Path(given).resolve())
    known = run_folders(runs)
    named = [name for name, folder in known.items() if given.rstrip("/") in (name, folder.path.name)]
    if len(named) == 1:
        return known[named[0]]
    if named:
        raise BadInput(f'{len(named)} runs are named "{given}". Give one of: {", ".join(named)}.')
    hint = suggest(given, known) if known else "It has none: pass --runs DIR, or the run's folder."
    raise BadInput(f'"{given}" is neither a run\'s folder nor a run in {runs}. {hint}')


def later_judgings(run: RunFolder) -> dict[int, RunFolder]:
    """Return the folder of each later judging, by its number, in order."""
    paths = [file.parent for file in run.path.glob("judgings/*/judging.json") if file.parent.name.isdecimal()]
    return {int(path.name): RunFolder(path) for path in sorted(paths, key=lambda path: int(path.name))}


def open_run(folder: RunFolder) -> SavedRun:
    manifest = folder.manifest()
    summary = read_summary(folder)
    with naming_damage(folder.path):
        if not manifest or summary is None or not is_finished(manifest, summary):
            raise BadInput(
                f"{folder.path} is not finished. If it has stopped, run its case again with "
                f"--name {shlex.quote(folder.path.name)}."
            )
        if not summary.arms:
            raise BadInput(f"{folder.path} is a trim that ended with no comparison, so it has no pairs.")
        judge = JudgeSettings.model_validate(manifest["settings"]["judge"])
        arms = TypeAdapter(list[Arm]).validate_python(manifest["arms"])
        seed, origins = manifest["settings"]["seed"], tuple(manifest["origins"])
    with naming_damage(folder.path / "inputs.jsonl"):
        items = folder.items()
    with naming_damage(folder.outputs.path):
        outcomes, fresh = planned_and_fresh(folder.outcomes(), summary.samples)
    if len(items) < summary.items:
        raise BadInput(f"{folder.path / 'inputs.jsonl'} lacks items that the run had. Restore it.")
    if len(outcomes) < summary.trials.total or len(fresh) < summary.trials.fresh:
        raise BadInput(f"{folder.outputs.path} lacks trials that the run had. Restore it.")
    fallbacks = {arm.arm: arm.fallback for arm in summary.arms}
    arms = [replace(arm, fallback=fallbacks.get(arm.name)) for arm in arms]
    group = manifest["settings"]["group"]
    evidence = Evidence(items, arms, summary.samples, outcomes, _audit(summary), seed, origins, group)
    evidence = replace(evidence, fresh=fresh, checks_read_output=not summary.judge.ignores_output)
    if summary.stopped_early:
        evidence = with_units_used(evidence, summary.stopped_early.units_used)
    return SavedRun(folder, manifest, summary, judge, evidence)


def read_summary(folder: RunFolder) -> Summary | None:
    stored = folder.read("summary.json")
    try:
        return None if stored is None else Summary.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise BadInput(
            f'{folder.path / "summary.json"} is damaged at "{key}": {first["msg"]}. '
            "Restore it, or run the case again."
        ) from None


def is_finished(manifest: Json, summary: Summary) -> bool:
    """While `--pairs` adds arms to a run, the folder still holds the summary of the earlier arms."""
    return len(manifest["arms"]) <= len(summary.arms)


def planned_trials(manifest: Json) -> int:
    if "trim" in manifest:
        return int(manifest["trim"]["most_trials"])
    # Every run also has the arms original and control.
    items = manifest["inputs"]["items"]
    trials_a_sample = 2 * items + sum(arm.get("items", items) for arm in manifest["arms"])
    return int(trials_a_sample * manifest["settings"]["samples"])


def read_verdicts(journal: Journal) -> dict[Trial, dict[str, Any]]:
    with naming_damage(journal.path):
        return last_verdicts(journal)


@contextlib.contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Report an error in reading a file's content as damage to that file."""
    try:
        yield
    except (ValueError, LookupError, TypeError):
        raise BadInput(f"{path} is damaged. Restore it, or run the case again.") from None


def _audit(summary: Summary) -> Audit:
    """Rebuild the audit from the summary, so that a run can be judged again after its traces are deleted."""
    arms = {}
    labels: dict[str, tuple[str, ...]] = {}
    for arm in summary.arms:
        # The summary has all of the audit's fields, but gives each site with its labels.
        arms[arm.arm] = TypeAdapter(ArmAudit).validate_python(dict(arm) | {"sites": list(arm.sites)})
        labels |= {site: tuple(names) for site, names in arm.sites.items()}
    without_calls = summary.trials.without_calls
    return Audit(
        arms=arms, trials_without_calls=without_calls, site_labels=labels, remains=tuple(summary.remains)
    )


def list_runs(runs: Path, case: str | None) -> list[dict[str, Any]]:
    """List the runs of one case, or of all cases, the oldest first."""
    folders = run_folders(runs)
    cases = [folder.path.parent.name for folder in folders.values()]
    if case is not None and case not in cases:
        raise BadInput(f'{runs} has no run of a case "{case}". {suggest(case, cases)}')
    rows = [
        dict.fromkeys(COLUMNS) | {"run": title, **_describe(folder)}
        for title, folder in folders.items()
        if case in (None, folder.path.parent.name)
    ]
    return sorted(rows, key=lambda row: row["began"] or "")


def _describe(folder: RunFolder) -> dict[str, Any]:
    """Describe a run. Damage becomes its state, so that one damaged run does not hide the others."""
    try:
        manifest = folder.manifest()
        summary = read_summary(folder)
        settings = manifest["settings"]
        items, samples = manifest["inputs"]["items"], settings["samples"]
        about = {
            "began": str(manifest["created"]),
            "items": items,
            "samples": samples,
            "backbone": (settings["backbone"] or {}).get("model"),
        }
        if summary is None or not is_finished(manifest, summary):
            done, planned = len(folder.all_outcomes()), planned_trials(manifest)
            return about | {"state": f"unfinished: {done:,} of {planned:,} trials"}
        verdicts = {arm.arm: arm.verdict for arm in summary.arms}
        judgings = 1 + len(later_judgings(folder))
        return about | {"state": "finished", "judgings": judgings, "verdicts": verdicts}
    except (BadInput, OSError) as error:
        return {"state": f"unreadable: {str(error).replace(f'{folder.path}/', '')}"}
    except (ValueError, LookupError, TypeError):
        return {"state": "unreadable: a file is damaged."}
