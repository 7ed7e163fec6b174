"""Search for a small set of parts that serves every item. It knows of trials only whether they pass.

    search = Search(parts, units, try_all, seed=0)
    search.run()
    print(search.kept)

1. Each item bisects for a part that it needs, and again until it has all of them. It tries kept parts first.
   A part that several units need is from then on given to every item.
2. Each kept part is tested on new trials, beside all other kept parts. It goes if its items pass without
   it. Otherwise the same bisection, over the dropped parts, finds any that can stand in for it.

The trials of a round depend only on the seed and on the results of earlier rounds.
"""

import itertools
import json
import random
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from halo_cli.run.trim.bisection import OF_CHECKS, Noise, Question, RateMixture, Result, learn_noise

# A round has this many trials if the open questions can use them, however many workers there are.
ROUND = 16
# Once this many units need a part, the search no longer asks which others do.
ENOUGH_UNITS = 3
_MOST_TRIALS_AT_ONCE = 4
_CERTAINTY = 0.95
_CERTAINTY_OF_CHECKS = 0.98
_MOST_STAND_INS = 3
# The share of this many latest questions whose base was enough is the prior for the next.
_LATEST = 24


class SubsetTrial(NamedTuple):
    """A new trial of an item that has only these of the searched parts."""

    item: str
    parts: frozenset[str]


class StandIn(NamedTuple):
    """On this item, these dropped parts together did the work of a kept one."""

    item: str
    parts: tuple[str, ...]


