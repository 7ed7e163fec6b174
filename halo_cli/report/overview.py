"""All judgings of a run side by side, and how far they agree."""

from itertools import combinations

from halo_cli.base.records import Trial
from halo_cli.judge.difference import agreement
from halo_cli.judge.pairs import Pair, Result
from halo_cli.judge.stage import checks_references
from halo_cli.report.markdown import escape, table_blocks
from halo_cli.report.tables import Table, with_effect
from halo_cli.report.terminal import Line, print_blocks
from halo_cli.results.judgings import Judging, list_judgings
from halo_cli.results.model import Summary
from halo_cli.results.saved import SavedRun, read_verdicts


def print_overview(run: SavedRun) -> None:
    print_blocks([Line(f"Judgings of {run.title}", "bold")], *tables(run, list_judgings(run)))


def save_overview(run: SavedRun) -> None:
    """Write judgings.md beside the run's own summary, which later judgings never change."""
    blocks = [block for table in tables(run, list_judgings(run)) for block in table_blocks(table)]
    heading = f"## HALO: judgings of {escape(run.title)}"
    run.folder.write("judgings.md", "\n\n".join([heading, *blocks]) + "\n")


def tables(run: SavedRun, judgings: list[Judging]) -> list[Table]:
    summaries = [judging.summary(run) for judging in judgings]
    own = [_judges(run, judgings, summaries), _verdicts(run, judgings, summaries)]
    return [*own, _agreements(run, judgings)] if len(judgings) > 1 else own


def _judges(run: SavedRun, judgings: list[Judging], summaries: list[Summary | None]) -> Table:
    """List the judges. A rubric is the user's text and these tables get shared, so it goes by a number."""
    rubrics = list(dict.fromkeys(judging.settings.rubric for judging in judgings))
    rows = []
    for judging, summary in zip(judgings, summaries, strict=True):
        number = rubrics.index(judging.settings.rubric) + 1
        rubric = "the run's" if number == 1 else f"no. {number}"
        if checks_references(judging.settings) and not judging.person:
            rubric = "the references"
        if not (judging.settings.model or judging.person):
            rubric = "none"
        rows.append([str(judging.number), judging.judge, rubric, _state(run, judging, summary)])
    legend = "Judging 1 is the run's own. Each later one has its settings and reports in judgings/N."
    return Table(["Judging", "Judge", "Rubric", "State"], rows, 4, legend)


def _state(run: SavedRun, judging: Judging, summary: Summary | None) -> str:
    if summary:
        return "finished"
    if judging.folder.read("summary.json"):
        return "out of date: trials were run again"
    if judging.person:
        human = judging.human(run)
        return f"unfinished: {human.answered:,} of {len(human.questions):,} answers"
    return "unfinished"


def _verdicts(run: SavedRun, judgings: list[Judging], summaries: list[Summary | None]) -> Table:
    def cell(summary: Summary | None, name: str) -> str:
        if summary is None:
            return "-"
        arm = next(arm for arm in summary.arms if arm.arm == name)
        return with_effect(arm)

    header = ["Arm", *(f"Judging {judging.number}" for judging in judgings)]
    rows = [[arm.name, *(cell(each, arm.name) for each in summaries)] for arm in run.evidence.arms]
    legend = (
        "Verdict (effect). Each judging is one more chance of a false finding, "
        "so report all of them or the first, not the one that suits."
    )
    return Table(header, rows, len(header), legend)


def _agreements(run: SavedRun, judgings: list[Judging]) -> Table:
    answers = {judging.number: decided(run, judging) for judging in judgings}
    rows = []
    for one, other in combinations(answers, 2):
        found = agreement(answers[one], answers[other])
        same = f"{found.same:,} ({found.same * 100 // found.pairs}%)" if found.pairs else "-"
        kappa = "-" if found.kappa is None else f"{found.kappa:.2f}"
        rows.append([f"{one} and {other}", f"{found.pairs:,}", same, f"{found.opposite:,}", kappa])
    legend = (
        "Agreement over the pairs that both decided, without identical outputs and failed pairs. "
        "Cohen's kappa is 1 for full agreement and 0 for chance; it has no value if all answers are alike."
    )
    return Table(["Judgings", "Pairs", "Same", "Opposite", "Kappa"], rows, 1, legend)


def decided(run: SavedRun, judging: Judging) -> dict[Trial, Result]:
    """The judging's answer on each pair whose outputs differ."""
    every = judging.pairs(run).items()
    pairs = {trial: pair for trial, pair in every if isinstance(pair, Pair) and pair.original != pair.cut}
    pairs = {trial: pair for trial, pair in pairs.items() if not pair.by_checks}
    if judging.person:
        human = judging.human(run)
        return {trial: order.result for trial, pair in pairs.items() if (order := human.order(pair))}
    return {
        trial: line["result"]
        for trial, line in read_verdicts(judging.folder.verdicts).items()
        if trial in pairs and line["pair"] == pairs[trial].digest and line["result"] != "failed"
    }
