"""The plugin's uses of Python's private names, on the oldest and newest Python."""

import textwrap
from pathlib import Path

import pytest

from tests.support.environments import environment
from tests.support.observing import observe, script

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("version", ["3.10", "3.13"])]


def run(version, text):
    return observe(environment("bare", python=version), "-c", textwrap.dedent(text)).stdout


def test_a_replay_can_start_a_loop_from_inside_the_agents(version):
    text = """
        import asyncio, os
        from halo_plugin.replay.graphs import leave_running_loop

        async def main():
            leave_running_loop()
            print(asyncio.run(asyncio.sleep(0.01, "replayed")), flush=True)
            os._exit(0)

        asyncio.run(main())
    """
    assert run(version, text) == "replayed\n"


@pytest.mark.parametrize(
    "policy",
    [
        "PrivateCopies({here + '/real': here + '/copy'})",
        "Mirror(root=here + '/mirror', folder=here, originals=here + '/old', untouched=[], sandboxed=False)",
    ],
    ids=["state", "mirror"],
)
def test_pathlib_and_sqlite_change_only_copies(version, policy):
    for folder in ("real", "copy"):
        script("kept", f"{folder}/notes")
    text = f"""
        import os, pathlib, sqlite3, sys
        from halo_plugin.isolation.policies import Mirror, PrivateCopies

        here, sys.dont_write_bytecode = os.getcwd(), True
        {policy}.install()
        notes = pathlib.Path(here, "real", "notes")
        notes.write_text(notes.read_text() + " and changed")
        moved = notes.rename(notes.with_name("moved"))
        sqlite3.connect(f"file:{{here}}/real/memory.db?mode=rwc", uri=True).execute("CREATE TABLE a (b)")
        print(moved.read_text(), notes.exists(), notes.with_name("memory.db").exists())
    """
    assert run(version, text) == "kept and changed False True\n"
    assert {file.name: file.read_text() for file in Path("real").iterdir()} == {"notes": "kept"}
