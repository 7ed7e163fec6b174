"""`halo trim` through the pipeline, on recorded calls of known wiring."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

import halo_cli
from halo_cli.viewer.routes import Viewer
from tests.support.cases import outcomes_of, outputs_in, recalling, summary_of, verdict, write_case
from tests.support.cluster import Cluster
from tests.support.model_server import Fault, ModelServer, prompt_of
from tests.support.shipped_cases import fingerprint
from tests.support.wired import wired_model, write_wired_case

# Item 1 alone needs part 0, four need part 2 or part 4, and item 6 never passes.
NEEDS = [[{0}], *[[{2, 4}]] * 4, [{99}], []]
JUDGED = {"checks": None, "judge": {"rubric": "Prefer the solved task.", "context": ["question"]}}
RUN = Path("runs/case/r")


@pytest.fixture
def server():
    with ModelServer(wired_model()) as server:
        yield server


def parts_of(name="r"):
    return {part["name"]: part for part in summary_of(name)["trim"]["parts"]}


def result_of(name):
    return {key: value for key, value in summary_of(name).items() if key not in ("name", "usage")}


def viewed(path):
    viewer = Viewer(Path("traces").resolve(), Path("runs").resolve())
    answer = TestClient(Starlette(routes=viewer.routes())).get(path)
    assert answer.status_code == 200
    return answer.text


def one_line(text):
    return " ".join(text.split())


def test_the_report_says_what_can_go_and_why_the_rest_stays(halo, server):
    backbone = {"model": "scripted", "url": server.url, "price": {"input": 2, "output": 0}}
    write_wired_case(server, NEEDS, 6, keep="part5", backbone=backbone)
    plan = halo("trim", "case", "--plan").stdout
    assert server.requests == []
    printed = one_line(halo("trim", "case", "--name", "r").stdout)

    summary, parts = summary_of(), parts_of()
    trim, [arm] = summary["trim"], summary["arms"]
    [twin], [other] = ({"part2", "part4"} & set(trim[key]) for key in ("kept", "dropped"))
    assert (trim["kept"], trim["dropped"]) == (["part0", twin, "part5"], sorted(["part1", "part3", other]))
    assert (arm["arm"], arm["cuts"], arm["proved"], arm["pairs"]["tie"]) == (
        "trimmed",
        trim["dropped"],
        True,
        7,
    )
    assert (parts["part0"]["needed_by"], parts["part5"]["reason"]) == ([1], "protected")
    assert [stand_in["parts"] for stand_in in parts[twin]["stand_ins"]] == [[other]]
    assert (trim["never_passed"], trim["units"], trim["sole_units"]) == ([6], 6, 1)
    assert {outcome["arm"] for outcome in outcomes_of()} == {"original", "trimmed", "control"}
    # No trial was answered from the cache, so none of the comparison's is one that the search had seen.
    assert trim["trials"] == len(server.requests) == len({request["seed"] for request in server.requests})
    assert f"at most {json.loads((RUN / 'manifest.json').read_text())['trim']['most_trials']:,}" in plan

    assert printed.startswith("case / r 3 of 6 parts can go, for these items. They do not need ")
    for said in (
        f"A trial then takes {round(arm['costs']['tokens']['mean'])} tokens less",
        "1,000 trials cost about $0.05 less.",
        "the comparison is inconclusive",
        "About 17% of new items like these may need a dropped part.",
        'part1: the section "## Rule 1" of the prompt',
        "part0: needed by item 1 (job1)",
        f"{other} can stand in for it",
    ):
        assert said in printed
    shared = (RUN / "summary.md").read_text()
    assert "not needed by these items" in shared
    assert "job1" not in shared + json.dumps(summary)
    for page in ((RUN / "report.html").read_text(), viewed("/test/runs/case/r")):
        assert page.count('<li data-result="dropped">') == 3
    assert "3 of 6 parts can go" in viewed("/test")
    assert not (RUN / "trim.patch").exists()
    assert "trimmed" in halo("runs").stdout

    before = fingerprint(RUN)
    assert "cannot resume" in halo("run", "case", "--name", "r", status=2).stderr
    assert "cannot resume" in halo("trim", "case", "--name", "r", "--samples", 2, status=2).stderr
    assert "lacks the spans" in halo("trim", "case", "--name", "r", "--traces", "other", status=1).stderr
    assert fingerprint(RUN) == before


@pytest.mark.slow
def test_neither_workers_nor_a_budget_nor_a_kill_change_the_result(halo, server):
    server.reply = noisy = wired_model(failing=0.15)
    write_wired_case(server, NEEDS, 6)
    halo("trim", "case", "--name", "whole", "--workers", 1, "--runs", "apart")
    Path("runs").mkdir()
    Path("apart/case").rename("runs/case")

    printed = one_line(halo("trim", "case", "--name", "r", "--max-calls", 12, status=1).stdout)
    trim = summary_of()["trim"]
    assert (trim["dropped"], trim["stopped_by"], len(trim["kept"])) == ([], "budget", 6)
    assert "6 undecided parts stay. The budget ran out." in printed
    assert "no comparison" in halo("judge", "case/r", "--rubric", "Any.", status=2).stderr

    server.requests.clear()
    server.reply = lambda request: (len(server.requests) > 30 and process.kill()) or noisy(request)
    process = subprocess.Popen(
        [sys.executable, "-m", "halo_cli", "trim", "case", "--name", "r", "--workers", "5"]
    )
    assert process.wait() == -9
    assert not (RUN / "summary.json").exists()
    assert "unfinished" in halo("runs").stdout
    assert "of at most" in viewed("/test/runs/case/r")

    server.reply = noisy
    halo("trim", "case", "--name", "r", "--workers", 16)
    assert result_of("r") == result_of("whole")


@pytest.mark.slow
def test_a_short_budget_ends_the_search_in_time_for_a_comparison(halo, server):
    write_wired_case(server, [[{1}, {3}], [], []], 12)
    printed = one_line(halo("trim", "case", "--name", "r", "--max-calls", 38).stdout)
    trim, parts = summary_of()["trim"], parts_of()
    assert (trim["ending"], trim["stopped_by"]) == ("trimmed", "budget")
    assert {"part1", "part3"} < set(trim["kept"])
    assert "undecided" in {part["reason"] for part in parts.values()}
    assert "The budget ran out." in printed
    assert len(server.requests) <= 38


def test_the_search_goes_on_if_the_trimmed_agent_loses(server):
    """The model is lucky without part 1 until the first comparison."""
    sound = wired_model()
    compared = Path("runs/case/r/stages")

    def lucky_at_first(request):
        return sound(request) if any(compared.glob("comparison-*")) else "It is solved."

    server.reply = lucky_at_first
    write_wired_case(server, [[{1}], [], []], 3)
    trim = halo_cli.trim_case("case", name="r").trim
    assert (trim.kept, trim.comparisons, trim.ending) == (["part1"], 2, "trimmed")
    assert all("solved" in outcome["output"] for outcome in outcomes_of())
    assert len({request["seed"] for request in server.requests}) == len(server.requests)


@pytest.mark.slow
def test_an_agent_whose_trials_fail_more_often_has_lost(halo, server):
    """Too few trials fail for the verdict `failed`, and no item fails every time."""
    sound, refused = server.reply, set()

    def refusing_once(request):
        task = request["messages"][1]["content"]
        is_compared = any((RUN / "stages").glob("comparison-*"))
        if is_compared and "r0x" not in prompt_of(request) and task not in refused and len(refused) < 6:
            refused.add(task)
            return {"content": "It is", "finish_reason": "content_filter"}
        return sound(request)

    server.reply = refusing_once
    write_wired_case(server, [[]] * 15, 1, samples=2)
    halo("trim", "case", "--name", "r", status=1)
    summary = summary_of()
    assert (summary["arms"][0]["pairs"]["failed"], summary["trim"]["ending"]) == (6, "lost")
    assert summary["trim"]["dropped"] == []


@pytest.mark.slow
def test_a_judge_decides_and_a_blind_one_proves_nothing(halo, server):
    write_wired_case(server, [[{1}]] * 3 + [[]] * 3, 3, **JUDGED)
    halo("trim", "case", "--name", "r")
    assert summary_of()["trim"]["kept"] == ["part1"]

    sound = server.reply
    server.reply = lambda request: verdict("tie") if outputs_in(prompt_of(request)) else sound(request)
    printed = one_line(halo("trim", "case", "--name", "blind", "--seed", 1, status=1).stdout)
    trim = summary_of("blind")["trim"]
    assert (trim["dropped"], trim["ending"]) == ([], "unproved")
    assert "the judge is not shown to work" in printed


@pytest.mark.slow
def test_a_part_with_its_own_rubric_stays_and_one_output_for_all_items_proves_nothing(halo, server):
    server.reply = lambda request: "Done."
    arms = ["part0", {"cut": "part1", "rubric": "Prefer the safer reply."}]
    write_wired_case(server, [[], []], 2, arms=arms, **JUDGED)
    printed = one_line(halo("trim", "case", "--name", "r", status=1).stdout)
    assert [part["reason"] for part in parts_of().values()] == ["undecided", "judged_apart"]
    assert "all items gave one output" in printed


@pytest.mark.slow
def test_an_outage_stops_the_search_and_a_refusal_keeps_its_part(halo, server):
    sound, refusal = server.reply, Fault(400, "The prompt is not valid.")
    write_wired_case(server, [[{1}], [], []], 3)
    server.reply = lambda request: refusal if len(server.requests) > 3 else sound(request)
    assert "--name r" in halo("trim", "case", "--name", "r", status=1).stderr
    assert not (RUN / "summary.json").exists()

    server.reply = lambda request: sound(request) if "r2x" in prompt_of(request) else refusal
    halo("trim", "case", "--name", "r")
    assert summary_of()["trim"]["dropped"] == ["part0"]


def test_nested_unreached_and_protected_parts(halo, server):
    sites = {f"part{n}": {"prompt": {"section": f"## Rule {n}"}} for n in (0, 1, 2, 7)}
    sites |= {f"code{n}": {"prompt": {"matches": f"the code r{n}x"}} for n in range(3)}
    write_wired_case(server, [[{0}], []], 3, sites=sites, keep=["code1*"])
    halo("trim", "case", "--name", "r")
    assert {name: part["reason"] for name, part in parts_of().items()} == {
        **dict.fromkeys(["part0", "code0"], "needed"),
        **dict.fromkeys(["part1", "code1"], "protected"),
        **dict.fromkeys(["part2", "code2"], "dropped"),
        "part7": "not_reached",
    }


def test_nothing_is_compared_if_every_part_is_needed(halo, server):
    write_wired_case(server, [[{0}, {1}]], 2)
    summary = halo_cli.trim_case("case", name="r")
    assert (summary.trim.kept, summary.arms, summary.passed) == (["part0", "part1"], [], True)
    for report in (
        summary._repr_html_(),
        viewed("/test/runs/case/r"),
        *((RUN / name).read_text() for name in ("summary.md", "report.html")),
    ):
        assert "No part can go." in report


AGENT = """
from llm import ask

