"""Find the body under a Markdown heading, or inside a tag.

Headings and code blocks are CommonMark's. Prompts are seldom pure Markdown, so a heading also counts right
after a tag, in a template that is indented as a whole, and inside a string of JSON.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from markdown_it import MarkdownIt

from halo_plugin.text import Range, Text, replace_ranges

_COMMONMARK = MarkdownIt("commonmark").disable(["inline", "html_block"])

# What is no Markdown: YAML front matter, wherever an agent has pasted a file, and HTML's own raw blocks.
_NOT_MARKDOWN = re.compile(
    r"(?:\A ?--- *\n(?:# .*\n)*|^--- *\n)[a-z][\w-]*:.*\n(?:(?:[\w-]+:.*|[ \t].*|[-#] .*)?\n)*?--- *$"
    r"|^ {0,3}<!--(?s:(?!<!--).)*?-->|^ {0,3}<(pre|script)\b(?s:.*?)</\1>",
    re.MULTILINE,
)
_TAG = re.compile(
    r"(?<!`)(?P<code>`++).*?(?P=code)|<(?P<closing>/)?(?P<name>[A-Za-z_][\w.:-]*)[^<>\n]*(?<!/)>"
)
_INDENTED_HASH = re.compile(r"^(?: {4}|\t)[ \t]*#", re.MULTILINE)
_QUOTE_BEFORE_HEADING = re.compile(r'"(?=#{1,6} [^"\n]*\n)')
# How far from a tag to look for other text on its line.
_MARGIN = 200
_END_OF_A_STRING = re.compile(r'(?<!\\)"|\n')


class Section(NamedTuple):
    # Such as "## Known" or "<memories>". An underlined heading is named as if it had #s.
    name: str
    # The heading or the opening tag.
    opening: Range
    body: Range


class _Heading(NamedTuple):
    level: int
    title: str
    place: Range
    is_indented: bool


class _Tag(NamedTuple):
    place: Range
    is_closing: bool
    # 2 if it is alone on its line, 1 if it starts or ends the line, and 0 if it is within a sentence.
    prominence: int


def find_section(text: Text, name: str) -> list[Section]:
    """Return each section of this name. A body leaves out the white space around it."""
    if name.startswith("#"):
        name = _heading_name(name)
    if name.lstrip("# ").removesuffix(">") not in text.decoded:
        return []
    # A section that the user names may also be one that Markdown would take for code or for a separator.
    for lenient in (False, True):
        if name.startswith("#"):
            found = list(_by_name(text, lenient).get(name, ()))
        else:
            found = [section for section in _sections(text, lenient) if _has_tag(text, section, name)]
        if found:
            return found
    return []


def section_names(text: Text) -> list[str]:
    """Name each heading and tag that has a body."""
    names = [section.name for section in _sections(text, False) if section.body.end > section.body.start]
    return list(dict.fromkeys(names))


def main_sections(text: Text) -> list[str]:
    """Name the headings that divide a document. Under a single title, these are the next level's."""
    sections = [section for section in _read_sections(text.raw, False) if section.name.startswith("#")]
    while sections:
        outermost = [sections[0]]
        for section in sections[1:]:
            if section.opening.start >= outermost[-1].body.end:
                outermost.append(section)
        if len(outermost) > 1 or len(sections) == 1:
            return list(dict.fromkeys(section.name for section in outermost))
        sections = sections[1:]
    return []


def section_around(text: Text, position: int) -> str | None:
    """Name the innermost section that has this position of the raw text."""
    around = [
        section for section in _sections(text, False) if section.body.start <= position < section.body.end
    ]
    return around[-1].name if around else None


@functools.lru_cache(maxsize=1024)
def _heading_name(written: str) -> str:
    [heading], _ = _read_blocks(Text(written).decoded)
    return f"{'#' * heading.level} {heading.title}"


@functools.lru_cache(maxsize=256)
def _by_name(text: Text, lenient: bool) -> dict[str, list[Section]]:
    """A case may look for a hundred sections in each prompt."""
    by_name: dict[str, list[Section]] = {}
    for section in _sections(text, lenient):
        by_name.setdefault(Text(section.name).decoded, []).append(section)
    return by_name


def _has_tag(text: Text, section: Section, name: str) -> bool:
    """A tag's name may also give its first attributes, as in `<file path="a">`."""
    opening = Text(text.raw[section.opening.start : section.opening.end]).decoded
    return opening == name or opening.startswith(name[:-1] + " ")


@functools.lru_cache(maxsize=256)
def _sections(text: Text, lenient: bool) -> list[Section]:
    """List the sections in the order of the text, with ranges of the raw text."""
    sections = [] if lenient else _read_sections(text.raw, lenient)
    if any(section.name.startswith("#") for section in sections):
        # Escapes in a Markdown text are examples, such as `print("\n# Title")`.
        return sections
    if text.decoded == text.raw:
        return sections or _read_sections(text.raw, lenient)
    sections = []
    for name, opening, body in _read_sections(_QUOTE_BEFORE_HEADING.sub("\n", text.decoded), lenient):
        opening, (start, end) = text.raw_range(*opening), text.raw_range(*body)
        # A section whose line breaks are escaped lies in a string of JSON, and ends with that.
        if text.raw.startswith("\\", opening.end) and (
            quote := _END_OF_A_STRING.search(text.raw, opening.end, end)
        ):
            start, end = min(start, quote.start()), quote.start()
        sections.append(Section(name, opening, Range(start, end)))
    return sections


