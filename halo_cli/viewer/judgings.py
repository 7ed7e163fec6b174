"""A run's later judgings, for its page. One that is damaged is named, and hides nothing else."""

from typing import Any

from halo_cli.base.errors import BadInput
from halo_cli.base.records import Trial
from halo_cli.judge.pairs import Result
from halo_cli.report import overview
from halo_cli.report.tables import Table
from halo_cli.results.folder import RunFolder
from halo_cli.results.judgings import Judging, own_judging, read_judging
from halo_cli.results.model import Summary
from halo_cli.results.saved import SavedRun, later_judgings, open_run


class Judgings:
    """`wanted` is the number of the judging to show. Raises BadInput if it has no result."""

    def __init__(self, folder: RunFolder, wanted: str | None) -> None:
        self.finished: list[Judging] = []
        # The later judging that the page is about, if it is not about the run's own, and its summary.
        self.shown: Judging | None = None
        self.summary: Summary | None = None
        self.tables: list[Table] = []
        self.problems: list[str] = []
        # By the name of each judging.
        self.answers: dict[str, dict[Trial, Result]] = {}
        if later := later_judgings(folder):
            try:
                self._read(open_run(folder), later, wanted)
            except (BadInput, OSError) as error:
                self.problems.append(str(error))
        if wanted not in (None, "1") and self.shown is None:
            raise BadInput(" ".join([f'This run has no finished judging "{wanted}".', *self.problems]))

    def add_answers(self, pairs: list[dict[str, Any]]) -> None:
        """Give each pair of the page's data the answer of every judging that decided it."""
        for pair in pairs:
            trial = Trial(pair["arm"], pair["item"], pair["sample"])
            pair["judgings"] = [(name, each[trial]) for name, each in self.answers.items() if trial in each]

    def _read(self, run: SavedRun, later: dict[int, RunFolder], wanted: str | None) -> None:
        readable = []
        for number in (1, *later):
            try:
                judging = own_judging(run) if number == 1 else read_judging(number, later[number])
                summary, answers = judging.summary(run), overview.decided(run, judging)
            except (BadInput, OSError) as error:
                self.problems.append(f"Judging {number} is left out. {error}")
                continue
            readable.append(judging)
            self.answers[f"Judging {number} ({judging.judge})"] = answers
            if summary:
                self.finished.append(judging)
            if summary and number > 1 and str(number) == wanted:
                self.shown, self.summary = judging, summary
        if len(readable) > 1:
            self.tables = overview.tables(run, readable)
