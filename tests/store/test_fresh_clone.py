"""In a clone, `traces/` and `runs/` exist already. Everyone may read them, and each holds a README."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from halo_cli.store.compact import compact
from tests.support.cases import recalling, write_case
from tests.support.model_server import ModelServer
from tests.support.otlp import otlp_json
from tests.support.spans import span

REPOSITORY = Path(__file__).parents[2]
READMES = [Path("traces/README.md"), Path("runs/README.md")]
COMMANDS = [
    ["report"],
    ["report", "--format", "json"],
    ["trace"],
    ["trace", "README.md"],
    ["sessions"],
    ["sessions", "mark", "README.md"],
    ["sessions", "forget", "--older-than", "1d"],
    ["sql", "SELECT count(*) FROM spans"],
    ["runs"],
    ["judge", "README.md"],
    ["compare", "README.md", "README.md"],
    ["replay", "README.md"],
    ["cleanup"],
]


def copy_tracked_files():
    for file in [Path(".gitignore"), *READMES]:
        file.parent.mkdir(mode=0o755, exist_ok=True)
        shutil.copyfile(REPOSITORY / file, file)


def written():
    return [path for readme in READMES for path in readme.parent.rglob("*") if path != readme]


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def usual_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_folders_with_only_a_readme_count_as_missing(halo, command):
    missing = halo(*command, status=None)
    copy_tracked_files()
    empty = halo(*command, status=missing.returncode)
    assert (empty.stdout, empty.stderr) == (missing.stdout, missing.stderr)
    assert "Usage:" not in empty.stderr
    assert written() == []


@pytest.mark.parametrize("command", [["sql", "FROM spans", "--traces"], ["judge"], ["run"]], ids=" ".join)
def test_a_readme_is_not_a_store_a_run_or_a_case(halo, command):
    copy_tracked_files()
    assert "README.md" in halo(*command, "runs/README.md", status=2).stderr
    assert written() == []


@pytest.mark.slow
def test_what_halo_writes_is_owner_only_and_leaves_the_clone_clean(halo, usual_umask):
    copy_tracked_files()
    Path("spans.json").write_text(json.dumps(otlp_json(span({"session.id": "s", "said": "hello"}))))
    Path("agent.py").write_text("from halo_plugin import cross\ncross('S->M', 'The code is kiwi.')")
    with ModelServer(recalling) as server:
        case = write_case(server, items=2)
        git("init")
        git("add", ".")
        before = git("status", "--porcelain")
        halo("import", "spans.json")
        halo("observe", "--", sys.executable, "agent.py")
        halo("run", case, "--name", "first", "--workers", 1, status=None)
        halo("judge", "runs/case/first", "--rubric", "Prefer any code.", status=None)
    halo("sessions", "mark", "s")
    compact(Path("traces"), force=True)

    names = {path.name for path in written()}
    assert {"daily", "test", "marks.json", "parts", ".cache", "summary.json", "judgings"} <= names
    assert [path for path in written() if path.stat().st_mode & 0o077] == []
    assert git("status", "--porcelain") == before
    assert [readme for readme in READMES if (readme.parent / ".gitignore").exists()] == []
