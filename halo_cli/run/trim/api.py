"""`halo trim` as a function. The command and `halo_cli.trim_case` both call it."""

from dataclasses import replace
from pathlib import Path

from halo_cli.base.errors import BadInput
from halo_cli.base.progress import Progress
from halo_cli.base.wording import count, listed
from halo_cli.case.model import Case
from halo_cli.run.api import Flags, Summary, prepare, refusals
from halo_cli.run.preview import COSTS_ASSUME, describe_judging
from halo_cli.run.stages import RunOptions
from halo_cli.run.subjects import make_subject
from halo_cli.run.trim.budget import ASSUMED_NEEDED, Budget
from halo_cli.run.trim.parts import TrimParts
from halo_cli.run.trim.pipeline import trim_case

_ONLY_FOR_A_RUN = ("pairs", "stop_early", "expect", "junit")
# For the closing comparison, unless the case or --samples says otherwise. It has only one cut arm.
_SAMPLES = 2


def plan(path: Path, flags: Flags, progress: Progress) -> list[str]:
    """Return the lines of the plan. No model is called."""
    case, parts, options = _prepare(path, flags, progress)
    for warning in case.warnings:
        progress.say(f"Warning: {warning}")
    context = options.context("plan", progress.say)
    searched, items = len(parts.searched), len(case.items)
    budget = Budget(case, searched, context.meter)
    # A run of about as many trials, all of them original or control, gives the forecasts of calls and cost.
    samples = round((budget.likely_in_search + budget.in_comparison) / items / 2)
    alike = replace(case, arms=(), settings=case.settings.changed(samples=samples))
    likely = 2 * items * samples
    return [
        f"{case.name}: about {count(likely, 'trial')} if {min(searched, ASSUMED_NEEDED)} of the "
        f"{count(searched, 'part')} are needed, and at most {budget.most:,}. "
        f"One arm for each part would take {(searched + 2) * items * case.settings.samples:,}.",
        f"Of those, the closing comparison has {budget.in_comparison:,} "
        f"({count(items, 'item')} x {count(case.settings.samples, 'sample')} x 3 arms).",
        f"Parts: {', '.join(parts.searched)}",
        *([f"Not searched, and kept: {listed(parts.set_aside)}"] if parts.set_aside else []),
        *make_subject(alike, context).forecast(),
        describe_judging(case, pairs=likely - items * case.settings.samples, bound="about"),
        COSTS_ASSUME,
        *refusals(case),
    ]


def trim(path: Path, flags: Flags, progress: Progress) -> Summary:
    return Summary(**dict(trim_case(*_prepare(path, flags, progress), progress)))


def _prepare(path: Path, flags: Flags, progress: Progress) -> tuple[Case, TrimParts, RunOptions]:
    if given := [name for name in _ONLY_FOR_A_RUN if getattr(flags, name)]:
        raise BadInput(f'A trim has no option "{given[0]}". Leave it out.')
    case, options = prepare(path, flags, progress)
    if not isinstance(case, Case):
        raise BadInput(
            f"{case.where('kind')}: HALO cannot trim a closed product, since it sees none of its parts. "
            "To test its controls: halo run"
        )
    if "samples" not in case.settings.model_fields_set:
        case = replace(case, settings=case.settings.changed(samples=_SAMPLES))
    return case, TrimParts(case, from_flags=bool(flags.cut)), options