def _read_sections(source: str, lenient: bool) -> list[Section]:
    if not re.search(r"#|<|--|==", source):
        return []
    # Each replacement keeps the length, so that positions stay true.
    source = source.replace("\r\n", " \n").replace("\r", "\n").replace("\ufeff", " ")
    markdown = source if lenient else _NOT_MARKDOWN.sub(lambda found: _blank(found[0]), source)
    headings, code = _read_blocks(markdown, any_underline=lenient)
    if lenient or _INDENTED_HASH.search(markdown):
        all_headings, fences = _read_blocks(markdown, unindent=True, any_underline=lenient)
        if lenient or _is_indented_template(markdown, all_headings):
            headings, code = all_headings, fences
    sections = []
    enclosing = []
    for name, opening, closing in _paired_tags(markdown, [] if lenient else code):
        sections.append(
            Section(f"<{name}>", opening.place, _trim(source, opening.place.end, closing.place.start))
        )
        if opening.prominence + closing.prominence >= 2:
            enclosing.append(Range(opening.place.end, closing.place.start))
    for number, heading in enumerate(headings):
        # A section ends at a heading of its level or a higher one, or with the tag that it lies in.
        ends = [tag.end for tag in enclosing if tag.start <= heading.place.start < tag.end]
        later = itertools.islice(headings, number + 1, None)
        ends.append(next((other.place.start for other in later if other.level <= heading.level), len(source)))
        if heading.title:
            body = _trim(source, heading.place.end, min(ends))
            sections.append(Section(f"{'#' * heading.level} {heading.title}", heading.place, body))
    return sorted(sections, key=lambda section: section.opening)


def _read_blocks(
    source: str, *, unindent: bool = False, any_underline: bool = False
) -> tuple[list[_Heading], list[Range]]:
    """Return the headings and the code blocks."""
    lines = source.split("\n")
    line_starts = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    headings, code = [], []
    tokens = _COMMONMARK.parse("\n".join(map(str.lstrip, lines)) if unindent else source)
    for number, token in enumerate(tokens):
        if not token.map:
            continue
        first, after = token.map
        place = Range(line_starts[first], line_starts[after] - 1)
        if token.type in ("fence", "code_block"):
            code.append(place)
        elif token.type == "heading_open":
            if token.markup.startswith("#"):
                # A heading after "> " or "- " is quoted, and does not divide the prompt.
                counts = lines[first].lstrip().startswith("#")
            else:
                counts = token.level == 0 and (any_underline or _is_a_title(lines, first, after))
            if counts:
                is_indented = lines[first].startswith(("    ", "\t"))
                headings.append(_Heading(int(token.tag[1]), tokens[number + 1].content, place, is_indented))
    return headings, code


def _is_a_title(lines: list[str], first: int, after: int) -> bool:
    """Whether underlined text is a heading. Agents also put "---" between memories or documents."""
    is_one_line = after - first == 2
    starts_a_block = first == 0 or not lines[first - 1].strip()
    return is_one_line and starts_a_block and not lines[first].rstrip().endswith((".", "!", "。"))


def _is_indented_template(source: str, headings: list[_Heading]) -> bool:
    """Whether the text is indented as a Python string is, whose first line may have been stripped."""
    headings = [heading for heading in headings if heading.place.start > 0]
    if not all(heading.is_indented for heading in headings):
        return False
    # A comment in a block of code has a single #.
    return any(heading.level > 1 for heading in headings) or source.lstrip("\n").startswith(("    ", "\t"))


def _paired_tags(source: str, code: list[Range]) -> Iterator[tuple[str, _Tag, _Tag]]:
    """Yield each tag's name, opening and closing. Instructions often mention a tag near its real use."""
    tags = defaultdict(list)
    source = replace_ranges(source, [(block, _blank(source[block.start : block.end])) for block in code])
    for found in _TAG.finditer(source):
        if found["name"]:
            before = source[max(found.start() - _MARGIN, 0) : found.start()].rpartition("\n")[2]
            after = source[found.end() : found.end() + _MARGIN].partition("\n")[0]
            prominence = (not before.strip()) + (not after.strip())
            tags[found["name"]].append(_Tag(Range(*found.span()), bool(found["closing"]), prominence))
    for name, same_name in tags.items():
        for opening, closing in _pairs(same_name):
            yield name, opening, closing


def _pairs(tags: list[_Tag]) -> Iterator[tuple[_Tag, _Tag]]:
    # Tags on lines of their own are real. So are those at a line's start or end, if they nest and balance.
    # Any other of the same name between a real pair is a part of the body.
    alternate = all(tag.is_closing != following.is_closing for tag, following in itertools.pairwise(tags))
    balance = sum(-1 if tag.is_closing else 1 for tag in tags if tag.prominence)
    real = 2 if alternate or balance else 1
    others: list[_Tag] = []
    open_blocks: list[int] = []
    for tag in tags:
        if tag.prominence >= real and tag.is_closing and open_blocks:
            first = open_blocks.pop()
            yield others[first], tag
            del others[first:]
            continue
        if tag.prominence >= real and not tag.is_closing:
            open_blocks.append(len(others))
        others.append(tag)
    # Of several openings or closings in a row, the most prominent is real, or else the innermost.
    runs = [list(run) for _, run in itertools.groupby(others, key=attrgetter("is_closing"))]
    prominence = attrgetter("prominence")
    for openings, closings in itertools.pairwise(runs):
        if not openings[0].is_closing:
            yield max(reversed(openings), key=prominence), max(closings, key=prominence)


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _trim(source: str, start: int, end: int) -> Range:
    content = source[start:end]
    start = end - len(content.lstrip())
    return Range(start, start + len(content.strip()))
