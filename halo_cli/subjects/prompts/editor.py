"""Pass each chat request of one trial through its `prompt:` sites."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from halo_cli.backbone.completions import Json
from halo_cli.base.records import TrialRequest
from halo_cli.subjects.base.trial_spans import TrialSpans
from halo_cli.subjects.prompts.chat import Chat
from halo_cli.subjects.prompts.offers import deferred_tools, offered_tools, without_tools
from halo_cli.subjects.prompts.parts import Finder, Found, FoundActions, FoundText
from halo_cli.subjects.prompts.questions import Questions
from halo_cli.subjects.prompts.recall import Recall
from halo_cli.subjects.prompts.situation import Situation, TurnReader
from halo_cli.subjects.prompts.transcript import Transcript
from halo_plugin.gate.gate import Cuts, Gate
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.sites import Site, parse_site
from halo_plugin.language.vocabulary import CONVERSATION, ORIGINAL
from halo_plugin.spans.tracing import Recorder
from halo_plugin.tracking.placebo import Placebo

_UNMARKED = (
    "earlier conversation to look in. Put each conversation of the entry in `with halo_plugin.session():`."
)


def prompt_sites(specs: Mapping[str, Any]) -> list[Site]:
    return [parse_site(name, spec) for name, spec in specs.items() if "prompt" in spec]


def labels_in_prompts(specs: Mapping[str, Any]) -> set[str]:
    return {label for site in prompt_sites(specs) for label in (site.channel, site.step) if label}


class PromptEditor:
    """Implements `ChatEditor`."""

    def __init__(
        self,
        sites: Sequence[Site],
        request: TrialRequest,
        spans: TrialSpans,
        report: Path | None = None,
        recall: Recall | None = None,
    ) -> None:
        """`report` is the file in which the trial's process reports, if it has a process.

        `recall` compares the trial with an agent that has no past, if one could be played.
        """
        self._recall = recall
        self._offers = [site for site in sites if site.prompt and site.prompt.kind == "offer"]
        self._sites = [site for site in sites if site not in self._offers]
        self._item = {**request.item.fields, "id": request.item.id}
        parts = [site.prompt for site in sites if site.prompt]
        self._files = sorted({part.operand for part in parts if part.kind == "file"})
        # The other parts can be found in the request alone.
        needs_turns = any(part.kind in ("remembered", "history", "actions", "file") for part in parts)
        self._turns = TurnReader(report) if report and (needs_turns or recall) else None
        self.follows_turns = self._turns is not None
        self.asks = self.follows_turns and bool(self._files)
        self.questions = Questions()
        self._transcript = Transcript(self._item)
        self.spans: list[dict[str, Any]] = []
        selectors = [selector for cut in request.arm.cuts for selector in parse_selectors(cut)]
        self.placebo = Placebo(request.others, is_original=request.arm.name == ORIGINAL)
        self._cuts = _RequestCuts(selectors, self._item, self.placebo)
        self.gate = Gate(
            recorder=Recorder(self.spans.append, agent=spans.recorder.agent),
            session=spans.session,
            parent=spans.root.context,
            cuts=self._cuts,
        )
        # The requests that have no reply yet: as they came, as they were sent, and in which situation.
        self._unanswered: list[tuple[Json, Json, Situation]] = []
        self._lock = threading.Lock()

    def edit(self, request: Json) -> Json:
        with self._lock:
            for came, sent, _ in self._unanswered:
                if came == request:
                    return sent  # A retry is no new crossing.
            chat, situation = Chat(request), Situation()
            if self._turns:
                files = self.questions.ask(self._files) if self.asks else {}
                situation = replace(self._turns.situation(), files=files)
                self._transcript.see_request(chat, situation)
            self._cross_sites(chat, situation)
            withheld_tools = self._cross_offers(chat, offered_tools(request)) if self._offers else set()
            sent = without_tools(chat.changed(), withheld_tools)
            self._unanswered.append((request, sent, situation))
            return sent

    def see_reply(self, request: Json, reply: Json) -> None:
        with self._lock:
            for _, sent, situation in self._unanswered:
                if sent is request and self.follows_turns:
                    self._transcript.see_reply(reply, situation)
            self._unanswered = [each for each in self._unanswered if each[1] is not request]

    def next_question(self, answer: bytes) -> list[str] | None:
        return self.questions.next_question(answer)

    def close(self) -> None:
        self.questions.close()

    def misses(self) -> dict[str, str]:
        """Say why a site could find nothing, where that is a mistake in the case."""
        if self._transcript.situation.conversation:
            return {}
        return {s.name: _UNMARKED for s in self._sites if s.prompt and s.prompt.kind == "remembered"}

    def _cross_sites(self, chat: Chat, situation: Situation) -> None:
        remembered = self._recall.find(chat, self._transcript) if self._recall else {}
        finder = Finder(chat, self._transcript, self._item, remembered)
        crossings = [
            (self.gate.open(site), found) for site in self._sites if (found := self._find(site, finder))
        ]
        for crossing, found in crossings:
            crossing.span.attributes[CONVERSATION] = situation.conversation or None
            self._recall_earlier_value(crossing.site, found)
            if crossing.cut_by:
                value = found.value(chat)
                [handed] = crossing.close([value])
                if handed != value:
                    found.hand_on(chat, handed)
        # Sites may overlap. What one has cut does not reach the model through another.
        for crossing, found in crossings:
            if not crossing.cut_by:
                crossing.close([found.left(chat)])
        if self._recall:
            uncut = {crossing.site.name: found for crossing, found in crossings if not crossing.cut_by}
            self._recall.see_what_is_left(chat, remembered, uncut)

    def _recall_earlier_value(self, site: Site, found: Found) -> None:
        """Give `first` and `previous` a value that no request has shown, as of a file that was absent."""
        assert site.prompt
        if isinstance(found, FoundActions) and site.withhold.how == "previous":
            self._cuts.earlier[site.name] = found.one_turn_earlier()
        elif _keeps_first_file(site) and not self._cuts.has_value(site):
            first = self._transcript.first_files[site.prompt.operand]
            if first != self._transcript.situation.files[site.prompt.operand]:
                self._cuts.earlier[site.name] = "\n".join(first)

    def _cross_offers(self, chat: Chat, offered: Mapping[str, str]) -> set[str]:
        """Return the tools whose definitions are cut. Their lines in a list of deferred tools go too."""
        withheld: set[str] = set()
        for site in self._offers:
            assert site.prompt
            tools = [name for name in offered if fnmatchcase(name, site.prompt.operand)]
            if tools and _applies_to(site, chat):
                crossing = self.gate.open(site)
                crossing.close(["\n".join(f"{name}: {offered[name]}" for name in tools)])
                withheld.update(tools if crossing.cut_by else ())
        for name, passage, line in deferred_tools(chat) if withheld else ():
            if name in withheld:
                chat.replace_text(passage, line, "")
        return withheld

    def _find(self, site: Site, finder: Finder) -> Found | None:
        assert site.prompt
        if not _applies_to(site, finder.chat):
            return None
        found = finder.find(site.prompt, is_memory=(site.channel or "").startswith("M"))
        if isinstance(found, FoundText) and _keeps_first_file(site):
            # The tool call with which a model has written the new version is no use of it.
            places = [(passage, place) for passage, place in found.places if passage.role != "assistant"]
            return FoundText(places) if places else None
        return found


def _keeps_first_file(site: Site) -> bool:
    part = site.prompt
    return bool(part and part.kind == "file" and not part.section) and site.withhold.how == "first"


def _applies_to(site: Site, chat: Chat) -> bool:
    return not site.in_request or site.in_request([passage.text.decoded for passage in chat.passages])


class _RequestCuts(Cuts):
    """One turn may send the same value in many requests. So `previous` means the last one that differed."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._latest: dict[str, list[Any]] = {}
        # What a site's cut hands on, where that is known without an earlier crossing.
        self.earlier: dict[str, Any] = {}

    def has_value(self, site: Site) -> bool:
        return site.name in self._remembered

    def withhold(self, site: Site, parts: list[Any]) -> list[Any]:
        if site.name in self.earlier:
            return [self.earlier[site.name]]
        self.remember(site, parts)
        return super().withhold(site, parts)

    def remember(self, site: Site, parts: list[Any]) -> None:
        if site.withhold.how != "previous":
            super().remember(site, parts)
            return
        if (latest := self._latest.get(site.name)) and latest != parts:
            super().remember(site, latest)
        self._latest[site.name] = parts
