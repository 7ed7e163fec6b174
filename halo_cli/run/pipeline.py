"""A run, stage by stage: plan, run the trials, audit, repeat losses, prove, judge, summarise."""

from dataclasses import replace

from halo_cli.base.errors import BadInput
from halo_cli.base.progress import Progress
from halo_cli.case.model import BaseCase
from halo_cli.report.files import save_reports
from halo_cli.report.html.pages import load_run_page
from halo_cli.results.model import Summary
from halo_cli.results.summary import assess_run
from halo_cli.run.cuts import choose_joint_arms, has_room_for, with_rehearsed_joint_arms
from halo_cli.run.judging_early import judging_early
from halo_cli.run.stages import Run, RunOptions, executor_for, open_run
from halo_cli.run.stopping import Stopping
from halo_cli.run.subjects import make_subject
from halo_cli.subjects.base.plan import plan_requests

__all__ = ["RunOptions", "run_case"]


def run_case(case: BaseCase, options: RunOptions, progress: Progress) -> Summary:
    """Run or resume the case, and save its results in `runs/<case>/<name>`. It prints nothing itself."""
    if options.stop_early and options.pairs:
        raise BadInput(
            "--pairs adds arms afterwards, which --stop-early cannot allow for. List the joint arms instead."
        )
    with open_run(case, options, progress) as run:
        if options.stop_early:
            run.add_arms(with_rehearsed_joint_arms(case, run.context).arms[len(case.arms) :])
            summary = _run_until_settled(run, options)
        else:
            # Arms that were added before must stay, or Holm's correction could be weakened afterwards.
            run.case = replace(case, arms=(*case.arms, *run.folder.added_arms()))
            with judging_early(run.case, run.context) as run.early_pairs:
                summary = _run_stages(run, options)
        save_reports(run.folder, summary, options.traces)
        return summary


def _run_stages(run: Run, options: RunOptions) -> Summary:
    with make_subject(run.case, run.context) as subject:
        run.plan(subject, stop_early=False)
        with executor_for(run, subject, options.dask) as executor:
            run.run_trials(executor, plan_requests(run.case))
            if run.early_pairs:
                run.early_pairs.offer_tests()
            evidence = run.audit(subject)
            joint = choose_joint_arms(run.case.arms, evidence.audit, every_leak=options.pairs)
            adds_arms = bool(joint) and (options.pairs or has_room_for(joint, run.case))
            if not adds_arms and run.repeat_losses(executor, evidence):
                evidence = run.audit(subject)
    if adds_arms:
        run.add_arms(joint)
        return _run_stages(run, options)
    if options.pairs and not any(arm.added for arm in run.case.arms):
        run.progress.say("--pairs finds no joint cut to add: no leak calls for one.")
    evidence = run.prove(evidence)
    load_run_page()  # The judge may still be answering its last early pairs.
    judged = run.judge(evidence)
    return run.summarise(evidence, judged, options.expected)


def _run_until_settled(run: Run, options: RunOptions) -> Summary:
    """Alternate trials and judging. A resumed run takes the same looks again, at what it has saved."""
    stopping = Stopping(run.case)
    with make_subject(run.case, run.context) as subject:
        run.plan(subject, stop_early=True)
        with executor_for(run, subject, options.dask) as executor:
            while not stopping.is_over:
                run.run_trials(executor, stopping.requests(run.outcomes, executor.workers))
                evidence = run.prove(run.audit(subject, stopping.units_used))
                assessed, _ = assess_run(
                    evidence, run.judge(evidence, is_final=False), run.case.settings.band
                )
                stopping.look(assessed)
            if run.repeat_losses(executor, evidence):
                evidence = run.prove(run.audit(subject, stopping.units_used))
    judged = run.judge(evidence)
    return run.summarise(evidence, judged, options.expected, stopping.saving(evidence, judged))
