"""The daily report as a page."""

from typing import Any

from halo_cli.report import daily_sentences
from halo_cli.report.daily import DailyReport
from halo_cli.report.html import marks
from halo_cli.report.html.pages import render
from halo_plugin.language.vocabulary import DAILY


def render_daily(report: DailyReport) -> str:
    return render("daily.html", **daily_values(report))


def daily_values(report: DailyReport) -> dict[str, Any]:
    """What daily.html shows."""
    return {"scope": DAILY, "report": report, "say": daily_sentences, "observed": marks.observed}
