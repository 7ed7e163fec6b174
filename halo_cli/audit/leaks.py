"""Find the text that a cut withheld, and that still reached the model.

Each withheld sentence is looked for in each prompt of its trial. Where it occurs, it is a leak unless the
user has just typed it, the model wrote it afresh, or it belongs to the agent's fixed instructions.

Another site may also carry it in other words. That shows when the judged output still has a rare term of it,
such as a name, which the model got from that site.
"""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from halo_cli.audit.prompt import Prompt
from halo_cli.audit.records import RunSpans, TrialCall, TrialCrossing, TrialRecord
from halo_cli.audit.sources import ItemText, Sources
from halo_cli.base.records import Arm, Leak, Trial
from halo_plugin.messages.stored import readable_text
from halo_plugin.text import Range, Text

_FEWEST_CHARACTERS = 4
_SHORTEST_TERM = 3


@dataclass(frozen=True)
class _Withheld:
    """A sentence, and the first crossing of its site that withheld it."""

    sentence: Text
    crossing: TrialCrossing


@dataclass(frozen=True, kw_only=True)
class _Places:
    """Where else a trial has a sentence: in the replies of calls, at uncut crossings, and in its item."""

    authors: list[TrialCall]
    carriers: list[TrialCrossing]
    item_texts: list[ItemText]


@dataclass(frozen=True, kw_only=True)
class _Sighting:
    """A withheld sentence in a prompt."""

    trial: Trial
    site: str
    sentence: Text
    # The site that carried it to the prompt, if any did.
    through: str | None
    # What the prompt has of it, if that is only its start.
    clipped_to: Text | None
    is_in_instructions: bool


def find_leaks(run: RunSpans, arm: Arm, sources: Sources, parts: Container[str] = ()) -> tuple[Leak, ...]:
    """List an arm's leaks, those in most trials first. What the sites in `parts` withheld is left out."""
    if not arm.cuts:
        return ()
    spread = _Spread()
    sightings: list[_Sighting] = []
    repeated_terms: list[_Sighting] = []
    for record in run.records(arm.name):
        crossings = [each for each in record.crossings if not (each.cut and each.site in parts)]
        search = _TrialSearch(
            replace(record, crossings=crossings),
            sources,
            judged_on_last_reply=sources.is_script and arm.field == "output",
        )
        spread.add(record.trial.item, search.withheld)
        sightings += dict.fromkeys(search.sightings())
        output = Text(record.outcome.text(arm.field) or "")
        repeated_terms += search.terms_repeated_in(output)
        spread.add_terms(record.trial.item, [output, *search.texts_at_sites()])
    sightings = [sighting for sighting in sightings if not spread.may_be_chance(sighting)]
    reworded = [sighting for sighting in repeated_terms if spread.is_rare(sighting.sentence)]
    fixed = _fixed_sentences(run, arm, sightings, spread, sources)

    trials: dict[tuple[str, str | None], set[Trial]] = defaultdict(set)
    telling_trials: dict[tuple[str, str | None], set[Trial]] = defaultdict(set)
    for sighting in sightings:
        if sighting.through or sighting.sentence.folded not in fixed:
            trials[sighting.site, sighting.through].add(sighting.trial)
            if spread.is_telling(sighting):
                telling_trials[sighting.site, sighting.through].add(sighting.trial)
    for sighting in reworded:
        trials[sighting.site, sighting.through].add(sighting.trial)
        telling_trials[sighting.site, sighting.through].add(sighting.trial)
    leaks = [
        Leak(site=site, through=through, trials=len(found), telling_trials=len(telling_trials[site, through]))
        for (site, through), found in trials.items()
    ]
    return tuple(sorted(leaks, key=lambda leak: (-leak.trials, leak.site, not leak.through, leak.through)))


