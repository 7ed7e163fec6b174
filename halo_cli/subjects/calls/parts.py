"""Find the parts of recorded calls that can be cut, and make the calls items of a case."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from halo_cli.base.records import Item
from halo_cli.case.kinds.calls import REQUEST
from halo_cli.case.recorded import RECORDING_FORMAT
from halo_cli.subjects.calls.memories import HISTORY, RECALLED, find_memories, site_for
from halo_cli.subjects.calls.recorded import RecordedCall
from halo_cli.subjects.calls.template import Clause, Template, overlap
from halo_cli.subjects.prompts.chat import INSTRUCTING, Passage
from halo_cli.subjects.prompts.naming import site_name
from halo_cli.subjects.prompts.parts import Finder, FoundText
from halo_cli.subjects.prompts.sections import section_names
from halo_cli.subjects.prompts.transcript import Transcript
from halo_plugin.language import span_names as names
from halo_plugin.language.edge import HEADING, PromptPart
from halo_plugin.language.values import texts_of
from halo_plugin.text import Range, cached_text, merge_ranges

# In an item's recording: whether nothing but the conversation differed between the sessions.
NO_PAST = "no_past"
# In an item's recording: its kind of call.
KIND = "kind"
# A reader takes a verdict on a section with such a name for one on the agent's memory.
_ABOUT_MEMORY = re.compile(r"memor|remember|notes\b|profile|\bknown?\b|about the user|preference", re.I)
# A longer part is known by its start, its place and its length.
_LONGEST_PATTERN = 2000

Places = list[tuple[Passage, Range]]
CallPlaces = dict[RecordedCall, Places]


@dataclass(kw_only=True)
class CallPart:
    """A site, with the text that it has in each call that has it."""

    texts: dict[RecordedCall, str]
    channel: str | None = None
    # How the site finds it: by a name, or else by each call's own patterns.
    prompt: str | dict[str, str] | None = None
    patterns: dict[RecordedCall, list[str]] | None = None
    # Whether it is a section that is the same in every call, as instructions are.
    is_fixed: bool = False
    # Whether cutting it would mostly take away what the user has just said.
    holds_the_question: bool = False

    @property
    def sessions(self) -> set[str]:
        return {call.session for call in self.texts}


class Parts:
    """The parts of calls by their sites' names: memories first, then the history, tools and sections."""

    def __init__(self, kinds: Mapping[str, Sequence[RecordedCall]]) -> None:
        """With several kinds of call, each has its own sites, such as `notes_in_write_a_title`."""
        self.by_name: dict[str, CallPart] = {}
        self._templates: dict[RecordedCall, Template] = {}
        self._kinds = {call: kind for kind, calls in kinds.items() for call in calls}
        for kind, calls in kinds.items():
            template = Template(calls)
            self._templates |= dict.fromkeys(calls, template)
            for name, part in _parts_of(template).items():
                if len(kinds) > 1 and part.patterns:
                    name, part.prompt = f"{name}_in_{kind}", None
                elif name in self.by_name:
                    part.texts |= self.by_name[name].texts
                self.by_name[name] = part
        self.has_no_past = all(map(_shows_no_past, set(self._templates.values())))
        if self.has_no_past:
            self.by_name = {RECALLED: CallPart(texts={}, channel="M->A", patterns={}), **self.by_name}
        by_patterns = [name for name, part in self.by_name.items() if not part.prompt]
        self._fields = {name: f"part_{number}" for number, name in enumerate(by_patterns, 1)}

    def sites(self) -> dict[str, dict[str, Any]]:
        sites = {}
        for name, part in self.by_name.items():
            label = {"channel": part.channel} if part.channel else {}
            sites[name] = {**label, "prompt": part.prompt or {"matches": f"item.{self._fields[name]}"}}
        return sites

    def item(self, call: RecordedCall) -> Item:
        """Its `known` field lets the judge tell a real memory from an invented one."""
        template = self._templates[call]
        texts = [part.texts.get(call) for part in self.by_name.values() if not part.holds_the_question]
        recording = {"format": RECORDING_FORMAT, "session": call.session, "trace": call.trace_id}
        fields = {
            "id": call.span_id,
            "message": template.layouts[call].message,
            "known": "\n".join(dict.fromkeys(filter(None, texts))),
            **{key: (self.by_name[name].patterns or {}).get(call, []) for name, key in self._fields.items()},
            REQUEST: call.request,
            names.RECORDING: {
                **recording,
                names.NOT_HISTORY: _not_history(call, template),
                NO_PAST: self.has_no_past,
                KIND: self._kinds[call],
            },
        }
        return Item(call.span_id, fields)

    def site_of_read(self, site: str, call: RecordedCall) -> str:
        """Name the part that holds a read. A memory that is only in the earlier turns is cut as those."""
        if site in self.by_name or HISTORY not in self.by_name:
            return site
        history = cached_text(self.by_name[HISTORY].texts[call])
        is_there = any(read.site == site and read.occurs_in(history) for read in call.memories)
        return HISTORY if is_there else site