class Search:
    def __init__(
        self,
        parts: Sequence[str],
        units: Mapping[str, str],
        try_all: Callable[[list[SubsetTrial]], list[bool]],
        *,
        seed: int,
        noise: Noise = OF_CHECKS,
        used: Mapping[str, Collection[str]] = {},
        uncut: Mapping[str, bool] = {},
    ) -> None:
        """`units` gives the unit of each item. `try_all` says whether each probe passed, and may raise.

        For an item, `used` has the parts that its original loaded or called, and `uncut` whether it passed.
        Of two kept parts that can replace each other, the earlier in `parts` stays.
        """
        self.parts, self._units, self._try_all, self._seed = parts, units, try_all, seed
        self._used, self._uncut = used, dict(uncut)
        # For each kept part, the items that were shown to need it. There are none if it helps all a little.
        self.needed_by: dict[str, list[str]] = {}
        self.stand_ins: dict[str, list[StandIn]] = defaultdict(list)
        # The items that do not pass even with every part.
        self.hopeless: set[str] = set()
        # Every other item is waiting, has an open question, or is served by the base of its last one.
        self._waiting = deque(self._shuffled(units, "items"))
        self._open: dict[str, Question] = {}
        self._served: dict[str, Question] = {}
        self._checked: set[str] = set()
        self._once_dropped: set[str] = set()
        self._base_was_enough = deque([True, False] * 2, maxlen=_LATEST)
        self._answers: dict[Question, int] = {}
        self._expected_noise = self._noise = noise

    @property
    def kept(self) -> frozenset[str]:
        return frozenset(self.needed_by)

    def undecided(self) -> frozenset[str]:
        """The parts that are not kept, but that an item whose search is unfinished may need."""
        undecided = set(self.parts if self._waiting else ())
        for question in self._open.values():
            is_enough = itertools.accumulate(question.belief(self._noise))
            undecided |= question.parts_at(sum(chance < _CERTAINTY for chance in is_enough))
        return frozenset(undecided) - self.kept

    def run(self) -> None:
        while self._waiting or self._open:
            self._serve_items()
            self._check_kept_parts()

    def reconsider(self, items: Sequence[str]) -> None:
        """Search again on items that the kept parts seem not to serve. Their earlier trials are set aside."""
        for item in items:
            self._served.pop(item, None)
            self.hopeless.discard(item)
            self._open[item] = self._question(item, self.kept, base_is_enough=0.1)
        self.run()

    def reconsider_together(self, served_rate: float, lacking_rate: float) -> None:
        """Look for a part that raises the items' pass rate from one figure to the other."""
        items = self._shuffled(self._served, "together")
        if not items or served_rate <= lacking_rate:
            return
        noise = Noise(RateMixture({served_rate: 1}), RateMixture({lacking_rate: 1}))
        question = self._question(items[0], self.kept, base_is_enough=0.1)
        question = replace(question, items=items, most_trials=15 * ROUND)
        while (answer := question.answer(noise)) is None:
            self._try_round([question], noise, ROUND)
        if answer not in (0, question.never):
            self.needed_by[question.order[answer - 1]] = []
            self._checked.add(question.order[answer - 1])

    def _serve_items(self) -> None:
        while self._waiting or self._open:
            # Items that start together find the same common parts, so few start at first.
            served = len(self._served)
            room = max(min(ROUND // _MOST_TRIALS_AT_ONCE + served, ROUND), served // 2)
            while self._waiting and len(self._open) < room:
                item = self._waiting.popleft()
                self._open[item] = self._question_for(item)
            self._try_and_learn(list(self._open.values()))
            for item in list(self._open):
                self._advance(item)
            if not (self._waiting or self._open):
                # By now more is known of how often an item passes by luck.
                for item, question in list(self._served.items()):
                    if question.answer(self._noise) != 0:
                        self._open[item] = self._served.pop(item)

    def _advance(self, item: str) -> None:
        question = self._open[item]
        answer = question.answer(self._noise)
        if answer is None:
            chances = dict(zip(question.order, question.belief(self._noise)[1:], strict=False))
            if sum(chances.get(part, 0) for part in self.common()) > 0.5:
                self._open[item] = self._question_for(item)  # Others have found what it was about to find.
            return
        self._base_was_enough.append(answer == 0)
        if answer == 0:
            self._served[item] = self._open.pop(item)
        elif answer == question.never:
            self.hopeless.add(item)
            del self._open[item]
        else:
            self.needed_by.setdefault(question.order[answer - 1], []).append(item)
            self._open[item] = self._question_for(item, known_to_serve=question.parts_at(answer))

    def common(self) -> list[str]:
        """The kept parts that every item gets."""
        common = []
        for part, items in self.needed_by.items():
            if not items or len({self._units[item] for item in items}) >= ENOUGH_UNITS:
                common.append(part)
        return common

    def _question_for(self, item: str, known_to_serve: frozenset[str] | None = None) -> Question:
        own = [part for part, items in self.needed_by.items() if item in items]
        is_enough = (sum(self._base_was_enough) + 1) / (len(self._base_was_enough) + 2)
        question = self._question(item, frozenset([*own, *self.common()]), is_enough, known_to_serve)
        if item in self._uncut:
            question.results.append(Result(len(question.order), self._uncut.pop(item)))
        return question

    def _question(
        self,
        item: str,
        base: frozenset[str],
        base_is_enough: float,
        known_to_serve: frozenset[str] | None = None,
    ) -> Question:
        """Ask what the item needs beyond the base. Kept parts come first, and then the likelier ones."""
        weights = dict.fromkeys(self._shuffled(set(self.parts) - base, item), 1.0)
        for likely in (self._used.get(item, ()), self.kept):
            # Together, these weigh as much as all parts do.
            among = [part for part in weights if part in likely]
            for part in among:
                weights[part] += len(weights) / len(among)
        never = 0.1
        if known_to_serve is not None:
            never = 0.001
            for part in weights.keys() - known_to_serve:
                weights[part] /= 100
        order = sorted(weights, key=lambda part: (part not in self.needed_by, -weights[part]))
        total = sum(weights[part] for part in order)
        lacks = [*((1 - never) * weights[part] / total for part in order), never]
        prior = [base_is_enough, *((1 - base_is_enough) * share for share in lacks)]
        return Question(items=[item], base=base, order=order, prior=prior, certainty=_CERTAINTY)

    def _check_kept_parts(self) -> None:
        """Test each new kept part. If one goes, the items that had it must be served again."""
        while parts := [part for part in self.parts if part in self.needed_by and part not in self._checked]:
            questions = {part: self._question_without(part) for part in parts}
            answers = self._settle(questions)
            spare = [part for part in parts if answers[part] == 0 and part not in self._once_dropped]
            if not spare:
                self._checked.update(parts)
                self._find_stand_ins(questions, answers)
                return
            self._checked.update(part for part in parts if answers[part] == questions[part].never)
            # Two of them may be spare only because of each other, so one goes at a time.
            self._drop(spare[-1])
            if self._waiting:
                return

    def _question_without(self, part: str) -> Question:
        """Ask whether an item that needs the part passes without it, if it gets other dropped parts."""
        known = {other for stand_in in self.stand_ins[part] for other in stand_in.parts}
        order = self._shuffled(set(self.parts) - self.kept - known, part)
        return Question(
            items=self.needed_by[part][:1],
            base=self.kept - {part},
            order=order,
            prior=[0.15, *(0.15 / len(order) for _ in order), 0.7],
            certainty=_CERTAINTY_OF_CHECKS,
        )

    def _find_stand_ins(self, questions: dict[str, Question], answers: dict[str, int]) -> None:
        """Follow each answer until the parts that it has found are enough. Then look for other such parts."""
        while questions:
            following = {}
            for part, question in questions.items():
                answer, found = answers[part], tuple(sorted(question.base - self.kept))
                if answer == 0 and found:
                    self.stand_ins[part].append(StandIn(question.items[0], found))
                    if len(self.stand_ins[part]) < _MOST_STAND_INS:
                        following[part] = self._question_without(part)
                elif answer not in (0, question.never):
                    *before, last = question.order[:answer]
                    prior = [0.8, *(0.15 / len(before) for _ in before), 0.05]
                    base = question.base | {last}
                    following[part] = replace(question, base=base, order=before, prior=prior, results=[])
            questions, answers = following, self._settle(following)

    def _drop(self, part: str) -> None:
        del self.needed_by[part]
        self._once_dropped.add(part)
        for item, question in list(self._served.items()):
            if part in question.base:
                del self._served[item]
                self._waiting.append(item)

    def _settle(self, questions: Mapping[str, Question]) -> dict[str, int]:
        answers: dict[str, int] = {}
        while waiting := [name for name in questions if name not in answers]:
            self._try_and_learn([questions[name] for name in waiting])
            for name in waiting:
                if (answer := questions[name].answer(self._noise)) is not None:
                    answers[name] = answer
        return answers

    def _try_and_learn(self, questions: list[Question]) -> None:
        self._try_round(questions, self._noise, _MOST_TRIALS_AT_ONCE)
        for question in questions:
            if (answer := question.answer(self._noise)) is not None:
                self._answers[question] = answer
        self._noise = learn_noise(self._expected_noise, self._answers)

    def _try_round(self, questions: list[Question], noise: Noise, most_each: int) -> None:
        """Run a trial for each question, and further ones in turn until the round is full."""
        chosen: list[tuple[Question, int]] = []
        probes = []
        suggestions = {question: question.next_lengths(noise) for question in questions}
        for turn, question in itertools.product(range(most_each), questions):
            if turn and len(chosen) >= ROUND:
                break
            if (length := next(suggestions[question], None)) is not None:
                item = question.items[(len(question.results) + turn) % len(question.items)]
                chosen.append((question, length))
                probes.append(SubsetTrial(item, question.parts_at(length)))
        passes = self._try_all(probes) if probes else []
        for (question, length), passed in zip(chosen, passes, strict=True):
            question.results.append(Result(length, passed))

    def _shuffled(self, names: Iterable[str], purpose: str) -> list[str]:
        shuffled = sorted(names)
        random.Random(json.dumps([self._seed, "trim", purpose])).shuffle(shuffled)
        return shuffled
