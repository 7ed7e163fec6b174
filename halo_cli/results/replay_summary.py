"""What a summary says of recorded turns: what the recording lacked, and which cut changed the reply most."""

import json
import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from statistics import fmean
from typing import Any

from halo_cli.base.records import Item, Outcome, Trial
from halo_cli.base.wording import count, listed, signed
from halo_cli.case.model import BaseCase
from halo_cli.judge.verdicts import UNUSABLE
from halo_plugin.language.replay_names import UNRECORDED_READS, UNRECORDED_TOOL_CALLS
from halo_plugin.language.secrets import hidden_fields
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL

# In scripts without spaces, each character counts as a word.
_WORD = re.compile(
    r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+|\S"
)
_MOST_WORDS = 3000
_FRAME = (
    "Recorded turns were run again. Tool results and reads of a store, a retriever or mem0 came from the "
    "recording. What the agent reads by itself, such as a file, had today's content."
)


def with_replay(summary: dict[str, Any], case: BaseCase, outcomes: Mapping[Trial, Outcome]) -> dict[str, Any]:
    """With one input, the arms come in the order of their rank."""
    return add_replay(summary, case.items, outcomes) if case.is_replay else summary


def add_replay(
    summary: dict[str, Any], items: Sequence[Item], outcomes: Mapping[Trial, Outcome]
) -> dict[str, Any]:
    reads, tool_calls = (
        int(sum(outcome.metrics.get(name, 0) for outcome in outcomes.values()))
        for name in (UNRECORDED_READS, UNRECORDED_TOOL_CALLS)
    )
    ranking = _ranking(summary, outcomes) if len(items) == 1 else []
    notes, warnings = [_FRAME], []
    if reads or tool_calls:
        warnings.append(
            f"Not recorded, over all trials: {count(reads, 'memory read')} and "
            f"{count(tool_calls, 'tool call')}. "
            "Each got an empty or error result, which can change a reply as a cut does."
        )
    else:
        notes[0] += " The recording lacked no call."
    if hidden := hidden_fields(json.dumps([item.fields for item in items], ensure_ascii=False)):
        warnings.append(
            f"The recording holds no value for {listed(sorted(hidden))}, since HALO never stores a field "
            "that is named like a secret. Every arm ran with a placeholder there. "
            "If such a field is no secret, rename it and record again."
        )
    if ranking[1:]:
        ranks = "; ".join(f"{rank(each, ranking)}. {each['arm']} ({score(each)})" for each in ranking)
        notes.append(
            f"Ranked by the share of the reply's words that changed, beyond the control's: {ranks}. "
            "This order is no test of significance, and holds for this input alone."
        )
    places = {each["arm"]: place for place, each in enumerate(ranking)}
    return summary | {
        "arms": sorted(summary["arms"], key=lambda arm: places.get(arm["arm"], len(places))),
        "replay": {UNRECORDED_READS: reads, UNRECORDED_TOOL_CALLS: tool_calls, "ranking": ranking},
        "notes": [*summary["notes"], *notes],
        "warnings": [*summary["warnings"], *warnings],
    }


def rank(ranked: Mapping[str, Any], ranking: Sequence[Mapping[str, Any]]) -> int:
    """Equal changes share a rank."""
    return 1 + sum(each["change"] > ranked["change"] for each in ranking)


def score(ranked: Mapping[str, Any]) -> str:
    return signed(ranked["beyond_control"]) + ", with unrecorded calls" * bool(ranked["unrecorded"])


def _ranking(summary: dict[str, Any], outcomes: Mapping[Trial, Outcome]) -> list[dict[str, Any]]:
    if (chance := _change(CONTROL, outcomes)) is None:
        return []
    arms = [arm for arm in summary["arms"] if arm["verdict"] not in UNUSABLE]
    ranking = [
        {
            "arm": arm["arm"],
            "change": round(change, 4),
            "beyond_control": round(change - chance, 4),
            "unrecorded": bool(arm["pairs_unrecorded"]),
        }
        for arm in arms
        if (change := _change(arm["arm"], outcomes)) is not None
    ]
    return sorted(ranking, key=lambda each: -each["change"])


def _change(arm: str, outcomes: Mapping[Trial, Outcome]) -> float | None:
    """The mean over samples, from 0 (the original's words) to 1 (none of them)."""
    pairs = [
        (outcomes[trial._replace(arm=ORIGINAL)].text("output"), outcomes[trial].text("output"))
        for trial in sorted(outcomes)
        if trial.arm == arm
    ]
    distances = [_distance(one, other) for one, other in pairs if one is not None and other is not None]
    return fmean(distances) if distances else None


def _distance(one: str, other: str) -> float:
    first, second = (_WORD.findall(text)[:_MOST_WORDS] for text in (one, other))
    return 1 - SequenceMatcher(None, first, second, autojunk=False).ratio()
