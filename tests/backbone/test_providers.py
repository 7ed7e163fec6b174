"""One model against each provider's rules: workarounds, the Responses API, reasoning, errors and money."""

import json
import threading

import pytest

from halo_cli.backbone.faults import ModelError
from halo_cli.backbone.meter import Meter
from halo_cli.base.errors import Stopped
from tests.support import providers
from tests.support.model_server import Fault, prompt_of, tool_call

pytestmark = pytest.mark.usefixtures("no_pauses")
HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}


@pytest.fixture
def at(stack, model):
    """Start a provider, and return it with a model there."""

    def start(provider, reply=lambda request: "ok", **settings):
        server = stack.enter_context(provider(reply))
        return server, model(url=server.url, **settings)

    return start


def ask(backbone, messages=HELLO, item=1, **fields):
    return backbone.chat({"messages": messages, **fields}, scope={"item": item})


def said(reply):
    return reply.body["choices"][0]["message"]


def after_a_call(backbone, item=1, keep_id=True):
    """A conversation in which the model called a tool, as a client keeps it that drops unknown fields."""
    [call] = said(ask(backbone, item=item, tools=TOOLS))["tool_calls"]
    kept = {"id": call["id"] if keep_id else "call00001", "type": "function", "function": call["function"]}
    result = {"role": "tool", "tool_call_id": kept["id"], "content": "rain"}
    return [*HELLO, {"role": "assistant", "content": None, "tool_calls": [kept]}, result]


def looks_once(request):
    return "Rain." if request["messages"][-1]["role"] == "tool" else tool_call("look", city="Oslo")


def test_tools_go_through_responses_and_other_calls_stay_on_chat(at):
    meter = Meter()
    server, backbone = at(providers.OpenAI, looks_once, meter=meter)
    messages = after_a_call(backbone)
    assert said(ask(backbone, messages, tools=TOOLS)) == {"role": "assistant", "content": "Rain."}
    ask(backbone)
    assert ["sent" in request for request in server.requests] == [True, True, False]
    assert server.requests[1]["messages"][1]["thought"] == providers.seal(messages[1])
    assert server.requests[0]["sent"]["tools"][0]["strict"] is False
    assert (len(server.refusals), backbone.warnings) == (1, [])
    assert meter.usage()["backbone"].output_tokens == 51 + 52 + 1


def test_the_setting_chooses_the_api(at):
    server, backbone = at(providers.OpenAI, lambda request: "One. Two.", api="responses")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    form = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    settings = {"stop": " Two", "n": 2, "max_tokens": 5, "reasoning_effort": "minimal", "temperature": 0}
    reply = ask(backbone, [{"role": "user", "content": [image]}], response_format=form, **settings)
    assert [choice["message"]["content"] for choice in reply.body["choices"]] == ["One.", "One."]
    sent = server.requests[0]["sent"]
    assert sent["text"] == {"format": {"type": "json_schema", "name": "city", "schema": CITY}}
    assert (sent["reasoning"], sent["input"][0]["content"][0]["type"]) == ({"effort": "low"}, "input_image")
    with pytest.raises(ModelError, match="use /v1/responses"):
        ask(at(providers.OpenAI, api="chat")[1], tools=TOOLS)


@pytest.mark.parametrize(("ending", "unsound"), [("length", "clipped"), ("content_filter", "filtered")])
def test_an_incomplete_response_is_unsound(at, ending, unsound):
    _, backbone = at(providers.OpenAI, lambda _: {"content": "Ra", "finish_reason": ending}, api="responses")
    assert ask(backbone, max_tokens=50).unsound == unsound


def test_a_proxy_that_lacks_the_responses_api(model, server):
    server.reply = lambda request: Fault(400, "Please use /v1/responses instead.")
    with pytest.raises(Stopped, match="set `api: chat`"):
        ask(model(), tools=TOOLS)


@pytest.mark.parametrize("keep_id", [True, False])
@pytest.mark.parametrize("provider", [providers.Gemini, providers.DeepSeek, providers.OpenRouter])
def test_reasoning_comes_back_also_when_the_first_reply_was_cached(at, model, provider, keep_id):
    server, earlier_run = at(provider, looks_once)
    after_a_call(earlier_run)
    backbone = model(url=server.url)
    messages = after_a_call(backbone, keep_id=keep_id)
    ask(backbone, messages, tools=TOOLS)
    assert len(server.requests) == 2
    assert providers.seal(messages[1]) in json.dumps(server.requests[1])
    assert providers.seal(messages[1]) not in json.dumps(messages)


