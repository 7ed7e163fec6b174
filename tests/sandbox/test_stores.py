"""No command changes a real store, whichever native library or program the agent reaches it through."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox.postgres import running_postgres
from tests.support.cases import outcomes_of, write_case
from tests.support.environments import environment
from tests.support.observing import observe

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

AGENTS = Path(__file__).with_name("agents")
AGENT = """
from llm import ask
from stores import add_rows

def recall(item):
    return [item["fact"]]

def run(item):
    ask(f"Notes: {recall(item)}")
    return add_rows()
"""
FILE_STORES = ["duck", "chroma", "lance", "ndbm", "attached", "shell", "node"]
PACKAGES = ["duckdb==2.0.1", "langgraph==1.3.6", "psycopg[binary]==3.3.11"]
VECTOR_STORES = ["chromadb==1.5.9", "lancedb==0.42.1"]


@pytest.fixture(scope="module")
def python():
    return environment("stores", PACKAGES, compile_all=True)


@pytest.fixture(scope="module")
def python_with_every_store():
    """An interpreter with `dbm.ndbm`, which some builds of Python lack."""
    for base in (sys.executable, "/usr/bin/python3"):
        if subprocess.run([base, "-c", "import dbm.ndbm"], capture_output=True).returncode == 0:
            return environment("stores", PACKAGES + VECTOR_STORES, python=base)
    pytest.fail("No Python here has dbm.ndbm. Install Debian's python3.")


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


def write_agent(server, python, **settings):
    files = {file.name: file.read_text() for file in AGENTS.glob("*.py")}
    case = write_case(server, AGENT, items=1, files=files, **settings)
    if not (case / ".venv").exists():
        (case / ".venv").symlink_to(python.parent.parent)
    return case


def use_daily(user, server, python, stores, monkeypatch):
    """Record one real turn, which adds a real row to each store, and make a case of it."""
    (user.home / "stores").mkdir()
    (user.home / "stores.txt").write_text(" ".join(stores))
    write_agent(server, python)
    monkeypatch.setenv("HOME", str(user.home))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    observe(python, "case/graph.py", flags=("--content", "--label", "daily"), server=server)
    user.halo("case", "init", "recorded", "--from-label", "daily")


def try_each_command(user, server, python, *, state, status):
    """Yield what each command printed, and the outcomes of its trials if it keeps them."""
    name = "with" if state else "without"
    case = write_agent(server, python, state=state)
    yield user.halo("run", case, "--plan"), []
    yield user.halo("case", "check", case, status=status), []
    yield user.halo("run", case, "--name", name, "--workers", 2, status=status), outcomes_of(name)
    flags = ("--name", name, "--samples", 1, "--backbone", "scripted", "--cut", "M2A")
    if state:
        with Path("recorded/case.yaml").open("a") as settings:
            settings.write(f"\nstate: {json.dumps(state)}\n")
        yield user.halo("run", "recorded", *flags, status=status), outcomes_of(name, "recorded")
    else:
        turns = "SELECT trace_id FROM spans WHERE (attributes->>'halo.turn') IS NOT NULL"
        trace = user.halo("sql", "--format", "csv", turns).split()[-1]
        printed = user.halo("replay", trace, "--yes", *flags, "--", python, "case/graph.py", status=status)
        yield printed, outcomes_of(name, "replay")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.stack
def test_stores_in_files_stay_as_they_are(user, server, python_with_every_store, monkeypatch):
    python = python_with_every_store
    use_daily(user, server, python, FILE_STORES, monkeypatch)
    before = contents(user.home)
    one_more = json.dumps(dict.fromkeys(FILE_STORES, 2))
    for printed, outcomes in try_each_command(user, server, python, state=None, status=1):
        assert f"The agent changed or deleted {user.home}/stores/" in printed
        for outcome in outcomes:
            assert outcome["status"] == "blocked"
            assert "state: [~/stores]" in outcome["error"]
            assert one_more in outcome["printed"]
        assert contents(user.home) == before
    for printed, outcomes in try_each_command(user, server, python, state=["~/stores"], status=0):
        assert "changed or deleted" not in printed
        assert all(outcome["output"] == one_more for outcome in outcomes)
        assert contents(user.home) == before
    assert not list(user.temporary.glob("halo-*"))


def test_a_database_server_stays_as_it_is(user, server, python, postgres, monkeypatch):
    address = user.home / "address.txt"
    address.write_text(postgres.address("daily"))
    use_daily(user, server, python, ["postgres"], monkeypatch)
    before = postgres.table_bytes("daily")
    assert b"note" in before
    for printed, _ in try_each_command(user, server, python, state=None, status=1):
        assert f"tried to connect to localhost:{postgres.port}" in printed
    assert f'allow: ["localhost:{postgres.port}"]' in printed

    address.write_text(postgres.address("daily", by_socket=True))
    socket = f"{postgres.folder}/.s.PGSQL.{postgres.port}"
    assert f'allow: ["{socket}"]' in user.halo("case", "check", "case", status=1)
    address.write_text(postgres.address("daily"))
    for printed, _ in try_each_command(user, server, python, state=[str(postgres.folder)], status=1):
        assert f"tried to connect to localhost:{postgres.port}" in printed
    assert postgres.table_bytes("daily") == before


@pytest.mark.parametrize("by_socket", [False, True])
def test_a_test_database_that_the_case_allows_is_reached(halo, home, server, python, postgres, by_socket):
    (home / "stores.txt").write_text("postgres")
    (home / "address.txt").write_text("")
    host = str(postgres.folder) if by_socket else "127.0.0.1"
    variables = {"PGHOST": host, "PGPORT": str(postgres.port), "PGUSER": "ada", "PGDATABASE": "test"}
    rows = int(postgres.sql("SELECT count(*) FROM notes", "test"))
    allowed = f"{host}/.s.PGSQL.{postgres.port}" if by_socket else f"{host}:{postgres.port}"
    halo("run", write_agent(server, python, env=variables, allow=[allowed]))
    assert int(postgres.sql("SELECT count(*) FROM notes", "test")) == rows + 3


def test_a_database_that_daily_use_has_open_is_copied_whole(halo, home, server, python):
    import duckdb

    (home / "stores").mkdir()
    (home / "stores.txt").write_text("duck")
    with duckdb.connect(home / "stores" / "notes.duckdb") as live:
        live.execute("CREATE TABLE notes AS SELECT 'only in the log' AS text")
        assert (home / "stores" / "notes.duckdb.wal").stat().st_size
        shutil.copytree(home / "stores", "before")
        halo("run", write_agent(server, python, state=["~/stores/notes.duckdb"]), "--name", "r")
        assert [*contents(home / "stores").values()] == [*contents(Path("before")).values()]
    assert [outcome["output"] for outcome in outcomes_of()] == ['{"duck": 2}'] * 3
