"""A finished run, as the values that it was summarised from. Only its folder is read."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.base.files import Journal, digest
from halo_cli.base.records import Arm, ArmAudit, Audit, Item, Leak, Outcome, Trial
from halo_cli.base.wording import Json
from halo_cli.case.model import JudgeSettings
from halo_cli.judge.pairs import last_verdicts
from halo_cli.results.folder import RunFolder


@dataclass(frozen=True)
class SavedRun:
    folder: RunFolder
    manifest: dict[str, Any]
    summary: dict[str, Any]
    judge: JudgeSettings
    arms: list[Arm]
    items: list[Item]
    outcomes: dict[Trial, Outcome]
    audit: Audit

    @property
    def title(self) -> str:
        """As commands take it. A folder that was moved or renamed goes by its new name."""
        return f"{self.folder.path.parent.name}/{self.folder.path.name}"

    @cached_property
    def outputs_digest(self) -> str:
        return digest(sorted((*trial, outcome.trace_id) for trial, outcome in self.outcomes.items()))


def open_run(folder: RunFolder) -> SavedRun:
    manifest, summary = folder.read("manifest.json"), folder.read("summary.json")
    with naming_damage(folder.path):
        # A finished run that --pairs is widening still has its old summary.
        finished = manifest and summary and len(manifest["arms"]) == len(summary["arms"])
    if not (manifest and summary and finished):
        raise BadInput(
            f"{folder.path} is not finished. If it has stopped, run its case again with "
            f"--name {shlex.quote(folder.path.name)}."
        )
    with naming_damage(folder.path / "inputs.jsonl"):
        items = folder.items()
    with naming_damage(folder.outputs.path):
        outcomes = folder.outcomes()
    with naming_damage(folder.path):
        if len(items) < summary["items"]:
            raise BadInput(f"{folder.path / 'inputs.jsonl'} lacks items that the run had. Restore it.")
        if len(outcomes) < summary["trials"]["total"]:
            raise BadInput(f"{folder.outputs.path} lacks trials that the run had. Restore it.")
        judge = JudgeSettings.model_validate(manifest["settings"]["judge"])
        arms = [Arm(**_fields(Arm, arm)) for arm in manifest["arms"]]
        return SavedRun(folder, manifest, summary, judge, arms, items, outcomes, _audit(summary))


def read_verdicts(journal: Journal) -> dict[Trial, dict[str, Any]]:
    with naming_damage(journal.path):
        return last_verdicts(journal)


@contextlib.contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError):
        raise BadInput(f"{path} is damaged. Restore it, or run the case again.") from None


def _audit(summary: Json) -> Audit:
    """The summary keeps all of the audit that a verdict rests on, so the traces may be gone."""
    arms = {
        arm["arm"]: replace(
            ArmAudit(**_fields(ArmAudit, arm)), leaks=tuple(Leak(**leak) for leak in arm["leaks"])
        )
        for arm in summary["arms"]
    }
    labels = {site: tuple(labels) for arm in summary["arms"] for site, labels in arm["sites"].items()}
    found = {"arms": arms, "site_labels": labels, "trials_without_calls": summary["trials"]["without_calls"]}
    return Audit(**_fields(Audit, summary) | found)


def _fields(kind: type, record: Json) -> dict[str, Any]:
    """Those of a dataclass's fields that `record` has."""
    return {
        each.name: tuple(record[each.name]) if each.type == tuple[str, ...] else record[each.name]
        for each in fields(kind)
        if each.name in record
    }