@pytest.mark.parametrize("provider", [providers.Gemini, providers.DeepSeek])
def test_a_call_that_a_cut_changed_gets_a_stand_in_and_not_its_reasoning(at, provider):
    server, backbone = at(provider, looks_once)
    messages = after_a_call(backbone)
    reasoning = providers.seal(messages[1])
    messages[1]["tool_calls"][0]["function"] = {"name": "look", "arguments": "{}"}
    assert said(ask(backbone, messages, tools=TOOLS))["content"] == "Rain."
    assert reasoning not in json.dumps(server.requests[-1])


def test_reasoning_of_earlier_turns_comes_back_only_on_demand_and_with_a_warning(at):
    for provider, restored in ((providers.DeepSeek, True), (providers.OpenRouter, False)):
        server, backbone = at(provider, looks_once)
        messages = after_a_call(backbone)
        ask(backbone, messages, tools=TOOLS)
        messages += [{"role": "assistant", "content": "Rain."}, {"role": "user", "content": "And now?"}]
        ask(backbone, messages, tools=TOOLS)
        sent = json.dumps(server.requests[-1])
        assert [providers.seal(messages[index]) in sent for index in (1, 3)] == [restored] * 2
        assert ("earlier turns" in str(backbone.warnings)) is restored


def test_what_is_sent_does_not_depend_on_what_was_refused_before(at):
    asked = [{"reasoning_effort": "minimal"}, {"reasoning_effort": "high"}, {"max_tokens": 200_000}]
    asked += [{"max_tokens": 9}, {"reasoning_effort": "high", "tools": TOOLS}]
    sent = []
    for order in (asked, asked[::-1]):
        server, backbone = at(providers.OpenAI, options={"seed": None})
        for fields in order:
            ask(backbone, **fields)
        sent.append(server.requests)
    assert sent[0] == sent[1][::-1]
    assert [request["reasoning_effort"] for request in sent[0][:2]] == ["low", "high"]
    assert [request["max_completion_tokens"] for request in sent[0][2:4]] == [128_000, 9]
    assert sent[0][4]["sent"]["reasoning"] == {"effort": "high"}


@pytest.mark.parametrize(
    ("provider", "highest"),
    [
        (providers.DeepSeek, 8192),
        (providers.Claude, 64000),
        (providers.OpenRouter, 64000),
        (providers.Groq, 65536),
    ],
)
def test_too_high_a_limit_is_lowered_and_is_then_not_the_agents_own(at, model, provider, highest):
    clipped = {"content": "Ra", "finish_reason": "length", "usage": {"completion_tokens": highest}}
    server, backbone = at(provider, lambda request: clipped)
    for each in (backbone, model(url=server.url)):
        assert ask(each, max_tokens=70_000).unsound == "clipped"
        assert f"at most {highest} tokens" in each.warnings[0]
    assert [request["max_tokens"] for request in server.requests] == [highest]


@pytest.mark.parametrize("provider", [providers.OpenAI, providers.Groq, providers.DeepSeek])
def test_several_choices_are_several_calls(at, provider):
    meter = Meter()
    _, backbone = at(provider, lambda request: f"{request['seed']} END more", meter=meter)
    choices = ask(backbone, n=3, stop=["END"]).body["choices"]
    assert len({choice["message"]["content"] for choice in choices}) == meter.usage()["backbone"].calls == 3
    assert ("END" in str(choices)) is (provider is not providers.OpenAI)


@pytest.mark.parametrize(
    ("provider", "schema", "sent_as"),
    [
        (providers.Claude, CITY, "json_schema"),
        (providers.OpenRouter, CITY, "json_schema"),
        (providers.DeepSeek, CITY, "json_object"),
        (providers.Claude, {"type": "object", "properties": {"city": {"type": "object"}}}, None),
    ],
)
def test_a_schema_is_enforced_as_far_as_the_provider_can(at, provider, schema, sent_as):
    def reply(request):
        return '{"city": "Oslo"}' if "response_format" in request else '```json\n{"city": "Oslo"}\n```'

    server, backbone = at(provider, reply)
    form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    assert json.loads(said(ask(backbone, response_format=form))["content"]) == {"city": "Oslo"}
    [sent] = server.requests
    assert providers.form_of(sent) == sent_as
    assert ('"city"' in prompt_of(sent)) is (sent_as != "json_schema")
    assert backbone.warnings


