"""The stage of a run that gives each arm its proofs, or says which of them has a gap."""

import functools
import itertools
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from halo_cli.audit.records import RunSpans, TrialRecord, open_run
from halo_cli.audit.sources import Sources
from halo_cli.base.records import Arm, ArmAudit, Evidence, Gap, Outcome, Trial
from halo_cli.base.wording import listed, share
from halo_cli.case.model import BaseCase, Case
from halo_cli.case.needs import words_of
from halo_cli.case.scripts import ends_in_job
from halo_cli.proofs.histories import sites_of_histories
from halo_cli.proofs.no_memory import may_have_a_memory
from halo_cli.proofs.nothing_else import Losses, MemoryInHistory
from halo_cli.proofs.original import gaps_in, gaps_in_state
from halo_cli.proofs.pairing import Side
from halo_cli.proofs.reply import SEVERAL_REPLIES, is_from
from halo_cli.proofs.terms import shared_by_most, terms_of
from halo_cli.proofs.whole_part import EarlyEnds, Survivors, gap_from_no_past, gaps_from_leaks
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.sites import BUILT_IN_PREFIXES
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL
from halo_plugin.text import Text
from halo_plugin.volatile import without_readings

_MEMORY_IN_THE_OUTPUT = (
    "Beside the model's reply, the original's output had the withheld text itself, so the judge may have "
    "compared a log. Return the reply alone. If the user does get that text, give the arm "
    "`fallback: intended`."
)
_SEVERAL_FIELDS = (
    "The graph's state has several texts that could be the reply: {}. Name the one that the user gets, "
    'under `arms:`, as in `{{cut: "{}", field: NAME}}`.'
)
_ONE_TEXT = (
    "The original gave one text for every item, apart from ids and times, and no model wrote it. It may be "
    "an error message: read it on the run's page, and have the entry return the reply."
)
_PRINTED_ITS_PAST = (
    "But the program printed words of an earlier conversation, so it has a memory that goes around the "
    'model. To test that, add `reply: {matches: "(.*)"}` and a site such as '
    "`saved: {channel: S->M, writes: FILE}`."
)
_PLACEHOLDER = (
    "In {}, the cut left a template's placeholder in a prompt, so the result may measure a broken prompt. "
    "Give the site `withhold: other`."
)
_ADDED_LATE = (
    "HALO added this arm after the others had run, and trials share what is under `allow:`, which may have "
    'changed in between. List "{}" under `arms:`, and run under a new --name.'
)
_ITEMS_OF_ANOTHER_ARM = (
    "HALO added this arm on another arm's items, which were written to need {}. To test its own part, run "
    "again with --cut {}"
)
_OTHER_MODEL = (
    "This arm was mostly answered by {}, and the original by another version. Pin one version under "
    "`backbone:`, and run with a new --seed."
)
# Other cuts hand on something in place of the value, which is then particular to the item as well.
_TAKING_AWAY = ("empty", "remove", "skip")


def prove(case: BaseCase, evidence: Evidence, traces: Path, run: str, files: Iterable[str]) -> Evidence:
    """Add to the audit of each arm the gaps in its proofs. `files` are those that the agent has read."""
    if not isinstance(case, Case):
        # HALO sees no prompt of a closed product. Its subject has probed it.
        return evidence
    with open_run(traces, case.name, run, evidence.outcomes) as spans:
        prover = _Prover(case, evidence, spans, Sources(case, files))
        arms = {arm.name: prover.prove(arm) for arm in evidence.arms}
        # In a command case, the agent with no past tells one conversation from another.
        histories = () if case.kind == "command" else sites_of_histories(prover.some_originals())
    return replace(evidence, audit=replace(evidence.audit, arms=arms, histories=histories))


