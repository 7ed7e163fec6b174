"""trim.patch, applied by git to files as people save them."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from halo_cli.base.files import file_digest
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.results.trim import Trim, TrimPart
from halo_cli.run.trim.parts import TrimParts
from halo_cli.run.trim.patch import write_patch
from halo_cli.subjects.prompts.expanding import with_file_parts
from tests.support.cases import summary_of
from tests.support.model_server import ModelServer
from tests.support.project_agent import COMMAND, INSTRUCTIONS, model, write_files, write_project
from tests.support.shipped_cases import fingerprint

PROJECT = Path("top/my project")
NOTES = "# Notes\n\n## Stays\n\nCafé au lait.  \n\n## Goes\n\nOne.\n\n## Last\n\nTwo."
TRIMMED_NOTES = "# Notes\n\n## Stays\n\nCafé au lait.  \n\n"


def write_case(**settings):
    settings = {
        "kind": "command",
        "command": COMMAND,
        "workdir": f"../{PROJECT}",
        "state": [f"../{PROJECT}"],
        "inputs": "inputs.jsonl",
        "samples": 1,
        "checks": {"right": {"contains": "kiwi1x kiwi2x"}},
        **settings,
    }
    write_files({"case.yaml": json.dumps(settings), "inputs.jsonl": '{"message": "Task:"}\n'}, "case")


def patch_for(sites, digests=()):
    """Drop all these sites. Return what is left to the user for each, and the warnings."""
    write_case(sites=sites)
    case = with_file_parts(load_case(Path("case"), Overrides()))
    parts = [TrimPart(name=name, reason="dropped", characters=1) for name in sites]
    trim = Trim.model_construct(dropped=list(sites), parts=parts)
    warnings = write_patch(Path.cwd(), case, TrimParts(case, from_flags=False), trim, dict(digests))
    assert trim.has_patch == Path("trim.patch").exists()
    return {part.name: part.by_hand for part in parts if part.by_hand}, warnings


def apply(patch="trim.patch"):
    subprocess.run(["git", "apply", Path(patch).resolve()], cwd=PROJECT, check=True)


@pytest.mark.parametrize("repository", [None, "top", PROJECT])
def test_git_applies_it_to_every_kind_of_file(repository, monkeypatch):
    saved = {
        "plain.md": lambda text: text.encode(),
        "with space é 中.md": lambda text: text.encode(),
        "windows.md": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        "old mac.md": lambda text: text.replace("\n", "\r").encode(),
        "wide.md": lambda text: text.encode("utf-16"),
        "latin.md": lambda text: text.encode("cp1252"),
    }
    skill = {"SKILL.md": "Deploy.", "empty": "", "bin/run.sh": "true\n", 'odd "name"': "x"}
    write_files(skill, PROJECT / "skills/deploy")
    write_files({"top/shared/SKILL.md": "Shared.", PROJECT / "skills/stays/SKILL.md": "Stays."})
    (PROJECT / "skills/deploy/logo.png").write_bytes(bytes(range(256)))
    (PROJECT / "skills/deploy/bin/run.sh").chmod(0o755)
    (PROJECT / "skills/deploy/link").symlink_to("../stays/SKILL.md")
    (PROJECT / "skills/linked").symlink_to("../../shared")
    (PROJECT / "alias.md").symlink_to("plain.md")
    sites = {name: {"reads": f"skills/{name}"} for name in ("deploy", "linked")}
    for number, (name, save) in enumerate(saved.items()):
        (PROJECT / name).write_bytes(save(NOTES))
        path = name.replace("plain", "alias")
        sites |= {f"{word}{number}": {"reads": path, "section": f"## {word}"} for word in ("Goes", "Last")}
    (PROJECT / "plain.md").chmod(0o755)
    if repository:
        subprocess.run(["git", "init", "-q", repository], check=True)
    write_files({".gitconfig": "[diff]\nexternal = false\nnoprefix = true\n[color]\nui = always\n"})
    monkeypatch.setenv("HOME", os.getcwd())

    before = fingerprint(Path("top"))
    assert patch_for(sites) == ({}, [])
    assert fingerprint(Path("top")) == before
    apply()
    assert {name: (PROJECT / name).read_bytes() for name in saved} == {
        name: save(TRIMMED_NOTES) for name, save in saved.items()
    }
    assert (PROJECT / "alias.md").is_symlink()
    assert os.access(PROJECT / "plain.md", os.X_OK)
    assert os.listdir(PROJECT / "skills") == ["stays"]
    assert Path("top/shared/SKILL.md").exists()
    assert (PROJECT / "skills/stays/SKILL.md").exists()


def test_what_a_patch_cannot_reach_is_left_to_the_user():
    write_files({"top/global.md": NOTES, PROJECT / "skills/a/SKILL.md": "A.", PROJECT / "b/.git/HEAD": "B."})
    sites = {
        "outside": {"reads": "../top/global.md", "section": "## Goes"},
        "clone": {"reads": "b"},
        "tool": {"prompt": {"offer": "tide"}},
        "a": {"reads": "skills/a"},
    }
    by_hand, [warning] = patch_for(sites)
    assert by_hand == {
        "outside": 'the section "## Goes" of ../top/global.md',
        "clone": "../top/my project/b",
        "tool": "the tool tide, from those that the agent offers",
    }
    assert "an empty folder skills" in warning
    apply()
    assert os.listdir(PROJECT) == ["b"]


def test_a_file_that_has_changed_since_the_trials_gets_no_patch():
    write_files({"notes.md": NOTES}, PROJECT)
    digests = {f"../{PROJECT}/notes.md": file_digest(PROJECT / "notes.md")}
    write_files({"notes.md": NOTES.replace("One.", "A rule that no trial had.")}, PROJECT)
    by_hand, [warning] = patch_for({"goes": {"reads": "notes.md", "section": "## Goes"}}, digests)
    assert "notes.md changed" in warning
    assert list(by_hand) == ["goes"]
    assert not Path("trim.patch").exists()


@pytest.mark.slow
def test_a_program_is_trimmed_and_a_stale_patch_is_removed(halo):
    write_project(PROJECT)
    before = fingerprint(PROJECT)
    with ModelServer(model) as server:
        parts = [{"sections": "AGENTS.md"}, {"each": "skills/*"}, {"offers": "weather"}]
        backbone = {"model": "scripted", "url": server.url}
        write_case(parts=parts, sites={"whole": {"reads": "CLAUDE.md"}}, keep="commands", backbone=backbone)
        halo("trim", "case", "--name", "r")
        trim = summary_of()["trim"]
        assert (trim["kept"], trim["dropped"]) == (
            ["whole", "commands", "deploy"],
            ["background", "poems", "weather"],
        )
        assert fingerprint(PROJECT) == before

        patch = Path("runs/case/r/trim.patch")
        Path("kept.patch").write_bytes(patch.read_bytes())
        [comparison] = Path("runs/case/r/stages").glob("comparison-*")
        for lost in (comparison / "outputs.jsonl", *Path("runs/.cache").rglob("*.json")):
            lost.unlink()
        halo("trim", "case", "--name", "r", "--max-calls", 0, status=1)
        assert not patch.exists()
    apply("kept.patch")
    assert (PROJECT / "CLAUDE.md").read_text() == INSTRUCTIONS.partition("## Background")[0]
    assert os.listdir(PROJECT / "skills") == ["deploy"]
