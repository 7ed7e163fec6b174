"""Which trials a case has, in which order they run, and what their model calls would cost."""

import itertools
import json
import random

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.meter import cost_of, price_of
from halo_cli.base.records import Arm, Trial, TrialRequest
from halo_cli.case.model import BaseCase
from halo_cli.case.needs import is_for
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL
from halo_plugin.messages.model import TokenUsage

ASSUMED_REPLY_TOKENS = 200


def all_arms(case: BaseCase) -> dict[str, Arm]:
    return {arm.name: arm for arm in (Arm(name=ORIGINAL), *case.arms, Arm(name=CONTROL))}


def plan_requests(case: BaseCase) -> list[TrialRequest]:
    """List the trials in the order in which they run: an item's together, with its arms in seeded order.

    So whatever drifts during a run, such as shared data that trials use up, favours no arm.
    """
    requests = []
    for item, sample in itertools.product(case.items, range(1, case.settings.samples + 1)):
        arms = list(all_arms(case).values())
        random.Random(json.dumps([case.settings.seed, item.id, sample])).shuffle(arms)
        requests += [TrialRequest(arm=arm, item=item, sample=sample) for arm in arms if is_for(arm, item)]
    return requests


def plan_trials(case: BaseCase) -> list[Trial]:
    return [request.trial for request in plan_requests(case)]


def first_request(case: BaseCase) -> TrialRequest:
    """Return the one trial that a check or a rehearsal runs: the first item, uncut."""
    return TrialRequest(arm=Arm(name=ORIGINAL), item=case.items[0], sample=1)


def describe_cost(endpoint: Endpoint | None, calls: int, each: TokenUsage) -> str:
    if endpoint is None:
        return "no model is named, so the cost is unknown"
    if endpoint.is_local:
        return f"{endpoint.model} runs here at no cost"
    price = price_of(endpoint)
    if price is None:
        return f"the cost is unknown, since {endpoint.model} has no listed price (set `price:`)"
    dollars = calls * cost_of(price, each)
    amount = f"roughly ${dollars:,.2f}" if dollars >= 0.01 else "under $0.01"
    return f"{amount} on {endpoint.model}"
