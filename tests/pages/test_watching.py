"""Pages that follow a run or a conversation as it happens, and the ways from one page to another."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from halo_cli.report.sentences import design
from halo_cli.results.model import StoppedEarly
from halo_cli.viewer.runs import unfinished
from tests.judge.runs import summary_of
from tests.pages.folders import write_run
from tests.pages.stores import crossing, write_day
from tests.results.saved_runs import save_run
from tests.support.browser import serving
from tests.support.cases import recalling, write_case
from tests.support.model_server import ModelServer, prompt_of
from tests.support.observing import clean_environment
from tests.support.spans import span, write

expect.set_options(timeout=45_000)

NARROW = {"width": 390, "height": 800}
AGENT = """
from llm import ask

def recall(item):
    return {"note": item["fact"], "floor": 3}

def run(item):
    notes = recall(item)
    if item["id"] == "i1" and not notes.get("note"):
        raise ValueError("no note")
    return ask(f"Notes: {notes} Question: {item['question']}")
"""


@pytest.mark.slow
def test_a_run_is_watched_until_it_stops_and_again_until_its_result(page):
    may_go_on = threading.Event()

    def reply(request):
        if "locker 6" in prompt_of(request):
            may_go_on.wait(120)
        return recalling(request)

    main, listing = page.locator("main"), page.context.new_page()
    with ModelServer(reply) as server, serving("view", "--port", 0) as address:
        backbone = {"model": "scripted", "url": server.url, "price": {"input": 1000, "output": 1000}}
        case = write_case(server, AGENT, items=9, backbone=backbone)
        command = [sys.executable, "-m", "halo_cli", "run", case, "--name", "r", "--workers", "1"]
        listing.goto(f"{address}/test")
        with subprocess.Popen(command) as run:
            try:
                expect(listing.locator("main")).to_contain_text("Running: trials.")
                page.goto(f"{address}/test/runs/case/r")
                expect(main).to_contain_text(re.compile(r"\d+ of 27 trials done, 1 failed"))
                expect(main).to_contain_text(re.compile(r"new model calls, about \$\d"))
                expect(main).to_contain_text(re.compile(r"About \d+ \w+ left"))
                run.send_signal(signal.SIGINT)
            finally:
                may_go_on.set()
        expect(main).to_contain_text("Stopped.")
        expect(listing.locator("main")).to_contain_text("Stopped.")
        subprocess.run(command, check=True)
        expect(main).to_contain_text("The cut withheld something on all 8 items whose trials finished.")
        expect(listing.locator("main")).to_contain_text("M→A matters.")
        assert not Path("runs/case/r/progress.json").exists()

        pair = page.locator(".pair").nth(6)
        pair.get_by_text("What was withheld").click()
        expect(pair.locator(".withheld .text")).to_have_text(
            "note: The code of that locker is kiwi7x.\nfloor: 3"
        )
        trace = pair.get_by_role("link", name="Trace").last
        trace.scroll_into_view_if_needed()
        place = page.evaluate("scrollY")
        trace.click()
        page.wait_for_url("**/traces/*")
        page.go_back()
        expect(pair.locator(".withheld .text")).to_be_visible()
        page.wait_for_function(f"() => Math.abs(scrollY - {place}) < 2")
        trace.click()
        page.get_by_role("link", name="Its pair").click()
        expect(page.locator(".pair[aria-current] .which")).to_have_text("item i7, sample 1")
        expect(page.locator(".pair[aria-current]")).to_be_in_viewport()

        # As --pairs does when it adds an arm.
        manifest = json.loads(Path("runs/case/r/manifest.json").read_text())
        manifest["arms"] *= 2
        Path("runs/case/r/manifest.json").write_text(json.dumps(manifest))
        expect(main).to_contain_text("27 of 36 trials done")
        assert "matters" not in main.inner_text()
    expect(page.get_by_text("The viewer has stopped")).to_be_visible()


def test_a_run_that_was_killed_is_not_running(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, _ = write_run({"M->A": ["O"] * 8})
    folder.write("progress.json", {"stage": "Judging", "trials_done": 16, "trials_failed": 0})
    assert unfinished(folder).sentences[0] == "Running: judging."
    os.utime(folder.path / "progress.json", (0, 0))
    assert unfinished(folder) is None
    (folder.path / "summary.json").unlink()
    assert unfinished(folder).sentences[0] == "Stopped."


def test_a_run_that_stopped_early_says_so_under_its_title():
    early = StoppedEarly(units_used={"a": 8}, trials_planned=60, trials_saved=36, calls_saved=0)
    assert "Stopped early, after 24 of 60 trials." in design(
        summary_of({"a": ["O"] * 8}, stopped_early=early)
    )


def on_screen(locator):
    boxes = [element.bounding_box() for element in locator.all()]
    return boxes and all(box["x"] >= 0 and box["x"] + box["width"] <= NARROW["width"] for box in boxes)


@pytest.mark.slow
def test_from_an_empty_home_page_around_daily_use(page):
    def turns(count):
        return [span({"session.id": "long", "gen_ai.operation.name": "chat"}) for _ in range(count)]

    with serving("view", "--port", 0, env=clean_environment(TZ="Asia/Kathmandu")) as address:
        page.goto(address)
        command = f"halo observe --content --traces {Path('traces').absolute()} -- python my_agent.py"
        assert page.inner_text("main .card .command code") == command
        write_day(Path("traces"))
        expect(page.locator("h2")).to_contain_text("2025-06-15 20:51 to")

        page.reload()
        page.get_by_label("Since").fill("soon")
        page.get_by_role("button", name="Show").click()
        expect(page.get_by_role("alert")).to_contain_text("is no time")
        assert page.get_by_label("Since").input_value() == "soon"

        page.get_by_role("link", name="Labels").click()
        for label in ("home", "office"):
            page.get_by_label(f"Compare {label}").check()
        page.get_by_role("button", name="Set side by side").click()
        expect(page.locator("[data-label='M->A'] .words")).to_have_text(["1 crossing", "2 crossings"])
        page.get_by_role("link", name="office", exact=True).click()
        page.locator("[data-label='M->A'] .label").click()
        expect(page.locator("h1")).to_have_text("Crossings of M→A")
        assert page.locator("tbody th").all_inner_texts() == ["notes", "notes"]
        page.locator("tbody a").first.click()
        expect(page.locator("li:target")).to_contain_text("notes")
        page.get_by_role("link", name="Conversations").click()
        expect(page.locator(".lead")).to_have_text(["Session tuesday"])

        write(Path("traces/daily"), crossing("a.rather.long.site/in_a_node_with_a_long_name", "A->M"))
        page.set_viewport_size(NARROW)
        page.goto(f"{address}/daily")
        assert on_screen(page.locator("tbody th, tbody a"))

        write(Path("traces/daily"), *turns(49))
        page.goto(f"{address}/daily/conversation?session=long&agent=helper")
        write(Path("traces/daily"), *turns(3))
        expect(page.locator(".turn")).to_have_count(52)
        page.reload()
        assert page.locator(".turn").count() == 2


@pytest.mark.slow
def test_later_judgings_on_a_runs_page(page, halo):
    name = "a-run-with-a-name-that-is-far-too-long-for-one-line-of-a-figure"
    folder = save_run({"a_site_with_a_long_name_of_its_own": ["O"] * 8}, name)
    with ModelServer(lambda request: '{"reason": "", "winner": "tie"}') as server:
        second = ("judge", name, "--judge", "second", "--judge-url", server.url)
        halo(*second, "--max-calls", 3, status=1)
        halo("judge", name, "--judge", "third", "--judge-url", server.url)
        assert "Judging 2, by second: unfinished" in (folder / "judgings/3/report.html").read_text()
        halo(*second)
    assert "unfinished" not in (folder / "judgings/3/report.html").read_text()
    with serving("view", "--port", 0) as address:
        page.goto(f"{address}/test/runs/demo/{name}?judging=3&arm=control&find=nothing")
        assert "unfinished" not in page.inner_text("main")
        page.get_by_role("link", name="judges disagree").click()
        expect(page.locator("#showing")).to_have_text("1–8 of 8")

        page.set_viewport_size(NARROW)
        page.locator(".scroll").evaluate_all("all => all.forEach(table => table.scrollLeft = 999)")
        assert on_screen(page.locator("tbody th"))
        with page.expect_download() as download:
            page.get_by_role("button", name="Save as SVG").first.click()
        saved = download.value.path().read_text()
    title = "".join(line.text for line in ElementTree.fromstring(saved).findall("{*}text"))
    assert (title, "href" in saved) == (f"The loop: demo / {name}Judging 3, by third", False)
    page.goto("about:blank")
    page.set_content(saved)
    assert page.evaluate(
        "[...document.querySelectorAll('svg > text')].every(line => line.getBBox().width < 476)"
    )