def _parts_of(template: Template) -> dict[str, CallPart]:
    places: dict[str, CallPlaces] = {}
    parts = {}
    for site, clauses in find_memories(template).items():
        places[site] = {call: _places_of(some) for call, some in clauses.items()}
        parts[site] = _at(places[site], channel="M->A")
    if texts := _texts_found(PromptPart("history"), template):
        parts[HISTORY] = CallPart(texts=texts, channel="M->A", prompt="history")
    tools, sections = _tools_and_sections(template)
    for tool in tools:
        texts = _texts_found(PromptPart("tool", tool), template)
        parts[site_name(tool, {*parts, HISTORY})] = CallPart(
            texts=texts, channel="A->S", prompt={"tool": tool}
        )
    widened: list[str] = []
    for section in sections:
        name = site_name(section, {*parts, HISTORY, RECALLED})
        part, at = _section(section, sections, template)
        # A memory's own heading needs no site, if all that varies in the memory is under it.
        if not any(_varying_in(at, template) == _varying_in(places[other], template) for other in widened):
            parts[name] = part
        if not part.holds_the_question:
            places[name] = at
            if not part.prompt and _varying_in(at, template):
                widened.append(name)
    for name, roles in (("varying_instructions", INSTRUCTING), ("varying_in_message", ("user",))):
        rest = {}
        for call in template.layouts:
            taken = [place for by_call in places.values() for place in by_call.get(call, [])]
            left = [c for c in template.varying(call) if c.passage.role in roles and not _is_in(c, taken)]
            rest[call] = _places_of(clause for clause in left if clause.text not in sections)
        if any(rest.values()):
            parts[site_name(name, parts)] = _at(rest)
    return parts


def _shows_no_past(template: Template) -> bool:
    """Whether the sessions differ in nothing but their conversations, and no fixed text may be a memory."""
    for call, layout in template.layouts.items():
        has_reads = any(site_for(read.site) != HISTORY for read in call.memories)
        has_tools = any(passage.role == "tool" for passage in layout.chat.passages)
        names_a_memory = any(_ABOUT_MEMORY.search(c.text) for c in template.clauses(call) if not c.is_tag)
        if has_reads or has_tools or names_a_memory or template.varying(call):
            return False
    # A memory may be hidden in the user's message, if that usually has several lines.
    unsure = [
        call for call, layout in template.layouts.items() if "\n" in layout.message and not call.known_words
    ]
    has_such_tags = any(map(_ABOUT_MEMORY.search, _tools_and_sections(template)[1]))
    return template.has_sessions and not has_such_tags and 3 * len(unsure) <= len(template.layouts)


def _tools_and_sections(template: Template) -> tuple[list[str], list[str]]:
    """List every tool with a result, and the sections that at least half of the sessions have."""
    tools, holders = {}, defaultdict(set)
    for call, layout in template.layouts.items():
        for passage in layout.chat.passages:
            if tool := layout.chat.tool_of(passage):
                tools[tool] = True
            elif passage.role in (*INSTRUCTING, "user"):
                for name in section_names(passage.text):
                    holders[name].add(template.groups[call])
    groups = len(set(template.groups.values()))
    return list(tools), [
        name for name, some in holders.items() if len(some) >= max(min(groups, 2), groups / 2)
    ]


def _section(name: str, sections: list[str], template: Template) -> tuple[CallPart, CallPlaces]:
    bodies = {}
    for call, layout in template.layouts.items():
        found = Finder(layout.chat, Transcript({}), {}).find(PromptPart("section", name))
        if isinstance(found, FoundText):
            bodies[call] = found.places
    places = _with_own_headings(name, bodies, sections, template)
    if _ABOUT_MEMORY.search(name) and (personal := _personal_lines(places, template)):
        places = personal
    part = _at(places)
    part.prompt = {"section": name} if places == bodies else None
    part.is_fixed = not _varying_in(places, template)
    # One that is named as a memory is worth an arm even if it never changed.
    part.is_fixed &= not _ABOUT_MEMORY.search(name)
    asked = [call for call, text in part.texts.items() if _holds(text, template.layouts[call].message)]
    part.holds_the_question = 2 * len(asked) > len(part.texts)
    return part, places


