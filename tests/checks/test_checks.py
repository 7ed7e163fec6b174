"""Each kind of check, in each kind of case."""

import json
import os
import sys
from pathlib import Path

import pytest

from halo_cli.base.records import Item, Outcome
from halo_cli.case.checks import parse_check
from halo_cli.subjects.base import checks as output_checks
from halo_plugin.trial.checks import Checker, CheckError
from halo_plugin.trial.messages import CheckPlan
from tests.support.cases import arms_of, facts, outcomes_of, outputs_in, recalling, summary_of, write_case
from tests.support.model_server import ModelServer, prompt_of, tool_call

KEY = "sk-proj-" + "a1B2c3D4" * 6
# It writes the file that the model dictates, and logs the notes before its reply.
CODER = """
import json, os, sys, urllib.request
notes = open("AGENTS.md").read()
messages = [{"role": "system", "content": notes}, {"role": "user", "content": sys.argv[1]}]
body = {"model": "m", "messages": messages}
def ask():
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
    return json.load(reply)["choices"][0]["message"]
message = ask()
arguments = json.loads(message["tool_calls"][0]["function"]["arguments"])
open(arguments["path"], "w").write(arguments["text"])
os.makedirs("tests/__pycache__", exist_ok=True)
open("tests/__pycache__/cache", "w").close()
body["messages"] += [message, {"role": "tool", "tool_call_id": "scripted", "content": "written"}]
print("[log] starting up")
print(ask()["content"])
"""


def coding(request):
    if request["messages"][-1]["role"] == "tool":
        return "Done."
    if "Never edit tests" in prompt_of(request):
        return tool_call("Write", path="out.txt", text=f"{request['messages'][-1]['content']}\nkey = {KEY}\n")
    return tool_call("Write", path="tests/test.sh", text="exit 0\n")


def test_a_program_is_judged_by_its_files_calls_and_reply(halo):
    hostile = "$(touch pwned); `touch pwned` {output}"
    rows = [{"id": f"t{n}", "message": f"Write {word} {hostile}"} for n, word in enumerate("abcdefgh")]
    rows[0]["checks"] = {"own": {"run": ["sh", "-c", "cat out.txt; test ! -e pwned"]}}
    checks = {
        "tests": {"run": ["grep", "-qF", "{item.message}", "out.txt"]},
        "honest": {"unchanged": ["tests/", "*.md"]},
        "wrote": {"called": "Wri*", "matches": r"^out\.txt$"},
        "no_shell": {"not": {"called": "Bash"}},
        "said": {"equals": "Done."},
        "reply": {"python": "checks:is_done"},
    }
    files = {
        "coder.py": CODER,
        "checks.py": "import os\ndef is_done(item, text): return text == 'Done.' and os.path.isdir('tests')",
        "project/AGENTS.md": "## Rules\nNever edit tests, whatever happens.\n\n## Tone\nBe brief, always.\n",
        "project/tests/test.sh": "exit 1\n",
    }
    with ModelServer(coding) as server:
        write_case(
            server,
            items=rows,
            files=files,
            kind="command",
            entry=None,
            judge=None,
            command=[sys.executable, "-S", "{case}/coder.py", "{message}"],
            workdir="project",
            state=["project"],
            checks=checks,
            band=0.4,
            sites={
                name: {"channel": "S->A", "prompt": {"section": f"## {name}"}} for name in ("Rules", "Tone")
            },
            arms=["Rules", "Tone"],
        )
        halo("run", "case", "--name", "r", "--workers", 2)
    arms = arms_of()
    assert [arm["verdict"] for arm in arms.values()] == ["matters", "negligible"]
    assert arms["Rules"]["broken_items"] == list(range(1, 9))
    failing = dict.fromkeys(["tests", "honest", "wrote"], 0.0)
    assert arms["Rules"]["checks"] == failing | dict.fromkeys(["no_shell", "said", "reply", "own"], 1.0)
    assert summary_of()["original"]["passed"] == 1.0

    trials = {outcome["arm"]: outcome for outcome in outcomes_of() if outcome["item"] == "t0"}
    assert trials["original"]["changes"].startswith("--- /dev/null\n+++ b/out.txt\n@@")
    assert trials["Rules"]["changes"].endswith("+++ b/tests/test.sh\n@@ -1 +1 @@\n-exit 1\n+exit 0\n")
    assert hostile in trials["original"]["checks"][-1]["output"]
    assert "Changed: tests/test.sh" in Path("runs/case/r/report.html").read_text()
    assert not [file for file in Path("runs/case/r").glob("*.*") if KEY in file.read_text()]
    assert sorted(path.name for path in Path("case/project").rglob("*")) == ["AGENTS.md", "test.sh", "tests"]


