"""A test stays a test in the programs that it starts."""

import asyncio
import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

import halo_plugin
from tests.support.observing import observe, recorded, script

VARIABLE = "OTEL_RESOURCE_ATTRIBUTES"
SHOW = ["/bin/sh", "-c", f'printf %s "$OWN|${VARIABLE}"']


@pytest.fixture(autouse=True)
def _undone():
    yield
    halo_plugin.uninstrument()


def test_a_child_of_a_test_is_a_test_and_its_parent_stays_daily():
    agent = """
        import subprocess, sys, halo_plugin
        halo_plugin.cross("S->A", "text", site=sys.argv[1])
        if sys.argv[1] == "parent":
            with halo_plugin.session(test=True):
                subprocess.run([sys.executable, __file__, "inside"])
            subprocess.run([sys.executable, __file__, "after"])
    """
    observe(sys.executable, script(agent), "parent")
    daily, test = recorded(), recorded("test")
    assert (daily.column("name"), test.column("name")) == (["parent", "after"], ["inside"])
    assert test[0]["session.id"] not in daily.column("session.id")


STARTS = {
    "system": "os.system(shlex.join(words))",
    "exec": "os.spawnv(os.P_WAIT, words[0], words)",
    "exec with an environment": "os.spawnvpe(os.P_WAIT, words[0], words, dict(os.environ))",
    "posix_spawn": "os.waitpid(os.posix_spawn(words[0], words, os.environ), 0)",
    "posix_spawnp": "os.waitpid(os.posix_spawnp(words[0], words, os.environ), 0)",
    "spawn": "in_process('spawn', name)",
    "forkserver": "in_process('forkserver', name)",
}


@pytest.mark.parametrize(
    ("start", "in_code"), [*((start, False) for start in STARTS), ("spawn", True), ("forkserver", True)]
)
@pytest.mark.slow
def test_every_way_to_start_a_program_keeps_a_test_apart(start, in_code):
    agent = f"""
        import multiprocessing, os, shlex, sys, halo_plugin
        if {in_code}:
            halo_plugin.instrument()

        def work(name):
            halo_plugin.cross("S->A", "text", site=name)

        def in_process(method, name):
            process = multiprocessing.get_context(method).Process(target=work, args=[name])
            process.start()
            process.join()

        def start(name):
            words = [sys.executable, __file__, name]
            {STARTS[start]}

        if __name__ == "__main__" and sys.argv[1:]:
            work(sys.argv[1])
        elif __name__ == "__main__":
            with halo_plugin.session(test=True):
                start("inside")
            start("after")
    """
    if in_code:
        subprocess.run([sys.executable, script(agent)], check=True)
    else:
        observe(sys.executable, script(agent))
    assert (recorded().column("name"), recorded("test").column("name")) == (["after"], ["inside"])


def test_a_shell_command_keeps_its_meaning_and_the_variable_stays_text(monkeypatch):
    monkeypatch.setenv(VARIABLE, "a=it's $(exit 1)")
    halo_plugin.instrument()
    with halo_plugin.session(test=True):
        status = os.system(f'printf %s "${VARIABLE}" > shown; exit 3'.encode())
        with pytest.raises(TypeError):
            os.system(3)
    assert os.waitstatus_to_exitcode(status) == 3
    assert Path("shown").read_text() == "a=it's $(exit 1),halo.session.kind=test"


def test_only_the_label_is_added_and_only_for_the_child(monkeypatch):
    async def started():
        child = await asyncio.create_subprocess_exec(*SHOW, stdout=subprocess.PIPE)
        return (await child.communicate())[0]

    monkeypatch.setenv("OWN", "inherited")
    monkeypatch.setenv(VARIABLE, "halo.session.kind=daily,a=b")
    halo_plugin.instrument()
    before, given = dict(os.environ), {b"OWN": b"given"}
    with halo_plugin.session(test=True):
        assert subprocess.check_output(SHOW) == b"inherited|a=b,halo.session.kind=test"
        assert asyncio.run(started()) == b"inherited|a=b,halo.session.kind=test"
        assert subprocess.check_output(SHOW, env=given) == b"given|halo.session.kind=test"
        assert (dict(os.environ), given) == (before, {b"OWN": b"given"})
    assert subprocess.check_output(SHOW) == b"inherited|halo.session.kind=daily,a=b"


def test_the_standard_variable_makes_a_test(monkeypatch):
    monkeypatch.setenv(VARIABLE, "halo.session.kind=test")
    halo_plugin.instrument()
    halo_plugin.cross("S->A", "text", site="seen")
    halo_plugin.uninstrument()
    assert (recorded(), recorded("test").column("name")) == ([], ["seen"])


def test_the_agents_own_exporter_is_told_of_a_test():
    assert observe(*SHOW, flags=["--test"]).stdout == "|halo.session.kind=test"
    assert observe(*SHOW).stdout == "|"


def test_a_process_that_is_a_test_marks_what_native_code_starts(monkeypatch):
    monkeypatch.setenv(VARIABLE, "a=b")
    halo_plugin.instrument(test=True)
    ctypes.CDLL(None).system(f'printf %s "${VARIABLE}" > shown'.encode())
    halo_plugin.instrument()
    halo_plugin.cross("S->A", "text", site="after")
    halo_plugin.uninstrument()
    assert Path("shown").read_text() == "a=b,halo.session.kind=test"
    assert (os.environ[VARIABLE], recorded().column("name")) == ("a=b", ["after"])
