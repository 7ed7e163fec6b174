"""Save a summary and its reports."""

from pathlib import Path

from halo_cli.report import markdown
from halo_cli.report.html.run_page import write_report
from halo_cli.results.folder import RunFolder
from halo_cli.results.model import Summary


def save_reports(folder: RunFolder, summary: Summary, traces: Path) -> None:
    """Write summary.json, summary.md and report.html."""
    folder.write("summary.json", summary.model_dump())
    folder.write("summary.md", markdown.render(summary.model_dump()))
    write_report(folder, summary.model_dump(), traces)
