"""Estimate what model calls would cost, for `halo run --plan`."""

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.meter import cost_of, price_of

ASSUMED_REPLY_TOKENS = 200


def describe_cost(endpoint: Endpoint | None, input_tokens: int, output_tokens: int) -> str:
    if endpoint is None:
        return "no model is named, so the cost is unknown"
    if endpoint.is_local:
        return f"{endpoint.model} runs here at no cost"
    price = price_of(endpoint)
    if price is None:
        return f"the cost is unknown, since {endpoint.model} has no listed price (set `price:`)"
    dollars = cost_of(price, input_tokens, output_tokens)
    amount = f"roughly ${dollars:,.2f}" if dollars >= 0.01 else "under $0.01"
    return f"{amount} on {endpoint.model}"
