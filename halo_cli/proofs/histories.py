"""Find the sites that carry a conversation's earlier turns. What they hold is no sign of a lasting memory."""

from collections import Counter
from collections.abc import Iterable

from halo_cli.audit.prompt import Prompt
from halo_cli.audit.records import TrialCall, TrialRecord
from halo_plugin.language.values import texts_of
from halo_plugin.text import Text, sentences_in


def sites_of_histories(originals: Iterable[TrialRecord]) -> tuple[str, ...]:
    """List the reads that mostly hold nothing but the chat turns before the user's newest message."""
    with_text, with_turns = Counter[str](), Counter[str]()
    for record in originals:
        turns = [_earlier_turns(call) for call in record.calls]
        for read in record.crossings:
            if read.channel.startswith("M->") and (sentences := sentences_in(texts_of(read.content))):
                with_text[read.site] += 1
                with_turns[read.site] += any(all(map(text.count, sentences)) for text in turns)
    return tuple(sorted(site for site in with_text if with_turns[site] * 2 > with_text[site]))


def _earlier_turns(call: TrialCall) -> Text:
    """Without an earlier answer, the first messages may as well be notes that the agent has put there."""
    newest = max((place for place, message in enumerate(call.prompt) if message.role == "user"), default=0)
    turns = [message for message in call.prompt[:newest] if message.role not in ("system", "developer")]
    return Prompt(turns).text if any(message.role == "assistant" for message in turns) else Text("")
