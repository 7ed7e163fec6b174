"""Warnings about a run as a whole, from its summary. What bears on a verdict is a doubt instead."""

from collections import Counter
from collections.abc import Iterator

from halo_cli.backbone.local.checker import QUESTION_LENGTH
from halo_cli.base.wording import count, failures, listed, share
from halo_cli.results.model import Summary


def run_warnings(summary: Summary) -> Iterator[str]:
    for entry in summary.remains:
        yield f"The test left this in the product: {entry}."
    trials, control, judge = summary.trials, summary.control, summary.judge
    failed = sum(map(Counter[str], trials.failed.values()), Counter[str]())
    if failed:
        arms = listed(f"{arm} ({sum(tally.values()):,})" for arm, tally in trials.failed.items())
        yield (
            f"{share(failed.total(), trials.total, 'trial').capitalize()} failed: {failures(failed)}. "
            f"By arm: {arms}. Each error is in outputs.jsonl."
        )
    if (units := summary.units) and summary.is_grouped and not units.joined_by:
        yield (
            f"The {count(summary.items, 'item')} count as {count(units.count, 'unit')}, since items that are "
            "equal apart from ids and times are no new evidence. Add different items. If such a field makes "
            "them differ, as when the agent looks up its input by it, name that field as `group`; "
            "it cannot be `id` itself."
        )
    if trials.without_calls:
        yield (
            f"{share(trials.without_calls, trials.total, 'trial').capitalize()} made no backbone call. "
            "If the agent used a model there, HALO neither pinned it nor saw its prompts."
        )
    for role, models in (("backbone", summary.backbone.models), ("judge", judge.models)):
        if len(models) > 1:
            yield f"The {role} changed within the run: {listed(models)} answered. Pin one version."
    if control.verdict == "failed":
        yield (
            f"Control failed ({failures(control.failures)}), "
            "so the run does not show how much outputs differ by chance."
        )
    if judge.questions_clipped:
        yield (
            f"The reference checker reads only the last {QUESTION_LENGTH} characters of a question, and "
            f"{count(judge.questions_clipped, 'item')} had more. Put a shorter field first in "
            "`judge.context`, or use a hosted judge."
        )
