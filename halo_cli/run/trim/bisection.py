"""Bisect with trials that may fail, or pass, by chance.

A question adds parts to a base, in a fixed order, and asks how many of them an item needs in order to pass:

    0          the base is enough
    1 to n     the shortest prefix that is enough, whose last part is therefore needed
    n + 1      not even all of them are enough

Each trial updates the probability of each answer by Bayes' rule, and the next trial splits that probability
in half. This is Horstein's probabilistic bisection, with rates of error that are learned along the way.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

# The prior shares count as much as this many questions.
_PRIOR_QUESTIONS = 3
_LEARNING_STEPS = 5


class PassCount(NamedTuple):
    passes: int
    fails: int

    def likelihood(self, rate: float) -> float:
        return rate**self.passes * (1 - rate) ** self.fails


@dataclass(frozen=True)
class RateMixture:
    """The rates at which items may pass, each with the share of items that have it."""

    shares: Mapping[float, float]

    def likelihood(self, tally: PassCount) -> float:
        return sum(share * tally.likelihood(rate) for rate, share in self.shares.items())

    def learned_from(self, tallies: Iterable[PassCount]) -> "RateMixture":
        """Estimate the shares by expectation-maximisation, with these as the prior."""
        seen = Counter(tally for tally in tallies if tally.passes or tally.fails)
        learned = self
        for _ in range(_LEARNING_STEPS):
            counts = {rate: share * _PRIOR_QUESTIONS for rate, share in self.shares.items()}
            for (tally, times), rate in itertools.product(seen.items(), counts):
                counts[rate] += (
                    times * learned.shares[rate] * tally.likelihood(rate) / learned.likelihood(tally)
                )
            learned = RateMixture({rate: count / sum(counts.values()) for rate, count in counts.items()})
        return learned


class Noise(NamedTuple):
    """How often an item passes when it has all that it needs, and when it lacks something."""

    served: RateMixture
    lacking: RateMixture


_SERVED = RateMixture({0.99: 0.4, 0.85: 0.45, 0.55: 0.12, 0.3: 0.03})
# What the search expects at first. A check is seldom passed by luck, but a judge often calls a loss a tie.
OF_CHECKS = Noise(_SERVED, lacking=RateMixture({0.003: 0.75, 0.15: 0.15, 0.35: 0.1}))
OF_A_JUDGE = Noise(_SERVED, lacking=RateMixture({0.003: 0.15, 0.2: 0.45, 0.4: 0.4}))


class Result(NamedTuple):
    """A trial that had the base and the first `length` parts of the order."""

    length: int
    passed: bool


@dataclass(kw_only=True, eq=False)
class Question:
    # Its trials take these items in turn. There is one, unless a loss is too slight to show on a single item.
    items: Sequence[str]
    base: frozenset[str]
    order: Sequence[str]
    # The prior probability of each answer.
    prior: Sequence[float]
    # It ends once an answer is this probable, or else after `most_trials` with the likeliest answer.
    certainty: float
    most_trials: int = 40
    results: list[Result] = field(default_factory=list)

    @property
    def never(self) -> int:
        """The answer that no prefix is enough."""
        return len(self.order) + 1

    def parts_at(self, length: int) -> frozenset[str]:
        return self.base.union(self.order[:length])

    def answer(self, noise: Noise) -> int | None:
        """Return None while it needs more trials."""
        return self._answer(self.belief(noise), self.results)

    def belief(self, noise: Noise, assumed: Sequence[Result] = ()) -> list[float]:
        """Return the probability of each answer."""
        results = [*self.results, *assumed]
        # The results cannot tell apart the answers between two of these.
        bounds = sorted({0, self.never + 1, *(result.length + 1 for result in results)})
        belief: list[float] = []
        for start, end in itertools.pairwise(bounds):
            served, lacking = tallies(results, start)
            likelihood = noise.served.likelihood(served) * noise.lacking.likelihood(lacking)
            belief += [prior * likelihood for prior in self.prior[start:end]]
        total = sum(belief)
        return [weight / total for weight in belief]

    def next_lengths(self, noise: Noise) -> Iterator[int]:
        """Yield the prefixes to try. Each is the best one if those before it end in the likelier way."""
        assumed: list[Result] = []
        while self._answer(belief := self.belief(noise, assumed), [*self.results, *assumed]) is None:
            is_enough = list(itertools.accumulate(belief[:-1]))
            length = min(range(len(is_enough)), key=lambda length: abs(is_enough[length] - 0.5))
            yield length
            assumed.append(Result(length, is_enough[length] > 0.6))

    def _answer(self, belief: list[float], results: Sequence[Result]) -> int | None:
        if max(belief) >= self.certainty or len(results) >= self.most_trials:
            return belief.index(max(belief))
        return None


def tallies(results: Sequence[Result], answer: int) -> tuple[PassCount, PassCount]:
    """Count the trials that had enough parts if this answer is right, and those that did not."""
    served = [passed for length, passed in results if length >= answer]
    lacking = [passed for length, passed in results if length < answer]
    return PassCount(served.count(True), served.count(False)), PassCount(
        lacking.count(True), lacking.count(False)
    )


def learn_noise(prior: Noise, answers: Mapping[Question, int]) -> Noise:
    counted = [tallies(question.results, answer) for question, answer in answers.items()]
    return Noise(
        served=prior.served.learned_from(served for served, _ in counted),
        lacking=prior.lacking.learned_from(lacking for _, lacking in counted),
    )
