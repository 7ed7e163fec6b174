"""`halo run --plan`: what a run would take, worked out without calling a model."""

import json
from collections.abc import Sequence

from halo_cli.backbone.client import Call
from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.meter import cost_of, price_of
from halo_cli.base.wording import count
from halo_cli.case.model import BaseCase, Case
from halo_cli.judge.power import fewest_items, warn_if_too_few
from halo_cli.judge.stage import CALLS_PER_PAIR
from halo_cli.run.trouble import describe_misses
from halo_cli.subjects.base.plan import all_arms, first_trial, plan_trials
from halo_cli.subjects.base.subject import RunContext
from halo_cli.subjects.boundary.model import BoundaryCase
from halo_cli.subjects.boundary.subject import plan_boundary
from halo_cli.subjects.code.needs import check_needs
from halo_cli.subjects.code.subject import open_code_subject

_CHARACTERS_A_TOKEN = 4
_REPLY_TOKENS = 200
_JUDGE_PROMPT_TOKENS = 300 + 2 * _REPLY_TOKENS
_JUDGE_REPLY_TOKENS = 80
_BASIS = (
    f"No model was called. Costs assume replies of {_REPLY_TOKENS} tokens, none of them shared or cached."
)


def forecast(case: Case | BoundaryCase, setup: RunContext) -> list[str]:
    """The plan, as lines to print. One trial is rehearsed on placeholder replies, to count its calls."""
    if isinstance(case, BoundaryCase):
        return [*_trials(case), *plan_boundary(case, setup), _judge(case), _enough(case), _BASIS]
    check_needs(case, calls_models=False)
    with open_code_subject(case, setup, rehearse=True) as subject:
        rehearsal = subject.runners[0].run(first_trial(case))
    crossed = {span["name"] for span in rehearsal.spans}
    lines = [*_trials(case), _backbone(case, len(plan_trials(case)), rehearsal.calls)]
    if rehearsal.outcome.status == "blocked":
        lines.append(f"The guard stopped that trial. {(rehearsal.outcome.error or '').splitlines()[0]}")
    elif rehearsal.outcome.status != "ok":
        last = (rehearsal.outcome.error or "").strip().splitlines()[-1]
        lines.append(
            f"That trial did not finish on placeholder replies, so a real one may make more calls: {last}"
        )
    elif unreached := set(case.settings.sites) - crossed:
        lines.append(
            f"On placeholder replies that trial missed {count(len(unreached), 'site')}, so a real one is "
            "likely to make more calls. To measure, run with --items 1 --samples 1."
        )
    lines += [*describe_misses(case, rehearsal.outcome.misses, crossed), *rehearsal.outcome.warnings]
    return [*lines, _judge(case), _enough(case), _BASIS]


def _trials(case: BaseCase) -> list[str]:
    arms = all_arms(case)
    sizes = f"{count(len(case.items), 'item')} x {count(case.settings.samples, 'sample')} x {len(arms)} arms"
    return [f"{case.name}: {count(len(plan_trials(case)), 'trial')} ({sizes})", f"Arms: {', '.join(arms)}"]


def _backbone(case: Case, trials: int, calls: Sequence[Call]) -> str:
    endpoint = case.settings.backbone
    chats = [call for call in calls if call.operation == "chat"]
    read = sum(len(json.dumps(call.request, ensure_ascii=False)) for call in chats) // _CHARACTERS_A_TOKEN
    written = len(chats) * min(_REPLY_TOKENS, (endpoint and endpoint.max_tokens) or _REPLY_TOKENS)
    embeddings = len(calls) - len(chats)
    besides = f" Besides, {count(trials * embeddings, 'embedding call')}." if embeddings else ""
    return (
        f"Backbone: about {count(trials * len(chats), 'call')} ({len(chats)} in a rehearsed trial); "
        f"{_cost(endpoint, trials * read, trials * written)}.{besides}"
    )


def _judge(case: BaseCase) -> str:
    assert case.settings.judge
    pairs = len(case.items) * case.settings.samples * (len(case.arms) + 1)
    calls = pairs * CALLS_PER_PAIR
    cost = _cost(case.settings.judge.endpoint, calls * _JUDGE_PROMPT_TOKENS, calls * _JUDGE_REPLY_TOKENS)
    return f"Judge: up to {count(calls, 'call')} for {count(pairs, 'pair')}; {cost}."


def _cost(endpoint: Endpoint | None, read: int, written: int) -> str:
    if endpoint is None:
        return "no model is named, so the cost is unknown"
    if endpoint.is_local:
        return f"{endpoint.model} runs here at no cost"
    price = price_of(endpoint)
    if price is None:
        return f"the cost is unknown, since {endpoint.model} has no listed price (set `price:`)"
    dollars = cost_of(price, read, written)
    amount = f"roughly ${dollars:,.2f}" if dollars >= 0.01 else "under $0.01"
    return f"{amount} on {endpoint.model}"


def _enough(case: BaseCase) -> str:
    items, arms = len(case.items), len(case.arms)
    return warn_if_too_few(items, arms) or (
        f"Items: {items} are enough to show a strong effect (at least {fewest_items(arms)} are needed). "
        "A weak effect, or showing that there is none, takes many more."
    )
