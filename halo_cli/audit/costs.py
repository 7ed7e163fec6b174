"""What each arm's part costs: its own size, and what a trial takes with it beyond what it takes without."""

import statistics
from collections import defaultdict
from collections.abc import Mapping
from itertools import takewhile

from halo_cli.audit.records import RunSpans, TrialCall, TrialRecord
from halo_cli.backbone.meter import cost_of, price_of
from halo_cli.base.records import Costs, Estimate, Trial
from halo_cli.case.model import Case
from halo_cli.case.units import units_of
from halo_cli.judge.statistics import t_quantile
from halo_plugin.messages.model import TokenUsage
from halo_plugin.messages.stored import readable_text
from halo_plugin.text import Text

_CALLS = "SELECT session_id, prompt_tokens, other_tokens FROM run_spans WHERE digest IS NOT NULL"
# A part's size varies little, and reading prompts is slow.
_PAIRS_FOR_A_SIZE = 50
_CALLS_COMPARED = 4
_LARGEST_BATCH = 16
_OPENING_WORDS = 5


class CostAudit:
    def __init__(self, run: RunSpans, case: Case) -> None:
        self._run = run
        self._unit_of = units_of(case.items, case.settings.group).of_item
        self._price = price_of(case.settings.backbone) if case.settings.backbone else None
        # What each session took. The names are those of the fields of `Costs`.
        self._spent: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        for session, read, others in run.db.execute(_CALLS).fetchall():
            usage, spent = TokenUsage(read, *others), self._spent[session]
            spent["prompt_tokens"] += read or 0
            spent["tokens"] += (read or 0) + (usage.output_tokens or 0)
            spent["calls"] += 1
            spent["dollars"] += cost_of(self._price, usage)

    def of_arm(self, arm: str) -> Costs | None:
        """Return None if HALO saw no tokens of the arm's originals."""
        finished = self._run.finished
        trials = sorted(trial for trial in finished if trial.arm == arm and trial.original in finished)
        if not any(self._spent_by(trial.original, "prompt_tokens") for trial in trials):
            return None

        return Costs(
            size=self._size(trials),
            prompt_tokens=self._added(trials, "prompt_tokens"),
            tokens=self._added(trials, "tokens"),
            calls=self._added(trials, "calls"),
            dollars=self._added(trials, "dollars") if self._price else None,
        )

    def _added(self, trials: list[Trial], measure: str) -> Estimate:
        added = {}
        for trial in trials:
            added[trial] = self._spent_by(trial.original, measure) - self._spent_by(trial, measure)
        return self._estimate(added)

    def _spent_by(self, trial: Trial, measure: str) -> float:
        return self._spent[self._run.finished[trial].session_id][measure]

    def _size(self, trials: list[Trial]) -> Estimate | None:
        sizes = {}
        for trial in sorted(trials, key=lambda trial: trial.sample):
            size = _size_in(self._run.record(trial.original), self._run.record(trial))
            if size is not None:
                sizes[trial] = size
            if len(sizes) == _PAIRS_FOR_A_SIZE:
                break
        return self._estimate(sizes) if sizes else None

    def _estimate(self, values: Mapping[Trial, float]) -> Estimate:
        """Return the mean over the units, with its 95% t interval."""
        by_unit = defaultdict(list)
        for trial, value in values.items():
            by_unit[self._unit_of[trial.item]].append(value)
        means = list(map(statistics.fmean, by_unit.values()))
        mean = statistics.fmean(means)
        if len(means) < 2:
            return Estimate(mean=mean, interval=None)
        spread = statistics.stdev(means)
        margin = t_quantile(len(means) - 1) * spread / len(means) ** 0.5 if spread else 0.0
        return Estimate(mean=mean, interval=(mean - margin, mean + margin))


def _size_in(original: TrialRecord, cut: TrialRecord) -> float | None:
    """Compare the first calls that the cut changed with the original's.

    An agent may make several at once, so their order must not decide which of them counts.
    """
    changed = _first_calls(_lacking_in(original, cut.calls), _CALLS_COMPARED)
    originals = _first_calls(_lacking_in(cut, original.calls), len(changed) + _CALLS_COMPARED)
    candidates = {call: _words(call) for call in originals}
    if not (changed and candidates):
        return None
    # A call that goes on from another changed call may differ in more than the part.
    direct = [call for call in changed if not _holds_a_reply(call, changed)] or changed[:1]
    return statistics.median(_match(call, candidates).prompt_tokens - call.prompt_tokens for call in direct)


def _first_calls(calls: list[TrialCall], count: int) -> list[TrialCall]:
    """Take so many, and the rest of a batch that they end in. The calls of a batch come in any order."""
    first, later = calls[:count], calls[count : count + _LARGEST_BATCH]
    return [*first, *takewhile(lambda call: _shape(call) == _shape(first[-1]), later)]


def _shape(call: TrialCall) -> tuple[int, list[str]]:
    """The calls of a batch have as many messages, and begin with the same words."""
    opening = readable_text(call.prompt[0]) if call.prompt else ""
    return len(call.prompt), opening.split(maxsplit=_OPENING_WORDS)[:_OPENING_WORDS]


def _holds_a_reply(call: TrialCall, others: list[TrialCall]) -> bool:
    """Whether the call's prompt has the reply of one of the other calls."""
    replies = {readable_text(message) for other in others if other is not call for message in other.reply}
    if not replies:
        return False
    prompt = Text("\n".join(map(readable_text, call.prompt)))
    return any(prompt.contains(Text(reply)) for reply in replies)


def _match(call: TrialCall, candidates: Mapping[TrialCall, set[str]]) -> TrialCall:
    """The cut may have skipped a call of the original's, so take the one with the most words in common."""
    words = _words(call)

    def likeness(candidate: TrialCall) -> tuple[float, str]:
        others = candidates[candidate]
        return len(words & others) / (len(words | others) or 1), candidate.digest

    return max(candidates, key=likeness)


def _lacking_in(other: TrialRecord, calls: list[TrialCall]) -> list[TrialCall]:
    digests = {call.digest for call in other.calls}
    return [call for call in calls if call.digest not in digests]


def _words(call: TrialCall) -> set[str]:
    return {word for message in call.prompt for word in readable_text(message).split()}
