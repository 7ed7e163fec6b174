"""The proof of `absent` for an entry, where HALO cannot play an agent with no past.

An empty read is not enough, since the site may be the wrong one. Nothing else may look like a memory either.
"""

from collections.abc import Sequence

from halo_cli.audit.prompt import Prompt
from halo_cli.audit.records import TrialCrossing, TrialRecord
from halo_cli.audit.sources import ItemText
from halo_cli.proofs.pairing import Side
from halo_plugin.language.values import texts_of
from halo_plugin.text import Text, sentences_in
from halo_plugin.tracking.placebo import is_blank


def may_have_a_memory(side: Side, item_texts: Sequence[ItemText]) -> bool:
    reads = [crossing for crossing in side.record.crossings if crossing.is_read]
    if any(_brought_something(read, side.record) for read in reads):
        return True
    return _count_texts_with_no_site(side, item_texts) > 1


def _brought_something(read: TrialCrossing, record: TrialRecord) -> bool:
    """A history brings nothing: the trial's earlier calls had all of its text."""
    if is_blank(read.content):
        return False
    earlier = [call for call in record.calls if call.start_ns < read.start_ns]
    seen = Prompt([message for call in earlier for message in (*call.prompt, *call.reply)]).text
    sentences = sentences_in(texts_of(read.content))
    return not (sentences and all(seen.count(sentence) for sentence in sentences))


def _count_texts_with_no_site(side: Side, item_texts: Sequence[ItemText]) -> int:
    """Count the item's texts in the replying call. One is the user's message. A second may be the memory."""
    prompt = Text("\n".join(side.lines))
    crossings = side.record.crossings
    sensed = Text("\n".join(crossing.value for crossing in crossings if not crossing.is_read))
    history = Text("\n".join(crossing.value for crossing in crossings if crossing.is_read))
    prompts = [Prompt(call.prompt) for call in side.record.calls]

    def is_an_earlier_turn(text: Text) -> bool:
        return history.contains(text) and any(earlier.newest_message_is(text) for earlier in prompts)

    texts = {said.text.folded: said.text for said in item_texts}.values()
    in_prompt = [text for text in texts if prompt.contains(text)]
    return sum(not (sensed.contains(text) or is_an_earlier_turn(text)) for text in in_prompt)
