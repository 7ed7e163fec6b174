"""The judging stage of a run: choose the judge that the case asks for, and give it the pairs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.meter import Meter
from halo_cli.backbone.model import Model
from halo_cli.base.errors import BadInput
from halo_cli.base.files import Journal
from halo_cli.base.records import Arm, Audit, Item, Outcome, Trial
from halo_cli.case.model import JudgeSettings
from halo_cli.judge.judged import Judged, Pairs, judge_pairs
from halo_cli.judge.pairs import Judge, make_pair
from halo_cli.judge.pairwise import PairwiseJudge
from halo_cli.judge.reference import ReferenceChecker
from halo_cli.judge.verdicts import was_not_cut
from halo_plugin.language.vocabulary import CONTROL

# The usual calls for a pair whose outputs differ: one for each order, or a checker's for each reply.
CALLS_PER_PAIR = 2


def checks_references(settings: JudgeSettings) -> bool:
    return settings.is_local and settings.reference is not None


def arms_not_cut(audit: Audit) -> frozenset[str]:
    return frozenset(name for name, found in audit.arms.items() if was_not_cut(found))


def make_pairs(
    settings: JudgeSettings,
    items: Sequence[Item],
    arms: Sequence[Arm],
    outcomes: Mapping[Trial, Outcome],
    samples: int,
) -> Pairs:
    """Pair each output of the cut arms and of control with the original's."""
    reference = settings.reference if checks_references(settings) else None
    return {
        Trial(arm.name, item.id, sample): make_pair(
            arm, item, sample, outcomes, rubric=settings.rubric, context=settings.context, reference=reference
        )
        for arm in [*arms, Arm(name=CONTROL)]
        for item in items
        for sample in range(1, samples + 1)
    }


def judge_run(
    *,
    settings: JudgeSettings,
    items: Sequence[Item],
    arms: Sequence[Arm],
    outcomes: Mapping[Trial, Outcome],
    samples: int,
    audit: Audit,
    journal: Journal,
    cache: ReplyCache,
    meter: Meter,
    seed: int,
    workers: int,
    origins: tuple[str, ...] = (),
    progress: Callable[[int, int], None],
) -> Judged:
    """Judge the cut arms in `arms` and control, resuming from the journal."""
    endpoint = settings.endpoint
    if endpoint is None:
        raise BadInput("There is no judge. Name a model under `judge:` in case.yaml, or pass --judge.")
    pairs = make_pairs(settings, items, arms, outcomes, samples)
    with ExitStack() as stack:
        judge: Judge
        if checks_references(settings):
            judge = ReferenceChecker(endpoint, cache, meter, origins=origins)
        else:
            model = Model(endpoint, role="judge", cache=cache, meter=meter, seed=seed, origins=origins)
            judge = PairwiseJudge(
                stack.enter_context(model), cache, seed=seed, workers=workers, origins=origins
            )
        return judge_pairs(judge, pairs, not_cut=arms_not_cut(audit), journal=journal, progress=progress)
