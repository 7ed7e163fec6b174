"""Count calls, tokens and dollars, and stop a run at its budget."""

import contextlib
import math
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

from halo_cli.backbone.endpoint import Endpoint, Price
from halo_cli.backbone.throttle import Throttles
from halo_cli.base.errors import BadInput, Stopped
from halo_plugin.messages.model import Json, TokenUsage, without_nulls

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# A reply that took too long is taken to be as long as the longest so far, and at least this long.
_ABANDONED_REPLY_TOKENS = 1000
_COST_MARGIN = 4
# For the field that marks each form of a provider's counts: genai-prices' provider, API and name for them.
_USAGE_FORMS = {
    "prompt_tokens": ("openai", "chat", "usage"),
    "input_tokens": ("anthropic", "default", "usage"),
    "promptTokenCount": ("google", "default", "usageMetadata"),
}

# The case's own price, or a list price.
AnyPrice: TypeAlias = "Price | ModelPrice | None"


@dataclass
class Usage:
    """Tokens and cost are those of the `calls` that reached a model. An unknown cost is None."""

    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0


class Meter:
    """A call is let through only if the budget holds it together with all the calls in flight."""

    def __init__(self, max_calls: int | None = None, max_cost: float | None = None) -> None:
        self.max_calls = max_calls
        self.max_cost = max_cost
        self.throttles = Throttles(self.affordable_at_once)
        # Whether a call has been refused for the budget's sake.
        self.is_spent = False
        self._changed = threading.Condition()
        self._usage: dict[str, Usage] = {}
        self._highest_cost: dict[str, float] = {}
        self._longest_reply: dict[str, int] = {}
        self._in_flight: list[float] = []

    def usage(self) -> dict[str, Usage]:
        with self._changed:
            return {role: replace(usage) for role, usage in self._usage.items()}

    def affordable_at_once(self) -> float:
        """Say how many calls in flight would stay within --max-cost, even at several times the usual cost."""
        if self.max_cost is None:
            return math.inf
        with self._changed:
            if not self._highest_cost:
                return 1
            left = self.max_cost - sum(usage.cost or 0.0 for usage in self._usage.values())
            risked = _COST_MARGIN * max(self._highest_cost.values())
        return max(1.0, left / risked) if risked else math.inf

    def check_price(self, role: str, endpoint: Endpoint) -> None:
        if self.max_cost is not None and price_of(endpoint) is None:
            raise BadInput(
                f'--max-cost needs the price of the {role} "{endpoint.model}", which HALO does not know. '
                f"Add `price: {{input: 0.5, output: 2}}` (dollars for a million tokens) under `{role}:` "
                "in case.yaml, or use --max-calls."
            )

    @contextlib.contextmanager
    def admit(self, role: str, price: AnyPrice, input_tokens: int) -> Iterator[None]:
        """Reserve budget for one call, at the highest cost that a call of its role has had so far."""
        with self._changed:
            while True:
                expected = max(cost_of(price, TokenUsage(input_tokens)), self._highest_cost.get(role, 0.0))
                limit = self._exceeded_limit(expected)
                # Until a role's first call is paid for, nothing says what several at once would cost.
                cost_unknown = self.max_cost is not None and role not in self._highest_cost
                if not self._in_flight or not (limit or cost_unknown):
                    break
                self._changed.wait()
            if limit:
                raise self._reached(limit)
            self._in_flight.append(expected)
        try:
            yield
        finally:
            with self._changed:
                self._in_flight.remove(expected)
                self._changed.notify_all()

    def count_paid(self, role: str, price: AnyPrice, tokens: TokenUsage) -> None:
        cost = cost_of(price, tokens)
        input_tokens, output_tokens = tokens.input_tokens or 0, tokens.output_tokens or 0
        with self._changed:
            usage = self._usage.setdefault(role, Usage())
            usage.calls += 1
            usage.input_tokens += input_tokens
            usage.output_tokens += output_tokens
            usage.cost = None if price is None or usage.cost is None else usage.cost + cost
            self._highest_cost[role] = max(cost, self._highest_cost.get(role, 0.0))
            self._longest_reply[role] = max(output_tokens, self._longest_reply.get(role, 0))

    def count_abandoned(self, role: str, price: AnyPrice, input_tokens: int) -> None:
        """Count an attempt of an admitted call that timed out. Raise Stopped if no other fits the budget."""
        with self._changed:
            output_tokens = max(self._longest_reply.get(role, 0), _ABANDONED_REPLY_TOKENS)
            self.count_paid(role, price, TokenUsage(input_tokens, output_tokens))
            if limit := self._exceeded_limit(0.0, new_calls=0):
                raise self._reached(limit)

    def count_cached(self, role: str, calls: int = 1) -> None:
        with self._changed:
            self._usage.setdefault(role, Usage()).cached += calls

    def _exceeded_limit(self, expected: float, new_calls: int = 1) -> str | None:
        calls = sum(usage.calls for usage in self._usage.values())
        spent = sum(usage.cost or 0.0 for usage in self._usage.values())
        if self.max_calls is not None and calls + len(self._in_flight) + new_calls > self.max_calls:
            return f"--max-calls {self.max_calls}"
        if self.max_cost is not None and spent + sum(self._in_flight) + expected > self.max_cost:
            return f"--max-cost {self.max_cost:g} (${spent:.4f} spent)"
        return None

    def _reached(self, limit: str) -> Stopped:
        self.is_spent = True
        return Stopped(f"Reached {limit}. Raise the limit to go on; the replies so far are kept.")