class _Prover:
    def __init__(self, case: Case, evidence: Evidence, spans: RunSpans, sources: Sources) -> None:
        self._case, self._evidence, self._spans, self._sources = case, evidence, spans, sources
        self._originals = self._outcomes(ORIGINAL)
        self._gaps_in_state = functools.cache(lambda: list(gaps_in_state(case)))
        self._job_items = {item.id for item in evidence.items if ends_in_job(item)}
        self._fixed_lines = functools.cache(self._lines_of_most_items)

    def some_originals(self) -> Iterator[TrialRecord]:
        """A sample of the items shows what is usual, and reading all prompts is slow."""
        first = sorted(outcome.trial for outcome in self._originals if outcome.sample == 1)[:20]
        return map(self._spans.record, first)

    def prove(self, arm: Arm) -> ArmAudit:
        audit = self._evidence.audit.arms[arm.name]
        comparison = self._compare(arm, audit)
        gaps = [
            *audit.gaps,
            *self._about_the_original(arm),
            *self._about_the_items(arm),
            *itertools.islice(self._about_other_paths(arm, audit, comparison), 1),
            *comparison.losses.gaps(),
            *comparison.memory_in_history.gaps(),
            *self._about_the_reply(arm, audit, comparison),
        ]
        no_past = audit.no_past or self._has_no_past(arm)
        printed_their_past = sum(outcome.printed_its_past for outcome in self._originals)
        if no_past and printed_their_past * 5 > len(self._originals):
            gaps.append(Gap(doubt="path", text=_PRINTED_ITS_PAST))
        fell_back = {trial.item for trial in comparison.fallbacks}
        places = [place for place, item in enumerate(self._evidence.items, 1) if item.id in fell_back]
        return replace(
            audit,
            gaps=tuple(gaps),
            fallback_trials=len(comparison.fallbacks),
            fallback_items=tuple(places),
            no_past=no_past,
        )

    def _compare(self, arm: Arm, audit: ArmAudit) -> "_Comparison":
        """Read each of the arm's trials beside its original. The prompts of one sample are enough."""
        comparison = _Comparison(self._sources, self._fixed_lines(arm.field))
        cuts_memory = any("M" in label for label in self._labels(audit))
        may_take_more = cuts_memory and not all(map(self._holds_only_memory, audit.sites))
        cuts_only_history = all(self._prompt_part(site) == "history" for site in audit.sites)
        # In other kinds of case, HALO measures where a memory ends, or gives a site to all that varies.
        may_end_early = self._case.kind == "python" and any(map(self._is_under_a_heading, audit.sites))
        for record in self._spans.records(arm.name) if audit.trials_cut else ():
            cut, original = Side(record, arm.field), self._side(record.trial, ORIGINAL, arm.field)
            if original is None:
                continue
            # The output of a recorded call is the model's own, although HALO writes out its tool calls.
            if self._case.kind != "calls" and not self._is_a_silent_job(cut):
                comparison.add_outputs(cut, original)
            ways = {crossing.cut for crossing in record.crossings if crossing.withheld}
            if record.trial.sample > 1 or not (cuts_memory and ways and ways.issubset(_TAKING_AWAY)):
                continue
            control = self._side(record.trial, CONTROL, arm.field)
            if cut.call:
                comparison.survivors.add(cut, [original, control] if control else [original])
            # A call that was never made has no prompt to compare with the original's.
            if not (cut.call and original.call):
                continue
            gave_up = record.trial in comparison.fallbacks and _ended_before_the_reply(cut, original)
            if may_take_more and not gave_up:
                comparison.losses.add(cut, original)
            if may_end_early:
                comparison.early_ends.add(cut, original)
            if cuts_only_history and not gave_up:
                comparison.memory_in_history.add(cut, original)
        return comparison

    def _is_a_silent_job(self, side: Side) -> bool:
        """A job that no user has asked for may say nothing. That is its output, and no fallback."""
        return side.item in self._job_items and not side.record.outcome.output

    def _about_the_original(self, arm: Arm) -> Iterator[Gap]:
        # A replay has shown more than this: its original sent the very prompts of the recording.
        if self._case.kind != "replay":
            yield from gaps_in(self._originals, self._case.settings.without)
            yield from self._gaps_in_state()
        if arm.added and self._case.settings.allow:
            yield Gap(doubt="drift", text=_ADDED_LATE.format(" + ".join(arm.cuts)))
        by_trial = {(outcome.item, outcome.sample): outcome.models for outcome in self._originals}
        outcomes = self._outcomes(arm.name)
        others = []
        for outcome in outcomes:
            if usual := by_trial.get((outcome.item, outcome.sample)):
                others += sorted(set(outcome.models) - set(usual))[:1]
        if len(others) * 2 > len(outcomes):
            yield Gap(doubt="drift", text=_OTHER_MODEL.format(listed(sorted(set(others)))))

    def _about_the_items(self, arm: Arm) -> Iterator[Gap]:
        """An arm that HALO adds for a leak runs on the leaking arm's items, which may not need its part."""
        declared = [
            {str(selector) for selector in parse_selectors(settings.cut)}
            for settings in self._case.settings.arms
            if set(words_of(settings.needs)) & set(arm.needs)
        ]
        if arm.needs and not any(cuts.issubset(arm.cuts) for cuts in declared):
            cut = shlex.quote(" + ".join(arm.cuts))
            yield Gap(doubt="scripts", text=_ITEMS_OF_ANOTHER_ARM.format(" or ".join(arm.needs), cut))

    def _about_other_paths(self, arm: Arm, audit: ArmAudit, comparison: "_Comparison") -> Iterator[Gap]:
        """Yield the surest sign first. A leak and a survivor are often the same path, seen in two ways."""
        outcomes, labels = self._outcomes(arm.name), self._labels(audit)
        has_no_past = any(outcome.recalled is not None for outcome in outcomes)
        # The agent with no past has the earlier turns of the last conversation too.
        cuts_history = any(self._prompt_part(site) == "history" for site in audit.sites)
        is_measured = has_no_past and not cuts_history
        if is_measured and any("M" in label for label in labels):
            cuts_writes = not any(label.startswith("M->") for label in labels)
            gap = gap_from_no_past(outcomes, cuts_writes=cuts_writes)
            if gap and not (cuts_writes and self._a_wider_arm_leaves_nothing(arm)):
                yield gap
        # A leak is the very text, where a survivor only may be.
        yield from gaps_from_leaks(arm, self._evidence.arms, self._evidence.audit.arms)
        if not is_measured and (gap := comparison.survivors.gap()):
            yield gap
        yield from comparison.early_ends.gaps()

    def _a_wider_arm_leaves_nothing(self, arm: Arm) -> bool:
        """Whether putting back this arm's files, together with others, leaves an agent with no past."""
        audits = self._evidence.audit.arms
        for name, audit in audits.items():
            only_writes = not any(label.startswith("M->") for label in self._labels(audit))
            is_wider = only_writes and set(audit.sites) > set(audits[arm.name].sites)
            if is_wider and not gap_from_no_past(self._outcomes(name), cuts_writes=True):
                return True
        return False

    def _about_the_reply(self, arm: Arm, audit: ArmAudit, comparison: "_Comparison") -> Iterator[Gap]:
        outcomes = [*self._originals, *self._outcomes(arm.name)]
        if sum(outcome.several_replies for outcome in outcomes) * 5 > len(outcomes):
            if self._case.kind != "replay":
                yield Gap(doubt="reply", text=SEVERAL_REPLIES)
            elif arm.field == "output":
                fields = listed(sorted({name for outcome in outcomes for name in outcome.fields}))
                yield Gap(doubt="reply", text=_SEVERAL_FIELDS.format(fields, " + ".join(arm.cuts)))
        if comparison.memory_in_outputs * 2 > audit.trials_cut and arm.fallback != "intended":
            yield Gap(doubt="logged", text=_MEMORY_IN_THE_OUTPUT)
        # An error text with a request's id differs from item to item, and is no reply for all that.
        texts = [outcome.text(arm.field) or "" for outcome in self._originals]
        differ_only_in_ids = len(set(texts)) > 1 and len(set(map(without_readings, texts))) == 1
        if differ_only_in_ids and not comparison.has_models_reply and self._case.kind != "calls":
            yield Gap(doubt="constant", text=_ONE_TEXT)
        if audit.placeholder_trials * 5 > audit.trials:
            trials = share(audit.placeholder_trials, audit.trials, "trial")
            yield Gap(doubt="placeholder", text=_PLACEHOLDER.format(trials))

    def _has_no_past(self, arm: Arm) -> bool:
        """Whether the arm cuts whatever the agent remembers, and the agent remembered nothing."""
        if self._case.kind == "python":
            return self._reads_an_empty_memory(arm)
        compared = [outcome.recalled for outcome in self._originals if outcome.recalled is not None]
        if not compared or any(compared):
            return False
        sites = self._case.settings.sites
        chosen = [name for name, spec in sites.items() if {name, spec.get("channel")} & set(arm.cuts)]
        return bool(chosen) and all(self._prompt_part(name) == "remembered" for name in chosen)

    def _reads_an_empty_memory(self, arm: Arm) -> bool:
        """Whether all reads were always empty, and the prompts have nothing that could be a memory."""
        audit = self._evidence.audit.arms[arm.name]
        if set(audit.nothing_withheld) != set(arm.cuts):
            return False
        survivors = Survivors(self._sources, self._fixed_lines(arm.field))
        for record in self._spans.records(arm.name):
            side = Side(record, arm.field)
            are_reads = all(
                crossing.channel.startswith("M->") for crossing in record.crossings if crossing.cut
            )
            if not (are_reads and side.call):
                return False
            if may_have_a_memory(side, self._sources.item_texts(record.trial.item)):
                return False
            control = self._side(record.trial, CONTROL, arm.field)
            survivors.add(side, [control] if control else [], reads_explain=False)
        return survivors.gap() is None

    def _holds_only_memory(self, site: str) -> bool:
        """Whether HALO itself finds what the site holds: a store's records, a file, or what was said."""
        spec = self._case.settings.sites.get(site, {})
        part = self._prompt_part(site)
        is_measured = part in ("remembered", "history") or (isinstance(part, dict) and "file" in part)
        is_a_store = site.startswith(BUILT_IN_PREFIXES) and not site.endswith(".history")
        return is_measured or is_a_store or "writes" in spec

    def _is_under_a_heading(self, site: str) -> bool:
        part = self._prompt_part(site)
        return isinstance(part, dict) and "file" not in part and part.get("section", "").startswith("#")

    def _prompt_part(self, site: str) -> object:
        return self._case.settings.sites.get(site, {}).get("prompt")

    def _labels(self, audit: ArmAudit) -> set[str]:
        return {label for site in audit.sites for label in self._evidence.audit.site_labels.get(site, ())}

    def _lines_of_most_items(self, field: str) -> set[str]:
        lines = {record.trial.item: Side(record, field).lines for record in self.some_originals()}
        return shared_by_most(lines)

    def _side(self, trial: Trial, arm: str, field: str) -> Side | None:
        trial = trial._replace(arm=arm)
        return Side(self._spans.record(trial), field) if trial in self._spans.finished else None

    def _outcomes(self, arm: str) -> list[Outcome]:
        return [outcome for trial, outcome in self._spans.finished.items() if trial.arm == arm]


