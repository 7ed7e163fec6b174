import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from halo_cli.base.records import ArmAudit, Gap
from halo_cli.report import sentences
from halo_cli.report.findings import findings
from halo_cli.report.html.pages import shown
from halo_cli.results.folder import RunFolder
from halo_cli.results.saved import read_summary
from tests.boundary import cases as boundary
from tests.boundary.product import FakeProduct, judging
from tests.judge.runs import cut_at
from tests.pages.folders import open_report, write_run
from tests.support.browser import AWKWARD, DESKTOP, PHONE, find_chromium, fits, serving
from tests.support.cases import outputs_in, write_case
from tests.support.model_server import ModelServer, prompt_of

MARKUP = AWKWARD["markup"]
ECHO = """
from llm import ask

def recall(item):
    return item["fact"]

def run(item):
    notes = recall(item)
    if not notes and item["id"] == "crash":
        raise ValueError("<b>no notes</b>")
    ask("Hello")
    return {"output": ask(f"Notes: {notes}"), "metrics": {"<i>size": len(notes)}}
"""


def echo(request):
    """As judge it prefers an output that remembers, for a reason that is markup."""
    prompt = prompt_of(request)
    if outputs := outputs_in(prompt):
        return json.dumps({"reason": MARKUP, "winner": "B" if "不记得" in outputs[0] else "A"})
    return prompt.removeprefix("Notes: ") or "我不记得。"