@pytest.mark.parametrize(
    "malformed",
    [
        Fault(
            400,
            {
                "error": {
                    "code": "tool_use_failed",
                    "message": "Failed",
                    "failed_generation": "insufficient funds",
                }
            },
        ),
        Fault(200, {"choices": [{"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}]}),
    ],
    ids=["Groq", "Gemini"],
)
def test_a_malformed_call_is_drawn_again_with_another_seed(model, server, malformed):
    server.reply = lambda request: malformed if len(server.requests) < 3 else tool_call("look")
    assert ask(model(), tools=TOOLS).unsound is None
    assert len({request["seed"] for request in server.requests}) == 3


@pytest.mark.parametrize(
    "fault",
    [
        Fault(429, "Request too large for gpt-6-luna on tokens per min (TPM): Limit 30000, Requested 62051."),
        Fault(403, "Request blocked: prompt injection patterns detected"),
    ],
)
def test_a_refusal_of_one_request_is_not_retried_and_does_not_stop_the_run(model, server, fault):
    server.reply = lambda request: fault if len(server.requests) == 1 else "ok"
    backbone = model()
    with pytest.raises(ModelError, match="refused the request"):
        ask(backbone)
    assert said(ask(backbone))["content"] == "ok"


def test_a_model_that_the_key_may_not_use_is_not_blamed_on_the_key(model, server):
    error = {"message": "Project `p` does not have access to model `m`", "code": "model_not_found"}
    server.reply = lambda request: Fault(403, {"error": error})
    with pytest.raises(Stopped, match="Check `model`"):
        ask(model())


def test_abandoned_attempts_count_against_the_budget(model, server):
    release = threading.Event()
    server.reply = lambda request: release.wait(60) and "late"
    meter = Meter(max_cost=2.5)
    backbone = model(meter=meter, timeout=0.05, price={"input": 0, "output": 1000})
    with pytest.raises(Stopped, match="--max-cost"):
        ask(backbone)
    release.set()
    assert (meter.usage()["backbone"].calls, meter.usage()["backbone"].cost) == (3, 3.0)
    assert "Raise its `timeout`" in backbone.warnings[0]


@pytest.mark.parametrize("is_openai", [False, True])
def test_openais_headers_go_to_openai_alone(model, server, monkeypatch, is_openai):
    from halo_cli.backbone import upstream

    hosts = ("api.openai.com", "eu.api.openai.com", "api.openai.com.example", "myapi.openai.com")
    assert [upstream._is_openai(host) for host in hosts] == [True, True, False, False]
    monkeypatch.setattr(upstream, "_is_openai", lambda host: is_openai)
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: team-private\nauthorization: Bearer key-private")
    monkeypatch.setenv("MY_KEY", "mine")
    ask(model(api_key_env="MY_KEY"))
    sent = [f"{name}-private" in str(server.headers) for name in ("org", "proj", "team")]
    assert sent == [is_openai] * 3
    assert is_openai or server.headers.get_all("Authorization") == ["Bearer mine"]


def test_a_refused_forced_tool_is_asked_for_and_a_reply_without_it_is_not_judged(at):
    def calls_if_told(request):
        return tool_call("look") if "calling the tool `look`" in prompt_of(request) else "No."

    _, backbone = at(providers.Claude, calls_if_told)
    forced = ask(backbone, tools=TOOLS, tool_choice={"type": "function", "function": {"name": "look"}})
    assert (said(forced)["tool_calls"][0]["function"]["name"], forced.unsound) == ("look", None)
    assert ask(backbone, tools=TOOLS, tool_choice="required").unsound == "malformed"
    assert "refuses a forced `tool_choice`" in backbone.warnings[0]


def test_the_default_format_is_left_out_without_a_warning(at):
    _, backbone = at(providers.Claude)
    assert said(ask(backbone, response_format={"type": "text"}))["content"] == "ok"
    assert backbone.warnings == []


def test_long_tool_names_are_shortened_only_for_the_model(at):
    names = [f"mcp__{server}__{'list_inspections_' * 5}" for server in ("one", "two")]
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    _, backbone = at(providers.Groq, lambda request: tool_call(request["tools"][1]["function"]["name"]))
    first = said(ask(backbone, tools=tools))
    result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "none"}
    second = said(ask(backbone, [*HELLO, first, result], tools=tools))
    assert [reply["tool_calls"][0]["function"]["name"] for reply in (first, second)] == [names[1]] * 2


def gemini_quota(quota, delay):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": delay}]
    return Fault(429, {"error": {"code": 429, "message": "You exceeded your quota.", "details": details}})


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Fault(400, "You have reached your specified API usage limits."), "no quota left"),
        (Fault(400, "You have reached your specified workspace API usage limits."), "no quota left"),
        (gemini_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "3s"), "no quota left"),
        (gemini_quota("GenerateRequestsPerMinutePerProjectPerModel", "180.4s"), "a wait of 180 s"),
    ],
)
def test_a_limit_in_the_errors_body_stops_the_run_at_once(server, model, fault, message):
    server.reply = lambda request: fault
    with pytest.raises(Stopped, match=message):
        ask(model())
    assert len(server.requests) == 1
