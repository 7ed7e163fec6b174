"""On a system that denies namespaces, HALO says what is unprotected, and notices the harm that it can."""

import json
import subprocess
import sys
from pathlib import Path

import duckdb

from tests.support.cases import ONE_PATH, arms_of, outcomes_of, summary_of, write_case

# The limit belongs to the new user namespace, so the machine's own setting stays as it is.
DENYING = ["unshare", "-Ur", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"', "sh"]
WRITES_NATIVELY = """
import pathlib

def recall(item):
    return item["fact"]

def run(item):
    import duckdb

    with duckdb.connect(pathlib.Path.home() / "notes.duckdb") as db:
        db.execute("INSERT INTO notes VALUES (?)", [recall(item)])
    return "done"
"""


def halo_denied(*arguments, status=0):
    command = [*DENYING, sys.executable, "-m", "halo_cli", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


def test_a_required_sandbox_refuses_before_the_agent_is_imported(server):
    case = write_case(server, "raise SystemExit('imported')", sandbox="required")
    said = halo_denied("run", case, status=1)
    assert "The sandbox is required, and this system gives none: making namespaces failed" in said
    assert "imported" not in said


def test_a_tidy_agent_runs_under_the_guard_and_is_not_resumed_in_a_sandbox(halo, server):
    case = write_case(server, ONE_PATH)
    said = halo_denied("run", case, "--name", "r")
    assert said.index("Trials run without a sandbox, since this system gives none") < said.index("Trials: 0/")
    assert arms_of()["M->A"]["verdict"] == "matters"
    assert "without a sandbox" in summary_of()["warnings"][0]
    assert json.loads(Path("runs/case/r/manifest.json").read_text())["protection"] == "guard"
    assert "the protection (it was: guard)" in halo("run", case, "--name", "r", status=2).stderr


def test_the_first_change_to_the_real_state_stops_the_run(home, server):
    with duckdb.connect(home / "notes.duckdb") as db:
        db.execute("CREATE TABLE notes (text TEXT)")
    case = write_case(server, WRITES_NATIVELY, state=["~/notes.duckdb"])
    said = halo_denied("run", case, "--name", "r", status=1)
    assert said.index("This agent uses DuckDB.") < said.index("Trials: 0/")
    assert f"The real {home}/notes.duckdb changed during a trial, so the run is stopped." in said
    with duckdb.connect(home / "notes.duckdb") as db:
        assert db.execute("SELECT count(*) FROM notes").fetchone() == (1,)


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
