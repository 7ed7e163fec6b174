"""A trim, stage by stage: survey the originals, search, compare, search on if that lost, write the patch.

A resumed trim takes the same steps again, on the trials that it has saved.
"""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import replace

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.base.files import digest, replace_file
from halo_cli.base.progress import Progress
from halo_cli.base.wording import count
from halo_cli.case.model import Case
from halo_cli.case.units import units_of
from halo_cli.report.files import save_reports
from halo_cli.results.model import Summary
from halo_cli.results.trim import TRIMMED, Ending, Reason, Replacement, Trim, TrimPart
from halo_cli.run.stages import Run, RunOptions, open_run
from halo_cli.run.trim.bisection import OF_A_JUDGE, OF_CHECKS
from halo_cli.run.trim.budget import MOST_COMPARISONS, Budget, Exhausted
from halo_cli.run.trim.closing import ClosingComparison, compare, summary_without_comparison
from halo_cli.run.trim.parts import Survey, TrimParts
from halo_cli.run.trim.patch import PATCH, workdir_of, write_patch
from halo_cli.run.trim.search import Search, SubsetTrial
from halo_cli.run.trim.trials import NOTHING_PASSES, SearchTrials, Stage, originals_an_item
from halo_plugin.language.vocabulary import CONTROL

# What a trim writes last. They are removed when it goes on, so that none outlives the result that it shows.
_RESULTS = (PATCH, "summary.json", "summary.md", "report.html", "outputs.jsonl", "verdicts.jsonl")


class _Unfinished(Stopped):
    """It leaves the run as any stop does, so that all is kept that a resumed run needs."""


def trim_case(case: Case, parts: TrimParts, options: RunOptions, progress: Progress) -> Summary:
    """Run or resume the trim, and save its results in `runs/<case>/<name>`."""
    with contextlib.suppress(_Unfinished), open_run(case, options, progress) as run:
        summary = _Trim(run, case, parts, options.dask).run()
        if summary.trim and summary.trim.stopped_by == "budget":
            raise _Unfinished
    return summary


