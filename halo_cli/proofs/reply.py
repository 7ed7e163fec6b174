"""Proof 4: the judged text is the reply, and not a log line or an apology that the agent's code wrote.

HALO sees every reply of the model, so it can look for where each one comes out.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from halo_cli.audit.records import TrialCall
from halo_plugin.language.values import texts_of
from halo_plugin.messages import Message
from halo_plugin.text import Text, sentences_in
from halo_plugin.trial.file_texts import without_json

SEVERAL_REPLIES = (
    "The program printed the replies of several model calls, such as a title and an answer, and HALO cannot "
    'tell which is the one for the user. Pick it in the case, as in `reply: {matches: "Answer: (.*)"}`.'
)
_FENCE = re.compile(r"^\s*```\w*|```\s*$")


class Picked(NamedTuple):
    text: str
    # Whether the replies of unrelated calls were printed, such as a title and an answer.
    is_ambiguous: bool = False


def written_texts(reply: Sequence[Message]) -> Iterator[str]:
    """Yield what a model wrote: its text, each value in its JSON, and the arguments of its tool calls."""
    for message in reply:
        yield message.text
        yield from without_json(_FENCE.sub("", message.text))
        for call in message.tool_calls:
            yield from texts_of(call.parsed_arguments)


def is_from(output: str, written: Sequence[str]) -> bool:
    """Whether the output is a part of what a model wrote, wraps it, or is mostly pieced together from it."""
    whole = Text(output)
    if not whole.has_words:
        return any(text.strip() == output.strip() for text in written)
    texts = [text for text in map(Text, dict.fromkeys(written)) if text.has_words]
    for text in texts:
        # One short word, such as a router's "no", may occur in a fixed text by chance.
        is_telling = len(text.words) > 1 or len(text.words[0]) * 5 >= len(output)
        if text.contains(whole) or (is_telling and whole.count(text)):
            return True
    runs = _runs_of_three(whole)
    written_runs = set().union(*map(_runs_of_three, texts))
    return len(runs & written_runs) * 2 > len(runs)


def _runs_of_three(text: Text) -> set[tuple[str, ...]]:
    words = text.words
    return set(zip(words, words[1:], words[2:], strict=False))


def pick_reply(printed: str, calls: Sequence[TrialCall]) -> Picked:
    """Take the model's words out of what a program printed for one turn, which made these calls.

    "loading...\\nYou keep bees.\\nTokens: 24" gives "You keep bees." If none of them are there, all is kept.
    """
    output = Text(printed)
    shown = {call: text for call in calls if (text := _printed_part(call, output))}
    if not shown or any(text.folded == output.folded for text in shown.values()):
        return Picked(printed)
    # A router's "yes" may occur in the answer by chance, and a draft may be a part of the final text.
    longest = max(shown.values(), key=lambda text: len(text.folded))
    kept = {
        call: text
        for call, text in shown.items()
        if text is longest or (text.is_distinctive and not longest.contains(text))
    }
    *earlier, last = kept
    # What a model says between its tool calls is a part of its answer.
    is_one_answer = all(_goes_on_from(last, kept[call]) for call in earlier)
    return Picked("\n".join(text.raw for text in kept.values()), is_ambiguous=not is_one_answer)


def _printed_part(call: TrialCall, output: Text) -> Text | None:
    """The text of a reply that was printed. A program may leave out a part, such as the model's thinking."""
    for message in call.reply:
        if message.text.strip() and output.contains(Text(message.text)):
            return Text(message.text.strip())
    sentences = sentences_in(written_texts(call.reply))
    found = sorted(places[-1] for sentence in sentences if (places := output.find_sentence(sentence)))
    if not found:
        return None
    part = Text(output.raw[found[0].start : max(place.end for place in found)])
    # A log of the prompt may have a sentence that the reply repeats.
    is_only_the_models = is_from(part.raw, [" ".join(written_texts(call.reply))])
    return Text(part.decoded) if part.is_distinctive and is_only_the_models else None


def _goes_on_from(call: TrialCall, earlier_reply: Text) -> bool:
    return any(
        message.role == "assistant" and message.tool_calls and Text(message.all_text).contains(earlier_reply)
        for message in call.prompt
    )
