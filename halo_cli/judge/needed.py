"""Find the single items that a cut breaks, which an effect over all items is too coarse to show.

The planned trials only nominate items. Fresh pairs then decide, by a betting test that is corrected
for the number of nominations in all arms. Everything here follows from the trials' outcomes alone, so
neither the number of workers nor a pause can change it.
"""

import copy
import json
import random
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from halo_cli.base.records import ArmAudit, Evidence, Outcome, Trial
from halo_cli.judge.betting import evidence_above
from halo_cli.judge.pairs import Result, result_of_checks
from halo_cli.judge.stage import items_by_arm, plain_verdicts, units_in
from halo_cli.judge.statistics import ALPHA
from halo_cli.judge.verdicts import SCORES, UNUSABLE, Scored, Verdict
from halo_plugin.language.span_names import UNRECORDED_READS, UNRECORDED_TOOL_CALLS
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL

# `matters` is one side of a two-sided test, and has the other half.
NEEDED_ALPHA = ALPHA / 2
MOST_FRESH_PAIRS = 30
# After this many uncut trials, an item that has passed under a third of them is too unreliable to follow.
_TRIALS_TO_SHOW_UNRELIABLE = 6
# What shells, `timeout`, `env` and the like print and return for a program that they cannot start.
_NO_PROGRAM = re.compile(
    r"^(\S*sh: .*: ((command )?not found|Permission denied)|Exit status 12[67]\."
    r"|(\S*sh|timeout|env|nice|nohup|xargs): .*No such file.*)$",
    re.MULTILINE,
)
# How programs say that they lack what a command names: "python3: can't open file 'tset.py': No such file".
_NO_FILE = re.compile(
    r"^[a-z/.]\S*: .*(No such file|No module named|No rule to make|Failed to spawn|can't cd)"
    r"|^(Error: Cannot find module|ERROR: file or directory not found|npm .*Missing script)",
    re.MULTILINE,
)


@dataclass
class Breakage:
    """What one arm does to single items. The lists hold ids."""

    broken: list[str] = field(default_factory=list)
    # The items that still look broken, but are not shown to be.
    unsettled: list[str] = field(default_factory=list)
    # The items of which the run says nothing, since all their pairs failed or a check never worked.
    untested: list[str] = field(default_factory=list)
    # The fresh pairs of the broken items, and how many of those the cut lost.
    pairs: int = 0
    lost: int = 0
    # The trials that the test needs next.
    wanted: list[Trial] = field(default_factory=list)


@dataclass(frozen=True)
class _Record:
    """Whether each finished trial on one item passed, without the cut and with it."""

    uncut: list[bool]
    cut: list[bool]

    @property
    def looks_broken(self) -> bool:
        """Whether the cut has passed less than half as often as the uncut agent."""
        if not (self.uncut and self.cut):
            return False
        uncut_rate = sum(self.uncut) / len(self.uncut)
        if len(self.uncut) >= _TRIALS_TO_SHOW_UNRELIABLE and uncut_rate < 1 / 3:
            return False
        return sum(self.cut) / len(self.cut) < uncut_rate / 2


class LostItems:
    """The items that each arm seems to break, going by the planned trials."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._found = {arm.name: Breakage() for arm in evidence.arms}
        # Each has the first of its fresh trials, and its record so far.
        self._nominated: list[tuple[Trial, _Record]] = []
        passes, items = passes_by_item(evidence.outcomes), items_by_arm(evidence)
        verdicts = _verdicts_of_checks(evidence) if passes else {}
        for arm, verdict in verdicts.items():
            for item in items[arm] if verdict not in UNUSABLE else ():
                record = _Record(passes[ORIGINAL, item.id] + passes[CONTROL, item.id], passes[arm, item.id])
                if _is_untested(evidence, arm, item.id):
                    self._found[arm].untested.append(item.id)
                elif not record.looks_broken:
                    continue
                elif _has_another_cause(evidence, arm, item.id):
                    self._found[arm].unsettled.append(item.id)
                elif verdict != "matters":
                    self._nominated.append((Trial(arm, item.id, evidence.samples + 1), record))
                elif all(record.uncut) and not any(record.cut):
                    # The loss is shown already, so no trial is spent on saying where it lies.
                    self._found[arm].broken.append(item.id)

    def breakage(self, fresh: Mapping[Trial, Outcome]) -> dict[str, Breakage]:
        """Follow each arm's items through the fresh pairs that there are so far."""
        found = copy.deepcopy(self._found)
        for first, record in self._nominated:
            _follow(first, record, fresh, len(self._nominated) / NEEDED_ALPHA, found[first.arm])
        return found

    def next_trials(self, fresh: Mapping[Trial, Outcome]) -> list[Trial]:
        """List the next round: a pair for each open item of each arm. Arms share their originals.

        The order is seeded, so that whatever drifts during a round favours neither side.
        """
        wanted = sorted({trial for breakage in self.breakage(fresh).values() for trial in breakage.wanted})
        random.Random(json.dumps([self._evidence.seed, wanted])).shuffle(wanted)
        return wanted