@pytest.fixture(scope="module")
def real_run(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    facts = {**AWKWARD, MARKUP: "Tea, please.", "crash": "Coffee."}
    items = [{"id": name, "question": MARKUP, "fact": text} for name, text in facts.items()]
    with ModelServer(echo) as server:
        write_case(server, ECHO, items=items, folder=folder / "case")
        places = ["--runs", folder / "runs", "--traces", folder / "traces"]
        subprocess.run(
            [sys.executable, "-m", "halo_cli", "run", folder / "case", "--name", "r", *places], check=True
        )
    return folder / "runs/case/r"


@pytest.fixture
def report(page, real_run):
    page.goto((real_run / "report.html").as_uri())
    return page


def pair_of(page, item):
    return page.locator(".pair", has=page.get_by_text(f"item {item}, sample 1", exact=True)).first


@pytest.mark.slow
def test_a_run_writes_a_private_page_with_the_summarys_sentences(report, real_run):
    summary = read_summary(RunFolder(real_run))
    text = report.inner_text("main")
    assert "M→A matters." in text
    for sentence in [*findings(summary)[0], *summary.warnings, *sentences.background(summary)]:
        assert shown(sentence) in text
    assert "<i>size" in text
    assert sys.platform == "win32" or os.stat(real_run / "report.html").st_mode & 0o077 == 0


@pytest.mark.slow
def test_text_stays_text_and_fits_a_phone(report):
    report.set_viewport_size(PHONE)
    for name, text in AWKWARD.items():
        pair = pair_of(report, name)
        assert pair.locator(".outputs .text").all_text_contents() == [text, "我不记得。"]
        assert pair.locator(".context dd").text_content() == MARKUP
        assert pair.locator(".reasons dd").all_text_contents() == [f"Original preferred. {MARKUP}"] * 2
        pair.get_by_text("What was withheld").click()
        pair.get_by_text("The first prompt that differed").click()
        assert pair.locator(".withheld .text").text_content() == text
        assert pair.locator(".prompt .text").first.text_content() == f"[user]\nNotes: {text}"
        assert pair.locator(".prompt h4").all_text_contents() == ["Original, call 2", "Cut arm, call 2"]
    assert report.locator("main img, main b, main script").count() == 0
    assert fits(report)


@pytest.mark.slow
def test_an_arms_proof_shows_what_was_withheld_and_how_the_prompts_differ(report):
    proof = report.locator(".proof")
    proof.locator("summary").click()
    assert proof.locator("li .tag").all_inner_texts() == ["holds"] * 5
    expect(proof.locator(".example > .text")).to_have_text(next(iter(AWKWARD.values())))
    assert proof.locator(".sides del").count()
    assert proof.locator(".sides .text").last.text_content().strip() == "[user]\nNotes:"
    assert report.locator("main img, main b, main script").count() == 0


@pytest.mark.slow
def test_gaps_are_listed_under_their_proofs_and_absent_is_no_failure(page):
    audits = {
        "notes": cut_at("notes", gaps=(Gap(doubt="path", text="It came by <b>another</b> path."),)),
        "recalled": ArmAudit(trials=24, never_fired=("recalled",), no_past=True),
        "old": cut_at("old", proved=False),
    }
    letters = {"notes": ["S"] * 24, "recalled": ["S"] * 24, "old": ["O"] * 24}
    open_report(page, *write_run(letters, audits=audits))

    def states(arm):
        return page.locator(f".proof[data-arm={arm}] li .tag").all_text_contents()

    assert states("notes") == ["holds", "gap", "holds", "holds", "holds"]
    assert page.text_content(".proof[data-arm=notes] li p") == "It came by <b>another</b> path."
    assert states("recalled") == ["holds", *["not checked"] * 4]
    assert states("old") == ["not checked"] * 5
    assert "no memory to cut" in page.inner_text(".findings .absent")
    assert page.locator(".failed, .not_cut, [data-arm=recalled] .point").count() == 0


@pytest.mark.slow
def test_right_to_left_text_starts_at_the_right(report):
    box = pair_of(report, "right_to_left").locator(".outputs .text").first
    whole, words = box.bounding_box(), box.locator("del").first.bounding_box()
    assert words["x"] + words["width"] > whole["x"] + whole["width"] - 20


@pytest.mark.slow
def test_a_failed_trial_shows_its_error_and_no_diff(report):
    report.select_option("#result", "failed")
    assert "ValueError: <b>no notes</b>" in report.text_content(".pair .error")
    assert report.locator(".pair").count() == 1
    assert report.locator(".pair :is(del, ins)").count() == 0


@pytest.mark.slow
def test_the_word_diff_marks_the_fewest_words_and_loses_none(report):
    def marked(one, other):
        script = """([one, other]) => wordDiff(one, other).map(
            (side) => [side.textContent, [...side.children].map((mark) => mark.textContent)])"""
        (first, removed), (second, added) = report.evaluate(script, [one, other])
        assert (first, second) == (one, other)
        return removed, added

    assert marked("I like green tea, hot.", "I like black coffee, hot.") == (["green tea"], ["black coffee"])
    assert marked("你喜欢绿茶。", "你喜欢红茶。") == (["绿"], ["红"])
    long = AWKWARD["long_line"]
    assert marked(long, f"so {long.replace('word9000 ', '')}") == (["word9000"], ["so"])
    chance = random.Random(1)
    for _ in range(40):
        words = [str(number) for number in range(12)]
        one, other = ([word for word in words if chance.random() < 0.6] for _ in range(2))
        removed, added = (set(" ".join(side).split()) for side in marked(" ".join(one), " ".join(other)))
        assert (removed, added) == (set(one) - set(other), set(other) - set(one))


@pytest.mark.slow
def test_figures_are_saved_as_light_svg_files_that_stand_alone(page):
    page.emulate_media(color_scheme="dark")
    open_report(page, *write_run({"M->A": ["O"] * 12, "<svg>&\x01+M->S": ["C"] * 12}))
    texts = {}
    for button in page.get_by_role("button", name="Save as SVG").all():
        with page.expect_download() as download:
            button.press("Enter")
        root = ElementTree.parse(download.value.path()).getroot()
        assert root.tag == "{http://www.w3.org/2000/svg}svg"
        assert (root[1].get("fill"), root[1].get("width")) == ("white", root.get("width"))
        assert root[0].tag.endswith("title")
        assert root[0].text.endswith(": demo / first")
        page.set_viewport_size(PHONE)
        with page.expect_download() as narrow:
            button.press("Enter")
        assert narrow.value.path().read_text() == download.value.path().read_text()
        page.set_viewport_size(DESKTOP)
        texts[download.value.suggested_filename] = " ".join("".join(root.itertext()).split())
    assert "M→A matters" in texts["loop.svg"]
    assert "record keeps what it did not tested" in texts["steps.svg"]
    assert r"<svg>&\x01+M→S harms" in texts["effects.svg"]


@pytest.mark.slow
def test_the_forest_plot_is_to_scale(page):
    folder, summary = write_run({"M->A": ["O", "S"] * 12, "M->S": ["X"] * 24})
    open_report(page, folder, summary)

    def ends(selector):
        return page.eval_on_selector(
            f".plot {selector}", "e => [e.getBBox().x, e.getBBox().x + e.getBBox().width]"
        )

    left, right = ends(".rule")

    def effects(selector):
        return pytest.approx([2 * (x - left) / (right - left) - 1 for x in ends(selector)], abs=0.01)

    assert effects(".band") == [-0.2, 0.2]
    assert effects("[data-arm='M→A'] .stroke") == list(summary.arms[0].interval)
    assert effects("[data-arm=control] .stroke") == list(summary.control.interval)
    assert page.locator("[data-arm='M→S'] :is(.point, .stroke)").count() == 0


@pytest.mark.slow
def test_one_input_gets_no_interval_and_lost_spans_are_admitted(page):
    open_report(page, *write_run({"M->A": ["O" * 8]}, notes=["This is a replay."]))
    text = page.inner_text("main")
    for sentence in (
        "This is a replay.",
        "On this input, cutting M→A",
        "The trace store lacks this pair's spans",
    ):
        assert sentence in text
    assert "interval" not in text


@pytest.mark.slow
def test_a_boundary_test_claims_nothing_of_the_inside(page, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with FakeProduct() as product, ModelServer(judging) as judge:
        boundary.write_case(product.url, judge, items=6)
        subprocess.run([sys.executable, "-m", "halo_cli", "run", "case", "--name", "r"], check=True)
    page.goto((tmp_path / "runs/case/r/report.html").as_uri())
    assert "memory matters." in page.inner_text(".findings")
    assert page.text_content(".blank[data-label='M->A'] .words") == "tested end to end"
    page.get_by_text("What was withheld").first.click()
    assert page.text_content(".withheld p") == "HALO set the product's control memory to off."
    assert "prompt" not in page.inner_text("#pairs")
    script = page.locator(".script").first
    assert script.locator("h4").all_inner_texts() == ["Conversation 1", "Conversation 2"]
    assert "[" not in script.locator(".said").first.inner_text()


@pytest.mark.slow
def test_a_difference_that_is_not_marked_is_explained(page):
    outputs = {
        ("original", "0", 1): "T one line",
        ("control", "0", 1): "T one line",
        ("M->A", "0", 1): "T one\nline",
        ("M->A", "1", 1): f"T {AWKWARD['long_line']}",
    }
    open_report(page, *write_run({"M->A": ["T", "T"]}, outputs=outputs))
    notes = page.locator(".sides .small").all_text_contents()
    assert notes == ["Only spaces or line breaks differ.", "These differ too much to mark."]


@pytest.mark.slow
def test_both_sides_open_at_a_difference_that_lies_far_down(page):
    lines = "T\n" + "line\n" * 200
    outputs = {("original", "0", 1): f"{lines}only here\n{lines}", ("M->A", "0", 1): lines * 2}
    open_report(page, *write_run({"M->A": ["T"], "control": ["T"]}, outputs=outputs))
    one, other = (box.evaluate("box => box.scrollTop") for box in page.locator(".outputs .text").all()[:2])
    assert one == other > 1000
    boxes = page.locator(".outputs .text")
    for side, top in ((0, 300), (1, 900)):
        boxes.nth(side).evaluate(f"box => box.scrollTop = {top}")
        expect(boxes.nth(1 - side)).to_have_js_property("scrollTop", top, timeout=30_000)


@pytest.mark.slow
def test_the_largest_effect_leads_with_its_terms_and_its_whole_name(page):
    name = "a_site_with_a_long_name/in_a_node+another_site_with_a_long_name"
    open_report(page, *write_run({"S->M": ["T"] * 12, "M->A": ["O"] * 10 + ["T"] * 2, name: ["C"] * 12}))
    page.set_viewport_size(PHONE)
    claims = [claim.partition(":")[0] for claim in page.locator(".findings strong").all_inner_texts()]
    level = "The level is at least L0, session local."
    assert claims == [f"{name} harms", "M→A matters.", "S→M is inconclusive.", level]
    assert "M→A is what the agent remembers" in page.locator(".findings li").nth(1).inner_text()
    assert "".join(page.locator(f".plot [data-arm='{name}'] .label").all_text_contents()) == name
    assert fits(page)


@pytest.mark.slow
def test_the_filters_are_kept_in_the_address(page):
    open_report(page, *write_run({"M->A": ["O"] * 50 + ["C"] * 5}))
    page.get_by_label("Result", exact=False).select_option("original")
    page.get_by_role("button", name="Next").click()
    assert page.url.endswith("?result=original&page=2")
    other = page.context.new_page()
    other.goto(page.url)
    assert other.inner_text("#showing") == "21–40 of 50"


@pytest.mark.slow
def test_five_thousand_pairs_are_filtered_and_paged_by_keyboard(page):
    open_report(page, *write_run({"M->A": ["OOCTS"] * 500}))
    assert page.text_content("#showing") == "1–20 of 5,000"
    page.focus("#arm")
    for key in ("ArrowDown", "Tab", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    assert page.text_content("#showing") == "1–20 of 500"
    assert set(page.locator(".pair .tag").all_text_contents()) == {"Cut arm preferred"}
    page.press("#next", "Enter")
    assert page.text_content("#showing") == "21–40 of 500"
    assert page.locator(".which").first.text_content() == "item 20, sample 3"
    page.fill("#find", "499")
    assert page.locator(".which").all_text_contents() == ["item 499, sample 3"]
    page.select_option("#arm", "control")
    assert page.text_content("#showing") == "No pair matches"
    assert page.evaluate("document.querySelectorAll('*').length") < 2000


@pytest.mark.slow
def test_the_viewer_links_outputs_to_traces_and_shows_later_judgings(page, real_run, halo, tmp_path):
    shutil.copytree(real_run.parents[2], tmp_path, dirs_exist_ok=True)

    def against_chinese(request):
        a, b = outputs_in(prompt_of(request))
        is_chinese = AWKWARD["chinese"] in (a, b) and "" not in (a, b)
        return json.dumps({"reason": "No.", "winner": "tie"}) if is_chinese else echo(request)

    with ModelServer(against_chinese) as server:
        for name in ("second", "third"):
            halo("judge", "case/r", "--judge", name, "--judge-url", server.url)
    Path("runs/case/r/judgings/3/judging.json").write_text("{")
    with serving("view", "--port", 0) as address:
        page.goto(f"{address}/test/runs/case/r")
        assert "Judging 3 is left out." in page.inner_text("main")
        page.get_by_role("link", name="Judging 2: second").click()
        page.get_by_role("link", name="judges disagree").click()
        page.wait_for_url("**judging=2&result=disagree*")
        assert page.locator(".pair .which").all_inner_texts() == ["item chinese, sample 1"]
        assert page.locator(".reasons dd").all_inner_texts()[-2:] == ["Original preferred", "Tie"]
        pair_of(page, "chinese").get_by_role("link", name="Trace").last.click()
        assert "cut: empty" in page.inner_text(".crossing")
        page.get_by_role("link", name="Whole, with remembered text marked").click()
        assert page.locator(".prompt").count() == 2
        assert "cut in this trial" in page.inner_text(".read")


def test_a_missing_browser_skips_except_in_ci(monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    monkeypatch.delenv("HALO_CHROMIUM", raising=False)
    for ci, outcome in (("", pytest.skip), ("true", pytest.fail)):
        monkeypatch.setenv("CI", ci)
        with pytest.raises(outcome.Exception, match="install chromium"):
            find_chromium()
