"""The verdict `needed`, and what checks prove for `negligible`."""

import itertools
import json
import os
import random
import re
import sys
from pathlib import Path

import pytest

from benchmarks.needed_simulation import NoJournal, simulate
from halo_cli.base.records import Arm, ArmAudit, Audit, Evidence, Item, Outcome, Trial
from halo_cli.case.model import JudgeSettings
from halo_cli.judge.judged import judge_pairs
from halo_cli.judge.needed import find_breakage
from halo_cli.judge.stage import make_pairs
from halo_cli.results.summary import assess_run
from halo_plugin.trial.checks import Checker
from halo_plugin.trial.messages import CheckPlan
from tests.support.cases import arms_of, outcomes_of, outputs_in, recalling, summary_of, write_case
from tests.support.model_server import ModelServer, prompt_of

AGENT = """
from llm import ask

def rules():
    return ["Dates are written day first."]

def tone():
    return ["Be polite to everybody."]

def run(item):
    return ask(f"{rules()} {tone()} Task: {item['question']}")
"""
SITES = {name: {"channel": "S->A", "at": f"agent:{name}", "value": "return"} for name in ("rules", "tone")}


def tasks(count):
    return [{"id": f"task-{n}", "question": f"Do job {n}.", "answer": f"Solved {n}."} for n in range(count)]


def solving(needs_rules=(), hopeless=()):
    def reply(request):
        prompt = prompt_of(request)
        if outputs_in(prompt):
            return recalling(request)
        number = int(re.search(r"job (\d+)", prompt)[1])
        fails = number in hopeless or (number in needs_rules and "day first" not in prompt)
        return f"Gave up on {number}." if fails else f"Solved {number}."

    return reply


def write(server, count, lines=None, **settings):
    """`lines` gives the tasks with those numbers a shell check too."""
    checks, items = {"right": {"equals": "item.answer"}}, tasks(count)
    for number, line in (lines or {}).items():
        items[number]["checks"] = {"own": {"run": ["sh", "-c", line]}}
    return write_case(server, AGENT, items=items, sites=SITES, judge=None, checks=checks, **settings)


@pytest.mark.slow
def test_a_part_that_breaks_two_of_24_tasks_is_needed_and_both_are_named(halo):
    with ModelServer(solving(needs_rules={2, 16})) as server:
        write(server, 24, arms=["rules", "tone"])
        assert "Judge: none" in halo("run", "case", "--plan").stdout
        flags = ["--name", "r", "--expect", "rules=needed", "--junit", "junit.xml"]
        # The budget ends among the fresh pairs.
        halo("run", "case", *flags, "--max-calls", 102, status=1)
        assert any(outcome["sample"] > 1 for outcome in outcomes_of())
        done = halo("run", "case", *flags, "--workers", 2)
        assert not any(outputs_in(prompt_of(request)) for request in server.requests)

        summary, arms = summary_of(), arms_of()
        assert (arms["rules"]["verdict"], arms["rules"]["broken_items"]) == ("needed", [3, 17])
        assert (arms["tone"]["verdict"], arms["tone"]["broken_items"]) == ("negligible", [])
        assert arms["rules"]["passed"] == arms["rules"]["checks"]["right"] == pytest.approx(22 / 24)
        assert summary["original"] == {"passed": 1.0, "checks": {"right": 1.0}, "never_passed": []}
        assert arms["rules"]["fresh"] == {"pairs": 16, "lost": 16}
        assert (summary["trials"]["total"], summary["trials"]["fresh"], len(outcomes_of())) == (96, 32, 128)
        for shown in (" ".join(done.stdout.split()), Path("runs/case/r/report.html").read_text()):
            assert "items 3 (task-2) and 17 (task-16)" in shown
        for shared in ("runs/case/r/summary.md", "runs/case/r/summary.json", "junit.xml"):
            assert "task-" not in Path(shared).read_text()
        assert "items 3 and 17" in Path("runs/case/r/summary.md").read_text()

        halo("judge", "r", "--judge", "referee")
        again = json.loads(Path("runs/case/r/judgings/2/summary.json").read_text())
        assert [arm["broken_items"] for arm in again["arms"]] == [[3, 17], []]

        # Stopping early must not call a part negligible before the item that needs it has run.
        halo("run", "case", "--name", "early", "--stop-early")
        assert arms_of("early")["rules"]["broken_items"] == [3, 17]
        compared = json.loads(halo("compare", "r", "early", "--format", "json").stdout)
        assert compared["arms"][0]["verdicts"] == ["needed", "needed"]


