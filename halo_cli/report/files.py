"""Save a run's summary and reports, and gather what its page shows."""

from pathlib import Path
from typing import Any

from halo_cli.base.files import Journal
from halo_cli.report import markdown, ordering, sentences, trim
from halo_cli.report.html import marks
from halo_cli.report.html.findings import by_importance
from halo_cli.report.html.pages import render
from halo_cli.report.html.proofs import proofs_of
from halo_cli.report.html.run_pairs import pair_data
from halo_cli.report.tables import cost_table, tables
from halo_cli.results.cells import CutLoop
from halo_cli.results.folder import RunFolder
from halo_cli.results.hidden import with_hidden
from halo_cli.results.judgings import Judging
from halo_cli.results.levels import add_level
from halo_cli.results.model import ArmResult, Summary
from halo_plugin.language.secrets import without_secrets
from halo_plugin.language.vocabulary import CHANNELS, STEPS, TEST


def save_reports(folder: RunFolder, summary: Summary, traces: Path, judging: Judging | None = None) -> None:
    """Write summary.json, summary.md and report.html. Those of a later `judging` go to its own folder."""
    target = judging.folder if judging else folder
    # They may quote an error. The terminal and JUnit show this same summary.
    summary.warnings, summary.notes = without_secrets(summary.warnings), without_secrets(summary.notes)
    add_level(summary, folder.manifest()["settings"])
    target.write("summary.json", summary.model_dump())
    target.write("summary.md", markdown.render(summary.with_item_ids([])))
    target.write("report.html", render("run.html", **run_values(folder, summary, traces, judging)))


def run_values(
    folder: RunFolder, summary: Summary, traces: Path, judging: Judging | None = None
) -> dict[str, Any]:
    """Gather what run.html shows, for the run's own judging or for a later one."""
    manifest = folder.manifest()
    judge = judging.settings.model_dump() if judging else manifest["settings"]["judge"]
    verdicts = judging.folder.verdicts if judging else folder.verdicts
    if summary.level is None:  # An older HALO saved it.
        add_level(summary, manifest["settings"])
    summary = summary.with_item_ids([item["id"] for item in Journal(folder.path / "inputs.jsonl")])
    loop = CutLoop(summary, manifest["settings"])
    boundary = manifest["settings"].get("kind") == "boundary"
    return {
        "scope": TEST,
        "summary": summary,
        "manifest": with_hidden(manifest, ["arms"]),
        "rubric": without_secrets(judge["rubric"]) if summary.judge.kind in ("pairwise", "human") else None,
        "title": sentences.title(summary),
        "say": trim,
        "design": sentences.design(summary),
        "findings": by_importance(summary),
        "background": sentences.background(summary),
        "tables": tables(summary),
        "costs": cost_table(summary),
        "has_many_arms": ordering.has_many_arms(summary),
        "cuts_only_parts": all(map(_is_an_unlabelled_part, summary.arms)),
        "channels": marks.judged(loop, CHANNELS),
        "steps": marks.judged(loop, STEPS),
        "arms": [
            (arm, marks.of_arm(arm, summary)) for arm in (*ordering.arms_in_order(summary), summary.control)
        ],
        "proofs": {arm.arm: proofs_of(arm, summary, boundary=boundary) for arm in summary.arms},
        "data": pair_data(folder, summary, traces, verdicts, judge),
    }


def _is_an_unlabelled_part(arm: ArmResult) -> bool:
    return arm.trials_offered is not None and not any(arm.sites.values())
