"""The judging stage of a run: choose the judge that the case asks for, and give it the pairs."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.local import checker
from halo_cli.backbone.meter import Meter, price_of
from halo_cli.backbone.model import Model
from halo_cli.base.files import Journal, digest
from halo_cli.base.records import Arm, Audit, Evidence, Item, Trial
from halo_cli.case.model import JudgeSettings
from halo_cli.case.needs import items_for
from halo_cli.case.units import Units, in_seeded_order, units_of
from halo_cli.judge.betting import Betting
from halo_cli.judge.judged import Judged, Pairs, judge_pairs, scored_pairs
from halo_cli.judge.pairs import Judge, Judgement, Pair, Result, Side, make_pair
from halo_cli.judge.pairwise import PairwiseJudge
from halo_cli.judge.proof import JudgedPair, JudgeProof, prove_judge
from halo_cli.judge.statistics import FIXED, Test
from halo_cli.judge.verdicts import Scored, Verdict, assess, was_not_cut
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL
from halo_plugin.messages.model import TokenUsage

# The usual calls for a pair whose outputs differ: one for each order, or a checker's for each reply.
CALLS_PER_PAIR = 2
_WINNERS: dict[str, Side] = {"matters": "original", "harms": "cut"}


def checks_references(settings: JudgeSettings) -> bool:
    return settings.is_local and settings.reference is not None


def arms_not_cut(audit: Audit) -> frozenset[str]:
    return frozenset(name for name, found in audit.arms.items() if was_not_cut(found))


def units_in(evidence: Evidence) -> Units:
    return units_of(evidence.items, evidence.group)


def choose_test(evidence: Evidence) -> Test:
    return FIXED if evidence.units_used is None else Betting()


def items_by_arm(evidence: Evidence) -> dict[str, Sequence[Item]]:
    """Return the items that count for each cut arm and for control, in the order in which they are tested."""
    by_arm: dict[str, Sequence[Item]]
    if evidence.units_used is None:
        own = {arm.name: items_for(arm, evidence.items) for arm in evidence.arms}
        by_arm = {**own, CONTROL: evidence.items}
    else:
        units = in_seeded_order(evidence.items, units_in(evidence), evidence.seed)
        by_arm = items_in_first_units(evidence.arms, units, evidence.units_used)
    for arm, audit in evidence.audit.arms.items():
        if foreign := evidence.ids_at(audit.foreign_items):
            by_arm[arm] = [item for item in by_arm[arm] if item.id not in foreign]
    return by_arm


def units_for(arm: Arm, units: Sequence[Sequence[Item]]) -> list[list[Item]]:
    """Return the arm's own items of each unit that has any."""
    return [items for unit in units if (items := items_for(arm, unit))]


def items_in_first_units(
    arms: Sequence[Arm], units: Sequence[Sequence[Item]], units_used: Mapping[str, int]
) -> dict[str, Sequence[Item]]:
    """Return the items of each arm's first units. Control has every item that some arm has."""
    own = {}
    for arm in arms:
        own[arm.name] = [item for unit in units_for(arm, units)[: units_used[arm.name]] for item in unit]
    used = {item.id for items in own.values() for item in items}
    return {**own, CONTROL: [item for unit in units for item in unit if item.id in used]}


def with_units_used(evidence: Evidence, units_used: Mapping[str, int]) -> Evidence:
    """Return the evidence of each arm's first units alone. Trials that ran beyond them do not count."""
    evidence = replace(evidence, units_used=dict(units_used))
    counted = {arm: {item.id for item in items} for arm, items in items_by_arm(evidence).items()}
    counted[ORIGINAL] = counted[CONTROL]
    outcomes = {
        trial: outcome for trial, outcome in evidence.outcomes.items() if trial.item in counted[trial.arm]
    }
    return replace(evidence, outcomes=outcomes)


def make_pairs(settings: JudgeSettings, evidence: Evidence) -> Pairs:
    """Pair each output of the cut arms and of control with the original's."""
    items = items_by_arm(evidence)
    return {
        Trial(arm.name, item.id, sample): make_pair(arm, item, sample, evidence.outcomes, settings)
        for arm in [*evidence.arms, Arm(name=CONTROL)]
        for item in items[arm.name]
        for sample in range(1, evidence.samples + 1)
    }


def judge_run(
    settings: JudgeSettings,
    evidence: Evidence,
    journal: Journal,
    *,
    cache: ReplyCache,
    meter: Meter,
    workers: int | None,
    progress: Callable[[int, int], None],
    is_final: bool = True,
    begun: Judge | None = None,
) -> Judged:
    """Judge the cut arms and control, resuming from the journal. Only a final judging checks the judge.

    `begun` is the judge of these settings, if it is open already.
    """
    pairs, not_cut = make_pairs(settings, evidence), arms_not_cut(evidence.audit)
    opened = open_judge(settings, cache, meter, seed=evidence.seed, origins=evidence.origins, workers=workers)
    with contextlib.nullcontext(begun) if begun else opened as judge:
        judged = judge_pairs(judge, pairs, not_cut=not_cut, journal=journal, progress=progress)
        if judge and is_final:
            judged = with_judge_tested(judged, judge, evidence)
    if isinstance(judge, ReferenceChecker):
        questions = {pair.item: _question(pair) for pair in pairs.values() if isinstance(pair, Pair)}
        clipped = sum(len(question) > checker.QUESTION_LENGTH for question in questions.values())
        return replace(judged, questions_clipped=clipped)
    return judged


