"""Find the instruction files and skills whose text a program has put into its prompts."""

import contextlib
import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from halo_cli.audit.parts import count_words, read_part
from halo_cli.case.document import texts_in
from halo_cli.subjects.command.kept import spelled
from halo_cli.subjects.command.probes import Probe
from halo_cli.subjects.prompts.file_parts import SKILL_FILE, TextFile
from halo_plugin.text import Text

_SUFFIXES = (".md", ".mdc", ".markdown", ".txt", ".prompt")
_NOT_SEARCHED = ("node_modules", ".git", "__pycache__", "site-packages")
# Where programs keep a user's own instructions and skills.
_IN_HOME = (
    *(".*/*.md", ".*/rules/*.md", f".*/skills/*/{SKILL_FILE}"),
    *(".config/*/*.md", f".config/*/skills/*/{SKILL_FILE}"),
)
_MOST_FILES = 5000
# Less of a file than this could be in a prompt by chance.
_FEWEST_WORDS = 3


class Instructions(NamedTuple):
    """A file of instructions, or the folder of a skill, with its sentences that reached a prompt."""

    path: Path
    shown: list[Text]

    def is_like(self, other: "Instructions") -> bool:
        others = {sentence.folded for sentence in other.shown}
        shared = [sentence for sentence in self.shown if sentence.folded in others]
        return other is not self and count_words(shared) * 2 > count_words(self.shown)

    def times_in(self, probe: Probe) -> int:
        prompts = _prompts([probe])
        return sum(map(prompts.count, self.shown))


def find_instructions(probes: Sequence[Probe], left_out: Sequence[Path]) -> list[Instructions]:
    """`left_out` are HALO's own files and folders. Of several links to one file, the file is listed."""
    prompts = _prompts(probes)
    found: dict[Path, Instructions] = {}
    for file in itertools.islice(_candidates(left_out), _MOST_FILES):
        shown = _shown_of(file, prompts)
        if shown and (file.resolve() not in found or file.resolve() == file):
            found[file.resolve()] = Instructions(file.parent if file.name == SKILL_FILE else file, shown)
    return list(found.values())


def _shown_of(file: Path, prompts: Text) -> list[Text]:
    """Return the file's sentences in the prompts, if those have most of it, or list it as a skill."""
    try:
        listed, body = read_part(TextFile.read(file).text.raw)
    except (OSError, ValueError):
        return []
    shown = list(filter(prompts.contains, body))
    if count_words(shown) * 2 > count_words(body) and count_words(shown) >= _FEWEST_WORDS:
        return shown
    if description := [line for line in listed if len(line.words) >= _FEWEST_WORDS and prompts.count(line)]:
        return description
    # A program that is short of room lists only the names.
    name = re.escape(file.parent.name)
    is_named = file.name == SKILL_FILE and re.search(rf"(?m)^- {name}(:|$)|/{name}/{SKILL_FILE}", prompts.raw)
    return [Text(file.parent.name)] if is_named else []


def as_parts(found: Sequence[Instructions], case: Path) -> list[dict[str, Any]]:
    """Write the entries of `parts:`. A folder in which every skill was offered is one entry."""
    skills = [each.path for each in found if each.path.is_dir()]
    parts = [{"sections": spelled(each.path, case)} for each in found if each.path not in skills]
    for folder in dict.fromkeys(skill.parent for skill in skills):
        own = [skill for skill in skills if skill.parent == folder]
        if {entry for entry in folder.iterdir() if not entry.name.startswith(".")} == set(own):
            parts.append({"each": f"{glob.escape(spelled(folder, case))}/*"})
        else:
            parts += [{"each": glob.escape(spelled(skill, case))} for skill in own]
    return parts


def _prompts(probes: Sequence[Probe]) -> Text:
    """What the program added to the user's own messages."""
    texts: dict[str, None] = {}
    for probe in probes:
        said = [text for _, text in texts_in(probe.item.fields) if len(text.split()) >= _FEWEST_WORDS]
        for call in probe.calls:
            for _, text in texts_in(call.request):
                for message in said:
                    text = text.replace(message, "")
                texts[text] = None
    return Text("\n".join(texts))


def _candidates(left_out: Sequence[Path]) -> Iterator[Path]:
    """Yield the likeliest files first: those around the project, and then its own, level by level."""
    for pattern in _IN_HOME:
        yield from sorted(Path.home().glob(pattern))
    for folder in Path.cwd().parents:
        yield from sorted(folder.glob("*.md"))
    level, seen = [Path.cwd()], set()
    while level:
        entries = []
        for folder in level:
            with contextlib.suppress(OSError):
                entries += [entry for entry in sorted(folder.iterdir()) if entry not in left_out]
        seen |= {folder.resolve() for folder in level}
        yield from (entry for entry in entries if _may_hold_instructions(entry))
        level = [entry for entry in entries if _is_searched(entry) and entry.resolve() not in seen]


def _may_hold_instructions(path: Path) -> bool:
    return (path.suffix.lower() in _SUFFIXES or path.name.endswith("rules")) and os.path.isfile(path)


def _is_searched(path: Path) -> bool:
    """A link is followed only to a skill, since it may lead anywhere."""
    if os.path.islink(path):
        return os.path.isfile(path / SKILL_FILE) or (path.name == "skills" and os.path.isdir(path))
    return os.path.isdir(path) and path.name not in _NOT_SEARCHED
