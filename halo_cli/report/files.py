"""Save a summary and its reports."""

from pathlib import Path

from halo_cli.report import markdown
from halo_cli.report.html.page_values import run_values
from halo_cli.report.html.pages import render
from halo_cli.results.folder import RunFolder
from halo_cli.results.judgings import Judging
from halo_cli.results.model import Summary


def save_reports(folder: RunFolder, summary: Summary, traces: Path, judging: Judging | None = None) -> None:
    """Write summary.json, summary.md and report.html. Those of a later `judging` go to its own folder."""
    target = judging.folder if judging else folder
    target.write("summary.json", summary.model_dump())
    target.write("summary.md", markdown.render(summary))
    target.write("report.html", render("run.html", **run_values(folder, summary, traces, judging)))
