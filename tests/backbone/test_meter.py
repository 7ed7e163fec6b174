import time
from concurrent.futures import ThreadPoolExecutor

import genai_prices
import pytest

from halo_cli.backbone.endpoint import Endpoint, Price
from halo_cli.backbone.faults import ModelError
from halo_cli.backbone.meter import Meter, Usage, cost_of, price_of
from halo_cli.base.errors import BadInput, Stopped
from halo_plugin.messages.model import TokenUsage
from tests.support.model_server import Fault

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
A_DOLLAR_A_REPLY = {"input": 0, "output": 1_000_000}


def answered(backbone, count=40):
    def ask(item):
        try:
            return bool(backbone.chat(HELLO, scope={"item": item}))
        except Stopped as stop:
            return str(stop)

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(ask, range(count)))


@pytest.mark.parametrize(
    ("limit", "told"), [({"max_calls": 5}, "--max-calls 5"), ({"max_cost": 5.5}, "--max-cost 5.5")]
)
def test_a_budget_holds_with_many_calls_in_flight(model, server, limit, told):
    server.reply = lambda request: time.sleep(0.02) or "ok"
    meter = Meter(**limit)
    results = answered(model(meter=meter, price=A_DOLLAR_A_REPLY))
    assert len(server.requests) == results.count(True) == 5
    assert all(told in result for result in results if result is not True)
    assert meter.usage() == {"backbone": Usage(calls=5, input_tokens=10, output_tokens=5, cost=5.0)}


def test_cached_replies_and_failed_calls_use_no_budget(model, server):
    meter = Meter(max_calls=1)
    backbone = model(meter=meter)
    server.reply = lambda request: Fault(400)
    with pytest.raises(ModelError):
        backbone.chat(HELLO, scope={})
    server.reply = lambda request: "ok"
    assert [backbone.chat(HELLO, scope={}).cached for _ in range(3)] == [False, True, True]
    assert meter.usage()["backbone"] == Usage(calls=1, cached=2, input_tokens=2, output_tokens=1, cost=None)


def test_a_server_that_counts_no_tokens_cannot_dodge_the_budget(model, server):
    server.reply = lambda request: Fault(200, {"choices": [{"message": {"content": "ok"}}]})
    assert answered(model(meter=Meter(max_cost=2), price=A_DOLLAR_A_REPLY)).count(True) == 2


def test_a_budget_in_dollars_needs_a_price(model):
    with pytest.raises(BadInput, match=r"`price: .* under `judge:`"):
        model(role="judge", meter=Meter(max_cost=1))


def test_prices():
    listed = price_of(Endpoint(model="gpt-4o-mini"))
    assert 0 < cost_of(listed, TokenUsage(10**6, 0)) < cost_of(listed, TokenUsage(0, 10**6)) < 10
    assert price_of(Endpoint(model="gpt-4o-mini", url="http://127.0.0.1:1/v1")) == listed
    assert cost_of(price_of(Endpoint(model="text-embedding-3-small")), TokenUsage(1)) > 0
    assert price_of(Endpoint(model="local:any")) == Price(input=0, output=0)
    assert price_of(Endpoint(model="never-heard-of")) is None


@pytest.mark.parametrize("name", ["gpt-4o-mini", "claude-sonnet-4-5"])
@pytest.mark.parametrize("prompt", [20_000, 200_000, 200_001])
def test_a_call_costs_its_list_price_with_cached_input_and_a_long_prompt(name, prompt):
    usage = genai_prices.Usage(
        input_tokens=prompt, output_tokens=300, cache_read_tokens=15_000, cache_write_tokens=900
    )
    cost = cost_of(price_of(Endpoint(model=name)), TokenUsage(prompt, 300, 15_000, 900))
    assert cost == pytest.approx(float(genai_prices.calc_price(usage, name).total_price))


def test_counts_that_do_not_add_up_are_priced_as_text():
    price = price_of(Endpoint(model="gemini-2.5-flash"))
    reported = {"promptTokenCount": 10, "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 99}]}
    assert cost_of(price, TokenUsage(10, 5, source=reported)) == cost_of(price, TokenUsage(10, 5)) > 0


def test_a_budget_counts_cached_input_at_its_own_price():
    meter, price = Meter(max_cost=1), Price(input=10, output=0, cached_input=1)
    meter.count_paid("backbone", price, TokenUsage(100_000, 0, cache_read_tokens=90_000))
    assert meter.usage()["backbone"].cost == pytest.approx(0.19)
