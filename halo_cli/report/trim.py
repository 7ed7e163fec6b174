"""What a trim found, in sentences and a table that any report can lay out."""

from collections.abc import Iterator

from halo_cli.base.records import Costs, Estimate
from halo_cli.base.wording import count, dollars, first_listed, listed, share, signed
from halo_cli.report.findings import Finding
from halo_cli.report.sentences import items_at
from halo_cli.report.tables import Table
from halo_cli.results.model import ArmResult, Summary
from halo_cli.results.trim import Reason, Trim, TrimPart

_MOST_NAMED = 12
_WHY: dict[Reason, str] = {
    "dropped": "not needed by these items",
    "protected": "protected by the case",
    "judged_apart": "not searched, since an arm judges it by its own field or rubric",
    "not_reached": "not tested, since no item reached it",
    "not_cut": "put back, since the agent seemed to get or call it even when it was cut",
    "undecided": "undecided",
}
_STOPS = {
    "budget": "The budget ran out. Raise it, and run again with the same --name to go on.",
    "limit": "The search reached its limit of trials. The items may pass or fail too much by chance.",
}
_NO_RESULT = {
    "nothing_to_drop": "Each is needed, protected or could not be tested.",
    "lost": "The trimmed agent did worse than the original, and the search did not find all that it lacks.",
    "unproved": "The closing comparison does not prove that the trimmed agent does as well.",
    "stopped": "No smaller agent has passed a closing comparison yet.",
}


def trim_findings(summary: Summary) -> list[Finding]:
    """The answer comes first. There are none for a run that is no trim."""
    trim = summary.trim
    if trim is None:
        return []
    found = [_answer(trim, summary)]
    if trim.dropped:
        found += [_comparison(summary.arms[0], summary), _on_new_items(trim, summary), _what_to_do(trim)]
    if trim.stopped_by:
        undecided = sum(part.reason == "undecided" for part in trim.parts)
        left = f", so {count(undecided, 'undecided part')} {'stays' if undecided == 1 else 'stay'}"
        found.append(Finding(f"The trim did not finish{left if undecided else ''}.", _STOPS[trim.stopped_by]))
    return found


def by_size(trim: Trim) -> list[TrimPart]:
    return sorted(trim.parts, key=lambda part: -part.characters)


def trim_table(summary: Summary, trim: Trim) -> Table:
    rows = []
    for part in sorted(by_size(trim), key=lambda part: part.reason == "dropped"):
        result = "drop" if part.reason == "dropped" else "keep"
        rows.append([part.name, result, f"{part.characters:,}", why(part, summary)])
    return Table(["Part", "Result", "Size", "Why"], rows, 4, trim_legend(trim))


def trim_legend(trim: Trim) -> str:
    return f"Size: the characters of a part's text, or of a tool's name and description. {effort(trim)}"


def effort(trim: Trim) -> str:
    comparisons = f", with {count(trim.comparisons, 'closing comparison')}" if trim.comparisons else ""
    again = " It compares again on fresh trials whenever it puts a part back." if trim.comparisons > 1 else ""
    return f"The trim took {count(trim.trials, 'trial')}{comparisons}.{again}"


def why(part: TrimPart, summary: Summary) -> str:
    if part.by_hand:
        return f"{_WHY[part.reason]}. Remove {part.by_hand}"
    if part.reason != "needed":
        return _WHY[part.reason]
    reason = "the items together pass less often without it"
    if part.needed_by:
        reason = f"needed by {items_at(part.needed_by, summary)}{', and perhaps more' * part.is_common}"
    for other in part.stand_ins:
        reason += f"; {listed(other.parts)} can stand in for it, as on {items_at([other.item], summary)}"
    return reason


def _answer(trim: Trim, summary: Summary) -> Finding:
    if not trim.dropped:
        is_decided = all(part.reason in ("needed", "protected") for part in trim.parts)
        claim = "No part can go." if is_decided else "No part is shown to be spare."
        return Finding(claim, _NO_RESULT[trim.ending])
    dropped = [part.name for part in by_size(trim) if part.reason == "dropped"]
    claim = f"{share(len(dropped), len(trim.parts), 'part').capitalize()} can go, for these items."
    savings = _savings(costs) if (costs := summary.arms[0].costs) else ["HALO saw no tokens to count."]
    return Finding(claim, " ".join([f"They do not need {first_listed(dropped, _MOST_NAMED)}.", *savings]))


def _savings(costs: Costs) -> Iterator[str]:
    tokens = round(costs.tokens.mean)
    change = f"{count(abs(tokens), 'token')} {'less' if tokens >= 0 else 'more'}"
    yield f"A trial then takes {change}{_interval(costs.tokens)}."
    if costs.dollars is None:
        yield "For the money that this saves, set `price:` under `backbone:`."
    elif amount := 1000 * costs.dollars.mean:
        yield f"1,000 trials cost about {dollars(abs(amount))} {'less' if amount > 0 else 'more'}."


def _interval(saved: Estimate) -> str:
    low, high = (round(bound) for bound in saved.interval or (0, 0))
    return "" if low == high else f" (95% interval of the saving: {low:,} to {high:,})"


def _comparison(arm: ArmResult, summary: Summary) -> Finding:
    pairs, (low, high) = arm.pairs, map(signed, arm.interval)
    grounds = (
        f"On fresh trials it won {count(pairs.cut, 'pair')}, lost {pairs.original:,} and tied {pairs.tie:,}."
    )
    if pairs.failed:
        grounds += f" A trial or the judge failed in {count(pairs.failed, 'more pair')}."
    if summary.original and arm.passed is not None:
        grounds += (
            f" It passed {arm.passed:.0%} of its trials, and the original {summary.original.passed:.0%}."
        )
    if arm.verdict == "harms":
        return Finding("The trimmed agent did better than the original.", grounds)
    if arm.verdict == "negligible":
        return Finding(f"The trimmed agent did as well as the original, within ±{summary.band:g}.", grounds)
    grounds += (
        f" The 95% interval of its loss is {low} to {high}. "
        f"To show that it is within ±{summary.band:g} takes more items that the original passes, "
        "or more samples, under a new --name."
    )
    return Finding(
        "The trimmed agent was not shown to do worse, but the comparison is inconclusive.", grounds
    )


def _on_new_items(trim: Trim, summary: Summary) -> Finding:
    """Good and Turing: a new unit is the only one to need some part about as often as these were."""
    units = count(trim.units, "unit" if summary.is_grouped else "item")
    if trim.sole_units:
        claim = f"About {trim.sole_units / trim.units:.0%} of new items like these may need a dropped part."
        grounds = f"Of the {units} that pass, {trim.sole_units:,} needed a part that no other did."
    else:
        most = 1 - 0.05 ** (1 / max(trim.units, 1))
        claim = f"Up to {most:.0%} of new items like these may need a dropped part."
        grounds = f"None of the {units} that pass was the only one to need a part. That is a 95% bound."
    if trim.never_passed:
        grounds += (
            f" What {items_at(trim.never_passed, summary)} would need is unknown: no trial passed there."
        )
    grounds += (
        " A part that no item exercises, such as a safety rule, is dropped too, unless `keep:` names it."
    )
    return Finding(claim, grounds)


def _what_to_do(trim: Trim) -> Finding:
    by_hand = sum(bool(part.by_hand) for part in trim.parts)
    steps = ["Run `git apply` with trim.patch, in the case's workdir."] * trim.has_patch
    if by_hand:
        steps.append(f"Remove {count(by_hand, 'part')} by hand, as the list of parts says.")
    return Finding("HALO has changed none of your files.", " ".join(steps))
