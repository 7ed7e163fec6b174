"""What a summary says of recorded turns: what the recording lacked, and which cut changed the reply most."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from statistics import fmean

from halo_cli.base.records import Item, Outcome, Trial
from halo_cli.base.wording import count, listed, share
from halo_cli.case.kinds.calls import REQUEST
from halo_cli.results.model import ArmResult, RankedArm, ReplaySummary, Summary
from halo_plugin.language.secrets import hidden_fields
from halo_plugin.language.span_names import PROMPTS, RECORDING, UNRECORDED_READS, UNRECORDED_TOOL_CALLS
from halo_plugin.language.vocabulary import CONTROL
from halo_plugin.tracking.recording import unrestorable

# In scripts without spaces, each character counts as a word.
_WORD = re.compile(
    r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+|\S"
)
_MOST_WORDS = 3000
_HOW_REPLAYED = (
    "Recorded turns were run again. Tool results and reads of a store, a retriever or mem0 came from the "
    "recording. What the agent reads by itself, such as a file, had today's content."
)


def add_replay(summary: Summary, items: Sequence[Item], outcomes: Mapping[Trial, Outcome]) -> None:
    """Add the `replay` section, with its notes and warnings. With one input, the arms are sorted by rank."""
    reads = int(sum(outcome.metrics.get(UNRECORDED_READS, 0) for outcome in outcomes.values()))
    tool_calls = int(sum(outcome.metrics.get(UNRECORDED_TOOL_CALLS, 0) for outcome in outcomes.values()))
    ranking = _ranking(summary.arms, outcomes) if len(items) == 1 else []
    replay = ReplaySummary(unrecorded_reads=reads, unrecorded_tool_calls=tool_calls, ranking=ranking)
    summary.replay = replay
    # A recorded call is sent as it is, so it can lack nothing.
    if not any(REQUEST in item.fields and "answers" not in item.fields.get(RECORDING, {}) for item in items):
        _describe_recording(summary, items, reads, tool_calls)
    if len(ranking) > 1:
        ranks = "; ".join(f"{replay.rank(ranked)}. {ranked.arm} ({ranked.score})" for ranked in ranking)
        summary.notes.append(
            f"Ranked by the share of the reply's words that changed, beyond the control's: {ranks}. "
            "This order is no test of significance, and holds for this input alone."
        )
    places = {ranked.arm: place for place, ranked in enumerate(ranking)}
    summary.arms.sort(key=lambda arm: places.get(arm.arm, len(places)))


def _describe_recording(summary: Summary, items: Sequence[Item], reads: int, tool_calls: int) -> None:
    summary.notes.append(_HOW_REPLAYED)
    if reads or tool_calls:
        summary.warnings.append(
            f"Not recorded, over all trials: {count(reads, 'memory read')} and "
            f"{count(tool_calls, 'tool call')}. "
            "Each got an empty or error result, or what a search in other words had found. "
            "That can change a reply as a cut does."
        )
    else:
        summary.notes[-1] += " The recording lacked no call."
    if hidden := hidden_fields(json.dumps([item.fields for item in items], ensure_ascii=False)):
        summary.warnings.append(
            f"The recording holds no value for {listed(sorted(hidden))}, since HALO never stores a field "
            "that is named like a secret. Every arm ran with a placeholder there. "
            "If such a field is no secret, rename it and record again."
        )
    summary.warnings += _what_is_unchecked(items)


def _what_is_unchecked(items: Sequence[Item]) -> Iterator[str]:
    recordings = [item.fields[RECORDING] for item in items if RECORDING in item.fields]
    if unchecked := sum(not recording.get(PROMPTS) for recording in recordings):
        yield (
            f"The replay is unchecked in {share(unchecked, len(items), 'item')}, which had no recorded "
            "prompts to compare it with. If an older HALO made the case, make it again. Otherwise the agent "
            "called no model through a client that HALO covers."
        )
    frozen = [recording[key] for recording in recordings for key in ("request", "history")]
    frozen += [answer["result"] for recording in recordings for answer in recording["answers"]]
    if classes := sorted({name for text in frozen for name in unrestorable(text or "")}):
        yield (
            f"Recorded values of type {listed(classes)} came back as plain data. "
            "If the agent shows one to a model, check that prompt with `halo trace`."
        )


def _ranking(arms: Sequence[ArmResult], outcomes: Mapping[Trial, Outcome]) -> list[RankedArm]:
    """Order the arms that have a result by how much they changed the reply, most first."""
    by_chance = _mean_change(CONTROL, outcomes)
    ranking = []
    for arm in arms:
        change = _mean_change(arm.arm, outcomes) if arm.has_result else None
        if change is not None and by_chance is not None:
            beyond = round(change - by_chance, 4)
            lacking = arm.pairs_unrecorded > 0
            ranking.append(
                RankedArm(arm=arm.arm, change=round(change, 4), beyond_control=beyond, unrecorded=lacking)
            )
    return sorted(ranking, key=lambda ranked: -ranked.change)


def _mean_change(arm: str, outcomes: Mapping[Trial, Outcome]) -> float | None:
    """The mean share of words that changed: 0 if the replies are the original's, 1 if no word is shared."""
    distances = []
    for trial in sorted(trial for trial in outcomes if trial.arm == arm):
        original = outcomes[trial.original].text("output")
        cut = outcomes[trial].text("output")
        if original is not None and cut is not None:
            first, second = (_WORD.findall(text)[:_MOST_WORDS] for text in (original, cut))
            distances.append(1 - SequenceMatcher(None, first, second, autojunk=False).ratio())
    return fmean(distances) if distances else None