def _with_own_headings(name: str, bodies: CallPlaces, sections: list[str], template: Template) -> CallPlaces:
    """A memory's own headings end the section that it was put in. Go on for as long as the text varies."""
    if not name.startswith("#"):
        return bodies
    is_constant = not _varying_in(bodies, template)

    def widened(call: RecordedCall, passage: Passage, body: Range) -> tuple[Passage, Range]:
        introduces = passage.text.raw[: body.end].endswith(":")
        if is_constant and not (introduces or _ABOUT_MEMORY.search(name)):
            return passage, body
        following = [c for c in template.clauses(call) if c.passage is passage and c.place.start >= body.end]
        starts = [number for number, clause in enumerate(following) if HEADING.match(clause.text)]
        end = body.end
        for start, stop in pairwise([*starts, len(following)]) if starts[:1] == [0] else ():
            heading, clauses = following[start].text, following[start:stop]
            is_first_inside = start == 0 and introduces and heading.split()[0] != name.split()[0]
            # Here a section that never varies only introduces the memory.
            is_the_memorys = is_constant or heading not in sections
            if not (is_first_inside or (is_the_memorys and not all(map(template.is_fixed, clauses)))):
                break
            end = clauses[-1].place.end
        return passage, Range(body.start, end)

    return {call: [widened(call, *at) for at in body] for call, body in bodies.items()}


def _personal_lines(places: CallPlaces, template: Template) -> CallPlaces:
    """If each session has its own memory, what they all have beside it is an instruction. Leave that.

    Return nothing if there is none, or if sessions share a memory, whose older entries are then in all.
    """
    holders, lines, has_instructions = defaultdict(set), {}, False
    for call, at in places.items():
        inside = [line for line in template.layouts[call].added if _is_in(line[-1], at)]
        kept = [
            line for line in inside if line[0].text.startswith("#") or not all(map(template.is_fixed, line))
        ]
        has_instructions |= len(kept) < len(inside)
        lines[call] = _places_of(clause for line in kept for clause in line)
        for line in kept:
            holders["".join(clause.words for clause in line)].add(template.groups[call])
    is_personal = 2 * sum(len(groups) == 1 for groups in holders.values()) > len(holders)
    return lines if has_instructions and is_personal else {}


def _not_history(call: RecordedCall, template: Template) -> list[str]:
    history = template.layouts[call].chat.earlier_turns()
    clauses = [clause for clause in template.clauses(call) if clause.passage.message in history]
    return [_pattern(*place) for place in _places_of(clauses)]


def _texts_found(prompt: PromptPart, template: Template) -> dict[RecordedCall, str]:
    texts = {}
    for call, layout in template.layouts.items():
        item = {names.RECORDING: {names.NOT_HISTORY: _not_history(call, template)}}
        if found := Finder(layout.chat, Transcript({}), item).find(prompt):
            texts[call] = "\n".join(texts_of(found.value(layout.chat)))
    return texts


def _at(places: CallPlaces, channel: str | None = None) -> CallPart:
    texts, patterns = {}, {}
    for call, some in places.items():
        if some:
            texts[call] = "\n".join(passage.text.raw[start:end] for passage, (start, end) in some)
            patterns[call] = [_pattern(*place) for place in some]
    return CallPart(texts=texts, channel=channel, patterns=patterns)


def _pattern(passage: Passage, place: Range) -> str:
    """Match the text at this very place, and no copy of it elsewhere."""
    raw = passage.text.raw
    text = raw[place.start : place.end]
    wanted = re.escape(text[:_LONGEST_PATTERN])
    if len(text) > _LONGEST_PATTERN:
        wanted += f".{{{len(text) - _LONGEST_PATTERN}}}"
    return rf"(?s)\A.{{{place.start}}}({wanted}).{{{len(raw) - place.end}}}\Z"


def _places_of(clauses: Iterable[Clause]) -> Places:
    ranges = defaultdict(list)
    for clause in clauses:
        ranges[clause.passage].append(clause.place)
    return [(passage, at) for passage, some in ranges.items() for at in merge_ranges(passage.text.raw, some)]


def _varying_in(places: CallPlaces, template: Template) -> set[Clause]:
    return {clause for call, at in places.items() for clause in template.varying(call) if _is_in(clause, at)}


def _is_in(clause: Clause, places: Places) -> bool:
    return any(passage is clause.passage and overlap(place, clause.place) for passage, place in places)


def _holds(text: str, message: str) -> bool:
    return cached_text(message).has_words and cached_text(text).contains(cached_text(message))
