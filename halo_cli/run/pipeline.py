"""A run, stage by stage: plan, trials, audit, judge, statistics, summary."""

import contextlib
import shlex
import shutil
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.meter import Meter
from halo_cli.boundary.model import BoundaryCase
from halo_cli.boundary.subject import open_boundary_subject
from halo_cli.case.model import BaseCase, Case
from halo_cli.errors import Stopped
from halo_cli.judge.power import warn_if_too_few
from halo_cli.judge.stage import judge_run
from halo_cli.report import markdown
from halo_cli.report.html.run_page import write_report
from halo_cli.report.progress import progress_bar, say
from halo_cli.run.code_subject import open_code_subject
from halo_cli.run.folder import RunFolder, claim_folder
from halo_cli.run.manifest import make_manifest
from halo_cli.run.needs import check_needs
from halo_cli.run.plan import plan_trials
from halo_cli.run.published import with_published
from halo_cli.run.records import Outcome, Trial
from halo_cli.run.subject import Setup, Subject
from halo_cli.run.summary import summarise
from halo_cli.run.trouble import describe_trouble
from halo_cli.store.layout import check_format
from halo_plugin.segments import SegmentWriter
from halo_plugin.vocabulary import TEST


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    traces: Path
    runs: Path
    name: str | None = None
    workers: int = 1
    max_calls: int | None = None
    max_cost: float | None = None


def run_case(case: Case | BoundaryCase, options: RunOptions) -> tuple[RunFolder, dict[str, Any]]:
    """Run or resume the case. The result is its folder and its summary."""
    check_needs(case)
    check_format(options.traces)
    assert case.settings.judge
    with _run_folder(case, options) as folder:
        setup = make_setup(folder.path.name, options)
        with _open_subject(case, setup) as subject:
            manifest = make_manifest(case, setup.name, subject.files_read())
            stored = folder.begin(manifest, case.items, case.folder)
            for warning in filter(None, [*case.warnings, *subject.warnings(), _too_few(case)]):
                say(f"Warning: {warning}")
            outcomes = _run_trials(case, subject, folder, stored, setup)
            audit = subject.audit(outcomes)
            notes, warnings = subject.notes(), [*subject.warnings(), *_upgrades(stored, manifest)]
        for line in describe_trouble(case, outcomes, audit, folder.outputs.path):
            say(line)
        with progress_bar("Judging") as progress:
            judged = judge_run(
                settings=case.settings.judge,
                items=case.items,
                arms=case.arms,
                outcomes=outcomes,
                samples=case.settings.samples,
                audit=audit,
                journal=folder.verdicts,
                cache=setup.cache,
                meter=setup.meter,
                seed=case.settings.seed,
                workers=setup.workers,
                progress=progress,
            )
        summary = summarise(
            case_name=case.name,
            name=setup.name,
            items=case.items,
            samples=case.settings.samples,
            arms=case.arms,
            band=case.settings.band,
            outcomes=outcomes,
            audit=audit,
            judged=judged,
            usage=setup.meter.usage(),
            warnings=warnings + sorted({text for outcome in outcomes.values() for text in outcome.warnings}),
            notes=notes,
        )
        summary = with_published(summary, case.settings.published)
        folder.write("summary.json", summary)
        folder.write("summary.md", markdown.render(summary))
        write_report(folder, summary, options.traces)
    return folder, summary


def make_setup(name: str, options: RunOptions) -> Setup:
    return Setup(
        name=name,
        traces=options.traces,
        runs=options.runs,
        workers=options.workers,
        cache=ReplyCache(options.runs / ".cache"),
        meter=Meter(max_calls=options.max_calls, max_cost=options.max_cost),
        say=say,
    )


def _open_subject(case: Case | BoundaryCase, setup: Setup) -> contextlib.AbstractContextManager[Subject]:
    if isinstance(case, BoundaryCase):
        return open_boundary_subject(case, setup)
    return open_code_subject(case, setup)


@contextlib.contextmanager
def _run_folder(case: BaseCase, options: RunOptions) -> Iterator[RunFolder]:
    """A run that ends early says how to resume, or leaves no folder if it never began."""
    folder = claim_folder(options.runs, case.name, options.name)
    with folder.locked():
        try:
            yield folder
        except BaseException as error:
            if [file.name for file in folder.path.iterdir()] in ([".lock"], []):
                shutil.rmtree(folder.path, ignore_errors=True)
            elif isinstance(error, Stopped | KeyboardInterrupt | OSError):
                name = shlex.quote(folder.path.name)
                say(f"Finished work is kept. To resume, run this again with --name {name}")
            raise


def _run_trials(
    case: BaseCase, subject: Subject, folder: RunFolder, manifest: dict[str, Any], setup: Setup
) -> dict[Trial, Outcome]:
    outcomes, planned = folder.outcomes(), plan_trials(case)
    # An outage says nothing of the agent, so those trials get another go. A crash is the agent's result.
    pending = [
        trial for trial in planned if trial not in outcomes or outcomes[trial].status == "model_failed"
    ]
    done = len(planned) - len(pending)
    if outcomes:
        say(f"Resuming {setup.name}: {done} of {len(planned)} trials are done.")
    writer, lock = SegmentWriter(setup.traces / TEST), threading.Lock()
    # A live bar would draw over the prompts of a test by hand.
    live = not (isinstance(case, BoundaryCase) and case.settings.by_hand)
    with progress_bar("Trials", live=live) as progress, contextlib.closing(writer):

        def record(outcome: Outcome, spans: list[dict[str, Any]]) -> None:
            nonlocal done
            with lock:
                if not (files := subject.files_read()).keys() <= manifest["code"].keys():
                    manifest["code"] = dict(sorted((files | manifest["code"]).items()))
                    folder.write("manifest.json", manifest)
                # Spans first: a trial that counts as finished can always be audited.
                writer.append(spans)
                folder.outputs.append(asdict(outcome))
                outcomes[outcome.trial] = outcome
                done += 1
                progress(done, len(planned))

        progress(done, len(planned))
        subject.run(pending, record)
    return outcomes


def _too_few(case: BaseCase) -> str | None:
    return warn_if_too_few(len(case.items), len(case.arms))


def _upgrades(stored: dict[str, Any], current: dict[str, Any]) -> list[str]:
    if stored["versions"] == current["versions"]:
        return []
    return ["HALO, Python or the agent's installed packages changed while this run was paused."]