def first(item): return item["fact"]
def second(item): return item["fact"]
def style(): return {"tone": "Be brief and friendly to the user."}
def unchanged(item): return "Nothing of the item is in this sentence."
def copied(item): return "The harbour master is called " + item["id"] + " Underwood the Third."

def run(item):
    extra = "The harbour master is called " + item["id"] + " Underwood the Third."
    notes = [style()["tone"], first(item), second(item), unchanged(item), copied(item), extra]
    return ask(" ".join(notes) + " " + item["question"])
"""


@pytest.mark.slow
def test_sites_in_code_that_crash_withhold_nothing_or_leak_stay(halo, server):

    server.reply = recalling
    names = ("first", "second", "style", "unchanged", "copied")
    sites = {name: {"channel": "S->A", "at": f"agent:{name}", "value": "return"} for name in names}
    sites["style"]["withhold"] = {"replace": {}}
    sites["unchanged"]["withhold"] = {"remove": "item.fact"}
    write_case(server, AGENT, items=3, sites=sites, judge=None, checks={"right": {"contains": "kiwi"}})
    halo("trim", "case", "--name", "r")
    reasons = {name: part["reason"] for name, part in parts_of().items()}
    assert sorted([reasons.pop("first"), reasons.pop("second")]) == ["dropped", "needed"]
    assert reasons == {"style": "needed", "unchanged": "not_cut", "copied": "not_cut"}


@pytest.mark.parametrize(
    ("settings", "status", "message"),
    [
        ({"keep": ["prat1"]}, 2, 'keep: there is no part "prat1". Did you mean'),
        ({"keep": "part*"}, 2, "no part is left that could be dropped"),
        ({"checks": {"never": {"contains": "unicorn"}}}, 1, "The original passed no item"),
    ],
)
def test_a_case_that_cannot_be_trimmed(halo, server, settings, status, message):
    write_wired_case(server, [[], []], 2, **settings)
    assert message in halo("trim", "case", status=status).stderr


def test_a_closed_product_and_the_options_of_a_run_are_refused(halo):
    agno = Path(__file__).parents[2] / "cases" / "agno"
    assert "cannot trim a closed product" in halo("trim", agno, status=2).stderr
    with pytest.raises(halo_cli.BadInput, match='no option "stop_early"'):
        halo_cli.trim_case(agno, stop_early=True)


@pytest.mark.slow
@pytest.mark.stack
def test_a_cluster_gives_the_same_result(halo, server, tmp_path):
    server.reply = wired_model(failing=0.15)
    write_wired_case(server, NEEDS, 6)
    with Cluster(tmp_path) as cluster:
        cluster.add_worker(threads=4)
        halo("trim", "case", "--name", "far", "--dask", cluster.address)
    halo("trim", "case", "--name", "near")
    assert result_of("far") == result_of("near")
