import json
import subprocess
import sys

import pytest

from halo_cli.backbone.cache import ReplyCache
from halo_cli.base.errors import BadInput, Stopped

START = """
import pathlib
from halo_cli.backbone.cache import ReplyCache
cache = ReplyCache(pathlib.Path("cache"))
"""


@pytest.fixture
def cache(tmp_path):
    return ReplyCache(tmp_path / "cache")


def entry(text):
    return {"body": {"text": text}}


def test_it_is_private_and_ignored_by_git(cache):
    cache.put("aa", entry("x"))
    cache.put("aa", entry("x"), ("session",))
    assert not any(path.stat().st_mode & 0o077 for path in [cache.folder, *cache.folder.rglob("*")])
    assert (cache.folder / ".gitignore").read_text() == "*\n"


def test_a_newer_format_is_refused(cache):
    cache.put("aa", entry("x"))
    assert json.loads((cache.folder / "format.json").read_text()) == {"format": 1}
    (cache.folder / "format.json").write_text('{"format": 2}')
    with pytest.raises(BadInput, match=r"format 2.*Upgrade"):
        ReplyCache(cache.folder)


@pytest.mark.parametrize("damage", [b"", b'{"body": {"te', b"\xff\x00", b"[]"])
def test_a_damaged_entry_is_a_miss_and_is_replaced(cache, damage):
    cache.put("aa", entry("old"))
    next(cache.folder.rglob("aa.json")).write_bytes(damage)
    assert cache.get("aa") is None
    assert cache.put("aa", entry("new")) == cache.get("aa") == entry("new")


def test_two_runs_at_once_agree_on_every_reply(cache):
    script = (
        START + "import os; print([cache.put(f'{n:04}', {'body': {'by': os.getpid()}}) for n in range(300)])"
    )
    runs = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) for _ in range(2)
    ]
    first, second = (run.communicate()[0] for run in runs)
    assert first == second == f"{[cache.get(f'{n:04}') for n in range(300)]}\n"


def test_a_kill_loses_no_stored_reply_and_leaves_no_torn_one(cache):
    script = (
        START
        + "for n in range(10**6): cache.put(f'{n:06}', {'body': {'text': 'x' * 10**5}}); print(n, flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as run:
        stored = [int(run.stdout.readline()) for _ in range(20)]
        run.kill()
    keys = {f"{n:06}" for n in stored} | {path.stem for path in cache.folder.glob("replies/*/*.json")}
    assert all(cache.get(key) == entry("x" * 10**5) for key in keys)


def test_a_write_that_does_not_fit_stops_the_run_and_leaves_nothing(cache):
    cache.put("aa", entry("kept"))
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    script = START + limit + "cache.put('bb', {'body': {'text': 'x' * 1000}})"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"{Stopped.__name__}: Cannot write to the reply cache" in done.stderr
    assert [path.name for path in cache.folder.glob("replies/*/*")] == ["aa.json"]


def test_forgetting_a_session_removes_its_replays_only(cache):
    homes = [(), ("mine",), ("mine", "other"), ("other",)]
    for origins in homes:
        cache.put("aa", entry("x"), origins)
    assert cache.forget("mine") == 2
    assert [cache.get("aa", origins) is not None for origins in homes] == [True, False, False, True]
