"""How numbers, lists and names are written in every report."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Json = Mapping[str, Any]

# Control characters, line separators, and the overrides that reorder what follows them.
UNSAFE_IN_TERMINAL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FAILURES = {
    "crashed": "crashed",
    "timed_out": "timed out",
    "blocked": "stopped from touching real data",
    "model_failed": "got no answer from the backbone",
    "product_failed": "got no usable answer from the product",
    "unfaithful": "did not send the recorded prompts",
    "check_failed": "had a check that could not run",
    "clipped": "had a model's reply clipped",
    "filtered": "had a model's reply filtered",
    "malformed": "had a malformed tool call from the model",
    "prompt_lost": "lost part of a prompt at the model's server",
    "hidden": "had a secret in an output whose exact copy is no longer in the reply cache",
    "not_run": "not run",
    "no_field": "lacked the field to be judged",
    "judge_unreadable": "got no readable answer from the judge",
    "judge_failed": "got no answer from the judge",
}
# What to do about pairs that failed for an unsound reply.
REMEDIES = {
    "clipped": "To get whole replies, raise `max_tokens` under `backbone:`, or lower the model's reasoning.",
    "filtered": "To avoid the provider's filter, reword those inputs or choose another backbone.",
    "malformed": "To get valid tool calls, choose a backbone that is better at them.",
    "prompt_lost": "To keep whole prompts, give the model's server a longer context.",
}


def printable(text: str) -> str:
    """`text` for one line of a terminal, with control characters spelled out."""
    return UNSAFE_IN_TERMINAL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    plural = "memories" if noun == "memory" else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def share(part: int, whole: int, noun: str) -> str:
    if part == whole and whole > 1:
        return f"both {noun}s" if whole == 2 else f"all {whole:,} {noun}s"
    return f"{part:,} of {count(whole, noun)}"


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def first_listed(words: Sequence[str], most: int) -> str:
    """List the first few, and count the others: "a, b and 3 more"."""
    more = [f"{len(words) - most:,} more"] if len(words) > most else []
    return listed([*words[:most], *more])


def failures(tally: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {_FAILURES.get(why, why)}" for why, number in tally.items())


def signed(value: float) -> str:
    return f"{value:+.2f}" if round(value, 2) else "0.00"


def signed_amount(value: float) -> str:
    """Write a difference in a metric, whose scale is unknown, to a sensible precision."""
    if value == 0:
        return "0"
    return format(value, "+,.0f" if 1000 <= abs(value) < 1e12 else "+.3g")


def p_value(p: float) -> str:
    if p < 0.001:
        return "<0.001"
    if 0.05 < p < 0.051:
        # Rounded to 0.050, it would seem to be significant.
        return "0.051"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_is(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def excerpt(text: str, length: int = 60) -> str:
    """The start of `text`, on one line."""
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 3]}..."


def dollars(amount: float) -> str:
    """Write a price in cents or, below a cent, to one digit: "$1.50", "$0.003"."""
    if abs(amount) >= 0.01:
        return f"${amount:,.2f}"
    return f"${amount:.1g}" if abs(amount) >= 1e-4 else "$0"
