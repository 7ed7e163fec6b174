"""A run's later judgings, for its page. One that is damaged is named, and hides nothing else."""

from dataclasses import dataclass, field
from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Trial
from halo_cli.judge.pairs import Result
from halo_cli.report import overview
from halo_cli.report.tables import Table
from halo_cli.results.folder import RunFolder
from halo_cli.results.judgings import Judging, own_judging, read_judging
from halo_cli.results.model import Summary
from halo_cli.results.saved import later_judgings, open_run


@dataclass
class Judgings:
    """`shown` is the later judging that the page is about, if it is not about the run's own."""

    finished: list[Judging] = field(default_factory=list)
    shown: Judging | None = None
    summary: Summary | None = None
    tables: list[Table] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # By the name of each judging.
    answers: dict[str, dict[Trial, Result]] = field(default_factory=dict)

    def add_answers(self, pairs: list[dict[str, Any]]) -> None:
        """Give each pair of the page's data the answer of every judging that decided it."""
        for pair in pairs:
            trial = Trial(pair["arm"], pair["item"], pair["sample"])
            pair["judgings"] = [(name, each[trial]) for name, each in self.answers.items() if trial in each]


def judgings_values(folder: RunFolder, wanted: str | None) -> Judgings:
    """`wanted` is the number of the judging to show. Raises BadInput if it has no result."""
    found = Judgings()
    if later := later_judgings(folder):
        try:
            _read(folder, later, wanted, found)
        except (BadInput, OSError) as error:
            found.problems.append(str(error))
    if wanted not in (None, "1") and found.shown is None:
        raise BadInput(" ".join([f'This run has no finished judging "{wanted}".', *found.problems]))
    return found


def _read(folder: RunFolder, later: dict[int, RunFolder], wanted: str | None, found: Judgings) -> None:
    run = open_run(folder)
    readable = []
    for number in (1, *later):
        try:
            judging = own_judging(run) if number == 1 else read_judging(number, later[number])
            summary, answers = judging.summary(run), overview.decided(run, judging)
        except (BadInput, OSError) as error:
            found.problems.append(f"Judging {number} is left out. {error}")
            continue
        readable.append(judging)
        found.answers[f"Judging {number} ({judging.judge})"] = answers
        if summary:
            found.finished.append(judging)
        if summary and number > 1 and str(number) == wanted:
            found.shown, found.summary = judging, summary
    if len(readable) > 1:
        found.tables = overview.tables(run, readable)
