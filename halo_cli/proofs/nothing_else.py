"""Proof 3: a cut took nothing else. It must leave the instructions, the user's message and other memory."""

from collections import Counter
from collections.abc import Iterator

from halo_cli.audit.prompt import Prompt
from halo_cli.audit.records import TrialCrossing
from halo_cli.audit.sources import ALL_THAT_IS_REMEMBERED, Sources
from halo_cli.base.records import Gap
from halo_cli.base.wording import share
from halo_cli.proofs.pairing import Side
from halo_cli.proofs.terms import shared_by_most, terms_of
from halo_plugin.text import Text, sentences_in
from halo_plugin.volatile import without_readings

_NARROW_IT = (
    "Name a smaller part in the site, such as `value: args.messages[1:-1]`, or give it `withhold: other`, "
    "which keeps what all items share."
)
_SENTENCE_ENDS = (".", "!", "?", "。")


class Losses:
    """Compares the prompts of an arm's trials with their originals', to see what is gone."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        # For each item: the lost sentences, and those of them that could be instructions.
        self._lost: dict[str, set[str]] = {}
        self._lost_instructions: dict[str, set[str]] = {}
        # For each item: the withheld terms, and those of them that the original's reply has.
        self._withheld: dict[str, set[str]] = {}
        self._used: dict[str, set[str]] = {}
        self._questions_lost = 0

    def add(self, cut: Side, original: Side) -> None:
        item = cut.item
        left = Text("\n".join(cut.lines - original.lines))
        # A line with the time or a request's id differs in any two trials, and was not lost.
        still_there = set(map(without_readings, cut.lines - original.lines))
        gone = [line for line in original.lines - cut.lines if without_readings(line) not in still_there]
        lost = [sentence for sentence in sentences_in(gone) if not left.count(sentence)]
        self._lost[item] = {sentence.folded for sentence in lost}
        # What an agent with no past lacks is no instruction, even if every item remembers the same.
        known = [said.text for said in self._sources.item_texts(item)]
        for crossing in original.record.crossings:
            if self._sources.breadth_of(crossing.site) == ALL_THAT_IS_REMEMBERED:
                known.append(Text(crossing.value))
        self._lost_instructions[item] = {
            sentence.folded
            for sentence in lost
            if reads_as_an_instruction(sentence) and not any(text.contains(sentence) for text in known)
        }
        self._withheld[item] = terms_of(cut.withheld)
        self._used[item] = (self._withheld[item] & original.reply_terms) - cut.reply_terms
        self._questions_lost += self._has_lost_the_question(cut, original, lost)

    def gaps(self) -> Iterator[Gap]:
        items = len(self._lost)
        if self._questions_lost * 2 > items:
            seen = f"On {share(self._questions_lost, items, 'item')}, the cut also took the user's message."
            yield Gap(doubt="overcut", text=f"{seen} {_NARROW_IT}")
        elif self._took_instructions():
            seen = (
                "Besides each item's own memory, the cut took sentences that every item's prompt has, and "
                "the replies do not show that the memory was used. The effect may be that of instructions."
            )
            yield Gap(doubt="overcut", text=f"{seen} {_NARROW_IT}")

    def _took_instructions(self) -> bool:
        if not shared_by_most(self._lost_instructions):
            return False
        # If all items lose the same, the site holds one memory for all, and the user has called it that.
        fixed = shared_by_most(self._lost)
        varying = sum(bool(lost - fixed) for lost in self._lost.values())
        wording = shared_by_most(self._withheld)
        used = sum(bool(terms - wording) for terms in self._used.values())
        return varying * 2 > len(self._lost) and used * 3 <= len(self._lost)

    def _has_lost_the_question(self, cut: Side, original: Side, lost: list[Text]) -> bool:
        before, after = Prompt(original.messages), Prompt(cut.messages)
        has_earlier_turns = any(message.role == "assistant" for message in original.messages)
        for said in self._sources.item_texts(cut.item):
            if not before.find_typed(said.text, anywhere=False) or after.text.contains(said.text):
                continue
            # If that text is all that the cut took, it is the memory itself.
            took_more = not all(map(said.text.contains, lost))
            if took_more and (
                said.is_question or (has_earlier_turns and before.newest_message_is(said.text))
            ):
                return True
        return False


class MemoryInHistory:
    """Finds another site's memory that a cut of the history took along.

    For example, an agent puts its notes into the first message only. A later turn has them in its history.
    """

    def __init__(self) -> None:
        self._items = 0
        self._items_by_site: Counter[str] = Counter()

    def add(self, cut: Side, original: Side) -> None:
        self._items += 1
        cut_sites = {crossing.site for crossing in cut.record.crossings if crossing.cut}
        before, after = Prompt(original.messages).text, Prompt(cut.messages).text
        sites = set()
        for crossing in original.record.crossings:
            if crossing.channel.startswith("M->") and crossing.site not in cut_sites:
                brought = _brought_by(crossing, original)
                if any(before.contains(sentence) and not after.contains(sentence) for sentence in brought):
                    sites.add(crossing.site)
        self._items_by_site.update(sites)

    def gaps(self) -> Iterator[Gap]:
        for site, items in self._items_by_site.most_common(1):
            if items * 5 > self._items:
                text = (
                    f"On {share(items, self._items, 'item')}, the earlier turns held what {site} had put "
                    f"there, so the cut took that too. The effect may be that of {site}: see its own arm."
                )
                yield Gap(doubt="overcut", text=text)


def _brought_by(crossing: TrialCrossing, trial: Side) -> list[Text]:
    """The sentences of a read that no earlier prompt had. The others were said in this trial."""
    earlier = [Prompt(call.prompt).text for call in trial.record.calls if call.start_ns < crossing.start_ns]
    sentences = [sentence for sentence in sentences_in([crossing.value]) if sentence.is_distinctive]
    return [sentence for sentence in sentences if not any(prompt.contains(sentence) for prompt in earlier)]


def reads_as_an_instruction(sentence: Text) -> bool:
    """A heading, or a label such as "What you know about the user:", belongs to the memory under it."""
    return sentence.is_distinctive and sentence.raw.endswith(_SENTENCE_ENDS)