@pytest.mark.slow
def test_items_that_the_original_never_passes_are_no_evidence_for_negligible(halo):
    with ModelServer(solving(hopeless=range(2, 16))) as server:
        write(server, 16, {3: "echo first; echo No such table; exit 1"}, arms=["tone"])
        done = halo("run", "case", "--name", "r")
    arm = arms_of()["tone"]
    assert (arm["verdict"], arm["doubt"]) == ("inconclusive", "never_passes")
    assert summary_of()["original"]["never_passed"] == list(range(3, 17))
    shown = " ".join(done.stdout.split())
    assert "that interval counts items that the original never passed" in shown
    assert "never passed items 3 (task-2), 4 (task-3)" in shown
    assert 'On item 4 (task-3), its check ended with "No such table".' in shown
    for shared in ("summary.md", "summary.json"):
        assert not re.search("task-|No such table", Path("runs/case/r", shared).read_text())


def test_a_mistyped_program_does_not_make_a_needed_part_negligible(halo):
    with ModelServer(solving(needs_rules={3, 8})) as server:
        write(server, 18, dict.fromkeys([3, 8], "gerp -q rollback out.sql"), arms=["rules"])
        done = halo("run", "case", "--name", "r")
    arm = arms_of()["rules"]
    assert (arm["verdict"], arm["doubt"]) == ("inconclusive", "failed_pairs")
    assert arm["pairs"] == {"original": 0, "cut": 0, "tie": 16, "failed": 2}
    assert 'there is no program "gerp"' in " ".join(done.stderr.split())


def assessed_with(ending):
    """Assess 60 tasks that always pass, but for one. `ending` gives its status and check in each arm."""
    items = [Item(str(number), {"task": "x" * number}) for number in range(60)]
    outcomes = {}
    for arm, item in itertools.product(["original", "control", "cut"], items):
        status, passed, printed = ending(arm) if item.id == "7" else ("ok", True, "")
        trial, check = Trial(arm, item.id, 1), {"name": "mine", "passed": passed, "output": printed}
        ids = {"session_id": "", "trace_id": ""}
        outcomes[trial] = Outcome(**trial._asdict(), **ids, status=status, output="", checks=[check])
    audit = Audit(arms={"cut": ArmAudit(trials=60, trials_cut=60, items_cut=60)})
    evidence = Evidence(items=items, arms=[Arm(name="cut")], samples=1, outcomes=outcomes, audit=audit)
    pairs = make_pairs(JudgeSettings(), evidence)
    judged = judge_pairs(None, pairs, not_cut=frozenset(), journal=NoJournal(), progress=lambda *_: None)
    assessed = assess_run(evidence, judged, 0.2)[0]["cut"]
    return assessed.doubt or assessed.verdict, find_breakage(evidence)["cut"].untested


def test_one_task_with_no_pair_keeps_an_arm_from_negligible():
    assert assessed_with(lambda arm: ("check_failed", False, "")) == ("untested", ["7"])
    assert assessed_with(lambda arm: ("crashed" if arm == "cut" else "ok", True, "")) == ("untested", ["7"])


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("timeout 5 gerp a", "untested"),
        ("! env gerp a", "untested"),
        ("./tset.sh 2>/dev/null", "untested"),
        ("! ./tset.sh", "untested"),
        ("sh tset.sh", "untested"),
        (f"{sys.executable} tset.py", "untested"),
        (f"{sys.executable} -m pytets", "untested"),
        ("grep -q a otu.txt", "untested"),
        ("! cat removed.txt", "negligible"),
        (f"{sys.executable} -c 'import solution'", "negligible"),
        ("echo 'user 3: not found'; exit 1", "negligible"),
    ],
)
def test_a_check_that_never_finds_what_it_names_tests_nothing(line, result):
    check = {"name": "mine", "kind": "run", "operands": ["sh", "-c", line]}
    checker = Checker(
        CheckPlan(checks=[check], case=".", search_path=os.defpath, timeout=60, output_limit=9999), {}
    )
    checker.begin(os.getcwd())
    [ran] = checker.finish({})["checks"]
    assert assessed_with(lambda arm: ("ok", ran["passed"], ran["output"]))[0] == result


def test_fresh_pairs_tell_a_broken_task_from_chance_failures():
    generator = random.Random(1)
    for _ in range(5):
        verdicts, named, _ = simulate(generator, items=24, samples=3, arms=3, broken=2)
        assert verdicts[0] in ("needed", "matters")
        assert sorted(named) == ["0", "1"]
        assert "needed" not in verdicts[1:]