def find_breakage(evidence: Evidence) -> dict[str, Breakage]:
    return LostItems(evidence).breakage(evidence.fresh)


def planned_and_fresh(
    outcomes: Mapping[Trial, Outcome], samples: int
) -> tuple[dict[Trial, Outcome], dict[Trial, Outcome]]:
    """Tell them apart by their samples: fresh trials are numbered on from the last planned one."""
    planned = {trial: outcome for trial, outcome in outcomes.items() if trial.sample <= samples}
    fresh = {trial: outcome for trial, outcome in outcomes.items() if trial.sample > samples}
    return planned, fresh


def passes_by_item(outcomes: Mapping[Trial, Outcome]) -> defaultdict[tuple[str, str], list[bool]]:
    """For an arm and an item, whether each of the checked trials passed."""
    passes = defaultdict(list)
    for trial, outcome in outcomes.items():
        if outcome.passed is not None:
            passes[trial.arm, trial.item].append(outcome.passed)
    return passes


def never_passed(evidence: Evidence) -> set[str]:
    """The items on which every uncut trial failed its checks. A cut has nothing to break there."""
    uncut: dict[str, list[bool]] = defaultdict(list)
    for (arm, item), passes in passes_by_item(evidence.outcomes).items():
        if arm in (ORIGINAL, CONTROL):
            uncut[item] += passes
    return {item for item, passes in uncut.items() if not any(passes)}


def _verdicts_of_checks(evidence: Evidence) -> dict[str, Verdict]:
    """Assess the arms as if there were no judge, so that any later judge finds the same fresh pairs."""
    units, items = units_in(evidence).of_item, items_by_arm(evidence)
    scored = defaultdict(list)
    for arm in evidence.arms:
        for item in items[arm.name]:
            for sample in range(1, evidence.samples + 1):
                result = _result(Trial(arm.name, item.id, sample), evidence.outcomes)
                scored[arm.name].append(Scored(units[item.id], None, result))
    return plain_verdicts(scored, evidence)


def _is_untested(evidence: Evidence, arm: str, item_id: str) -> bool:
    """Whether the cut could break this item unseen: no pair counted, or no original was really checked.

    A missing ./build.sh may be the agent's failure. If no original ever had it, it may as well be misspelt.
    """
    trials = [Trial(arm, item_id, sample) for sample in range(1, evidence.samples + 1)]
    counted = [trial for trial in trials if _result(trial, evidence.outcomes) != "failed"]
    originals = [evidence.outcomes[trial.original] for trial in counted]
    return all(map(_a_check_lacked_something, originals))


def _a_check_lacked_something(outcome: Outcome) -> bool:
    """A check that passes may be meant to find no file, but never to find no program."""
    for result in outcome.checks:
        if _NO_PROGRAM.search(result["output"]) or (
            not result["passed"] and _NO_FILE.search(result["output"])
        ):
            return True
    return False


def _has_another_cause(evidence: Evidence, arm: str, item_id: str) -> bool:
    """Whether the cut made the agent fall back on this item, or ask for what its recording lacks."""
    is_intended = any(other.name == arm and other.fallback == "intended" for other in evidence.arms)
    places = evidence.audit.arms.get(arm, ArmAudit()).fallback_items
    if not is_intended and any(evidence.items[place - 1].id == item_id for place in places):
        return True
    for sample in range(1, evidence.samples + 1):
        outcome = evidence.outcomes.get(Trial(arm, item_id, sample))
        if outcome and (outcome.metrics.get(UNRECORDED_READS) or outcome.metrics.get(UNRECORDED_TOOL_CALLS)):
            return True
    return False


def _result(trial: Trial, outcomes: Mapping[Trial, Outcome]) -> Result:
    original, cut = outcomes.get(trial.original), outcomes.get(trial)
    if original is None or cut is None or original.failure or cut.failure:
        return "failed"
    return result_of_checks(original.passed, cut.passed) or "tie"


def _follow(
    first: Trial, record: _Record, fresh: Mapping[Trial, Outcome], enough: float, breakage: Breakage
) -> None:
    """Read one item's fresh pairs in order, until they show the loss or it no longer looks like one."""
    scores = []
    for sample in range(first.sample, first.sample + MOST_FRESH_PAIRS):
        cut = first._replace(sample=sample)
        original = cut.original
        if cut not in fresh or original not in fresh:
            breakage.wanted += [original, cut]
            break
        result = _result(cut, fresh)
        if result == "failed":
            continue
        scores.append(SCORES[result])
        record = _Record(
            [*record.uncut, bool(fresh[original].passed)], [*record.cut, bool(fresh[cut].passed)]
        )
        if max(evidence_above(scores, 0.0)) >= enough:
            breakage.broken.append(first.item)
            breakage.pairs += len(scores)
            breakage.lost += scores.count(1)
            return
        if not record.looks_broken:
            return
    breakage.unsettled.append(first.item)
