"""The pages of the manual, and the examples on them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("cases/*/README.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    """`page` is a path, or a name such as docs/sql.md."""
    return re.findall(rf"(?ms)^```(?:{language})\n(.*?)^```", (ROOT / page).read_text("utf-8"))


def commands(page):
    """The words after `halo` in each command that the page shows."""
    shown = "".join(blocks(page, "sh|bash|console")).replace("\\\n", "")
    lines = re.findall(r"(?m)^(?:\$ |\.venv/bin/)?halo (.*)", shown)
    return [shlex.split(line + '"' * (line.count('"') % 2), comments=True) for line in lines]