class _TrialSearch:
    """Searches one trial's prompts for what its cuts withheld."""

    def __init__(self, record: TrialRecord, sources: Sources, *, judged_on_last_reply: bool) -> None:
        self._record = record
        self._sources = sources
        self._judged_on_last_reply = judged_on_last_reply
        self._text = functools.cache(Text)
        self._replies = {call: Text("\n".join(map(readable_text, call.reply))) for call in record.calls}
        self.withheld = self._list_withheld()
        # Each prompt of a long trial has the same sentences again.
        self._places_of = functools.cache(self._find_outside_prompts)
        self._was_withheld_whole = functools.cache(self._is_in_one_cut)

    def sightings(self) -> Iterator[_Sighting]:
        for call in self._record.calls if self._seen else ():
            prompt = Prompt(call.prompt)
            for withheld in self._seen:
                yield from self._sightings_in(call, prompt, withheld)

    def terms_repeated_in(self, output: Text) -> Iterator[_Sighting]:
        """Find the terms of the other withheld sentences that came through a site, and are in the output."""
        terms = _terms_in([output]) - _terms_in(withheld.sentence for withheld in self._seen)
        prompt_of = functools.cache(lambda call: Prompt(call.prompt))
        for crossing in dict.fromkeys(withheld.crossing for withheld in self.withheld):
            sentences = [withheld.sentence for withheld in self.withheld if withheld.crossing is crossing]
            for term in map(self._text, sorted(terms & _terms_in(sentences))):
                places = self._places_of(term)
                call = next((call for call in places.authors if call.start_ns >= crossing.start_ns), None)
                if call and places.carriers and not self._was_asked_about(term, prompt_of(call)):
                    sightings = self._sightings_in(call, prompt_of(call), _Withheld(term, crossing))
                    yield from (sighting for sighting in sightings if sighting.through)

    def texts_at_sites(self) -> set[Text]:
        return {self._text(crossing.value) for crossing in self._record.crossings}

    @functools.cached_property
    def _seen(self) -> list[_Withheld]:
        """The withheld sentences that some prompt has."""
        if not self.withheld:
            return []
        calls = self._record.calls
        messages = dict.fromkeys(readable_text(message) for call in calls for message in call.prompt)
        all_messages = Text("\n".join(messages))
        return [withheld for withheld in self.withheld if all_messages.count(withheld.sentence)]

    def _was_asked_about(self, term: Text, prompt: Prompt) -> bool:
        """Whether the user has just typed the term, so that a reply would have it in any case."""
        for said in self._places_of(term).item_texts:
            if prompt.find_typed(said.text, anywhere=said.is_question or not self._sources.knows_question):
                return True
        return False

    def _list_withheld(self) -> list[_Withheld]:
        found: dict[tuple[str, str], _Withheld] = {}
        for crossing in self._record.crossings:
            # `previous` pairs values wrongly, and keeps none of them from the agent.
            if crossing.cut == "previous":
                continue
            # The agent with no past shows exactly what is left. The same words may have been said afresh.
            if self._record.outcome.recalled is not None and self._sources.cuts_all_the_past(crossing.site):
                continue
            for sentence in map(self._text, crossing.withheld):
                is_long_enough = len(sentence.folded.strip()) >= _FEWEST_CHARACTERS
                if is_long_enough and not self._was_in_old_version(sentence, crossing):
                    found.setdefault((crossing.site, sentence.folded), _Withheld(sentence, crossing))
        return list(found.values())

    def _was_in_old_version(self, sentence: Text, crossing: TrialCrossing) -> bool:
        """A skipped revision withholds only what is new in it, compared with the version that was read."""
        if crossing.step != "revision":
            return False
        for earlier in self._record.crossings:
            if (
                earlier.is_read
                and earlier.start_ns < crossing.start_ns
                and self._text(earlier.value).contains(sentence)
            ):
                return True
        return False

    def _sightings_in(self, call: TrialCall, prompt: Prompt, withheld: _Withheld) -> Iterator[_Sighting]:
        sentence, cut = withheld.sentence, withheld.crossing
        whole = prompt.text.find(sentence)
        # The user's own function may hand on the start of a sentence, which is then not withheld.
        clipped = [] if cut.cut == "with" else prompt.text.find_clipped(sentence)
        places = whole + clipped
        if not places or self._was_written_afresh(withheld, call):
            return
        carriers: list[TrialCrossing | None] = [*self._carriers(sentence, call)]
        for carrier in carriers or [None]:
            if not self._may_leak(cut, carrier, call):
                continue
            may_be_the_users = carrier is None or carrier.channel.startswith("S->")
            if may_be_the_users and self._was_just_said(withheld, prompt, places):
                continue
            yield _Sighting(
                trial=self._record.trial,
                site=cut.site,
                sentence=sentence,
                through=carrier.site if carrier else None,
                clipped_to=None if whole else self._text(max(map(prompt.quote, clipped), key=len)),
                is_in_instructions=any(map(prompt.is_in_instructions, places)),
            )

    def _was_written_afresh(self, withheld: _Withheld, call: TrialCall) -> bool:
        """Whether a model wrote the sentence after the cut. If it got it by a leak, that call counts."""
        authors = self._places_of(withheld.sentence).authors
        return any(withheld.crossing.start_ns <= author.start_ns < call.start_ns for author in authors)

    def _find_outside_prompts(self, sentence: Text) -> _Places:
        needs_a_label = not self._sources.is_recorded_call
        crossings = [
            crossing
            for crossing in self._record.crossings
            if _may_carry(crossing, needs_a_label=needs_a_label)
        ]
        item_texts = self._sources.item_texts(self._record.trial.item)
        return _Places(
            authors=[call for call, reply in self._replies.items() if reply.count(sentence)],
            carriers=[crossing for crossing in crossings if self._text(crossing.value).count(sentence)],
            item_texts=[said for said in item_texts if said.text.contains(sentence)],
        )

    def _carriers(self, sentence: Text, call: TrialCall) -> list[TrialCrossing]:
        """The last uncut crossings before the call that had the sentence, with no model call between them."""
        carriers = [
            carrier for carrier in self._places_of(sentence).carriers if carrier.start_ns <= call.start_ns
        ]
        if not carriers:
            return []
        call_times = [
            other.start_ns for other in self._record.calls if other.start_ns < carriers[-1].start_ns
        ]
        latest_call = max(call_times, default=0)
        latest = [carrier for carrier in carriers if carrier.start_ns > latest_call]
        # One place in a prompt may lie in several sites. It is one path, and the narrowest site names it.
        narrowest = min((self._sources.breadth_of(carrier.site) for carrier in latest), default=0)
        return [carrier for carrier in latest if self._sources.breadth_of(carrier.site) == narrowest]

    def _may_leak(self, cut: TrialCrossing, carrier: TrialCrossing | None, call: TrialCall) -> bool:
        """Whether a text that came to the call in this way could change what is judged."""
        if carrier and self._judged_on_last_reply and self._is_in_earlier_conversation(carrier):
            return False
        if call.start_ns >= cut.start_ns:
            return True
        # Before the cut, the text may be at its origin, as when the user says it.
        # Then only a second path out of the same module is a leak.
        if not (carrier and cut.channel):
            return False
        return carrier.site != cut.site and carrier.channel[:1] == cut.channel[:1]

    def _is_in_earlier_conversation(self, crossing: TrialCrossing) -> bool:
        conversations = (
            other.conversation for other in reversed(self._record.crossings) if other.conversation
        )
        return bool(crossing.conversation) and crossing.conversation != next(conversations)

    def _was_just_said(self, withheld: _Withheld, prompt: Prompt, places: list[Range]) -> bool:
        """Whether the sentence occurs only in what the user has just typed, and in the model's answer."""
        others = [place for place in places if not prompt.is_in_own_answer(place)]
        if not others and withheld.crossing.channel.endswith("->M"):
            # The model asked a tool to store the text, and its next call in that turn repeats the request.
            return True
        for said in self._places_of(withheld.sentence).item_texts:
            if self._is_the_memory(said, withheld, prompt) or self._may_be_the_agents(said, withheld):
                continue
            # An item also has what the agent remembers. The user's message is its question, or ends the turn.
            typed = prompt.find_typed(said.text, anywhere=said.is_question)
            if typed and all(typed.start <= place.start < typed.end for place in others):
                return True
        return False

    def _is_the_memory(self, said: ItemText, withheld: _Withheld, prompt: Prompt) -> bool:
        """An item's text that was withheld whole is the memory itself, unless the user says it here too."""
        cut = withheld.crossing
        if said.is_repeated or cut.channel.endswith("->M"):
            return False
        if cut.channel.startswith("M->") and said.is_question and prompt.newest_message_is(said.text):
            return False
        return self._was_withheld_whole(said.text, cut.site)

    def _may_be_the_agents(self, said: ItemText, withheld: _Withheld) -> bool:
        """A recorded call does not show who wrote each sentence of the user's message.

        If the site has all of that message, the agent has stored it. A part may be what the agent added.
        """
        is_stored = self._was_withheld_whole(said.text, withheld.crossing.site)
        return self._sources.is_recorded_call and not is_stored

    def _is_in_one_cut(self, text: Text, site: str) -> bool:
        at_site = [crossing for crossing in self._record.crossings if crossing.site == site]
        return any(self._text(" ".join(crossing.withheld)).contains(text) for crossing in at_site)


