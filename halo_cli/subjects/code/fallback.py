"""Find an arm whose outputs are mostly one text of the agent's own, such as an apology after an error."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from halo_cli.base.records import Arm, Outcome, Trial
from halo_plugin.language.vocabulary import ORIGINAL

# In scripts without spaces, each character counts as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u9fff]+")
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")

# Gives `gen_ai.output.messages` of each model call, for each of these sessions.
Replies = Callable[[list[str]], Mapping[str, Sequence[str]]]


def count_fallbacks(arm: Arm, outcomes: Mapping[Trial, Outcome], replies: Replies) -> int:
    """Count the outputs that are one text which no model wrote.

    The count is 0 unless those are over half of the arm's outputs, and most originals are a model's words.
    """
    outputs, originals = _outputs(arm.name, arm.field, outcomes), _outputs(ORIGINAL, arm.field, outcomes)
    if not outputs:
        return 0
    [(commonest, times)] = Counter(outputs.values()).most_common(1)
    if times * 2 <= len(outputs):
        return 0
    alike = {session: text for session, text in outputs.items() if text == commonest}
    fallbacks = times - _count_written_by_a_model(alike, replies)
    if fallbacks * 2 <= len(outputs):
        return 0
    return fallbacks if _count_written_by_a_model(originals, replies) * 2 > len(originals) else 0


def _outputs(arm: str, field: str, outcomes: Mapping[Trial, Outcome]) -> dict[str, str]:
    texts = {outcome.session_id: outcome.text(field) for outcome in outcomes.values() if outcome.arm == arm}
    return {session: text for session, text in texts.items() if text is not None}


def _count_written_by_a_model(outputs: Mapping[str, str], replies: Replies) -> int:
    found = replies(list(outputs))
    return sum(
        is_from(output, [text for reply in found.get(session, ()) for text in _texts_of_reply(reply)])
        for session, output in outputs.items()
    )


def is_from(output: str, written: Sequence[str]) -> bool:
    """Whether the output is a part of what a model wrote, wraps it, or is mostly pieced together from it."""
    words = _words(output)
    texts = [_words(text) for text in written]
    if not words:
        return any(text.strip() == output.strip() for text in written)
    for text in filter(None, texts):
        # One short word, such as a router's "no", may stand in a fixed text by chance.
        is_telling = len(text) > 1 or len(text[0]) * 5 >= len(output)
        if _holds(text, words) or (is_telling and _holds(words, text)):
            return True
    runs, written_runs = _runs_of_three(words), set().union(*map(_runs_of_three, texts))
    return len(runs & written_runs) * 2 > len(runs)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _holds(whole: list[str], part: list[str]) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(whole)} "


def _runs_of_three(words: list[str]) -> set[tuple[str, ...]]:
    return set(zip(words, words[1:], words[2:], strict=False))


def _texts_of_reply(reply: str) -> Iterator[str]:
    """Yield a reply's text, and each value in its JSON or in the arguments of its tool calls."""
    try:
        messages = json.loads(reply)
    except ValueError:
        # The store has shortened it.
        yield reply.replace("\\n", " ")
        return
    for message in messages:
        for part in message["parts"] or [{"content": ""}]:
            yield from _values(part.get("content", part.get("arguments")))


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for value in data.values() if isinstance(data, dict) else data:
            yield from _values(value)
    elif data is not None:
        yield str(data)
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(_FENCE.sub("", str(data))), dict | list):
                yield from filter(None, _values(parsed))
