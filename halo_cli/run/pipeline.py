"""A run, stage by stage: plan, trials, audit, judge, statistics, summary."""

import contextlib
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.meter import Meter
from halo_cli.base.errors import Stopped
from halo_cli.base.progress import progress_bar, say
from halo_cli.case.model import BaseCase, Case
from halo_cli.judge.stage import judge_run
from halo_cli.report import markdown
from halo_cli.report.html.run_page import write_report
from halo_cli.results.expectations import Expected, with_expectations
from halo_cli.results.folder import RunFolder, claim_folder
from halo_cli.results.published import with_published
from halo_cli.results.replay_summary import with_replay
from halo_cli.results.summary import summarise
from halo_cli.run.evidence import gather_evidence
from halo_cli.run.joint_cuts import with_joint_arms
from halo_cli.run.trouble import describe_trouble
from halo_cli.store.layout import check_format
from halo_cli.subjects.base.subject import RunContext
from halo_cli.subjects.boundary.model import BoundaryCase
from halo_cli.subjects.code.needs import check_needs


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    traces: Path
    runs: Path
    name: str | None = None
    workers: int = 1
    pairs: bool = False
    max_calls: int | None = None
    max_cost: float | None = None
    expected: Expected = field(default_factory=dict)


def run_case(case: Case | BoundaryCase, options: RunOptions) -> tuple[RunFolder, dict[str, Any]]:
    """Run or resume the case. The result is its folder and its summary."""
    check_needs(case)
    check_format(options.traces)
    with _run_folder(case, options) as folder:
        setup = make_setup(folder.path.name, options)
        evidence = gather_evidence(case, folder, setup)
        if options.pairs or folder.has_added_arms():
            case = with_joint_arms(case, evidence.audit, say)
            evidence = gather_evidence(case, folder, setup) if case.arms[-1].added else evidence
        for line in describe_trouble(case, evidence.outcomes, evidence.audit, folder.outputs.path):
            say(line)
        assert case.settings.judge
        with progress_bar("Judging") as progress:
            judged = judge_run(
                settings=case.settings.judge,
                items=case.items,
                arms=case.arms,
                outcomes=evidence.outcomes,
                samples=case.settings.samples,
                audit=evidence.audit,
                journal=folder.verdicts,
                cache=setup.cache,
                meter=setup.meter,
                seed=case.settings.seed,
                workers=setup.workers,
                origins=case.origins,
                progress=progress,
            )
        summary = summarise(
            case_name=case.name,
            name=setup.name,
            items=case.items,
            samples=case.settings.samples,
            arms=case.arms,
            band=case.settings.band,
            outcomes=evidence.outcomes,
            audit=evidence.audit,
            judged=judged,
            usage=setup.meter.usage(),
            warnings=evidence.warnings,
            notes=evidence.notes,
        )
        summary = with_replay(summary, case, evidence.outcomes)
        summary = with_expectations(with_published(summary, case.settings.published), options.expected)
        folder.write("summary.json", summary)
        folder.write("summary.md", markdown.render(summary))
        write_report(folder, summary, options.traces)
    return folder, summary


def make_setup(name: str, options: RunOptions) -> RunContext:
    return RunContext(
        name=name,
        traces=options.traces,
        runs=options.runs,
        workers=options.workers,
        cache=ReplyCache(options.runs / ".cache"),
        meter=Meter(max_calls=options.max_calls, max_cost=options.max_cost),
        say=say,
    )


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
