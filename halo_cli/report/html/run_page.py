"""report.html: what a run found, and every pair behind it."""

from pathlib import Path
from typing import Any

from halo_cli.base.files import Journal, replace_file
from halo_cli.base.wording import Json
from halo_cli.report import sentences
from halo_cli.report.html import marks
from halo_cli.report.html.pages import render
from halo_cli.report.html.run_pairs import pair_data
from halo_cli.report.tables import tables
from halo_cli.results.folder import RunFolder
from halo_plugin.language.vocabulary import CHANNELS, STEPS, TEST


def write_report(
    folder: RunFolder,
    summary: Json,
    traces: Path,
    *,
    verdicts: Journal | None = None,
    judge: Json | None = None,
    to: Path | None = None,
) -> None:
    """A later judging gives its own `verdicts`, `judge` settings (as in the manifest) and file."""
    values = run_values(folder, summary, traces, verdicts=verdicts, judge=judge)
    replace_file(to or folder.path / "report.html", render("run.html", **values))


def run_values(
    folder: RunFolder,
    summary: Json,
    traces: Path,
    *,
    verdicts: Journal | None = None,
    judge: Json | None = None,
) -> dict[str, Any]:
    """What run.html shows."""
    manifest = folder.read("manifest.json")
    assert manifest, "A run writes its manifest before anything else."
    judge = judge or manifest["settings"]["judge"]
    boundary = manifest["settings"].get("kind") == "boundary"
    return {
        "scope": TEST,
        "summary": summary,
        "manifest": manifest,
        "rubric": judge["rubric"] if summary["judge"]["kind"] != "reference" else None,
        "title": sentences.title(summary),
        "design": sentences.design(summary),
        "findings": sentences.findings(summary),
        "background": sentences.background(summary),
        "tables": tables(summary),
        "channels": marks.judged(summary, CHANNELS, boundary=boundary),
        "steps": marks.judged(summary, STEPS, boundary=boundary),
        "arms": [(arm, marks.of_arm(arm, summary)) for arm in [*summary["arms"], summary["control"]]],
        "data": pair_data(folder, summary, traces, verdicts or folder.verdicts, judge),
    }
