"""`halo judge --human`, in real Chromium."""

import contextlib
import json
import random
import re
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import permutations

import httpx2 as httpx
import pytest

from halo_cli.base.records import Trial
from halo_cli.judge.pairs import Judgement
from halo_cli.results.judgings import claim_judging
from halo_cli.results.saved import find_run, open_run
from tests.judge.runs import outcomes_of
from tests.results.saved_runs import later_summary, save_run, words
from tests.support.browser import AWKWARD, DESKTOP, PHONE, fits


class Indifferent:
    kind = "pairwise"

    def judge(self, pairs, done):
        for index in range(len(pairs)):
            done(index, Judgement(result="tie"))


@contextlib.contextmanager
def sitting(run="r"):
    command = [sys.executable, "-m", "halo_cli", "judge", run, "--human"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def press(page, key):
    page.locator("button[aria-disabled]").first.wait_for(state="detached")
    with page.expect_navigation():
        page.keyboard.press(key)


def outputs(page):
    return [page.locator(side).text_content() for side in ("#A", "#B")]


def best(a, b):
    """Originals begin with S."""
    return "a" if (a[:1] or "0") > (b[:1] or "0") else "b"


def human_of(folder):
    run = open_run(find_run(str(folder), folder))
    return claim_judging(run, run.judge, "a person").human(run)


@pytest.mark.slow
def test_a_person_judges_by_keyboard_over_three_sittings(page, halo):
    folder = save_run({"notes": ["O"] * 6 + ["S"]})
    with sitting() as (_, url):
        page.goto(url)
        first = outputs(page)
        press(page, "t")
        press(page, "u")
        assert outputs(page) == first
        assert "Tie" in page.locator(".chosen").inner_text()
        for _ in range(3):
            press(page, best(*outputs(page)))
    with sitting() as (process, url):
        page.goto(url)
        assert "4 of 11" in page.inner_text("main")
        for _ in range(7):
            press(page, best(*outputs(page)))
        assert httpx.post(f"{url}finish").status_code == 303
        process.send_signal(signal.SIGINT)
        assert "is unfinished and has no verdict" in process.communicate()[1]
        assert process.returncode == 130
    assert not (folder / "judgings/2/summary.json").exists()
    said = words(halo("judge", "r").stdout)
    assert "unfinished: 10 of 11 answers" in said
    assert "notes matters (+0.86) -" in said

    with sitting() as (process, url):
        page.goto(url)
        press(page, best(*outputs(page)))
        press(page, "Enter")
        assert page.inner_text("h1") == "Finished"
        said = words(process.communicate()[0])
        assert process.returncode == 0
    assert "notes matters." in page.inner_text(".card")
    with page.expect_popup() as report:
        page.get_by_role("link", name="Open the full report").click()
    assert "Judge: a person." in report.value.inner_text("main")
    report.value.locator(".pair").first.wait_for()
    assert "Judge: a person." in said
    assert "1 and 2 6 6 (100%)" in said
    assert "Swapping" not in said
    assert later_summary(folder)["arms"][0]["pairs"] == {"original": 6, "cut": 0, "tie": 1, "failed": 0}
    # It is closed now: asking again opens no page.
    assert "notes matters." in halo("judge", "r", "--human").stdout


@pytest.mark.slow
def test_a_double_tap_or_click_answers_once_and_back_and_forward_work(page):
    folder = save_run({"notes": ["O"] * 6})
    script = {"conversations": [["I keep bees."], ["What do I keep?"]]}
    items = [json.dumps({"id": str(number), "fields": script}) + "\n" for number in range(6)]
    (folder / "inputs.jsonl").write_text("".join(items))
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"question"', '"conversations"'))
    with sitting() as (_, url):
        page.clock.install(time=0)
        page.clock.pause_at(1)
        page.goto(url)
        first = outputs(page)
        assert page.locator(".script .said").all_inner_texts() == ["I keep bees.", "What do I keep?"]
        assert '["' not in page.inner_text("main")
        page.clock.run_for(800)
        press(page, "t")
        page.clock.run_for(200)
        page.keyboard.press("t")
        page.clock.resume()
        second = outputs(page)
        page.get_by_text("2 of").wait_for()
        page.get_by_role("button", name="Tie").dispatch_event("click", {"detail": 2})
        page.go_back()
        assert (outputs(page), "Tie" in page.inner_text(".chosen")) == (first, True)
        page.go_forward()
        assert (outputs(page), page.locator(".chosen").count()) == (second, 0)
        press(page, "u")
        press(page, "f")
        assert outputs(page) == second
    assert len((folder / "judgings/2/answers.jsonl").read_text().splitlines()) == 1


@pytest.mark.slow
def test_any_text_shows_as_itself(page):
    letters = {"notes": ["O"] * len(AWKWARD)}
    outcomes, texts = outcomes_of(letters), list(AWKWARD.values())
    for trial, outcome in outcomes.items():
        outcomes[trial] = replace(outcome, output=texts[int(trial.item) - (trial.arm == "notes")])
    save_run(letters, outcomes=outcomes, questions=texts, judge=Indifferent())
    seen = set()
    with sitting() as (_, url):
        page.goto(url)
        for size in [PHONE, DESKTOP] * len(texts):
            page.set_viewport_size(size)
            seen.update(outputs(page))
            assert page.locator("dd").last.text_content() in texts
            assert fits(page)
            assert page.evaluate("window.hacked") is None
            tie = page.get_by_role("button", name="Tie").bounding_box()
            second = page.locator("#B").bounding_box()
            if size is PHONE:
                assert tie["y"] >= second["y"] + second["height"]
            else:
                assert tie["y"] + tie["height"] <= size["height"]
            press(page, "T")
        assert page.inner_text("h1") == "All answered"
    assert seen == {*texts, ""}


@pytest.mark.slow
def test_the_browser_gets_the_same_bytes_whichever_arm_gave_which_output():
    letters = {"secret_arm": ["OO"] * 3, "other_arm": ["OO"] * 3}
    arms, draw = ["original", "control", *letters], random.Random(0)

    def transcript(name):
        outcomes = outcomes_of(letters)
        for item, sample in [(str(item), sample) for item in range(3) for sample in (1, 2)]:
            for arm, text in zip(draw.sample(arms, 4), "wxyy", strict=True):
                trial = Trial(arm, item, sample)
                outcomes[trial] = replace(outcomes[trial], output=f"{text} {item} {sample}")
        save_run({arm: ["TT"] * 3 for arm in letters}, name, outcomes=outcomes, judge=Indifferent())
        with sitting(name) as (_, url), httpx.Client(base_url=url, follow_redirects=True) as client:
            pages = [client.get("/").text]
            while question := re.search(r'formaction="/answer\?question=(\w+)', pages[-1]):
                pages.append(client.post("/answer", params={"question": question[1], "winner": "A"}).text)
            assert client.post("/answer?question=x&winner=A").status_code == 400
            assert client.get("/", headers={"Host": "elsewhere.invalid"}).status_code == 403
            assert client.post("/finish", headers={"Origin": "http://elsewhere.invalid"}).status_code == 403
        return pages

    pages = transcript("one")
    assert len(pages) == 3 * 2 * 3 + 3 + 1
    assert pages == transcript("two")
    assert not re.search("secret_arm|original|demo", "".join(pages))


def test_no_text_recurs_more_than_another_or_keeps_to_a_side():
    letters = {"x": ["O"] * 60, "y": ["C"] * 60, "z": ["T"] * 60}
    questions = [each for each in human_of(save_run(letters)).questions if each.a and each.b]
    sides = Counter((each.a[0], each.b[0]) for each in questions)
    for one, other in permutations("SOCT", 2):
        assert sides[one, other] + sides[other, one] == 60
        assert 15 < sides[one, other] < 45


def test_a_person_who_ties_everything_shows_nothing():
    human = human_of(save_run({"notes": ["T"] * 8}))
    human.answers = {each.id: "tie" for each in human.questions}
    assert not human.works()
    human.answers |= {each.id: "A" if each.a else "B" for each in human.questions if not (each.a and each.b)}
    assert human.works()