def with_judge_tested(judged: Judged, judge: Judge, evidence: Evidence, works: bool | None = None) -> Judged:
    """Test the judge as far as the verdicts depend on it. `works` is the result of an earlier check."""
    pairs, units = judged.pairs, units_in(evidence).of_item
    verdicts = plain_verdicts(scored_pairs(pairs, judged.verdicts, units), evidence)
    # A finding that the checks make alone neither needs the judge, nor shows that it works.
    of_checks = {trial: _without_judge(pairs[trial], verdict) for trial, verdict in judged.verdicts.items()}
    verdicts_of_checks = plain_verdicts(scored_pairs(pairs, of_checks, units), evidence)
    winners = {}
    for arm, verdict in verdicts.items():
        if verdict in _WINNERS and verdict != verdicts_of_checks[arm]:
            winners[arm] = _WINNERS[verdict]
    if works is None:
        open_arms = [arm for arm, verdict in verdicts.items() if verdict == "inconclusive"]
        proof = prove_judge(judge, _decided_by_judge(judged), winners, open_arms)
    else:
        proof = JudgeProof(fault=None if works or winners else "blind")
    models = proof.models.union(*(judgement.models for judgement in judged.verdicts.values()))
    return replace(judged, models=tuple(sorted(models)), fault=proof.fault, won_by_length=proof.won_by_length)


def plain_verdicts(scored: Mapping[str, Sequence[Scored]], evidence: Evidence) -> dict[str, Verdict]:
    """Return each cut arm's verdict from its scores alone, with no band and no proofs."""
    cut_arms = {arm: pairs for arm, pairs in scored.items() if arm != CONTROL}
    not_cut = arms_not_cut(evidence.audit)
    assessed = assess(cut_arms, band=0.0, not_cut=not_cut, judge_works=False, test=choose_test(evidence))
    return {name: arm.verdict for name, arm in assessed.items()}


def _without_judge(pair: Pair | Judgement, verdict: Judgement) -> Judgement:
    return Judgement(result=pair.by_checks or "tie") if isinstance(pair, Pair) else verdict


def _decided_by_judge(judged: Judged) -> dict[str, list[JudgedPair]]:
    by_arm: dict[str, list[JudgedPair]] = {trial.arm: [] for trial in judged.pairs}
    for trial, pair in judged.pairs.items():
        if isinstance(pair, Pair) and trial in judged.verdicts and not pair.by_checks:
            by_arm[trial.arm].append(JudgedPair(pair, judged.verdicts[trial]))
    return by_arm


@contextlib.contextmanager
def open_judge(
    settings: JudgeSettings,
    cache: ReplyCache,
    meter: Meter,
    *,
    seed: int,
    origins: tuple[str, ...],
    workers: int | None,
) -> Iterator[Judge | None]:
    """Yield None if the checks alone decide."""
    endpoint = settings.endpoint
    if endpoint is None:
        yield None
    elif checks_references(settings):
        yield ReferenceChecker(endpoint, cache, meter, origins)
    else:
        with Model(endpoint, role="judge", cache=cache, meter=meter, seed=seed, origins=origins) as model:
            yield PairwiseJudge(model, cache, seed=seed, workers=workers, origins=origins)


def _question(pair: Pair) -> str:
    # Further context, such as what the user said earlier, could entail the reference whatever the reply.
    return next(iter(pair.context.values()), "")


@dataclass
class ReferenceChecker:
    """A judge that asks a local model whether each reply, taken alone, entails the reference."""

    endpoint: Endpoint
    cache: ReplyCache
    meter: Meter
    origins: tuple[str, ...]
    kind = "reference"

    def judge(self, pairs: Sequence[Pair], done: Callable[[int, Judgement], None]) -> None:
        for index, pair in enumerate(pairs):
            original, cut = self._score(pair, pair.original), self._score(pair, pair.cut)
            # Two wrong replies can score far apart, so only a pass against a fail is a win.
            result: Result = "tie"
            if (original > 0) != (cut > 0):
                result = "original" if original > 0 else "cut"
            models = (self.endpoint.model,)
            done(index, Judgement(result=result, scores={"original": original, "cut": cut}, models=models))

    def _score(self, pair: Pair, reply: str) -> float:
        """Return the log-odds that the reply entails the reference. All samples and seeds share it."""
        texts = (_question(pair), reply, pair.reference or "")
        key = digest(["reference checker", self.endpoint.model, texts])
        if entry := self.cache.get(key, self.origins):
            self.meter.count_cached("judge")
        else:
            price = price_of(self.endpoint)
            with self.meter.admit("judge", price, 0):
                entry = self.cache.put(key, {"body": {"score": self._entails(*texts)}}, self.origins)
                self.meter.count_paid("judge", price, TokenUsage())
        return float(entry["body"]["score"])

    @cached_property
    def _entails(self) -> Callable[[str, str, str], float]:
        return checker.load(self.endpoint.local_name)
