"""Prove that the judge sees differences in what replies say, and does not go by position or length.

Each test changes one thing in the run's own pairs, and asks the judge again:

    A finding whose wins go with length    the same pairs, padded so that the other reply is the longer
    Ties, where an arm has no finding      a reply against its padded twin, its first half, or nothing
    A judge that seems to fail those       a reply against the reply to another item

The last test can only clear a judge, since a sound one may lack the context to tell whose reply is whose.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from halo_cli.judge.pairs import Judge, Judgement, Pair, Result, Side
from halo_cli.judge.statistics import ALPHA, sign_test_p

# The judge goes by the order of the replies, goes by their length, or cannot tell a reply from nothing.
Fault = Literal["position", "length", "blind"]

# A test starts with two pairs, and goes on to this many only if those disagree.
CHECK_PAIRS = 5
_FIRST_PAIRS = 2
_OTHER_ITEM_PAIRS = 6
# A lead that chance gives this seldom nearly always becomes a finding.
_CLEAR_LEAD_P = 0.002
_PADDING = " That is what there is to say about this, all things considered and taken as a whole."
_OTHER_SIDE: dict[Side, Side] = {"original": "cut", "cut": "original"}


class JudgedPair(NamedTuple):
    pair: Pair
    judgement: Judgement


@dataclass(frozen=True, kw_only=True)
class JudgeProof:
    # The arms whose finding does not hold when the other reply is made the longer.
    won_by_length: frozenset[str] = frozenset()
    # Why the judge's ties are no evidence, if they are not.
    fault: Fault | None = None
    # The models that answered the tests.
    models: frozenset[str] = frozenset()


def prove_judge(
    judge: Judge,
    arms: Mapping[str, Sequence[JudgedPair]],
    winners: Mapping[str, Side],
    open_arms: Iterable[str],
) -> JudgeProof:
    """Test the judge as far as the verdicts depend on it.

    `arms` has the judged pairs of the cut arms and of control. `winners` has the better side of each arm
    with a finding, and `open_arms` are those with a result but no finding.
    """
    examiner = _Examiner(judge)
    is_pairwise = judge.kind == "pairwise"
    won_by_length = set()
    proven_rubrics = set()
    for arm, winner in winners.items():
        # Silence is another act than a short reply. To prefer a reply to it shows little of a judge.
        replies = [judged for judged in arms[arm] if _has_two_replies(judged.pair)]
        if is_pairwise and examiner.is_won_by_length(replies, winner):
            won_by_length.add(arm)
        elif replies or not is_pairwise:
            proven_rubrics.add(arms[arm][0].pair.rubric)

    unproven: dict[str, list[Sequence[JudgedPair]]] = defaultdict(list)
    for arm in open_arms:
        # Equal outputs tie whoever judges. But a reference checker must at least pass the original.
        if is_pairwise and not any(judged.pair.original != judged.pair.cut for judged in arms[arm]):
            continue
        if arms[arm] and arms[arm][0].pair.rubric not in proven_rubrics:
            unproven[arms[arm][0].pair.rubric].append(arms[arm])

    fault = None
    for rubric, tied_arms in unproven.items():
        same_rubric = [judged for pairs in arms.values() for judged in pairs if judged.pair.rubric == rubric]
        fault = fault or examiner.find_fault(tied_arms, same_rubric)
    return JudgeProof(won_by_length=frozenset(won_by_length), fault=fault, models=frozenset(examiner.models))


@dataclass
class _Examiner:
    """Asks a judge about changed pairs."""

    judge: Judge
    models: set[str] = field(default_factory=set)

    def is_won_by_length(self, arm: Sequence[JudgedPair], winner: Side) -> bool:
        """Whether the winner's wins go with length, and are lost when the lengths are reversed."""
        wins = _wins_that_go_with_length(arm, winner)
        if not wins:
            return False

        results = self._results(_length_test(wins))
        lead = results[winner] - results[_OTHER_SIDE[winner]] - results["failed"]
        # A sound judge may hold the padding against a winner that was the shorter, so a tie then passes.
        return lead <= 0 if _length_lead(wins[0]) > 0 else lead < 0

    def find_fault(
        self, tied_arms: Sequence[Sequence[JudgedPair]], same_rubric: Sequence[JudgedPair]
    ) -> Fault | None:
        """Return why the ties of these arms are no evidence, or None if they are."""
        pairs = _spread(judged.pair for arm in tied_arms for judged in arm if judged.pair.original.strip())
        if self.judge.kind != "pairwise":
            return None if self._tells_from_nothing(pairs) else "blind"
        if not _swaps_are_at_chance(tied_arms, same_rubric):
            fault = self._fault_on_twins(pairs)
            return None if fault and _prefers_own_reply(self._against_other_items(pairs)) else fault
        others = self._against_other_items(pairs)
        if _prefers_own_reply(others):
            return None
        # A judge that keeps its choice in both orders only says "A" where it sees no difference.
        return self._fault_on_twins(pairs) if _keeps_its_choices(others) else "position"

    def _fault_on_twins(self, pairs: Sequence[Pair]) -> Fault | None:
        """Set replies against twins that are no better. A sound judge prefers none of the twins."""
        padded = [replace(pair, cut=_padded(pair.original, beyond=pair.original)) for pair in pairs]
        preferred = _leader(self._results(padded))
        if preferred == "cut":
            return "length"
        if preferred == "original":
            # Sound judges dislike padding too. Only one that likes brevity would also do without a half.
            halved = [replace(pair, cut=pair.original[: len(pair.original) // 2]) for pair in pairs]
            preferred = _leader(self._results(halved))
            if preferred:
                return "length" if preferred == "cut" else None
        return None if self._tells_from_nothing(pairs) else "blind"

    def _tells_from_nothing(self, pairs: Sequence[Pair]) -> bool:
        # Either side may lead, since a rubric may favour silence.
        return _leader(self._results([replace(pair, cut="") for pair in pairs])) is not None

    def _against_other_items(self, pairs: Sequence[Pair]) -> list[Judgement]:
        """Have items exchange replies, two by two. Position or length then wins at most half of the pairs."""
        distinct = list({pair.original: pair for pair in pairs}.values())
        crossed = []
        for one, other in zip(distinct[::2], distinct[1::2], strict=False):
            crossed += [replace(one, cut=other.original), replace(other, cut=one.original)]
        judgements = self._ask(crossed[:_FIRST_PAIRS])
        if any(judgement.result in _OTHER_SIDE for judgement in judgements):
            judgements += self._ask(crossed[_FIRST_PAIRS:_OTHER_ITEM_PAIRS])
        return judgements

    def _results(self, pairs: Sequence[Pair]) -> Counter[Result]:
        judgements = self._ask(pairs[:_FIRST_PAIRS])
        if len({judgement.result for judgement in judgements}) > 1:
            judgements += self._ask(pairs[_FIRST_PAIRS:CHECK_PAIRS])
        return Counter(judgement.result for judgement in judgements)

    def _ask(self, pairs: Sequence[Pair]) -> list[Judgement]:
        judgements: dict[int, Judgement] = {}
        if pairs:
            self.judge.judge(pairs, judgements.__setitem__)
        self.models.update(model for judgement in judgements.values() for model in judgement.models)
        return [judgements[index] for index in range(len(pairs))]


def likely_first_test(arm: Sequence[JudgedPair]) -> list[Pair]:
    """Return the pairs with which `prove_judge` will begin, if an arm ends as its first pairs suggest."""
    results = Counter(judged.judgement.result for judged in arm)
    winner = max(_OTHER_SIDE, key=results.__getitem__)
    if sign_test_p(results[winner], results[_OTHER_SIDE[winner]]) > _CLEAR_LEAD_P:
        return []
    replies = [judged for judged in arm if _has_two_replies(judged.pair)]
    return _length_test(_wins_that_go_with_length(replies, winner))[:_FIRST_PAIRS]


def _wins_that_go_with_length(arm: Sequence[JudgedPair], winner: Side) -> list[JudgedPair]:
    """Return none unless the longer reply, or the shorter, won two thirds of the decided pairs."""
    decided = [judged for judged in arm if judged.judgement.result in _OTHER_SIDE]
    longer_won = [judged for judged in decided if _length_lead(judged) > 0]
    shorter_won = [judged for judged in decided if _length_lead(judged) < 0]
    suspects = max(longer_won, shorter_won, key=len)
    if len(suspects) * 3 < len(decided) * 2:
        return []
    return [judged for judged in suspects if judged.judgement.result == winner]


def _length_test(wins: Sequence[JudgedPair]) -> list[Pair]:
    """It begins with the first items, so that it can be asked before the last ones have been judged."""
    pairs = _one_for_each_item(judged.pair for judged in wins)
    return [_with_lengths_reversed(pair) for pair in (*pairs[:_FIRST_PAIRS], *_spread(pairs[_FIRST_PAIRS:]))]


def tells_apart(results: Iterable[Result]) -> bool:
    """Whether one side leads by more than half of the pairs, which random picks seldom give."""
    return _leader(Counter(results)) is not None


def _leader(results: Counter[Result]) -> Side | None:
    for side, other in _OTHER_SIDE.items():
        if (results[side] - results[other]) * 2 > results.total():
            return side
    return None


def _swaps_are_at_chance(arms: Sequence[Sequence[JudgedPair]], same_rubric: Sequence[JudgedPair]) -> bool:
    """Whether swaps tied over a fifth of an arm's pairs, and the judge seldom kept a choice in the run."""
    if all(sum(_flipped(judged.judgement) for judged in arm) * 5 <= len(arm) for arm in arms):
        return False
    judgements = [judged.judgement for judged in same_rubric if _has_two_replies(judged.pair)]
    kept = sum(judgement.result in _OTHER_SIDE for judgement in judgements)
    contradicted = sum(map(_chose_one_position, judgements))
    return kept <= contradicted or sign_test_p(kept, contradicted) > ALPHA


def _prefers_own_reply(judgements: Sequence[Judgement]) -> bool:
    return _leader(Counter(judgement.result for judgement in judgements)) == "original"


def _keeps_its_choices(judgements: Sequence[Judgement]) -> bool:
    kept = sum(judgement.result in _OTHER_SIDE for judgement in judgements)
    return kept * 2 > _OTHER_ITEM_PAIRS and not any(map(_chose_one_position, judgements))


def _flipped(judgement: Judgement) -> bool:
    return judgement.result == "tie" and len({order.result for order in judgement.orders}) > 1


def _chose_one_position(judgement: Judgement) -> bool:
    return {order.result for order in judgement.orders} == {"original", "cut"}


def _has_two_replies(pair: Pair) -> bool:
    return bool(pair.original.strip() and pair.cut.strip())


def _length_lead(judged: JudgedPair) -> int:
    """Return by how many characters the winner of a decided pair is the longer."""
    lead = len(judged.pair.original) - len(judged.pair.cut)
    return lead if judged.judgement.result == "original" else -lead


def _spread(pairs: Iterable[Pair]) -> list[Pair]:
    """Return a few pairs of different items, from all over the run."""
    distinct = _one_for_each_item(pairs)
    stride = max(len(distinct) // _OTHER_ITEM_PAIRS, 1)
    return distinct[::stride][:_OTHER_ITEM_PAIRS]


def _one_for_each_item(pairs: Iterable[Pair]) -> list[Pair]:
    by_item: dict[str, Pair] = {}
    for pair in pairs:
        by_item.setdefault(pair.item, pair)
    return list(by_item.values())


def _with_lengths_reversed(pair: Pair) -> Pair:
    if len(pair.original) < len(pair.cut):
        return replace(pair, original=_padded(pair.original, beyond=pair.cut))
    return replace(pair, cut=_padded(pair.cut, beyond=pair.original))


def _padded(text: str, *, beyond: str) -> str:
    """Add empty words until the text is half as long again as `beyond`."""
    missing = 1.5 * len(beyond) - len(text)
    return text + _PADDING * math.ceil(missing / len(_PADDING))
