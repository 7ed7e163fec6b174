"""A test stays a test in the programs that it starts."""

import asyncio
import os
import subprocess
import sys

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
