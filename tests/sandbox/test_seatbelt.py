"""HALO's side of the macOS sandbox, on Linux. sandbox_exec.py takes the place of Seatbelt."""

import re
import sys
from pathlib import Path

import pytest

from halo_cli.sandbox import protection, seatbelt
from tests.edge.test_from_command import APIARY
from tests.sandbox.test_trials import contents, originals, shell_case, write
from tests.support.cases import write_case


@pytest.fixture
def enforce(tmp_path, monkeypatch):
    program, stand_in = tmp_path / "sandbox-exec", Path(__file__).with_name("sandbox_exec.py")
    monkeypatch.setitem(protection._BY_SYSTEM, "linux", [protection.SEATBELT])
    monkeypatch.setattr(seatbelt, "SANDBOX_EXEC", str(program))
    # Landlock refuses with another error than Seatbelt.
    monkeypatch.setattr(seatbelt, "_REFUSAL", re.compile("EACCES"))

    def enforce(what):
        program.write_text(f'#!/bin/sh\nENFORCED="{what}" exec {sys.executable} {stand_in} "$@"\n')
        program.chmod(0o755)

    return enforce


@pytest.mark.parametrize(
    ("enforced", "failure"), [("network", "changed a file"), ("files", "reached a server")]
)
def test_a_sandbox_that_fails_its_self_test_is_not_used(halo, server, enforce, enforced, failure):
    enforce(enforced)
    said = halo(
        "run", write_case(server, "raise SystemExit('imported')", sandbox="required"), status=1
    ).stderr
    assert f"in its self-test, a program {failure}" in said
    assert "imported" not in said


def test_a_shell_gets_copies_and_reads_the_rest_of_the_home_folder(halo, home, server, enforce):
    enforce("files network")
    for name in (".bot/notes", ".bot/secret", ".config/bot/settings"):
        write(home / name, name)
    before = contents(home)
    scripts = {
        "echo + >> ~/.bot/notes; cat $NOTES; ls ~/.bot": ".bot/notes+\nnotes",
        "cat ~/.config/bot/settings; mkdir ~/.config/new && echo made": ".config/bot/settingsmade",
        "echo x >> ~/.config/bot/settings || echo refused": "refused",
    }
    settings = {"state": ["~/.bot"], "hide": ["~/.bot/secret"], "env": {"NOTES": f"{home}/.bot/notes"}}
    halo("run", shell_case(server, *scripts, **settings), "--name", "r")
    assert originals() == list(scripts.values())
    assert contents(home) == before


@pytest.mark.slow
def test_a_commands_state_is_found_from_what_it_was_refused(halo, home, enforce):
    enforce("files network")
    write(home / ".apiary/notes.json", '["My real hive stands by the old pear tree."]')
    before = contents(home)
    said = halo("case", "init", "case", "--from-command", "--", *APIARY).output
    assert "~/.apiary (1 file" in said
    assert "the arms recalled, S->M, history" in said
    assert contents(home) == before
