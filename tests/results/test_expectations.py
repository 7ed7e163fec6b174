"""`expect:`, `--expect` and `--junit`."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from halo_cli.report.junit import write_junit
from halo_cli.results.expectations import with_expectations
from tests.judge import runs
from tests.support.browser import AWKWARD
from tests.support.cases import NOTES, ONE_PATH, arms_of, write_case


def results(path="out/junit.xml"):
    suite = ElementTree.parse(path).find("testsuite")
    found = {
        test.get("name"): [part.tag for part in test if part.tag != "system-out"]
        for test in suite.iter("testcase")
    }
    counts = [len(found), *(list(found.values()).count([tag]) for tag in ("failure", "error"))]
    assert [int(suite.get(name)) for name in ("tests", "failures", "errors")] == counts
    return found


@pytest.mark.slow
def test_expectations_decide_the_exit_status_and_never_block_a_resume(halo, server):
    def run(expect, *flags, status):
        sites = NOTES | {"dead": {"channel": "M->S", "at": "agent:never", "value": "return"}}
        case = write_case(server, ONE_PATH + "def never(): ...", sites=sites, expect=expect)
        return halo("run", case, "--name", "r", "--junit", "out/junit.xml", *flags, status=status)

    run({"M2A": "matters"}, "--max-calls", 1, status=1)
    assert results() == {"run": ["error"]}

    run({"M2A": "matters"}, status=1)
    assert results() == {"M->A": [], "M->S": ["error"]}

    run({"M2A": "harms", "M->S": "not_cut"}, "--expect", "m-a=inconclusive,matters", status=0)
    assert results() == {"M->A": [], "M->S": []}
    assert arms_of()["M->A"]["expected"] == ["inconclusive", "matters"]

    done = run({"M2A": ["negligible", "inconclusive"], "M->S": "not_cut"}, status=1)
    said = 'Expectation failed: M->A should get "negligible" or "inconclusive", but got "matters".'
    assert results() == {"M->A": ["failure"], "M->S": []}
    assert done.stderr.splitlines()[-1] == said
    assert said in Path("runs/case/r/summary.md").read_text().partition("| Arm")[0]


@pytest.mark.parametrize(
    ("expect", "flags", "said"),
    [
        ({"M->S": "matters"}, [], 'case.yaml:24: expect: the run has no arm "M->S". Did you mean "M->A"?'),
        ({"M->A": "maters"}, [], '"maters" is not a verdict. Choose from: matters,'),
        ({"M->A": []}, [], "is not a verdict"),
        ({"M->A": "matters", "M2A": "harms"}, [], "named twice"),
        (["M->A"], [], "expect must be a mapping"),
        (None, ["--expect", "M-"], "redirect"),
        (None, ["--expect", "M2A=failed"], "an outage would meet that too"),
        (None, ["--expect", "control=inconclusive"], "cuts nothing"),
        (None, ["--cut", "notes", "--expect", "M2A=matters"], 'no arm "M2A"'),
        (None, ["--junit", "case/agent.py/junit.xml"], "--junit: cannot write"),
        (None, ["--junit", "case/agent.py"], "holds something other than JUnit XML"),
    ],
)
def test_a_mistake_is_reported_before_any_call(halo, server, expect, flags, said):
    assert said in halo("run", write_case(server, expect=expect), *flags, status=2).stderr
    assert not server.requests
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "mistake", [["--cut", "nowhere"], ["--expect", "M2A=maters"], ["--cut", "span:0123abcd"]]
)
def test_a_mistake_leaves_no_earlier_junit_result(halo, server, mistake):
    write_junit(Path("old.xml"), runs.summary_of({"notes": ["S"]}))
    halo("run", write_case(server), "--junit", "old.xml", *mistake, status=2)
    assert results("old.xml") == {"run": ["error"]}


@pytest.mark.slow
def test_an_arm_that_cut_leaves_out_is_said_to_be_unchecked(halo, server):
    case = write_case(server, items=1, expect={"M->A": "matters"})
    assert "so it is not checked" in halo("run", case, "--cut", "notes").stderr


def test_an_expected_not_cut_excuses_nothing_else():
    dead = {"dead": runs.cut_at("dead", never_fired=("dead",))}
    summary = with_expectations(runs.summary_of({"dead": ["S"]}, audits=dead), {"dead": ["not_cut"]})
    assert summary.passed
    summary.remains = ["a memory"]
    assert not summary.passed
    write_junit(Path("left.xml"), summary)
    assert results("left.xml") == {"dead": [], "run": ["error"]}
    crashed = runs.summary_of({"dead": ["X"]}, audits=dead)
    assert not with_expectations(crashed, {"dead": ["not_cut"]}).passed


def test_the_xml_holds_any_text():
    names = [AWKWARD[name] for name in ("markup", "chinese", "right_to_left")]
    unfit = "\x00\x1b\ud800\uffff"
    summary = runs.summary_of({name: ["O"] for name in [*names, unfit]}, warnings=[unfit], case_name=names[0])
    write_junit(Path("any.xml"), with_expectations(summary, {unfit: ["matters"]}))
    assert results("any.xml") == {name: [] for name in names} | {r"\x00\x1b\ud800\uffff": ["failure"]}
