"""The questions that a person is asked, and the verdicts that follow from the answers.

A model forgets each pair. A person would notice that one text, the original, comes back against every
arm. So every two outputs for one item and sample meet, whichever arms gave them, and the order and sides
are drawn from the texts alone. Dealing the outputs to other arms would change no question.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from halo_cli.base.files import digest
from halo_cli.base.records import Arm
from halo_cli.judge.judged import CHECK_PAIRS, Pairs, failed_arms, tells_apart
from halo_cli.judge.pairs import Judgement, Order, Pair, Result, Winner
from halo_plugin.language.vocabulary import CONTROL


@dataclass(frozen=True, kw_only=True)
class Question:
    """All that the browser is sent."""

    id: str
    rubric: str
    context: dict[str, str]
    reference: str | None
    a: str
    b: str


class HumanJudge:
    """A judge that knows the answers that a person has given so far, by question id."""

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
        groups = _rivals(pairs, arms, not_cut | failed_arms(pairs))
        alone = [replace(pair, original=text, cut="") for pair, texts in groups for text in texts]
        self._checks = _checks(sorted(alone, key=self._place))
        meetings = [
            replace(pair, original=one, cut=other)
            for pair, texts in groups
            for one, other in combinations(sorted(texts), 2)
        ]
        asked = sorted([*meetings, *(pair for each in self._checks for pair in each)], key=self._place)
        self.questions = list({question.id: question for question in map(self._question, asked)}.values())

    @property
    def answered(self) -> int:
        return sum(question.id in self.answers for question in self.questions)

    def judge(self, pairs: Sequence[Pair], done: Callable[[int, Judgement], None]) -> None:
        """A pair that the person has not reached is passed over."""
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
        def result(pair: Pair) -> Result:
            order = self.order(pair)
            return order.result if order else "failed"

        return tells_apart(map(result, each) for each in self._checks)

    def _question(self, pair: Pair) -> Question:
        texts = sorted([pair.original, pair.cut])
        name = digest([self._person, pair.item, pair.rubric, texts])
        a, b = texts if int(name[-1], 16) % 2 else reversed(texts)
        return Question(
            id=name[:32], rubric=pair.rubric, context=pair.context, reference=pair.reference, a=a, b=b
        )

    def _place(self, pair: Pair) -> tuple[str, str]:
        """An item's questions stay together, so that its context is read once."""
        return digest([self._person, pair.item, pair.context]), self._question(pair).id


def _rivals(pairs: Pairs, arms: Sequence[Arm], unusable: frozenset[str]) -> list[tuple[Pair, set[str]]]:
    """The outputs that answer one question, each set with a pair that says what the question is."""
    fields = {arm.name: arm.field for arm in [*arms, Arm(name=CONTROL)]}
    groups: dict[tuple[str, int, str, str], tuple[Pair, set[str]]] = {}
    for trial, pair in pairs.items():
        if isinstance(pair, Pair) and trial.arm not in unusable:
            key = (pair.item, pair.sample, pair.rubric, fields[trial.arm])
            groups.setdefault(key, (pair, set()))[1].update((pair.original, pair.cut))
    return list(groups.values())


def _checks(against_nothing: Sequence[Pair]) -> list[list[Pair]]:
    """For each rubric, the first few from different items. To choose originals would mark them."""
    by_rubric: dict[str, dict[str, Pair]] = defaultdict(dict)
    for pair in against_nothing:
        if pair.original.strip():
            by_rubric[pair.rubric].setdefault(pair.item, pair)
    return [list(by_item.values())[:CHECK_PAIRS] for by_item in by_rubric.values()]
