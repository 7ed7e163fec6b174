"""Pairs of outputs, judgements of them, and the interface of a judge."""

import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from halo_cli.base.files import digest
from halo_cli.base.records import Arm, Item, Outcome, Trial
from halo_cli.case.model import JudgeSettings
from halo_plugin.language.span_names import RECORDING
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL

Side = Literal["original", "cut"]
Result = Literal["original", "cut", "tie", "failed"]
Winner = Literal["A", "B", "tie"]

# Reasons why a pair failed. So is the `failure` of either trial.
NOT_RUN = "not_run"
NO_FIELD = "no_field"
UNREADABLE = "judge_unreadable"
NO_ANSWER = "judge_failed"


@dataclass(frozen=True, kw_only=True)
class Pair:
    """Two outputs to compare. It is all that a judge sees, and names no arm, cut, site or run."""

    item: str
    sample: int
    rubric: str
    context: dict[str, str]
    reference: str | None
    original: str
    cut: str
    # Whether the original and the cut arm passed their checks. None if the item has none.
    passed: tuple[bool, bool] | None = None

    @property
    def digest(self) -> str:
        return digest({key: value for key, value in vars(self).items() if key != "passed" or value})

    @property
    def by_checks(self) -> Result | None:
        """The result, if the checks decide the pair. A judge is then not asked."""
        return result_of_checks(*self.passed) if self.passed else None


@dataclass(frozen=True, kw_only=True)
class Order:
    """A judge's answer with the side `first` shown as output A. With no winner, `reason` says what failed."""

    first: Side
    winner: Winner | None
    reason: str

    @property
    def result(self) -> Result:
        if self.winner is None:
            return "failed"
        if self.winner == "tie":
            return "tie"
        return "original" if (self.winner == "A") == (self.first == "original") else "cut"


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """The result of one pair: a line of verdicts.jsonl without the keys that identify the pair."""

    result: Result
    failure: str | None = None
    orders: tuple[Order, ...] = ()
    # The reference checker's log-odds for each side.
    scores: dict[Side, float] | None = None
    models: tuple[str, ...] = ()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Judgement":
        return cls(
            result=record["result"],
            failure=record["failure"],
            orders=tuple(Order(**order) for order in record["orders"]),
            scores=record["scores"],
            models=tuple(record["models"]),
        )


class Judge(Protocol):
    kind: str

    def judge(self, pairs: Sequence[Pair], done: Callable[[int, Judgement], None]) -> None:
        """Call `done` with each pair's index and judgement: in any order and thread, but one at a time."""


def result_of_checks(original_passed: bool | None, cut_passed: bool | None) -> Result | None:
    """A pass beats a fail. Two passes, or two fails, decide nothing."""
    if original_passed == cut_passed:
        return None
    return "original" if original_passed else "cut"


def make_pair(
    arm: Arm, item: Item, sample: int, outcomes: Mapping[Trial, Outcome], settings: JudgeSettings
) -> Pair | Judgement:
    """Return the pair, or a failed judgement if either trial left nothing to judge."""
    if _is_unfaithful(item, outcomes):
        return Judgement(result="failed", failure="unfaithful")
    texts, passes = [], []
    for name in (ORIGINAL, arm.name):
        outcome = outcomes.get(Trial(name, item.id, sample))
        if outcome is None:
            return Judgement(result="failed", failure=NOT_RUN)
        text = outcome.text(arm.field)
        if text is None:
            return Judgement(result="failed", failure=outcome.failure or NO_FIELD)
        texts.append(text)
        passes.append(outcome.passed)
    # Only the reference checker, which is local, is given the reference.
    reference = settings.reference if settings.is_local else None
    return Pair(
        item=item.id,
        sample=sample,
        rubric=arm.rubric or settings.rubric,
        context={name: shown_field(item, name) for name in settings.context},
        reference=None if reference is None else shown_field(item, reference),
        original=texts[0],
        cut=texts[1],
        passed=None if None in passes else (bool(passes[0]), bool(passes[1])),
    )


def _is_unfaithful(item: Item, outcomes: Mapping[Trial, Outcome]) -> bool:
    """Whether any uncut replay of the item left its recording. The others may only have hidden the fault."""
    if RECORDING not in item.fields:
        return False
    for arm in (ORIGINAL, CONTROL):
        samples = (outcomes.get(Trial(arm, item.id, sample)) for sample in itertools.count(1))
        if any(each and each.status == "unfaithful" for each in itertools.takewhile(bool, samples)):
            return True
    return False


def last_verdicts(lines: Iterable[dict[str, Any]]) -> dict[Trial, dict[str, Any]]:
    """Return each pair's last line in verdicts.jsonl, which is the one that counts."""
    return {Trial(line["arm"], line["item"], line["sample"]): line for line in lines}


def shown_field(item: Item, name: str) -> str:
    """Return an item's field as the text that a judge sees."""
    value = item.fields.get(name, item.id if name == "id" else None)
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
