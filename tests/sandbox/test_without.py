"""Where no sandbox passes its self-test, a trial is stopped before it runs code that the guard cannot see."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from halo_cli.sandbox import protection
from tests.sandbox import refusing
from tests.support.cases import ONE_PATH, arms_of, outcomes_of, summary_of, write_case

RUNS_ITS_ITEM = """
import multiprocessing, os, sqlite3, subprocess
os.chdir(os.environ["TMPDIR"])
REAL = os.path.expanduser("~/real")

def recall(item):
    return item["code"]

def run(item):
    recall(item)
    try:
        exec(item["code"])
    except BaseException:
        pass
    return "carried on"
"""


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setitem(protection._BY_SYSTEM, "linux", [])


@pytest.mark.slow
def test_a_required_sandbox_refuses_before_the_agent_is_imported(server):
    case = write_case(server, "raise SystemExit('imported')", sandbox="required")
    command = [*refusing.prefix("namespaces,landlock"), sys.executable, "-m", "halo_cli", "run", case]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "gives none: making namespaces failed" in done.stderr
    assert "starting Landlock failed" in done.stderr
    assert "imported" not in done.stderr


@pytest.mark.slow
def test_a_tidy_agent_runs_under_the_guard_and_is_not_resumed_in_a_sandbox(halo, server, monkeypatch):
    case = write_case(server, f"import openai\n{ONE_PATH}")
    with monkeypatch.context() as patches:
        patches.setitem(protection._BY_SYSTEM, "linux", [])
        said = halo("run", case, "--name", "r").stderr
    assert said.index("This system gives no sandbox") < said.index("Trials: 0/")
    assert arms_of()["M->A"]["verdict"] == "matters"
    assert "gives no sandbox" in summary_of()["warnings"][0]
    assert json.loads(Path("runs/case/r/manifest.json").read_text())["protection"] == "guard"
    assert "the protection (it was: guard)" in halo("run", case, "--name", "r", status=2).stderr


def test_a_trial_is_stopped_before_a_program_or_a_native_driver(halo, home, server, no_sandbox):
    stopped = {
        "import duckdb; duckdb.connect(REAL)": "load the native code",
        "subprocess.run(['touch', REAL])": "start the program touch",
        "os.system(f'touch {REAL}')": "start the program touch",
        "os.system(f'uname > {REAL}')": "start the program uname",
        "sqlite3.connect(':memory:').execute('VACUUM INTO ?', [REAL])": "attach a file",
        "multiprocessing.get_context('spawn').Process(target=os.mkdir, args=[REAL]).start()": "popen_spawn",
    }
    harmless = "sqlite3.connect('own.db').execute('VACUUM'); import platform; platform.platform()"
    rows = [{"code": code, "question": "q"} for code in [harmless, *stopped]]
    halo("run", write_case(server, RUNS_ITS_ITEM, items=rows), "--name", "r", status=1)
    first, *others = sorted((o for o in outcomes_of() if o["arm"] == "original"), key=lambda o: o["item"])
    assert first["status"] == "ok"
    for outcome, reason in zip(others, stopped.values(), strict=True):
        assert reason in outcome["error"]
        assert "`sandbox: off`" in outcome["error"]
    assert not os.listdir(home)


def test_a_command_runs_only_if_the_user_switches_the_sandbox_off(halo, home, server, no_sandbox):
    (home / "notes.txt").write_text("real")
    script = """
    import os, llm
    with open(os.path.expanduser("~/notes.txt"), "a+") as notes:
        notes.write(" and more")
        notes.seek(0)
        llm.ask("Hello")
        print(notes.read())
    """
    settings = {"kind": "command", "entry": None, "command": [sys.executable, "agent.py"]}
    sites = {"past": {"channel": "M->A", "prompt": "history"}}
    case = write_case(
        server,
        script,
        items=[{"message": "Hi", "question": "q"}],
        sites=sites,
        state=["~/notes.txt"],
        **settings,
    )
    assert "This case needs a sandbox" in halo("case", "check", case, status=1).output
    assert "real and more" in halo("case", "check", case, "--sandbox", "off").output
    assert (home / "notes.txt").read_text() == "real"


def test_python_still_finds_what_is_hidden_absent(halo, home, server):
    (home / "diary.txt").write_text("real")
    agent = """
    import pathlib
    def recall(item): return item["fact"]
    def run(item):
        recall(item)
        return str((pathlib.Path.home() / "diary.txt").exists())
    """
    halo("run", write_case(server, agent, items=1, hide=["~/diary.txt"]), "--name", "r", "--sandbox", "off")
    assert {outcome["output"] for outcome in outcomes_of()} == {"False"}
