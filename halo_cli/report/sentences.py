"""What a report says of a run as a whole: its design, its noise and its cost. All is plain text."""

from collections.abc import Iterator, Sequence

from halo_cli.backbone.meter import Usage
from halo_cli.base.wording import count, first_listed, listed, share
from halo_cli.results.model import OriginalResult, Summary

_MOST_ITEMS_NAMED = 12


def title(summary: Summary) -> str:
    return f"{summary.case} / {summary.name}"


def design(summary: Summary) -> str:
    parts = [f"{count(summary.items, 'item')} × {count(summary.samples, 'sample')}."]
    if summary.units and summary.is_grouped:
        by = {"group": ", by `group`", "session": ", by session"}.get(summary.units.joined_by or "", "")
        parts.append(f"The items count as {count(summary.units.count, 'unit')}{by}.")
    if early := summary.stopped_early:
        ran = share(early.trials_planned - early.trials_saved, early.trials_planned, "trial")
        parts += [f"Stopped early, after {ran}."] if early.trials_saved else []
    if models := summary.backbone.models:
        parts.append(f"Backbone: {listed(models)}.")
    if models := summary.judge.models:
        kind = "Reference checker" if summary.judge.kind == "reference" else "Judge"
        parts.append(f"{kind}: {listed(models)}.")
    if summary.original:
        parts.append("Checks decide a pair first." if summary.judge.models else "Checks decide the pairs.")
    return " ".join(parts)


def background(summary: Summary) -> list[str]:
    """How noisy the agent and the judge were, and what the run cost."""
    lines: list[str] = []
    control, judge = summary.control, summary.judge
    if summary.original:
        lines += _about_the_checks(summary, summary.original)
    if control.verdict != "failed":
        changed = share(control.outputs.changed, control.outputs.compared, "pair")
        lines.append(f"Control is the original run again: by chance alone, the output changed in {changed}.")
    if judge.pairs_in_both_orders:
        flips = share(judge.order_flips, judge.pairs_in_both_orders, "pair")
        lines.append(f"Swapping the order changed the judge's answer in {flips}; such a pair is a tie.")
    lines += model_calls(summary)
    if early := summary.stopped_early:
        trials = share(early.trials_saved, early.trials_planned, "trial")
        lines.append(
            f"Stopping early saved at least {trials}, and about {count(early.calls_saved, 'model call')}. "
            "An effect that ended its arm tends to look larger than it is: go by its interval."
        )
    return lines


def model_calls(summary: Summary) -> list[str]:
    used = [_usage(role, usage) for role, usage in summary.usage.items() if usage.calls or usage.cached]
    return [f"Model calls: {'; '.join(used)}."] if used else []


def _about_the_checks(summary: Summary, original: OriginalResult) -> Iterator[str]:
    yield f"The original passed its checks in {original.passed:.0%} of its trials."
    if never := original.never_passed:
        yield f"It never passed {items_at(never, summary)}, so no cut could break anything there."
    # A report that is meant for sharing has no ids, and quotes no check either.
    if shown := [place for place in never if original.last_errors.get(place) and place in summary.item_ids]:
        yield f'On {items_at(shown[:1], summary)}, its check ended with "{original.last_errors[shown[0]]}".'
    if fresh := summary.trials.fresh:
        yield f"{count(fresh, 'more trial')} repeated the items that a cut seemed to break."


def items_at(places: Sequence[int], summary: Summary) -> str:
    """Name items by their places among the inputs, and by id if known: "items 3 (dates) and 17 (zones)"."""
    names = []
    for place in places:
        item_id = summary.item_ids.get(place, str(place))
        names.append(item_id if item_id == str(place) else f"{place} ({item_id})")
    return f"{'item' if len(places) == 1 else 'items'} {first_listed(names, _MOST_ITEMS_NAMED)}"


def _usage(role: str, usage: Usage) -> str:
    parts = [f"{role} {usage.calls:,} new"]
    if usage.cached:
        parts.append(f"{usage.cached:,} cached")
    if usage.calls and usage.cost is None:
        parts.append("price unknown")
    elif usage.cost:
        parts.append(f"about ${usage.cost:,.2f}" if usage.cost >= 0.01 else "under $0.01")
    return ", ".join(parts)
