"""Judge a run's pairs with any kind of judge, resuming from the journal."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass

from halo_cli.base.files import Journal
from halo_cli.base.records import Trial
from halo_cli.judge.pairs import Judge, Judgement, Pair, last_verdicts
from halo_cli.judge.proof import Fault
from halo_cli.judge.verdicts import Scored, too_many_failed

# The kind of a judging in which the checks alone decide.
CHECKS_ALONE = "checks"

Pairs = Mapping[Trial, Pair | Judgement]


@dataclass(frozen=True, kw_only=True)
class Judged:
    """A run's pairs and their verdicts. Pairs of a failed or uncut arm may have no verdict."""

    kind: str
    pairs: Pairs
    verdicts: dict[Trial, Judgement]
    models: tuple[str, ...] = ()
    # What the tests of the judge showed. `JudgeProof` explains these.
    fault: Fault | None = None
    won_by_length: frozenset[str] = frozenset()
    # On how many items the reference checker read only the end of the question.
    questions_clipped: int = 0

    @property
    def works(self) -> bool:
        return self.fault is None


def judge_pairs(
    judge: Judge | None,
    pairs: Pairs,
    *,
    not_cut: frozenset[str],
    journal: Journal,
    progress: Callable[[int, int], None],
) -> Judged:
    """Judge the pairs that the journal lacks. With no judge, the pairs that the checks leave open are ties.

    An arm's verdict may rest on the result only after `stage.with_judge_tested`.
    """
    saved = last_verdicts(journal)
    verdicts: dict[Trial, Judgement] = {}

    def save(trial: Trial, judgement: Judgement) -> None:
        verdicts[trial] = judgement
        pair = pairs[trial]
        name = {**trial._asdict(), "pair": pair.digest if isinstance(pair, Pair) else None}
        old = saved.get(trial)
        if old is None or old["pair"] != name["pair"] or Judgement.from_record(old) != judgement:
            journal.append(name | asdict(judgement))

    unusable = not_cut | failed_arms(pairs)
    waiting: list[tuple[Trial, Pair]] = []
    for trial, pair in pairs.items():
        if isinstance(pair, Judgement):
            save(trial, pair)
        elif pair.by_checks:
            save(trial, Judgement(result=pair.by_checks))
        elif pair.original == pair.cut or judge is None:
            save(trial, Judgement(result="tie"))
        elif trial.arm in unusable:
            continue
        elif (line := saved.get(trial)) and line["pair"] == pair.digest and line["result"] != "failed":
            verdicts[trial] = Judgement.from_record(line)
        else:
            waiting.append((trial, pair))
    if judge is None:
        return Judged(kind=CHECKS_ALONE, pairs=pairs, verdicts=verdicts)
    total = len(verdicts) + len(waiting)

    def done(index: int, judgement: Judgement) -> None:
        save(waiting[index][0], judgement)
        progress(len(verdicts), total)

    progress(len(verdicts), total)
    judge.judge([pair for _, pair in waiting], done)
    return Judged(kind=judge.kind, pairs=pairs, verdicts=verdicts)


def scored_pairs(
    pairs: Pairs, verdicts: Mapping[Trial, Judgement], units: Mapping[str, str]
) -> dict[str, list[Scored]]:
    """Group the pairs and their results by arm, in the order of `pairs`."""
    arms = defaultdict(list)
    for trial, pair in pairs.items():
        texts = (pair.original, pair.cut, pair.passed) if isinstance(pair, Pair) else None
        result = verdicts[trial].result if trial in verdicts else None
        arms[trial.arm].append(Scored(units.get(trial.item, trial.item), texts, result))
    return dict(arms)


def failed_arms(pairs: Pairs) -> set[str]:
    """Return the arms with too many failed trials to be worth judging."""
    failed = Counter(trial.arm for trial, pair in pairs.items() if isinstance(pair, Judgement))
    sizes = Counter(trial.arm for trial in pairs)
    return {arm for arm in failed if too_many_failed(failed[arm], sizes[arm])}