class _Trim:
    def __init__(self, run: Run, case: Case, parts: TrimParts, dask: str | None) -> None:
        self._run, self._case, self._parts, self._dask = run, case, parts, dask
        self._budget = Budget(case, len(parts.searched), run.context.meter)
        self._units = units_of(case.items, case.settings.group).of_item
        self._said: set[str] = set()
        self._is_marked_unfinished = False
        self._survey = Survey()
        self._search = Search([], {}, self._try_all, seed=0)
        # The searched parts that stay for another reason than that an item needs them.
        self._staying: dict[str, Reason] = dict.fromkeys(parts.searched, "undecided")
        self._comparisons: list[ClosingComparison] = []
        everything = replace(case, arms=(parts.arm_without(parts.searched),))
        self._search_stage = self._new_stage("search", everything, samples=originals_an_item(case))
        self._trials = SearchTrials(self._search_stage, case, parts, dask)

    def run(self) -> Summary:
        with contextlib.closing(self._trials):
            self._begin()
            try:
                ending = self._search_and_compare()
            except Stopped as stop:
                if not (isinstance(stop, Exhausted) or self._run.context.meter.is_spent):
                    raise
                self._budget.stopped_by = self._budget.stopped_by or "budget"
                ending = "stopped"
        return self._save(ending)

    def _begin(self) -> None:
        folder = self._run.folder
        earlier = folder.manifest()
        if earlier and "trim" not in earlier:
            raise BadInput(f"{folder.path} holds a run that is no trim. Choose another --name.")
        if earlier and earlier["arms"] and earlier["settings"]["samples"] != self._case.settings.samples:
            raise BadInput(
                f"{folder.path} cannot resume. Changed since it began: the setting samples. "
                "Choose another --name: replies that still apply come from the cache."
            )
        self._trials.start()
        if earlier:
            saved = len(folder.all_outcomes())
            self._say(f"{self._run.context.name}: {count(saved, 'trial')} are done already.")

    def _mark_unfinished(self) -> None:
        """Remove any earlier result. This waits for something new, so that a refusal loses nothing."""
        if not self._is_marked_unfinished:
            self._is_marked_unfinished = True
            for name in _RESULTS:
                (self._run.folder.path / name).unlink(missing_ok=True)
            self._copy_to_run_folder(self._search_stage, "inputs.jsonl")

    def _search_and_compare(self) -> Ending:
        with self._searching():
            self._start_search()
            self._search.run()
        if len(self._search.hopeless) == len(self._case.items):
            raise Stopped(NOTHING_PASSES)
        while dropped := self._droppable():
            if self._comparisons and self._comparisons[-1].dropped == dropped:
                break
            if len(self._comparisons) == MOST_COMPARISONS:
                return "lost" if self._comparisons[-1].has_lost else "unproved"
            comparison = self._compare(dropped)
            if self._budget.stopped_by and comparison.doubtful_items:
                return "stopped"
            self._staying |= dict.fromkeys(comparison.doubtful_parts - self._search.kept, "not_cut")
            if comparison.has_lost or comparison.doubtful_items:
                self._search_on(comparison)
        if not dropped:
            return "stopped" if self._budget.stopped_by else "nothing_to_drop"
        if self._comparisons[-1].has_lost:
            return "lost"
        return "trimmed" if self._comparisons[-1].is_proved else "unproved"

    def _start_search(self) -> None:
        uncut = self._trials.run_originals()
        self._survey = survey = self._trials.survey()
        self._staying = dict.fromkeys(set(self._parts.searched) - survey.reached, "not_reached")
        self._staying |= dict.fromkeys(survey.overlapping - self._parts.set_aside.keys(), "protected")
        searched = [part for part in self._parts.searched if part not in self._staying]
        self._search = Search(
            sorted(searched, key=survey.characters.__getitem__),
            {item: self._units[item] for item in uncut if searched},
            self._try_all,
            seed=self._case.settings.seed,
            noise=OF_A_JUDGE if self._case.has_judge else OF_CHECKS,
            used=survey.used,
            uncut=uncut,
        )
        self._search.hopeless.update(self._units.keys() - uncut.keys())

    def _search_on(self, comparison: ClosingComparison) -> None:
        if self._budget.stopped_by:
            return
        if comparison.has_lost:
            self._say("The trimmed agent did worse than the original, so the search goes on.")
        search, kept = self._search, self._search.kept
        with self._searching():
            search.reconsider([item for item in comparison.doubtful_items if self._trials.can_try(item)])
            if comparison.has_lost and search.kept == kept:
                served, lacking = (comparison.pass_rate(arm, search.hopeless) for arm in (CONTROL, TRIMMED))
                search.reconsider_together(served, lacking)

    def _droppable(self) -> frozenset[str]:
        staying = self._search.kept | self._search.undecided() | self._staying.keys()
        return frozenset(self._search.parts) - staying

    def _try_all(self, probes: list[SubsetTrial]) -> list[bool]:
        self._budget.check_search(len(probes), could_close=bool(self._droppable()))
        # A part that was put back is in every further trial, as it is in the trimmed agent.
        searched = [part for part in self._search.parts if part not in self._staying]
        return self._trials.try_all(probes, searched)

    def _compare(self, dropped: frozenset[str]) -> ClosingComparison:
        self._budget.check_limit(self._budget.in_comparison)
        self._say(f"Comparing the original with the agent that lacks {count(len(dropped), 'part')}.")
        case = replace(self._case, arms=(self._parts.arm_without(dropped),))
        stage = self._new_stage(f"comparison-{len(self._comparisons) + 1}", case, key=sorted(dropped))
        used = {part for parts in self._survey.used.values() for part in parts}
        self._comparisons.append(compare(stage, self._parts, dropped, used, self._dask))
        return self._comparisons[-1]

    def _new_stage(self, name: str, case: Case, *, samples: int | None = None, key: object = None) -> Stage:
        """Each stage has a seed of its own, and so fresh replies. The first comparison has the case's."""
        seed = None if name == "comparison-1" else int(digest([case.settings.seed, name])[:8], 16)
        case = replace(case, settings=case.settings.changed(seed=seed, samples=samples))
        # With a larger budget, a resumed trim may come to compare other parts.
        folder = self._run.folder.stage(f"{name}-{digest(key)[:8]}" if key else name)
        context = replace(self._run.context, say=self._say)
        progress = replace(self._run.progress, say=self._say)
        stage = Stage(
            case,
            folder,
            context,
            progress,
            budget=self._budget,
            whole=self._run,
            before_new_trials=self._mark_unfinished,
        )
        self._budget.stages.append(stage)
        return stage

    @contextlib.contextmanager
    def _searching(self) -> Iterator[None]:
        """Show one bar for all rounds. If the search has to end early, its undecided parts stay."""
        stage = self._search_stage
        with self._run.progress.bar("Search", True) as show:

            def show_trials(done: int, total: int) -> None:
                show(done, max(self._budget.likely_in_search, done + 1))

            shared_bar = contextlib.nullcontext(show_trials)
            stage.progress = replace(stage.progress, bar=lambda title, live: shared_bar)
            with contextlib.suppress(Exhausted):
                yield
            show(len(stage.outcomes), len(stage.outcomes))
        self._trials.close()

    def _say(self, text: str) -> None:
        """Each stage has the same warnings."""
        if text not in self._said:
            self._said.add(text)
            self._run.progress.say(text)

    def _save(self, ending: Ending) -> Summary:
        folder, context = self._run.folder, self._run.context
        self._mark_unfinished()
        last = self._comparisons[-1] if self._comparisons and ending != "nothing_to_drop" else None
        if last:
            self._copy_to_run_folder(last.stage, "outputs.jsonl", "verdicts.jsonl")
        summary = last.summary if last else summary_without_comparison(self._case, self._search_stage)
        summary.usage = dict(sorted(context.meter.usage().items()))
        dropped = self._parts.with_those_inside(last.dropped) if last and ending == "trimmed" else set()
        summary.trim = self._describe(ending, dropped)
        if dropped:
            files = self._search_stage.folder.manifest()["code"]
            summary.warnings += write_patch(folder.path, self._case, self._parts, summary.trim, files)
        if summary.trim.has_patch:
            words = ["git", "-C", str(workdir_of(self._case)), "apply", str(folder.path / PATCH)]
            self._say(f"To apply the patch: {shlex.join(words)}")
        summary = summary.with_item_ids([item.id for item in self._case.items])
        save_reports(folder, summary, context.traces)
        return summary

    def _describe(self, ending: Ending, dropped: set[str]) -> Trim:
        search, names, units = self._search, self._parts.cuts, self._units
        reasons, characters = self._parts.set_aside | self._staying, self._survey.characters
        places = {item.id: place for place, item in enumerate(self._case.items, 1)}
        common, parts, sole_units = search.common(), [], set()
        for name in names:
            part = TrimPart(name=name, reason=reasons.get(name, "undecided"), characters=characters[name])
            if name in dropped:
                part.reason = "dropped"
            elif name in search.kept:
                items = search.needed_by[name]
                part.reason, part.is_common = "needed", name in common
                part.needed_by = sorted(places[item] for item in items)
                for item, others in search.stand_ins[name]:
                    if search.kept.isdisjoint(others):
                        part.stand_ins.append(Replacement(item=places[item], parts=list(others)))
                if len(needing := {units[item] for item in items}) == 1:
                    sole_units |= needing
            parts.append(part)
        return Trim(
            kept=[name for name in names if name not in dropped],
            dropped=[name for name in names if name in dropped],
            parts=parts,
            ending=ending,
            stopped_by=self._budget.stopped_by,
            trials=self._budget.trials,
            comparisons=len(self._comparisons),
            never_passed=sorted(places[item] for item in search.hopeless),
            units=len({unit for item, unit in units.items() if item not in search.hopeless}),
            sole_units=len(sole_units),
        )

    def _copy_to_run_folder(self, stage: Stage, *names: str) -> None:
        """Make the trim's own folder that of an ordinary run, with the arm of a stage that compared."""
        manifest = self._search_stage.folder.manifest()
        manifest["settings"] |= {"seed": self._case.settings.seed, "samples": self._case.settings.samples}
        manifest["arms"] = []
        if stage is not self._search_stage:
            manifest = stage.folder.manifest() | {"created": manifest["created"]}
        self._run.folder.write("manifest.json", manifest | {"trim": {"most_trials": self._budget.most}})
        for name in names:
            with (stage.folder.path / name).open(encoding="utf-8") as lines:
                replace_file(self._run.folder.path / name, lines)
