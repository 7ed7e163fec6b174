"""`reads:` sites: a file, a folder or a section that the trial's copy lacks."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.case.model import Case
from halo_cli.case.text import MEGABYTE, encoding_of
from halo_cli.subjects.prompts.sections import Section, find_section, section_names
from halo_plugin.gate.gate import Gate
from halo_plugin.language.sites import Site, parse_site
from halo_plugin.language.suggest import suggest
from halo_plugin.text import Range, Text, replace_ranges

SKILL_FILE = "SKILL.md"
# The new content of each file, or None for a file or folder that is removed.
FileEdits = dict[Path, bytes | None]

_MOST_BYTES = 5 * MEGABYTE
# A folder's span shows this much of its text.
_MOST_CHARACTERS = 100_000
_CLOSING_TAG = re.compile(r"\s*</[^<>\n]*>")
_BLANK_LINES = re.compile(r"\s*(?:[\r\n]|\Z)|")


@dataclass(frozen=True)
class TextFile:
    text: Text
    encoding: str

    @classmethod
    def read(cls, path: Path) -> "TextFile":
        """Read a file so that it can be written again as it was, with its line ends. Raises ValueError."""
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"is over the limit of {_MOST_BYTES // MEGABYTE} MB for instructions.")
        content = path.read_bytes()
        encoding = encoding_of(content)
        with contextlib.suppress(UnicodeError):
            if "\0" not in (text := content.decode(encoding)):
                return cls(Text(text), encoding)
        raise ValueError("is not plain text in a known encoding. Save it as UTF-8.")


@dataclass(frozen=True)
class _Part:
    site: Site
    # Its real path, and then the links that lead to the same file or folder.
    paths: list[Path]
    text: str
    # For a section: its file, and its ranges there with the heading.
    file: TextFile | None = None
    ranges: tuple[Range, ...] = ()


class FileParts:
    """The `reads:` sites of a case, as the files are when a trial starts. Raises BadInput."""

    def __init__(self, case: Case, copy_of: Callable[[Path], Path] = Path) -> None:
        """`copy_of` gives the place at which a real path's content is to be read."""
        self._parts = []
        for name, spec in case.settings.sites.items():
            if "reads" not in spec:
                continue
            site = parse_site(name, spec)
            paths = [case.path_of(path) for path in (site.reads, *site.links)]
            try:
                self._parts.append(_read_part(site, paths, copy_of(paths[0])))
            except (OSError, ValueError) as error:
                problem = f"cannot be read: {error.strerror}." if isinstance(error, OSError) else error
                where = case.where("sites", name, "section")
                raise BadInput(f'{where}: site "{name}": {site.reads} {problem}') from None

    def cross(self, gate: Gate) -> FileEdits:
        """Pass each part through the gate, and return the edits that make the trial's cuts."""
        crossings = [(part, gate.open(part.site)) for part in self._parts]
        cut = [part for part, crossing in crossings if crossing.cut_by]
        for part, crossing in crossings:
            crossing.close([part.text if crossing.cut_by else _left_of(part, cut)])
        return self.edits([part.site.name for part in cut])

    def around(self, site: str) -> set[str]:
        """Return the other parts whose cut would take this one with it, as a file's takes its sections."""
        inner = [part for part in self._parts if part.site.name == site]
        return {outer.site.name for part in inner for outer in self._parts if _lies_in(part, outer)} - {site}

    def edits(self, sites: Collection[str]) -> FileEdits:
        """Return what must change in the files for them to lack these parts."""
        cut = [part for part in self._parts if part.site.name in sites]
        removed = [path for part in cut if part.file is None for path in part.paths]
        sections = defaultdict(list)
        for part in cut:
            for path in part.paths if part.file else ():
                sections[path].append(part)
        edits: FileEdits = dict.fromkeys(removed)
        for path, parts in sections.items():
            if (file := parts[0].file) and not any(map(path.is_relative_to, removed)):
                blanks = [(place, "") for part in parts for place in part.ranges]
                edits[path] = replace_ranges(file.text.raw, blanks).encode(file.encoding)
        return edits


def _read_part(site: Site, paths: list[Path], copy: Path) -> _Part:
    copy.stat()
    if not site.section:
        return _Part(site, paths, _text_under(copy))
    file = TextFile.read(copy)
    ranges = tuple(_whole_range(file.text, section) for section in find_section(file.text, site.section))
    if not ranges:
        raise ValueError(
            f'has no section "{site.section}". {suggest(site.section, section_names(file.text))}'
        )
    return _Part(site, paths, "".join(file.text.raw[start:end] for start, end in ranges), file, ranges)


def _whole_range(text: Text, section: Section) -> Range:
    """What a user would delete: the heading or the tags, the body, and the blank lines after it."""
    end = section.body.end
    if section.name.startswith("<") and (closing := _CLOSING_TAG.match(text.raw, end)):
        end = closing.end()
    blank = _BLANK_LINES.match(text.raw, end)
    return Range(section.opening.start, blank.end() if blank else end)


def _text_under(path: Path) -> str:
    """The text by which a part is known in a prompt. A skill is known by its SKILL.md."""
    text = ""
    for file in _files_under(path):
        with contextlib.suppress(ValueError):  # It is no text, such as an image.
            text += TextFile.read(file).text.raw + "\n"
        if len(text) > _MOST_CHARACTERS:
            break
    return text[:_MOST_CHARACTERS].strip() or path.name


def _files_under(path: Path) -> Iterator[Path]:
    if (path / SKILL_FILE).is_file():
        return iter([path / SKILL_FILE])
    return filter(Path.is_file, [path, *sorted(path.rglob("*"))])


def _left_of(part: _Part, cut: list[_Part]) -> str:
    """Parts may lie in each other. What one has cut does not reach the agent through another."""
    text = part.text
    for other in cut:
        if _lies_in(part, other):
            return ""
        if _lies_in(other, part):
            text = text.replace(other.text.strip(), "", 1)
    return text


def _lies_in(inner: _Part, outer: _Part) -> bool:
    if not any(map(inner.paths[0].is_relative_to, outer.paths)):
        return False
    if outer.file is None:
        return True
    return any(start <= place.start < end for place in inner.ranges for start, end in outer.ranges)