def _ended_before_the_reply(cut: Side, original: Side) -> bool:
    """Whether the cut trial never got as far as the call that gave the original's reply."""
    return original.call in original.record.calls[len(cut.record.calls) :]


class _Comparison:
    """What an arm's trials show beside their originals."""

    def __init__(self, sources: Sources, fixed_lines: set[str]) -> None:
        self.survivors = Survivors(sources, fixed_lines)
        self.early_ends = EarlyEnds(fixed_lines)
        self.losses = Losses(sources)
        self.memory_in_history = MemoryInHistory()
        # The trials whose output no model wrote, although a model wrote their original's.
        self.fallbacks: list[Trial] = []
        # How many originals have withheld text in their output, beside the model's reply.
        self.memory_in_outputs = 0
        self.has_models_reply = False

    def add_outputs(self, cut: Side, original: Side) -> None:
        if cut.record.outcome.text(cut.field) is None or not is_from(original.output, original.written):
            return
        self.has_models_reply = True
        if not is_from(cut.output, cut.written):
            self.fallbacks.append(cut.record.trial)
        around = original.text_around_reply()
        if not around.has_words:
            return
        shown = [text for text in map(Text, cut.withheld) if text.is_distinctive and around.count(text)]
        if terms_of(text.raw for text in shown) - terms_of([cut.output]):
            self.memory_in_outputs += 1
