"""Judge a saved run's outputs again. Nothing that an earlier judging wrote is changed."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.meter import Meter, Usage
from halo_cli.backbone.model import missing
from halo_cli.base.errors import BadInput
from halo_cli.base.progress import progress_bar, say
from halo_cli.base.wording import listed
from halo_cli.case.endpoints import resolve_endpoints
from halo_cli.case.model import JudgeSettings, Overrides, Published, Settings
from halo_cli.judge.human import HumanJudge
from halo_cli.judge.judged import Judged, judge_pairs
from halo_cli.judge.stage import arms_not_cut, checks_references, judge_run, with_judge_tested
from halo_cli.report.files import save_reports
from halo_cli.results.expectations import expectation_notes
from halo_cli.results.judgings import Judging, list_judgings
from halo_cli.results.model import Summary
from halo_cli.results.saved import SavedRun
from halo_cli.results.summary import make_summary
from halo_cli.results.warnings import run_warnings

_ON_JUDGINGS = re.compile(r"This is judging \d+ |Judging \d+, by ")


def choose_settings(run: SavedRun, overrides: Overrides, rubric: str | None, *, human: bool) -> JudgeSettings:
    """Return the first judge's settings, changed as the same flags of `halo run` would change them."""
    stored = run.manifest["settings"]["backbone"]
    backbone = Endpoint(**stored) if stored else None
    settings = Settings.model_construct(entry="", inputs="", judge=run.judge, backbone=backbone)
    warnings: list[str] = []
    judge = resolve_endpoints(settings, overrides, lambda *keys: run.title, warnings).judge
    assert judge
    if rubric is not None:
        if not rubric.strip():
            raise BadInput("--rubric is empty. Say which output the judge should prefer.")
        if checks_references(judge) and not human:
            raise BadInput(
                f"--rubric: {judge.model} checks references and reads no rubric. Add --judge MODEL."
            )
        if own := [arm.name for arm in run.evidence.arms if arm.rubric]:
            warnings.append(f"--rubric does not replace the rubric that the case gave to {listed(own)}.")
        judge = judge.model_copy(update={"rubric": rubric.strip()})
    if not human and (problem := missing(judge)):
        raise BadInput(problem)
    for warning in warnings:
        say(f"Warning: {warning}")
    return judge


def repeats_the_first(run: SavedRun, settings: JudgeSettings) -> bool:
    """Whether the cache would only repeat the first judging, and so show a meaningless agreement."""
    arms = run.summary.arms_and_control
    judge_failed = any(why.startswith("judge") for arm in arms for why in arm.failures)
    return settings.model_dump() == run.judge.model_dump() and not judge_failed


def ask_model(
    run: SavedRun, judging: Judging, cache: ReplyCache, meter: Meter, workers: int | None
) -> Judged:
    with progress_bar("Judging") as progress:
        settings, journal = judging.settings, judging.folder.verdicts
        return judge_run(
            settings, run.evidence, journal, cache=cache, meter=meter, workers=workers, progress=progress
        )


def ask_person(run: SavedRun, judging: Judging, port: int, traces: Path) -> Summary:
    """Have a person judge. Only a complete judging counts, or one could stop at a result that one likes."""
    from halo_cli.viewer.human_page import collect_answers

    human = judging.human(run)

    def finish() -> Summary:
        return conclude(run, judging, _judged_by(human, run, judging), {}, traces)

    summary = finish() if judging.summary(run) else collect_answers(human, judging, port, finish)
    if summary is None:
        raise KeyboardInterrupt
    return summary


def _judged_by(human: HumanJudge, run: SavedRun, judging: Judging) -> Judged:
    judged = judge_pairs(
        human,
        judging.pairs(run),
        not_cut=arms_not_cut(run.evidence.audit),
        journal=judging.folder.verdicts,
        progress=lambda done, total: None,
    )
    return with_judge_tested(judged, human, run.evidence, works=human.works())


def conclude(
    run: SavedRun, judging: Judging, judged: Judged, usage: Mapping[str, Usage], traces: Path
) -> Summary:
    first = run.summary
    published = run.manifest["settings"].get("published")
    # These sentences followed from the first judge's verdicts, so they are not carried over.
    outdated = {*run_warnings(first), *expectation_notes(first)}
    notes = [note for note in first.notes if note not in outdated]
    summary = make_summary(
        run.evidence,
        judged,
        case_name=first.case,
        name=first.name,
        band=first.band,
        usage=usage,
        warnings=[warning for warning in first.warnings if warning not in outdated],
        notes=[*_notes_on_other_judgings(run, judging), *notes],
        published=Published(**published) if published else None,
    )
    # These sections do not depend on this judge.
    summary.replay, summary.wiring = first.replay, first.wiring
    summary.stopped_early = first.stopped_early
    summary.judging = judging.number
    summary.outputs = run.outputs_digest
    save_reports(run.folder, summary, traces, judging)
    # The other later judgings tell of this one, as it was when they ended.
    for other in list_judgings(run)[1:]:
        if other.number != judging.number and (earlier := other.summary(run)):
            own_notes = [note for note in earlier.notes if not _ON_JUDGINGS.match(note)]
            earlier.notes = [*_notes_on_other_judgings(run, other), *own_notes]
            save_reports(run.folder, earlier, traces, other)
    return summary


def _notes_on_other_judgings(run: SavedRun, judging: Judging) -> Iterator[str]:
    """Give the other judgings' verdicts, so that a summary that is shared alone cannot hide them."""
    rubric = "" if judging.settings.rubric == run.judge.rubric else ", under another rubric"
    yield f"This is judging {judging.number} of the same outputs{rubric}. Read it beside the others."
    for other in list_judgings(run):
        if other.number != judging.number:
            verdicts = "unfinished"
            if summary := other.summary(run):
                verdicts = "; ".join(f"{arm.arm} {arm.verdict}" for arm in summary.arms)
            yield f"Judging {other.number}, by {other.judge}: {verdicts}."