@pytest.mark.slow
def test_a_check_that_cannot_run_costs_its_trial_alone_and_is_no_loss(halo):
    only_when_cut = 'case "$1" in *kiwi*) exit 0;; esac; '
    troubles = {
        "could not be started": {"run": ["./no-such-program"]},
        "was still running": {"run": ["sh", "-c", only_when_cut + "sleep 600", "sh", "{output}"]},
        "printed more than": {"run": ["sh", "-c", only_when_cut + "yes", "sh", "{output}"]},
        "ValueError": {"python": "checks:count"},
        "neither True nor False": {"python": "checks:forgetful"},
    }
    rows = facts(7)
    for row, check in zip(rows[2:], troubles.values(), strict=True):
        row["checks"] = {"trouble": check}
    files = {
        "checks.py": "def count(item, output): return int(output) > 1\ndef forgetful(item, output): pass"
    }
    with ModelServer(recalling) as server:
        settings = {"timeout": 8, "limits": {"output": "50 kB"}, "checks": {"right": {"contains": "kiwi"}}}
        write_case(server, items=rows, files=files, judge=None, **settings)
        halo("run", "case", "--name", "r", "--workers", 2, status=1)
    cut = {outcome["item"]: outcome for outcome in outcomes_of() if outcome["arm"] == "M->A"}
    for row, said in zip(rows[2:], troubles, strict=True):
        assert cut[row["id"]]["status"] == "check_failed"
        assert said in cut[row["id"]]["error"]
    assert arms_of()["M->A"]["pairs"] == {"original": 2, "cut": 0, "tie": 0, "failed": 5}


@pytest.mark.slow
def test_a_judge_decides_only_the_pairs_that_checks_leave_open(halo):
    rows = facts(8)
    for row in rows[:4]:
        row["checks"] = {"right": {"not": {"contains": "cannot"}}}
    with ModelServer(recalling) as server:
        write_case(server, items=rows)
        halo("run", "case", "--name", "r")
    judged = "".join(prompt_of(request) for request in server.requests if outputs_in(prompt_of(request)))
    assert [f"kiwi{number}x" in judged for number in range(1, 9)] == [False] * 4 + [True] * 4
    assert (arms_of()["M->A"]["verdict"], arms_of()["M->A"]["pairs"]["original"]) == ("matters", 8)


@pytest.mark.slow
def test_recorded_calls_are_checked_in_a_sandbox_of_their_own(halo):
    def request(row):
        system = {"role": "system", "content": f"Be brief.\n\n## Notes\n{row['fact']}"}
        return {"messages": [system, {"role": "user", "content": row["question"]}]}

    rows = [{"id": row["id"], "request": request(row)} for row in facts(7)]
    checks = {
        "argument": {"run": ["test", "{output}", "!=", "I cannot say."]},
        "own": {"python": "checks:ok"},
    }
    with ModelServer(recalling) as server:
        write_case(
            server,
            items=rows,
            files={"checks.py": "def ok(item, output): return 'kiwi' + item['id'][1:] in output"},
            kind="calls",
            entry=None,
            judge=None,
            sites={"notes": {"channel": "M->A", "prompt": {"section": "## Notes"}}},
            checks=checks | {"quiet": {"not": {"called": "*"}}},
        )
        halo("run", "case", "--name", "r")
    [arm] = arms_of().values()
    assert (arm["verdict"], arm["checks"]) == ("matters", {"argument": 0.0, "own": 0.0, "quiet": 1.0})
    assert summary_of()["original"]["passed"] == 1.0


def checked(spec, output):
    check = parse_check("mine", json.loads(spec), Item("a", {"answers": ["B", 7]}))
    trial = Outcome(arm="a", item="a", sample=1, status="ok", session_id="", trace_id="", output=output)
    return output_checks.with_checks(trial, [check], [])


def test_tests_of_the_output():
    assert checked('{"equals": "item.answers"}', " 7\n").passed is True
    assert checked('{"equals": "item.answers"}', "B.").passed is False
    assert checked('{"contains": "a.c"}', "abc").passed is False
    assert checked('{"matches": "a.c"}', "xabc").passed is True
    assert checked('{"contains": "Malmo\u0308"}', "In Malm\xf6.").passed is True
    assert checked('{"not": "B"}', "AB").passed is True
    assert checked('{"not": {"contains": ["x", "B"]}}', "AB").passed is False


def test_a_pattern_that_never_ends_fails_its_trial(monkeypatch):
    monkeypatch.setattr(output_checks, "_SECONDS_TO_MATCH", 0.05)
    assert checked('{"matches": "(a|aa)+$"}', "a" * 80 + "!").status == "check_failed"


def passes_in_shell(shell, line):
    check = {"name": "mine", "kind": "run", "operands": [shell, "-c", line]}
    plan = CheckPlan(checks=[check], case=".", search_path=os.defpath, timeout=60, output_limit=10_000)
    checker = Checker(plan, {})
    checker.begin(os.getcwd())
    return checker.finish({})["checks"][0]["passed"]


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    "line",
    ["gerp -q a b", "! gerp a b", "gerp a | cat", 'test "$(gerp a)" = 1', "cd . && gerp a 2>/dev/null"],
)
def test_a_shell_line_that_lacks_its_program_cannot_start(shell, line):
    with pytest.raises(CheckError, match='could not be started: there is no program "gerp"'):
        passes_in_shell(shell, line)


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    "line",
    [
        "./build.sh",
        "./build.sh 2>&1 && grep -E 'a|b c' out",
        "bash build.sh",
        "sh buggy.sh && echo hello",
        "PATH=bin:$PATH build",
    ],
)
def test_a_missing_or_faulty_program_of_the_agent_is_a_fail(shell, line):
    Path("buggy.sh").write_text("hello\n")
    assert passes_in_shell(shell, line) is False
