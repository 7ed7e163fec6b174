"""The manual agrees with the product."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from halo_cli.commands.main import main
from tests.manual import reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("cases/*/README.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def test_the_command_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.render(), "Run: python -m tests.manual.reference"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


@each_page
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@each_page
def test_every_command_shown_has_such_options(page):
    blocks = re.findall(r"```(?:sh|bash|console)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for line in re.findall(
        r"^(?:\$ |\.venv/bin/)?halo (.*)", "".join(blocks).replace("\\\n", ""), re.MULTILINE
    ):
        words = shlex.split(line + '"' * (line.count('"') % 2), comments=True)
        command = main
        while isinstance(command, click.Group) and words and words[0][0].isalpha():
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        own = words[: words.index("--")] if "--" in words else words
        known = {
            "--help",
            *(name for option in command.params for name in option.opts + option.secondary_opts),
        }
        assert {word.partition("=")[0] for word in own if word.startswith("--")} <= known, line


def test_help_imports_nothing_heavy():
    script = "import sys\nfrom halo_cli.commands.main import main\n"
    script += "main(['--help'], standalone_mode=False)\nprint(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "click" in loaded
    assert not loaded & {"duckdb", "openai", "pydantic", "rich", "opentelemetry", "numpy", "starlette"}
