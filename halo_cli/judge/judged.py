"""Judge a run's pairs with any kind of judge, resuming from the journal, and check that the judge works."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from halo_cli.base.files import Journal
from halo_cli.base.records import Trial
from halo_cli.judge.pairs import Judge, Judgement, Pair, Result, last_verdicts
from halo_cli.judge.verdicts import FINDINGS, Scored, assess, too_many_failed
from halo_plugin.language.vocabulary import CONTROL

# How many originals are set against an empty reply.
CHECK_PAIRS = 5

Pairs = Mapping[Trial, Pair | Judgement]


@dataclass(frozen=True, kw_only=True)
class Judged:
    """`verdicts` lacks the pairs that were left unjudged because their arm was unusable already."""

    kind: str
    pairs: Pairs
    verdicts: dict[Trial, Judgement]
    works: bool
    models: tuple[str, ...]


def judge_pairs(
    judge: Judge,
    pairs: Pairs,
    *,
    not_cut: frozenset[str],
    journal: Journal,
    progress: Callable[[int, int], None],
    checked: bool | None = None,
) -> Judged:
    """The journal's last line for a pair is its verdict. `checked` is the result of a check made earlier."""
    saved = last_verdicts(journal)
    verdicts: dict[Trial, Judgement] = {}

    def keep(trial: Trial, judgement: Judgement) -> None:
        verdicts[trial] = judgement
        pair = pairs[trial]
        name = {**trial._asdict(), "pair": pair.digest if isinstance(pair, Pair) else None}
        old = saved.get(trial)
        if old is None or old["pair"] != name["pair"] or Judgement.from_record(old) != judgement:
            journal.append(name | judgement.record())

    unusable = not_cut | failed_arms(pairs)
    waiting: list[tuple[Trial, Pair]] = []
    for trial, pair in pairs.items():
        if isinstance(pair, Judgement):
            keep(trial, pair)
        elif pair.original == pair.cut:
            keep(trial, Judgement(result="tie"))
        elif trial.arm in unusable:
            continue
        elif (line := saved.get(trial)) and line["pair"] == pair.digest and line["result"] != "failed":
            verdicts[trial] = Judgement.from_record(line)
        else:
            waiting.append((trial, pair))
    total = len(verdicts) + len(waiting)

    def done(index: int, judgement: Judgement) -> None:
        keep(waiting[index][0], judgement)
        progress(len(verdicts), total)

    progress(len(verdicts), total)
    judge.judge([pair for _, pair in waiting], done)
    works, checks = _check(judge, pairs, verdicts, not_cut, checked)
    models = {model for judgement in [*verdicts.values(), *checks] for model in judgement.models}
    return Judged(kind=judge.kind, pairs=pairs, verdicts=verdicts, works=works, models=tuple(sorted(models)))


def scored_pairs(pairs: Pairs, verdicts: Mapping[Trial, Judgement]) -> dict[str, list[Scored]]:
    """Each arm's pairs, in the order of the plan."""
    arms = defaultdict(list)
    for trial, pair in pairs.items():
        texts = (pair.original, pair.cut) if isinstance(pair, Pair) else None
        arms[trial.arm].append(
            Scored(trial.item, texts, verdicts[trial].result if trial in verdicts else None)
        )
    return dict(arms)


def failed_arms(pairs: Pairs) -> set[str]:
    """The arms that have failed before any judging."""
    failed = Counter(trial.arm for trial, pair in pairs.items() if isinstance(pair, Judgement))
    sizes = Counter(trial.arm for trial in pairs)
    return {arm for arm in failed if too_many_failed(failed[arm], sizes[arm])}


def _check(
    judge: Judge,
    pairs: Pairs,
    verdicts: Mapping[Trial, Judgement],
    not_cut: frozenset[str],
    checked: bool | None,
) -> tuple[bool, list[Judgement]]:
    """Whether the judge is shown to work, and the further judgements that it took to find out."""
    arms = {arm: scored for arm, scored in scored_pairs(pairs, verdicts).items() if arm != CONTROL}
    assessed = assess(arms, band=0.0, not_cut=not_cut, judge_works=False)
    if any(arm.verdict in FINDINGS for arm in assessed.values()):
        return True, []
    if checked is not None:
        return checked, []
    open_arms = {name for name, arm in assessed.items() if arm.verdict == "inconclusive"}
    probes = _against_nothing(pair for trial, pair in pairs.items() if trial.arm in open_arms)
    checks: dict[int, Judgement] = {}
    judge.judge([probe for question in probes for probe in question], checks.__setitem__)
    results = iter(checks[index].result for index in range(len(checks)))
    return tells_apart([[next(results) for _ in question] for question in probes]), list(checks.values())


def tells_apart(results: Iterable[Iterable[Result]]) -> bool:
    """`results` are, for each rubric, those of outputs set against an empty reply."""
    # Either side will do, as a rubric may favour silence, but a coin's mixed picks must not pass.
    tallies = [Counter(question) for question in results]
    passed = [abs(tally["original"] - tally["cut"]) * 2 > tally.total() for tally in tallies]
    return bool(passed) and all(passed)


def _against_nothing(pairs: Iterable[Pair | Judgement]) -> list[list[Pair]]:
    """For each rubric, a few originals from across the items, each set against an empty reply."""
    by_rubric: dict[str, dict[str, Pair]] = defaultdict(dict)
    for pair in pairs:
        if isinstance(pair, Pair) and pair.original.strip():
            by_rubric[pair.rubric].setdefault(pair.item, replace(pair, cut=""))
    probes = [list(by_item.values()) for by_item in by_rubric.values()]
    return [question[:: max(len(question) // CHECK_PAIRS, 1)][:CHECK_PAIRS] for question in probes]
