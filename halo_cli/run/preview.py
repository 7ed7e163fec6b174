"""Look at a case before running it: `halo run --plan` and `halo case check`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from halo_cli.backbone.model import missing
from halo_cli.base.records import Outcome
from halo_cli.base.wording import count, excerpt, listed, printable
from halo_cli.case.model import BaseCase, Case
from halo_cli.case.units import units_of
from halo_cli.judge.needed import MOST_FRESH_PAIRS
from halo_cli.judge.power import fewest_items, warn_if_too_few
from halo_cli.judge.stage import CALLS_PER_PAIR
from halo_cli.run.stopping import WORTHWHILE_UNITS
from halo_cli.run.subjects import make_code_subject
from halo_cli.sandbox.protection import GUARD, NAMESPACES
from halo_cli.store.output import table_lines
from halo_cli.subjects.base.plan import ASSUMED_REPLY_TOKENS, all_arms, describe_cost, plan_trials
from halo_cli.subjects.base.subject import RunContext, Subject
from halo_cli.subjects.base.trouble import describe_failure, describe_misses
from halo_plugin.language import vocabulary as v
from halo_plugin.messages.model import TokenUsage

COSTS_ASSUME = (
    f"No model was called. Costs assume replies of {ASSUMED_REPLY_TOKENS} tokens, "
    "none of them shared or cached."
)
_JUDGE_PROMPT_TOKENS = 300 + 2 * ASSUMED_REPLY_TOKENS
_JUDGE_REPLY_TOKENS = 80
_FRESH_PAIRS = (
    "An item that a cut seems to break is run again: for a pair or two if that was chance, "
    f"about 10 if not, and at most {MOST_FRESH_PAIRS}."
)
_SANDBOX_NAMES = {NAMESPACES: "namespaces", GUARD: "none, only the Python guard"}
_PLACEHOLDERS = "Placeholders answered in place of a model, so a real trial may cross other sites."


def forecast(case: BaseCase, subject: Subject, *, stop_early: bool = False) -> list[str]:
    """Return the plan as lines to print."""
    arms = all_arms(case)
    sizes = f"{count(len(case.items), 'item')} x {count(case.settings.samples, 'sample')} x {len(arms)} arms"
    if any(arm.needs for arm in case.arms):
        sizes += ", each on its own items"
    return [
        f"{case.name}: {count(len(plan_trials(case)), 'trial')} ({sizes})",
        f"Arms: {', '.join(arms)}",
        *subject.forecast(),
        describe_judging(case, len(plan_trials(case)) - len(case.items) * case.settings.samples),
        *([_FRESH_PAIRS] if case.has_checks else []),
        _describe_power(case),
        *([] if stop_early else _suggest_stopping_early(case)),
        COSTS_ASSUME,
    ]


def describe_judging(case: BaseCase, pairs: int, bound: str = "up to") -> str:
    judge = case.settings.judge
    if not (judge and case.has_judge) and case.has_checks:
        return "Judge: none. The checks decide."
    assert judge
    calls = pairs * CALLS_PER_PAIR
    cost = describe_cost(judge.endpoint, calls, TokenUsage(_JUDGE_PROMPT_TOKENS, _JUDGE_REPLY_TOKENS))
    return f"Judge: {bound} {count(calls, 'call')} for {count(pairs, 'pair')}; {cost}."


def _describe_power(case: BaseCase) -> str:
    items, arms = len(case.items), len(case.arms)
    units = len(units_of(case.items, case.settings.group))
    counted = f"Items: {items}" if units == items else f"Units (groups of items): {units}"
    return warn_if_too_few(case.items, case.settings.group, arms) or (
        f"{counted} are enough to show a strong effect (at least {fewest_items(arms)} are needed). "
        "A weak effect, or showing that there is none, takes many more."
    )


def _suggest_stopping_early(case: BaseCase) -> Iterator[str]:
    if len(units_of(case.items, case.settings.group)) >= WORTHWHILE_UNITS:
        yield "With this many items, try --stop-early. It ends each arm once its verdict is settled."


def check_case(case: Case, context: RunContext) -> tuple[list[str], bool]:
    """Return the lines to print, and whether the trial finished."""
    for warning in case.warnings:
        context.say(f"Warning: {warning}")
    backbone = case.settings.backbone
    lacking = missing(backbone) if backbone else "No backbone is named."
    subject = make_code_subject(case, context)
    result, calls = subject.try_first_item(placeholders=bool(lacking))
    outcome = result.outcome
    crossed = defaultdict(list)
    for span in sorted(result.spans, key=lambda span: span["start_ns"]):
        if site := span["attributes"].get(v.SITE):
            crossed[site].append(span["attributes"])
    lines = [f"{case.name}, item {outcome.item}: {count(len(calls), 'model call')}."]
    if protection := subject.describe().protection:
        lines.append(f"Sandbox: {_SANDBOX_NAMES.get(protection, protection)}.")
    if lacking:
        lines.append(f"{lacking} {_PLACEHOLDERS}")
    if crossed:
        rows = [(site, _label(found[0]), len(found), _sample(found)) for site, found in crossed.items()]
        lines += ["", *table_lines(("site", "label", "crossings", "sample value"), rows)]
    lines += ["", *_never_fired(case, crossed, outcome)]
    lines += [f"Warning: {warning}" for warning in outcome.warnings]
    if not outcome.failure:
        lines.append(f"Output: {excerpt(outcome.output or '')}")
        for check in outcome.checks:
            said = "passed." if check["passed"] else f"failed. {excerpt(check['output'][-200:], 200)}"
            lines.append(f"Check {check['name']}: {said}".rstrip())
    else:
        lines += describe_failure(case, outcome).splitlines()
    return [printable(line) for line in lines], not outcome.failure


def _never_fired(case: Case, crossed: dict[str, list[dict[str, Any]]], outcome: Outcome) -> Iterator[str]:
    seen = set()
    for site, crossings in crossed.items():
        seen |= {site, site.partition("/")[0]}
        for number, attributes in enumerate(crossings, 1):
            seen |= {f"{site}#{number}", attributes.get(v.CHANNEL, ""), attributes.get(v.STEP, "")}
    sites = dict.fromkeys([*case.settings.sites, *case.in_code_sites])
    if idle := [site for site in sites if site not in seen]:
        yield f"Never fired: {', '.join(idle)}."
    else:
        yield "Every site fired." if crossed else "No site fired."
    yield from describe_misses(case, outcome.misses, ())
    cuts = dict.fromkeys(cut for arm in case.arms for cut in arm.cuts)
    if idle := [cut for cut in cuts if cut not in seen and cut not in sites]:
        yield f"On this item, there is nothing to cut for {listed(idle)}."


def _label(attributes: dict[str, Any]) -> str:
    return " ".join(filter(None, (attributes.get(v.CHANNEL), attributes.get(v.STEP))))


def _sample(crossings: list[dict[str, Any]]) -> str:
    """Show the longest value, since a site's first value is often still empty."""
    return excerpt(max((each.get(v.VALUE, "") for each in crossings), key=len))
