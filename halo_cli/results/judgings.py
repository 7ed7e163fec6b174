"""A run's judgings. The first is the run's own, and each later one has a folder, `judgings/N`."""

import shutil
from dataclasses import dataclass
from typing import Any

from halo_cli.base.files import Journal
from halo_cli.case.model import JudgeSettings
from halo_cli.judge.human import HumanJudge
from halo_cli.judge.judged import Pairs
from halo_cli.judge.stage import arms_not_cut, make_pairs
from halo_cli.results.finding import later_judgings
from halo_cli.results.folder import RunFolder
from halo_cli.results.manifest import FORMAT
from halo_cli.results.saved import SavedRun, naming_damage, read_verdicts
from halo_plugin.spans.private import private_folder

PERSON = "a person"


@dataclass(frozen=True)
class Judging:
    number: int
    folder: RunFolder
    # A person is asked what this judge would be asked.
    settings: JudgeSettings
    # Who judges, if no model does.
    person: str | None = None

    @property
    def judge(self) -> str:
        return self.person or self.settings.model

    @property
    def answers(self) -> Journal:
        return Journal(self.folder.path / "answers.jsonl")

    def pairs(self, run: SavedRun) -> Pairs:
        return make_pairs(self.settings, run.items, run.arms, run.outcomes, run.summary["samples"])

    def human(self, run: SavedRun) -> HumanJudge:
        assert self.person
        with naming_damage(self.answers.path):
            answers = {line["question"]: line["winner"] for line in self.answers}
        not_cut = arms_not_cut(run.audit)
        return HumanJudge(self.pairs(run), run.arms, not_cut, person=self.person, answers=answers)

    def summary(self, run: SavedRun) -> dict[str, Any] | None:
        """None until it is finished, and again once a resumed run has replaced some of its trials."""
        summary = self.folder.read("summary.json")
        return summary if summary and (self.number == 1 or summary["outputs"] == run.outputs_digest) else None


def list_judgings(run: SavedRun) -> list[Judging]:
    found = [Judging(1, run.folder, run.judge)]
    for number, folder in later_judgings(run.folder).items():
        with naming_damage(folder.path / "judging.json"):
            stored = folder.read("judging.json") or {}
            found.append(Judging(number, folder, JudgeSettings(**stored["judge"]), stored["person"]))
    return found


def claim_judging(run: SavedRun, settings: JudgeSettings, person: str | None) -> Judging:
    """The later judging with these settings, to be resumed, or a new one."""
    with run.folder.locked():
        judgings = list_judgings(run)
        for judging in judgings[1:]:
            if (judging.settings.model_dump(), judging.person) == (settings.model_dump(), person):
                return judging
        number = judgings[-1].number + 1
        folder = RunFolder(private_folder(run.folder.path / "judgings" / str(number)))
        stored = {"format": FORMAT, "judge": settings.model_dump(mode="json"), "person": person}
        folder.write("judging.json", stored)
    return Judging(number, folder, settings, person)


def discard_if_unused(judging: Judging) -> bool:
    """A judging in which nobody answered, as after a mistyped model, has nothing to keep in view."""
    verdicts = read_verdicts(judging.folder.verdicts).values()
    used = (
        judging.folder.read("summary.json")
        or any(judging.answers)
        or any(line["models"] for line in verdicts)
    )
    if not used:
        shutil.rmtree(judging.folder.path, ignore_errors=True)
    return not used
