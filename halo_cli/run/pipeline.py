"""A run, stage by stage: plan, run the trials, audit, judge, summarise."""

import contextlib
import shlex
import shutil
from collections.abc import Iterator

from halo_cli.base.errors import Stopped
from halo_cli.base.progress import Progress
from halo_cli.case.model import BaseCase
from halo_cli.report.files import save_reports
from halo_cli.results.folder import claim_folder
from halo_cli.results.model import Summary
from halo_cli.run import stages
from halo_cli.run.execution import ThreadExecutor
from halo_cli.run.joint_cuts import with_joint_arms
from halo_cli.run.options import RunOptions
from halo_cli.run.subjects import check_needs, make_subject
from halo_cli.store.layout import check_format


def run_case(case: BaseCase, options: RunOptions, progress: Progress) -> Summary:
    """Run or resume the case, and save its results in `runs/<case>/<name>`. It prints nothing itself."""
    with _open_run(case, options, progress) as run:
        may_add_arms = options.pairs or run.folder.has_added_arms()
        while True:
            subject = make_subject(case, run.context)
            with subject:
                plan = stages.plan(run, case, subject)
                outcomes = stages.run_trials(
                    run, plan, subject, subject if hasattr(subject, "_old") else ThreadExecutor(subject)
                )
                evidence = stages.audit(plan, subject, outcomes)
            # With --pairs, the first audit may call for joint cuts, whose trials take one more round.
            widened = with_joint_arms(case, evidence.audit, progress.say) if may_add_arms else case
            if widened.arms == case.arms:
                break
            case, may_add_arms = widened, False
        judged = stages.judge(run, case, evidence)
        summary = stages.summarise(run, plan, evidence, judged, options.expected)
        save_reports(run.folder, summary, options.traces)
    return summary


@contextlib.contextmanager
def _open_run(case: BaseCase, options: RunOptions, progress: Progress) -> Iterator[stages.Run]:
    """Check that the run can start, and lock its folder. If it ends early, say how to resume it."""
    check_needs(case, make_subject(case, options.context("check", progress.say)))
    check_format(options.traces)
    folder = claim_folder(options.runs, case.name, options.name)
    with folder.locked():
        try:
            yield stages.Run(folder, options.context(folder.path.name, progress.say), progress)
        except BaseException as error:
            never_began = all(file.name == ".lock" for file in folder.path.iterdir())
            if never_began:
                shutil.rmtree(folder.path, ignore_errors=True)
            elif isinstance(error, Stopped | KeyboardInterrupt | OSError):
                name = shlex.quote(folder.path.name)
                progress.say(f"Finished work is kept. To resume, run this again with --name {name}")
            raise