def cost_of(price: AnyPrice, tokens: TokenUsage) -> float:
    """Return the dollars for one call. A long prompt raises the price of the whole call."""
    if price is None:
        return 0.0
    prompt, output = tokens.input_tokens or 0, tokens.output_tokens or 0
    from_cache = min(tokens.cache_read_tokens or 0, prompt)
    to_cache = min(tokens.cache_write_tokens or 0, prompt - from_cache)
    if not isinstance(price, Price):
        return _list_cost(price, TokenUsage(prompt, output, from_cache, to_cache), tokens.source or {})
    rates = price.long_prompts if price.long_prompts and prompt > price.long_prompts.over else price
    cost = (prompt - from_cache - to_cache) * rates.input + output * rates.output
    cost += from_cache * (rates.input if rates.cached_input is None else rates.cached_input)
    cost += to_cache * (rates.input if rates.cache_write is None else rates.cache_write)
    return cost / 1e6


def _list_cost(price: "ModelPrice", totals: TokenUsage, reported: Json) -> float:
    """Price the totals. The provider's own counts add searches, and say which tokens are sound or images."""
    from genai_prices import extract_usage

    # If those counts are not whole or do not add up, every token is priced as text.
    with contextlib.suppress(KeyError, ValueError):
        form = next((name for name in _USAGE_FORMS if name in reported), "")
        provider, api, field = _USAGE_FORMS[form]
        usage = extract_usage({field: reported}, provider_id=provider, api_flavor=api).usage
        # HALO's totals also hold hidden reasoning and compaction, which the library leaves out.
        for name, count in without_nulls(asdict(totals)).items():
            setattr(usage, name, count)
        return float(price.calc_price(usage)["total_price"])
    return float(price.calc_price(totals)["total_price"])


def price_of(endpoint: Endpoint) -> AnyPrice:
    """Return the case's own price, or else the list price that ships with genai-prices."""
    if endpoint.price:
        return endpoint.price
    return Price(input=0, output=0) if endpoint.is_local else _list_price(endpoint.model, endpoint.base_url)


@cache
def _list_price(model: str, url: str) -> "ModelPrice | None":
    import genai_prices

    # Treat an unknown URL as a proxy to the model's maker. For a budget, too high a price is the safe error.
    for address in (url, None):
        with contextlib.suppress(LookupError):
            usage = genai_prices.Usage(input_tokens=1)
            return genai_prices.calc_price(usage, model, provider_api_url=address).model_price
    return None
