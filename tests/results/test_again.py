"""`halo judge` with another model or rubric."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from halo_cli.case.model import JudgeSettings
from halo_cli.judge.difference import agreement
from halo_cli.results.folder import RunFolder
from tests.judge.runs import cut_at, outcome
from tests.results.saved_runs import later_summary, save_run, words
from tests.support.cases import backbone_requests, outputs_in, summary_of, verdict, write_case
from tests.support.model_server import Fault, ModelServer, prompt_of


def preferring(letters):
    """A judge that ranks outputs by their first letter, and an empty one last."""

    def reply(request):
        a, b = (letters.find(text[0]) if text else -9 for text in outputs_in(prompt_of(request)))
        return verdict("tie" if a == b else "A" if a > b else "B")

    return reply


def test_a_real_run_is_judged_again_when_only_its_folder_is_left(halo, server):
    halo("run", write_case(server, expect={"M->A": "matters"}), "--name", "r")
    first, calls = summary_of(), len(backbone_requests(server))
    folder = Path(shutil.move("runs/case/r", "moved"))
    for gone in ("case", "traces", "runs"):
        shutil.rmtree(gone)
    before = {file: file.read_bytes() for file in folder.iterdir()}

    done = halo("judge", folder, "--judge", "second", "--rubric", "Prefer private brevity.")

    assert {file: file.read_bytes() for file in before} == before
    assert len(backbone_requests(server)) == calls
    assert server.requests[-1]["model"] == "second"
    assert "Prefer private brevity." in prompt_of(server.requests[-1])
    second = later_summary(folder)
    assert first["arms"][0].pop("expected") == ["matters"]
    assert second["arms"] == first["arms"]
    assert second["notes"][1:] == ["Judging 1, by scripted: M->A matters."]
    assert "1 and 2 8 8 (100%) 0 -" in words(done.stdout)
    assert "Prefer private brevity." in (folder / "judgings/2/report.html").read_text()
    for shared in ("judgings.md", "judgings/2/summary.md", "judgings/2/summary.json"):
        assert "private" not in (folder / shared).read_text()
    assert not Path("traces").exists()


def test_every_judging_stays_beside_the_others(halo):
    folder = save_run({"notes": ["O"] * 8 + ["S", "X"]})
    with ModelServer(preferring("SO")) as contrary, ModelServer(preferring("OS")) as alike:
        halo("judge", "r", "--judge", "contrary", "--judge-url", contrary.url)
        done = halo("judge", "demo/r", "--judge", "alike", "--judge-url", alike.url)
    assert "notes matters (+0.89) harms (-0.89) matters (+0.89)" in words(done.stdout)
    # The pair of identical outputs and the crashed one were decided by nobody.
    assert "1 and 2 8 0 (0%) 8 0.00 1 and 3 8 8 (100%) 0 -" in words(done.stdout)
    assert "Judging 2, by contrary: notes harms." in (folder / "judgings/3/summary.md").read_text()
    assert "harms (-0.89)" in (folder / "judgings.md").read_text()
    assert "harms (-0.89)" in halo("judge", "r").stdout
    assert json.loads(halo("runs", "--format", "json").stdout)[0]["judgings"] == 3


def test_a_summary_may_order_its_arms_otherwise_and_hold_more_as_a_replay_does(halo):
    with ModelServer(preferring("OS")) as server:
        folder = save_run({"quiet": ["S"] * 8, "loud": ["O"] * 8}, url=server.url)
        first = summary_of("r", "demo")
        replay = {"unrecorded_reads": 1, "unrecorded_tool_calls": 0, "ranking": []}
        RunFolder(folder).write("summary.json", first | {"arms": first["arms"][::-1], "replay": replay})
        said = words(halo("judge", "r", "--judge", "other").stdout)
    assert "loud matters (+1.00) matters (+1.00)" in said
    assert later_summary(folder)["replay"] == replay


def test_a_stopped_judging_has_no_verdict_and_resumes(halo):
    with ModelServer(preferring("OS")) as server:
        folder = save_run({"notes": ["O"] * 8}, url=server.url)
        halo("judge", "r", "--judge", "other", "--max-calls", 6, status=1)
        assert "other the run's unfinished" in words(halo("judge", "r").stdout)
        assert not (folder / "judgings/2/summary.json").exists()
        shutil.rmtree("runs/.cache")
        halo("judge", "r", "--judge", "other")
        assert len(server.requests) == 16
    assert [path.name for path in (folder / "judgings").iterdir()] == ["2"]
    assert later_summary(folder)["arms"][0]["verdict"] == "matters"


@pytest.mark.slow
def test_the_audit_still_bounds_the_verdicts(halo):
    quiet = ["T"] * 40
    letters = {"a": quiet, "b": quiet, "a+b": ["O"] * 40, "dead": ["O"] * 40, "switch": quiet}
    audits = {
        "a": cut_at("a", through="b"),
        "b": cut_at("b", through="a"),
        "dead": cut_at("dead", never_fired=("dead",)),
        "switch": cut_at("switch", unchecked=("switch",)),
    }

    def reply(request):
        a, b = (text[:1] != "O" for text in outputs_in(prompt_of(request)))
        return verdict("tie" if a == b else "A" if a else "B")

    with ModelServer(reply) as server:
        folder = save_run(
            letters, audits=audits, url=server.url, warnings=["Of the agent."], notes=["Framed."]
        )
        halo("judge", "r", "--judge", "other", "--workers", 4)
    first, second = summary_of("r", "demo"), later_summary(folder)
    verdicts = ["negligible", "negligible", "matters", "not_cut", "inconclusive"]
    assert [arm["verdict"] for arm in second["arms"]] == verdicts
    assert second["interactions"][0]["because"] == "leaks"
    for part in ("arms", "interactions", "trials", "warnings"):
        assert second[part] == first[part]
    assert second["notes"][-1] == "Framed."


def test_a_judge_that_fails_exits_1(halo):
    with ModelServer(lambda request: Fault(status=400, body={"error": {"message": "no"}})) as server:
        save_run({"notes": ["O"] * 2}, url=server.url)
        assert "notes failed" in words(halo("judge", "r", "--judge", "other", status=1).stdout)


def test_a_judge_that_never_answered_leaves_no_judging(halo):
    with ModelServer(lambda request: Fault(status=401, body={"error": {"message": "bad key"}})) as server:
        folder = save_run({"notes": ["O", "S"]}, url=server.url)
        halo("judge", "r", "--judge", "other", status=1)
    assert not any(folder.glob("judgings/*"))


def test_a_judging_is_out_of_date_once_a_trial_is_run_again(halo):
    with ModelServer(preferring("OS")) as server:
        folder = save_run({"notes": ["O"] * 8}, url=server.url)
        halo("judge", "r", "--judge", "other")
        RunFolder(folder).outputs.append(asdict(outcome("notes", "0", 1, "S anew")) | {"trace_id": "new"})
        assert "out of date" in halo("judge", "r").stdout
        assert "out of date" not in halo("judge", "r", "--judge", "other").stdout
    assert later_summary(folder)["arms"][0]["pairs"] == {"original": 7, "cut": 0, "tie": 1, "failed": 0}


def test_the_first_judge_is_not_set_against_itself(halo, server):
    folder = save_run({"notes": ["O"] * 2}, url=server.url)
    halo("judge", "r", "--judge", "referee")
    assert not (folder / "judgings").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["r"], '2 runs are named "r". Give one of: demo/r, other/r.'),
        (["demo/rr"], 'Did you mean "demo/r"?'),
        (["demo/r", "--human", "--judge", "x"], "two judges"),
        (["demo/r", "--name", "x"], "Add --human"),
        (["demo/r", "--rubric", " "], "--rubric is empty"),
        (["demo/r", "--judge", "x"], "set OPENAI_API_KEY"),
        (["demo/r", "--judge-url", "nowhere"], "not a URL"),
    ],
)
def test_a_mistake_starts_no_judging(halo, arguments, said):
    folder = save_run({"notes": ["O"]})
    save_run({"notes": ["O"]}, case="other")
    assert said in halo("judge", *arguments, status=2).stderr
    assert not (folder / "judgings").exists()


@pytest.mark.parametrize(
    ("file", "content", "said"),
    [
        ("summary.json", None, "is not finished"),
        ("summary.json", '{"format": 2}', "Upgrade HALO"),
        ("summary.json", '{"format": 1}', "is damaged"),
        ("inputs.jsonl", None, "inputs.jsonl lacks items"),
        ("outputs.jsonl", "", "outputs.jsonl lacks trials"),
        ("outputs.jsonl", "{broken\n", "outputs.jsonl is damaged"),
    ],
)
def test_a_folder_that_is_not_whole_is_refused(halo, server, file, content, said):
    path = save_run({"notes": ["O"]}, url=server.url) / file
    path.unlink() if content is None else path.write_text(content)
    assert said in halo("judge", "r", "--judge", "other", status=2).stderr


def test_kappa_corrects_for_chance():
    # 35 of 50 agree, and the margins (25/25 and 30/20) give one half by chance.
    answers = [("original", "original")] * 20 + [("original", "cut")] * 5
    answers += [("cut", "original")] * 10 + [("cut", "cut")] * 15
    one, other = (dict(enumerate(side)) for side in zip(*answers, strict=True))
    assert agreement(one | {99: "tie"}, other) == (50, 35, 15, 0.4)
    assert agreement({}, other) == (0, 0, 0, None)


def test_checks_that_read_the_output_still_do_in_a_later_judging(halo, server, monkeypatch):
    no_model = JudgeSettings(rubric="Better.", context=["question"])
    folder = save_run({"notes": ["O"] * 8}, settings={"judge": no_model.model_dump()})
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    halo("judge", "r", "--rubric", "Prefer brevity.")
    judge = later_summary(folder)["judge"]
    assert judge["kind"] == "checks"
    assert "ignores_output" not in judge