def _may_carry(crossing: TrialCrossing, *, needs_a_label: bool) -> bool:
    """What goes into memory reaches no prompt by that site."""
    is_write = crossing.channel.endswith("->M") or crossing.step == "revision"
    return bool(crossing.channel or crossing.step or not needs_a_label) and not (crossing.cut or is_write)


def _terms_in(texts: Iterable[Text]) -> set[str]:
    """The words of the texts. A short one, such as a Chinese character, is taken with the next."""
    terms = set()
    for words in (text.words for text in texts):
        for word, following in itertools.zip_longest(words, words[1:]):
            if len(word) >= _SHORTEST_TERM:
                terms.add(word)
            elif following:
                terms.add(f"{word} {following}")
    return terms


class _Spread:
    """For which items each sentence was withheld. One that a site has for every item may be mere wording."""

    def __init__(self) -> None:
        # For each site, the items of each sentence. A sentence is known by its folded text.
        self._items: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._varying = functools.cache(self._sentences_that_vary)
        self._counted_items: set[str] = set()
        self._items_with_term = Counter[str]()

    def add(self, item: str, withheld: Sequence[_Withheld]) -> None:
        for entry in withheld:
            self._items[entry.crossing.site][entry.sentence.folded].add(item)

    def add_terms(self, item: str, texts: Iterable[Text]) -> None:
        if item not in self._counted_items:
            self._counted_items.add(item)
            self._items_with_term.update(_terms_in(texts))

    def is_rare(self, term: Text) -> bool:
        """Whether at most a fifth of the items have it, at a site or in their output."""
        return max(self._items_with_term[term.folded.strip()], 1) * 5 <= len(self._counted_items)

    def is_telling(self, sighting: _Sighting) -> bool:
        """Whether the sentence differs between items, or else nothing at its site does."""
        varying = self._varying(sighting.site)
        return not varying or sighting.sentence.folded in varying

    def may_be_chance(self, sighting: _Sighting) -> bool:
        """A word or two could be in any prompt. So could the start of a template that all items fill in."""
        if not sighting.sentence.is_distinctive:
            return not (sighting.through and self.is_telling(sighting))
        if sighting.clipped_to:
            start = sighting.clipped_to.folded.rstrip()
            for sentence, items in self._items[sighting.site].items():
                if sentence.startswith(start) and sighting.trial.item not in items:
                    return True
        return False

    def _sentences_that_vary(self, site: str) -> set[str]:
        all_items = set().union(*self._items[site].values())
        return {sentence for sentence, items in self._items[site].items() if items != all_items}


def _fixed_sentences(
    run: RunSpans, arm: Arm, sightings: list[_Sighting], spread: _Spread, sources: Sources
) -> set[str]:
    """The sentences that belong to the agent's fixed instructions, folded.

    Such a sentence is in the prompts of every item. It is also written in the agent's code, or is wording
    that every item has in its system message.
    """
    by_sentence = defaultdict(list)
    for sighting in sightings:
        if not sighting.through:
            by_sentence[sighting.sentence.folded].append(sighting)
    candidates = []
    for seen in by_sentence.values():
        is_wording = all(sighting.is_in_instructions and not spread.is_telling(sighting) for sighting in seen)
        if is_wording or sources.is_in_code(seen[0].sentence):
            candidates.append(seen[0].sentence)
    if not candidates:
        return set()
    found_by_item: dict[str, set[str]] = defaultdict(set)
    for record in run.records(arm.name):
        for call in record.calls:
            prompt = Prompt(call.prompt).text
            found_by_item[record.trial.item] |= {text.folded for text in candidates if prompt.count(text)}
    return set.intersection(*found_by_item.values())
