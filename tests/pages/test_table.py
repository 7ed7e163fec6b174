"""The table of agents in the viewer."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from halo_cli.results.folder import RunFolder
from halo_cli.results.model import StoppedEarly
from tests.pages.test_watching import NARROW, on_screen
from tests.results.test_table import TIES, WINS, save
from tests.support.browser import fits, serving


@pytest.mark.slow
def test_chosen_runs_are_set_side_by_side_and_lead_to_their_pairs(page):
    name = "<b>a & b?#" + "x" * 40
    first = save({"M->S": TIES, "notes": WINS}, "a").rename(Path("runs/demo", name))
    early = StoppedEarly(units_used={"outcome": 12}, trials_planned=72, trials_saved=36, calls_saved=0)
    save({"outcome": WINS[:12]}, "b", stopped_early=early)
    save({"M->A": WINS}, "not-chosen")
    (save({"M->A": WINS}, "stopped") / "summary.json").unlink()
    with serving("view", "--port", 0) as address:
        page.goto(f"{address}/test")
        assert page.get_by_role("checkbox").count() == 3
        for run in (name, "b"):
            page.get_by_label(f"Choose demo/{run}", exact=True).check()
        page.get_by_role("button", name="Set side by side").click()
        expect(page.locator("tbody th")).to_have_text([f"demo/{name}", "demo/b"])
        assert page.locator("td[data-column=level]").all_inner_texts() == ["L2", "L0"]
        assert "The runs differ in inputs" in page.inner_text("figcaption")

        page.set_viewport_size(NARROW)
        assert fits(page)
        assert on_screen(page.locator("tbody a"))
        with page.expect_download() as download:
            page.get_by_role("button", name="Save as SVG").click()
        saved = download.value.path().read_text()

        page.locator("[data-column='M→A'] a").click()
        expect(page.locator(".pair h3")).to_have_text(["notes"] * 20)
        expect(page.locator(".pair").first).to_be_in_viewport()
        # With another stamp, the page would load itself again and again.
        stamp = page.request.get(f"{address}/changes", params={"page": f"/test/runs/demo/{name}"}).text()
        assert page.get_attribute("body", "data-stamp") == stamp
        page.go_back()
        page.get_by_role("link", name="demo/b", exact=True).click()
        expect(page.get_by_text("Stopped early, after 36 of 72 trials.")).to_be_in_viewport()
        page.go_back()

        folder = RunFolder(first)
        manifest = folder.read("manifest.json")
        folder.write("manifest.json", manifest | {"arms": manifest["arms"] * 2})
        expect(page.get_by_role("alert").last).to_contain_text("is not finished")
    words = " ".join("".join(ElementTree.fromstring(saved).itertext()).split())
    for shown in (
        "M→A",
        "<b>a & b?#",
        "matters (+1.00)* negligible (0.00) L2",
        "in part",
        "Backbone: model-1.",
    ):
        assert shown in words
    page.goto("about:blank")
    page.set_content(saved)
    ends = "[...document.querySelectorAll('text')].map(text => text.getBBox().x + text.getBBox().width)"
    assert max(page.evaluate(ends)) <= 1400
