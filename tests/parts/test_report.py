"""The report of a run with many arms."""

import pytest

from halo_cli.base.records import Costs, Estimate
from halo_cli.report import markdown
from halo_cli.report.tables import cost_table, tables
from halo_cli.results.model import OriginalResult
from tests.judge.runs import cut_at, summary_of
from tests.pages.folders import open_report, write_run
from tests.support.browser import PHONE, browser, fits, page  # noqa: F401

QUIET = {"small": 10, "large": 900, "medium": 50, "tiny": 1}
LETTERS = {**{name: ["S"] * 20 for name in QUIET}, "rules": ["O"] * 12 + ["S"] * 8, "shell": ["O"] * 20}


def part(name):
    size = Estimate(mean=QUIET.get(name, 20), interval=(QUIET.get(name, 20),) * 2)
    tokens, calls = Estimate(mean=3221, interval=(3000, 3442)), Estimate(mean=1, interval=(0.5, 1.5))
    costs = Costs(size=size, prompt_tokens=tokens, tokens=tokens, calls=calls, dollars=None)
    used = 0 if name == "large" else 20
    return cut_at(name, trials_offered=20, trials_used=used, costs=costs, prompt_tokens_a_call=int(size.mean))


AUDITS = {name: part(name) for name in LETTERS}


def test_one_sorted_table_leads_and_quiet_arms_share_a_sentence():
    summary = summary_of(LETTERS, audits=AUDITS)
    summary.original = OriginalResult(passed=1, checks={"tests": 1, "lint": 1}, never_passed=[])
    summary.arms[-1].passed, summary.arms[-1].checks = 0, {"tests": 0, "lint": 0.5}
    table = tables(summary)[0]
    rows = {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}
    assert list(rows) == ["original", "shell", "rules", "large", "medium", "small", "tiny", "control"]
    assert [rows["shell"][column] for column in ("Passed", "tests", "lint")] == ["0%", "0%", "50%"]
    assert [rows["large"][column] for column in ("Offered", "Used", "Tokens")] == ["20/20", "0/20", "900"]
    assert cost_table(summary).rows[0] == ["shell", "20", "+3,221 (+3,000, +3,442)", "+1.00 (+0.50, +1.50)"]

    findings = [line for line in markdown.render(summary).splitlines() if line.startswith("- ")]
    assert len(findings) == 4
    assert "It adds 20 prompt tokens a call. With it, a trial takes +1.00 calls" in findings[0]
    assert "They are large, medium, small and tiny. The model never loaded or called large." in findings[2]


@pytest.mark.slow
def test_the_page_leads_with_the_table(page):  # noqa: F811
    open_report(page, *write_run(LETTERS, audits=AUDITS))
    assert page.locator("main > .card").first.locator("tbody th").all_inner_texts()[:3] == [
        "shell",
        "rules",
        "large",
    ]
    assert page.locator(".findings li").count() == 5  # Four arms, and the level.
    assert page.locator("svg.drawing").count() == 0
    page.set_viewport_size(PHONE)
    assert fits(page)
