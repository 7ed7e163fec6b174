"""Judge a run's pairs with any kind of judge, resuming from the journal, and check that the judge works."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import chain

from halo_cli.base.files import Journal
from halo_cli.base.records import Trial
from halo_cli.judge.length import against_padded, won_by_length
from halo_cli.judge.pairs import Judge, Judgement, Pair, Result, last_verdicts
from halo_cli.judge.statistics import FIXED, Test
from halo_cli.judge.verdicts import FINDINGS, Scored, assess, too_many_failed
from halo_plugin.language.vocabulary import CONTROL

# How many originals are set against an empty reply, or against themselves with padding.
CHECK_PAIRS = 5

Pairs = Mapping[Trial, Pair | Judgement]


@dataclass(frozen=True, kw_only=True)
class Judged:
    """A run's pairs and their verdicts. Pairs of a failed or uncut arm may have no verdict."""

    kind: str
    pairs: Pairs
    verdicts: dict[Trial, Judgement]
    works: bool
    models: tuple[str, ...]
    # The arms in which the longer output won, under a rubric by which the judge also prefers mere padding.
    won_by_length: frozenset[str] = frozenset()


def judge_pairs(
    judge: Judge,
    pairs: Pairs,
    *,
    not_cut: frozenset[str],
    journal: Journal,
    progress: Callable[[int, int], None],
    units: Mapping[str, str] = {},
    checked: bool | None = None,
    test: Test = FIXED,
    is_final: bool = True,
) -> Judged:
    """Judge the pairs that the journal lacks. `checked` is the result of an earlier check of the judge.

    `units` gives the unit of each item that is not its own.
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
        elif pair.original == pair.cut:
            save(trial, Judgement(result="tie"))
        elif trial.arm in unusable:
            continue
        elif (line := saved.get(trial)) and line["pair"] == pair.digest and line["result"] != "failed":
            verdicts[trial] = Judgement.from_record(line)
        else:
            waiting.append((trial, pair))
    total = len(verdicts) + len(waiting)

    def done(index: int, judgement: Judgement) -> None:
        save(waiting[index][0], judgement)
        progress(len(verdicts), total)

    progress(len(verdicts), total)
    judge.judge([pair for _, pair in waiting], done)
    if not is_final:
        return Judged(kind=judge.kind, pairs=pairs, verdicts=verdicts, works=True, models=())
    works, checks = _check_judge(judge, pairs, scored_pairs(pairs, verdicts, units), not_cut, checked, test)
    by_length, length_checks = _check_length(judge, pairs, verdicts)
    asked = [*verdicts.values(), *checks, *length_checks]
    models = tuple(sorted({model for judgement in asked for model in judgement.models}))
    return Judged(
        kind=judge.kind, pairs=pairs, verdicts=verdicts, works=works, models=models, won_by_length=by_length
    )


def scored_pairs(
    pairs: Pairs, verdicts: Mapping[Trial, Judgement], units: Mapping[str, str]
) -> dict[str, list[Scored]]:
    """Group the pairs and their results by arm, in the order of `pairs`."""
    arms = defaultdict(list)
    for trial, pair in pairs.items():
        texts = (pair.original, pair.cut) if isinstance(pair, Pair) else None
        result = verdicts[trial].result if trial in verdicts else None
        arms[trial.arm].append(Scored(units.get(trial.item, trial.item), texts, result))
    return dict(arms)


def failed_arms(pairs: Pairs) -> set[str]:
    """Return the arms with too many failed trials to be worth judging."""
    failed = Counter(trial.arm for trial, pair in pairs.items() if isinstance(pair, Judgement))
    sizes = Counter(trial.arm for trial in pairs)
    return {arm for arm in failed if too_many_failed(failed[arm], sizes[arm])}


def _check_judge(
    judge: Judge,
    pairs: Pairs,
    scored: Mapping[str, list[Scored]],
    not_cut: frozenset[str],
    checked: bool | None,
    test: Test,
) -> tuple[bool, list[Judgement]]:
    """Return whether the judge is shown to work, and the extra judgements that it took to find out."""
    arms = {arm: scored[arm] for arm in scored if arm != CONTROL}
    assessed = assess(arms, band=0.0, not_cut=not_cut, judge_works=False, test=test)
    if any(arm.verdict in FINDINGS for arm in assessed.values()):
        return True, []
    if checked is not None:
        return checked, []
    open_arms = {name for name, arm in assessed.items() if arm.verdict == "inconclusive"}
    open_pairs = [pair for trial, pair in pairs.items() if trial.arm in open_arms and isinstance(pair, Pair)]
    results, judgements = _spot_check(judge, open_pairs, lambda pair: replace(pair, cut=""))
    return tells_apart(results.values()), judgements


def _check_length(
    judge: Judge, pairs: Pairs, verdicts: Mapping[Trial, Judgement]
) -> tuple[frozenset[str], list[Judgement]]:
    """Return the arms that length alone may have decided, and the extra judgements that this took."""
    # The reference checker reads one reply at a time, and a person answers only the questions set at first.
    suspects = won_by_length(pairs, verdicts) if judge.kind == "pairwise" else {}
    results, judgements = _spot_check(judge, chain.from_iterable(suspects.values()), against_padded)
    swayed = {rubric for rubric, group in results.items() if group.count("cut") * 2 > len(group)}
    return frozenset(arm for arm, decided in suspects.items() if decided[0].rubric in swayed), judgements


def _spot_check(
    judge: Judge, pairs: Iterable[Pair], change: Callable[[Pair], Pair]
) -> tuple[dict[str, list[Result]], list[Judgement]]:
    """Judge a few changed pairs for each rubric. Return each rubric's results, and all the judgements."""
    check_pairs: list[Pair] = []
    for group in one_pair_per_item(pairs):
        stride = max(len(group) // CHECK_PAIRS, 1)
        check_pairs += map(change, group[::stride][:CHECK_PAIRS])
    judgements: dict[int, Judgement] = {}
    if check_pairs:
        judge.judge(check_pairs, judgements.__setitem__)
    results: dict[str, list[Result]] = defaultdict(list)
    for index, pair in enumerate(check_pairs):
        results[pair.rubric].append(judgements[index].result)
    return results, list(judgements.values())


def tells_apart(results: Iterable[Iterable[Result]]) -> bool:
    """Whether a judge tells outputs from an empty reply. `results` has one group for each rubric."""
    # Either side may lead, since a rubric may favour silence. Random picks must not pass.
    tallies = [Counter(group) for group in results]
    passed = [abs(tally["original"] - tally["cut"]) * 2 > tally.total() for tally in tallies]
    return bool(passed) and all(passed)


def one_pair_per_item(pairs: Iterable[Pair]) -> list[list[Pair]]:
    """For each rubric, return each item's first pair whose original is not blank."""
    by_rubric: dict[str, dict[str, Pair]] = defaultdict(dict)
    for pair in pairs:
        if pair.original.strip():
            by_rubric[pair.rubric].setdefault(pair.item, pair)
    return [list(by_item.values()) for by_item in by_rubric.values()]
