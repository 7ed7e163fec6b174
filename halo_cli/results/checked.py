"""What a summary says of the checks: how often they passed, and which items a cut breaks."""

import re
from collections import defaultdict
from collections.abc import Container
from statistics import fmean
from typing import Any

from halo_cli.base.records import Evidence, Trial
from halo_cli.judge.needed import Breakage, never_passed
from halo_cli.results.model import FreshPairs, OriginalResult, PassRates
from halo_plugin.language.vocabulary import ORIGINAL

_LONGEST_ERROR = 200


def pass_rates(evidence: Evidence, arm: str) -> PassRates:
    passes, by_check = [], defaultdict(list)
    for item in evidence.items:
        for sample in range(1, evidence.samples + 1):
            outcome = evidence.outcomes.get(Trial(arm, item.id, sample))
            if outcome is None or outcome.passed is None:
                continue
            passes.append(outcome.passed)
            for result in outcome.checks:
                by_check[result["name"]].append(result["passed"])
    rates = {name: fmean(results) for name, results in by_check.items()}
    return PassRates(passed=fmean(passes) if passes else None, checks=rates)


def original_result(evidence: Evidence) -> OriginalResult | None:
    rates = pass_rates(evidence, ORIGINAL)
    if rates.passed is None:
        return None
    places = _places(evidence, never_passed(evidence))
    errors = {place: _last_error(evidence, evidence.items[place - 1].id) for place in places}
    return OriginalResult(**dict(rates), never_passed=places, last_errors=errors)


def _last_error(evidence: Evidence, item_id: str) -> str:
    outcome = evidence.outcomes.get(Trial(ORIGINAL, item_id, 1))
    for result in outcome.checks if outcome else ():
        printed = re.sub(r"Exit status -?\d+\.$", "", result["output"]).strip()
        if printed and not result["passed"]:
            return printed.splitlines()[-1][:_LONGEST_ERROR]
    return ""


def breakage_fields(evidence: Evidence, breakage: Breakage, verdict: str) -> dict[str, Any]:
    """Return an arm's fields on single items. Where a proof has a gap, no item is put down to the cut."""
    is_shown = verdict in ("needed", "matters", "harms")
    has_fresh_pairs = is_shown and breakage.pairs > 0
    return {
        "broken_items": _places(evidence, set(breakage.broken)) if is_shown else [],
        "unsettled_items": _places(evidence, {*breakage.unsettled, *breakage.untested}),
        "fresh": FreshPairs(pairs=breakage.pairs, lost=breakage.lost) if has_fresh_pairs else None,
    }


def _places(evidence: Evidence, ids: Container[str]) -> list[int]:
    return [place for place, item in enumerate(evidence.items, 1) if item.id in ids]
