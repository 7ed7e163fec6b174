"""`halo judge`."""

from pathlib import Path

import click

from halo_cli.base.errors import BadInput
from halo_cli.commands import options


@click.command("judge")
@click.argument("given", metavar="RUN")
@click.option("--judge", metavar="MODEL", help="Another model to compare the outputs.")
@click.option("--judge-url", metavar="URL", help="Its endpoint. Default: the first judge's.")
@click.option("--rubric", metavar="TEXT", help="Another rubric.")
@click.option("--human", is_flag=True, help="Judge blind in the browser.")
@click.option("--name", help="With --human: who judges, if several people do.")
@click.option("--port", type=options.PORT, default=0, help="With --human. Default: a free one.")
@click.option("--workers", type=options.COUNT, default=1, show_default=True, help="Calls at once.")
@options.max_calls_option
@options.max_cost_option
@options.traces_option
@options.runs_option
def command(
    given: str,
    judge: str | None,
    judge_url: str | None,
    rubric: str | None,
    human: bool,
    name: str | None,
    port: int,
    workers: int,
    traces: Path,
    runs: Path,
    max_calls: int | None,
    max_cost: float | None,
) -> None:
    """Judge a run's outputs again, and show how far its judges agree.

    RUN is a folder, CASE/NAME, or a unique name. The same flags resume a judging. With none, this shows
    the judgings so far.
    """
    if human and (judge, judge_url) != (None, None):
        raise BadInput("--human and --judge name two judges. Run the command once for each.")
    if not human and (name is not None or port):
        raise BadInput("--name and --port are for a person who judges. Add --human, or leave them out.")

    from halo_cli.backbone.cache import ReplyCache
    from halo_cli.backbone.meter import Meter
    from halo_cli.base.progress import say
    from halo_cli.case.model import Overrides
    from halo_cli.report.overview import print_overview, save_overview
    from halo_cli.report.terminal import print_summary
    from halo_cli.results.judgings import PERSON, claim_judging, discard_if_unused
    from halo_cli.results.saved import find_run, open_run
    from halo_cli.run import again

    run = open_run(find_run(given, runs))
    if not human and (judge, judge_url, rubric) == (None, None, None):
        print_overview(run)
        say("To judge again, pass --judge MODEL, --rubric TEXT or --human.")
        return
    settings = again.choose_settings(run, Overrides(judge=judge, judge_url=judge_url), rubric, human=human)
    if not human and again.repeats_the_first(run, settings):
        print_overview(run)
        say("That is the judge and the rubric of judging 1, so there is nothing new to ask.")
        return

    judging = claim_judging(run, settings, ((name or "").strip() or PERSON) if human else None)
    meter = Meter(max_calls=max_calls, max_cost=max_cost)
    with judging.folder.locked():
        try:
            if human:
                judged = again.ask_person(run, judging, port)
            else:
                # A run that was given by its folder uses the cache beside it, if there is one.
                beside = run.folder.path.parent.parent / ".cache"
                cache = ReplyCache(beside if beside.is_dir() else runs / ".cache")
                judged = again.ask_model(run, judging, cache, meter, workers)
            summary = again.conclude(run, judging, judged, meter.usage(), traces)
        finally:
            if not discard_if_unused(judging):
                save_overview(run)
                if judging.summary(run) is None:
                    say("This judging is unfinished and has no verdict. The same command resumes it.")
    print_summary(summary)
    print_overview(run)
    say(f"Saved in {judging.folder.path}")
    if any(arm.verdict == "failed" for arm in summary.arms):
        raise click.exceptions.Exit(1)
