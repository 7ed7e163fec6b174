"""The questions that a person is asked, and the verdicts that follow from the answers.

A person would notice that one text, the original, comes back against every arm. To keep them blind, every
two outputs for one item and sample are compared, whichever arms gave them. The order of the questions and
the sides depend only on the texts.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations

from halo_cli.base.files import digest
from halo_cli.base.records import Arm
from halo_cli.judge.judged import Pairs, failed_arms
from halo_cli.judge.pairs import Judgement, Order, Pair, Winner
from halo_cli.judge.proof import CHECK_PAIRS, tells_apart
from halo_plugin.language.vocabulary import CONTROL


@dataclass(frozen=True, kw_only=True)
class ShownPair:
    """One comparison of two outputs. The browser is sent nothing else about them."""

    id: str
    rubric: str
    context: dict[str, str]
    reference: str | None
    a: str
    b: str


class HumanJudge:
    """A judge whose verdicts are the answers that a person has given so far, by question id."""

    kind = "human"

    def __init__(
        self,
        pairs: Pairs,
        arms: Sequence[Arm],
        not_cut: frozenset[str],
        *,
        person: str,
        answers: Mapping[str, Winner],
    ) -> None:
        self.answers = dict(answers)
        self._person = person
        against_empty: list[Pair] = []
        asked: list[Pair] = []
        for pair, texts in _outputs_to_compare(pairs, arms, not_cut | failed_arms(pairs)):
            against_empty += [replace(pair, original=text, cut="") for text in texts]
            asked += [replace(pair, original=one, cut=other) for one, other in combinations(sorted(texts), 2)]
        # The check pairs come from any arm, so as not to reveal the originals.
        against_empty.sort(key=self._sort_key)
        self._checks = [group[:CHECK_PAIRS] for group in _one_pair_per_item(against_empty)]
        asked += chain.from_iterable(self._checks)
        questions = map(self._question, sorted(asked, key=self._sort_key))
        self.questions = list({question.id: question for question in questions}.values())

    @property
    def answered(self) -> int:
        return sum(question.id in self.answers for question in self.questions)

    def judge(self, pairs: Sequence[Pair], done: Callable[[int, Judgement], None]) -> None:
        """Report each pair that the person has answered, and skip the others."""
        for index, pair in enumerate(pairs):
            if order := self.order(pair):
                done(index, Judgement(result=order.result, orders=(order,), models=(self._person,)))

    def order(self, pair: Pair) -> Order | None:
        question = self._question(pair)
        if question.id not in self.answers:
            return None
        shown_first = question.a == pair.original
        return Order(first="original" if shown_first else "cut", winner=self.answers[question.id], reason="")

    def works(self) -> bool:
        """Whether the person told outputs from an empty reply in the check questions."""
        for group in self._checks:
            if not tells_apart(order.result if order else "failed" for order in map(self.order, group)):
                return False
        return bool(self._checks)

    def _question(self, pair: Pair) -> ShownPair:
        texts = sorted([pair.original, pair.cut])
        name = digest([self._person, pair.item, pair.rubric, texts])
        a, b = texts if int(name[-1], 16) % 2 else reversed(texts)
        return ShownPair(
            id=name[:32], rubric=pair.rubric, context=pair.context, reference=pair.reference, a=a, b=b
        )

    def _sort_key(self, pair: Pair) -> tuple[str, str]:
        """Shuffle the questions, but keep an item's together so that its context is read once."""
        return digest([self._person, pair.item, pair.context]), self._question(pair).id


def _outputs_to_compare(
    pairs: Pairs, arms: Sequence[Arm], unusable: frozenset[str]
) -> list[tuple[Pair, set[str]]]:
    """Group the outputs by item, sample, rubric and field. Each group comes with one of its pairs."""
    fields = {arm.name: arm.field for arm in [*arms, Arm(name=CONTROL)]}
    groups: dict[tuple[str, int, str, str], tuple[Pair, set[str]]] = {}
    for trial, pair in pairs.items():
        if isinstance(pair, Pair) and trial.arm not in unusable:
            key = (pair.item, pair.sample, pair.rubric, fields[trial.arm])
            _, texts = groups.setdefault(key, (pair, set()))
            texts.update((pair.original, pair.cut))
    return list(groups.values())


def _one_pair_per_item(pairs: Iterable[Pair]) -> list[list[Pair]]:
    """For each rubric, return each item's first pair whose original is not blank."""
    by_rubric: dict[str, dict[str, Pair]] = defaultdict(dict)
    for pair in pairs:
        if pair.original.strip():
            by_rubric[pair.rubric].setdefault(pair.item, pair)
    return [list(by_item.values()) for by_item in by_rubric.values()]
