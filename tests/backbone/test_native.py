"""Anthropic's and Gemini's own APIs as the backbone, asked through the real SDKs."""

import json
import os
from types import SimpleNamespace

import anthropic
import genai_prices
import httpx2
import pytest
from google import genai

from halo_cli.backbone.dialects.base import Passthrough
from halo_cli.backbone.faults import ModelError
from halo_cli.backbone.gateway import Gateway
from halo_cli.backbone.meter import Meter
from halo_cli.backbone.spans import call_attributes
from halo_cli.run.cluster.calls import answer_to, question_of, reply_in
from halo_cli.subjects.prompts.chat import Chat
from halo_plugin.text import Text
from tests.backbone.test_clients import CLIENTS, looks_it_up, recall
from tests.support import makers, tool_agents
from tests.support.model_server import Fault, prompt_of, tool_call

pytestmark = pytest.mark.usefixtures("no_pauses")
SERVERS = {"anthropic": makers.Anthropic, "gemini": makers.Gemini}
HELLO = [{"role": "user", "content": "Hello"}]
TEA = "Ana likes green tea."
CACHED = {"cache_control": {"type": "ephemeral"}}
PDF = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0xLjQK"}


def thought(text):
    return {"type": "thinking", "thinking": text, "signature": makers.signature_of(text)}


def claude_request(note=TEA):
    """A request with the note in each kind of place that a cut can reach."""
    document = {"type": "text", "media_type": "text/plain", "data": f"Notes. {note}"}
    question = [
        {"type": "document", "source": PDF, "citations": {"enabled": True}},
        {"type": "document", "source": document, "title": "Diary", "citations": {"enabled": True}},
        {"type": "text", "text": "What to drink?"},
    ]
    search = [
        thought("I could search."),
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "drinks"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []},
        {"type": "tool_use", "id": "t1", "name": "recall", "input": {}},
        {"type": "text", "text": "And one more."},
        {"type": "tool_use", "id": "t2", "name": "recall", "input": {"topic": "ü"}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "t1", "content": f"Found. {note}", "is_error": False},
        {
            "type": "tool_result",
            "tool_use_id": "t2",
            "content": [{"type": "text", "text": "None."}],
            **CACHED,
        },
    ]
    return {
        "max_tokens": 2000,
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "system": [{"type": "text", "text": f"Be brief. {note}", **CACHED}],
        "tools": [
            {"type": "web_search_20250305", "name": "web_search"},
            {"name": "recall", "input_schema": {"type": "object"}, "strict": True},
        ],
        "messages": [
            {"role": "user", "content": question},
            {"role": "assistant", "content": search},
            {"role": "user", "content": results},
            {"role": "user", "content": "Well?"},
        ],
    }


def gemini_request(note=TEA):
    call = {"functionCall": {"name": "recall"}, "thoughtSignature": makers.signature_of({})}
    result = {"functionResponse": {"name": "recall", "response": {"notes": [f"Found. {note}"]}}}
    return {
        "systemInstruction": {"role": "user", "parts": [{"text": f"Be brief. {note}"}]},
        "generationConfig": {"thinkingConfig": {"thinkingBudget": 99}, "topK": 3.0},
        "safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF"}],
        "tools": [{"googleSearch": {}}, {"functionDeclarations": [{"name": "recall"}]}],
        "contents": [
            {"parts": [{"fileData": {"fileUri": "files/1"}}, {"text": "What to drink?"}]},
            {"role": "model", "parts": [{"text": "Hm.", "thought": True}, call]},
            {"role": "user", "parts": [{"text": "Here:"}, result]},
        ],
    }


REQUESTS = {"anthropic": claude_request, "gemini": gemini_request}


class Cut:
    """Takes a sentence and the tool `recall` out of each request, as the sites of a case would."""

    def __init__(self, drops_tool=False):
        self.drops_tool = drops_tool

    def edit(self, request):
        chat = Chat(request)
        for passage in chat.passages:
            for place in passage.text.find_characters(Text(TEA), as_typed=True):
                chat.replace_text(passage, place, "")
        tools = [tool for tool in request.get("tools", ()) if tool["function"]["name"] != "recall"]
        return {**chat.changed(), "tools": tools} if self.drops_tool else chat.changed()

    def see_reply(self, request, reply):
        pass


@pytest.fixture
def native(stack, model, monkeypatch):
    """Start a maker's server and a trial, with this process's environment set as a trial's is."""

    def start(api, reply=lambda request: "ok", allowed=(), **settings):
        server, meter = stack.enter_context(SERVERS[api](reply)), Meter()
        monkeypatch.setenv("MAKERS_KEY", server.key)
        backbone = model(url=server.url, api=api, api_key_env="MAKERS_KEY", meter=meter, **settings)
        gateway = stack.enter_context(Gateway(backbone, None, passthrough=Passthrough(api, allowed)))
        client = gateway.new_client()
        for name, value in client.env.items():
            monkeypatch.setenv(name, value)
        client.open({"item": "1"})
        return SimpleNamespace(server=server, backbone=backbone, gateway=gateway, client=client, meter=meter)

    return start


def post(api, body):
    path = "/v1/messages" if api == "anthropic" else "/v1beta/models/m:generateContent"
    return httpx2.post(os.environ["ANTHROPIC_BASE_URL"] + path, json=body, trust_env=False)


def last_sent(trial):
    """The body that the server got, without the model and the seed."""
    sent = trial.server.requests[-1]["sent"]
    sent.pop("model", None)
    sent.get("generationConfig", {}).pop("seed", None)
    return sent


@pytest.mark.parametrize("api", SERVERS)
def test_each_client_finishes_its_turn_with_the_reasoning_kept(native, api):
    trial = native(api, looks_it_up)
    signed = makers.THOUGHT if api == "anthropic" else {"topic": "Locker?"}
    for client in CLIENTS:
        trial.client.open({"item": client})
        assert getattr(tool_agents, client)("Locker?", recall) == "It is kiwi1x."
        assert makers.signature_of(signed) in json.dumps(last_sent(trial)), client


@pytest.mark.parametrize("api", SERVERS)
def test_a_request_arrives_whole_apart_from_its_cuts(native, api):
    trial = native(api)
    post(api, REQUESTS[api]()).raise_for_status()
    assert last_sent(trial) == REQUESTS[api]()
    assert TEA in call_attributes(trial.client.close()[0])["gen_ai.input.messages"]

    trial.client.open({"item": "1"}, Cut())
    post(api, REQUESTS[api]()).raise_for_status()
    assert last_sent(trial) == REQUESTS[api](note="")
    post(api, REQUESTS[api](note="")).raise_for_status()
    cut, never_there = trial.client.close()
    assert "green tea" not in str([cut, call_attributes(cut)])
    assert cut.request_digest == never_there.request_digest
    assert (trial.backbone.warnings, trial.server.refusals) == ([], [])


@pytest.mark.parametrize("api", SERVERS)
def test_a_cut_takes_one_tool_and_leaves_the_providers_own(native, api):
    trial = native(api)
    trial.client.open({}, Cut(drops_tool=True))
    post(api, REQUESTS[api]()).raise_for_status()
    assert last_sent(trial)["tools"] == REQUESTS[api]()["tools"][:1]


def test_reasoning_does_not_bring_back_what_a_cut_withholds(native):
    trial = native("anthropic")
    trial.client.open({}, Cut())
    answers = [("I will say what she likes.", f"Yes. {TEA}"), (f"I recall: {TEA}", "No."), ("Easy.", "Five.")]
    messages = list(HELLO)
    for thinking, text in answers:
        messages += [
            {"role": "assistant", "content": [thought(thinking), {"type": "text", "text": text}]},
            *HELLO,
        ]
    anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=messages)
    kinds = [turn["content"][0]["type"] for turn in last_sent(trial)["messages"][1::2]]
    assert kinds == ["text", "text", "thinking"]


def test_a_call_that_a_cut_has_changed_gets_geminis_stand_in_signature(native):
    trial = native("gemini")
    trial.client.open({}, Cut())
    body, arguments = gemini_request(), {"about": TEA}
    call = {"functionCall": {"name": "recall", "args": arguments}}
    body["contents"][1]["parts"] = [{**call, "thoughtSignature": makers.signature_of(arguments)}]
    post("gemini", body).raise_for_status()
    assert (
        last_sent(trial)["contents"][1]["parts"][0]["thoughtSignature"] == "skip_thought_signature_validator"
    )


def test_claudes_stream_and_betas_are_passed_on_and_cached_whatever_the_session(native):
    trial = native("anthropic", lambda request: tool_call("recall", topic="tea"))
    extra = {"betas": ["context-management-2025-06-27"], "context_management": {"edits": []}}
    replies = []
    for session in ("one", "two"):
        trial.client.open({"item": "1"})
        request = {**claude_request(), **extra, "model": "m", "metadata": {"user_id": session}}
        with anthropic.Anthropic().beta.messages.stream(**request) as stream:
            replies.append(stream.get_final_message())
    assert replies[0] == replies[1]
    assert replies[0].content[0].signature == makers.signature_of(makers.THOUGHT)
    assert (len(trial.server.requests), last_sent(trial)["metadata"]) == (1, {"user_id": "one"})
    usage, [call] = replies[0].usage, trial.client.close()
    assert trial.meter.usage()["backbone"].input_tokens == usage.input_tokens + usage.cache_read_input_tokens
    attributes = call_attributes(call)
    assert attributes["gen_ai.usage.cache_read.input_tokens"] == usage.cache_read_input_tokens > 0
    assert replies[0].content[1].id in attributes["gen_ai.output.messages"]


def test_geminis_stream_is_passed_on_and_its_thoughts_are_paid_for(native):
    trial, google = native("gemini"), genai.Client()
    chunks = list(google.models.generate_content_stream(model="m", contents="Hello"))
    assert [chunk.parts[0].text for chunk in chunks] == [makers.THOUGHT, "ok"]
    assert trial.meter.usage()["backbone"].output_tokens == 21
    assert google.models.embed_content(model="e", contents="tea").embeddings[0].values == [0.6, 0.8]


SEARCHED = {
    "model": "claude-sonnet-4-5",
    "content": [{"type": "text", "text": "ok"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 100, "output_tokens": 5, "server_tool_use": {"web_search_requests": 3}},
}
LISTENED = {
    "candidates": [{"finishReason": "SAFETY"}],
    "usageMetadata": {
        "promptTokenCount": 100,
        "totalTokenCount": 100,
        "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 90}],
    },
}


@pytest.mark.parametrize(
    ("api", "name", "reply", "billed"),
    [
        ("anthropic", "claude-sonnet-4-5", SEARCHED, {"output_tokens": 5, "web_searches": 3}),
        ("gemini", "gemini-2.5-flash", LISTENED, {"output_tokens": 0, "input_audio_tokens": 90}),
    ],
)
def test_searches_and_sound_cost_their_list_price(native, api, name, reply, billed):
    trial = native(api, lambda request: Fault(200, reply), model=name)
    trial.backbone.chat({"messages": HELLO}, scope={})
    listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=100, **billed), name)
    spent = trial.meter.usage()["backbone"]
    assert spent.cost == pytest.approx(float(listed.total_price))
    assert spent.output_tokens == billed["output_tokens"]


def test_a_thread_is_kept_here_with_its_signatures(native):
    trial = native("anthropic", lambda request: tool_call("recall", topic="tea"))
    post("anthropic", {"max_tokens": 9, "messages": HELLO, "stream": True, "thread": {"type": "create"}})
    result = [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1_0"}]}]
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    post("anthropic", {"max_tokens": 9, "messages": result, "thread": thread}).raise_for_status()
    use = {"type": "tool_use", "id": "toolu_1_0", "name": "recall", "input": {"topic": "tea"}}
    answer = {"role": "assistant", "content": [thought(makers.THOUGHT), use]}
    assert last_sent(trial)["messages"] == [*HELLO, answer, *result]


def test_the_provider_touches_nothing_of_daily_use_for_a_trial(native):
    trial = native("anthropic", allowed=[("docs.example", 443)])

    def answer_to_fields(**fields):
        return post("anthropic", {"max_tokens": 9, "messages": HELLO, **fields}).text

    assert "add mail.example:443 to `allow:`" in answer_to_fields(
        mcp_servers=[{"url": "https://mail.example/"}]
    )
    assert "`container` from outside this trial" in answer_to_fields(container="container_1")
    assert not trial.server.requests
    assert "msg_1" in answer_to_fields(mcp_servers=[{"url": "https://docs.example/mcp"}])


def test_the_cases_settings_replace_the_agents(native):
    options = {"thinking": None, "output_config": {"effort": "low"}}
    trial = native("anthropic", max_tokens=50, options=options)
    post("anthropic", claude_request()).raise_for_status()
    expected = claude_request() | {"max_tokens": 50, "output_config": {"effort": "low"}}
    assert last_sent(trial) | {"thinking": expected["thinking"]} == expected
    assert "thinking" not in last_sent(trial)

    trial = native("gemini", temperature=0.5, options={"generationConfig": {"thinkingConfig": None}})
    post("gemini", gemini_request()).raise_for_status()
    assert last_sent(trial)["generationConfig"] == {"topK": 3, "temperature": 0.5}


def test_a_forced_tool_of_a_native_request_is_asked_for(native):
    trial = native(
        "anthropic", lambda request: tool_call("recall") if "`recall`" in prompt_of(request) else "No."
    )
    reply = post("anthropic", claude_request() | {"tool_choice": {"type": "tool", "name": "recall"}})
    assert reply.json()["stop_reason"] == "tool_use"
    assert last_sent(trial)["system"][0] == claude_request()["system"][0]


@pytest.mark.parametrize("api", SERVERS)
def test_chat_settings_are_translated_or_worked_around(native, api):
    trial = native(api, lambda request: '```json\n{"a": 1}\n```')
    tools = [{"type": "function", "function": {"name": "recall"}}]
    settings = {"temperature": 0, "stop": "END", "response_format": {"type": "json_object"}}
    request = {"messages": HELLO, "tools": tools, "parallel_tool_calls": False, **settings}
    trial.backbone.chat(request, scope={})
    sent = last_sent(trial)
    if api == "anthropic":
        assert sent["tool_choice"] == {"type": "auto", "disable_parallel_tool_use": True}
        assert (sent["stop_sequences"], "JSON" in sent["system"]) == (["END"], True)
    else:
        config = {"temperature": 0, "stopSequences": ["END"], "responseMimeType": "application/json"}
        assert sent["generationConfig"] == config


@pytest.mark.parametrize("api", SERVERS)
@pytest.mark.parametrize(("ending", "unsound"), [("length", "clipped"), ("content_filter", "filtered")])
def test_a_reply_that_thinking_or_a_filter_ended_is_not_judged(native, api, ending, unsound):
    trial = native(api, lambda request: {"content": "Green", "finish_reason": ending})
    post(api, REQUESTS[api]()).raise_for_status()
    assert trial.client.close()[0].unsound == unsound


@pytest.mark.parametrize("last", [[], [{"type": "error", "error": {"type": "overloaded_error"}}]])
def test_a_stream_that_breaks_off_is_asked_for_again(native, last):
    text = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Gre"}}
    replies = iter([makers.as_stream([text, *last]), "Green tea."])
    native("anthropic", lambda request: next(replies))
    assert "Green tea." in post("anthropic", {"max_tokens": 9, "messages": HELLO, "stream": True}).text


def test_a_reply_that_is_no_stream_is_not_passed_to_a_client_that_streams(native):
    whole = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": "Black tea."}],
        "stop_reason": "end_turn",
    }
    replies = iter([Fault(200, whole), "Green tea."])
    native("anthropic", lambda request: next(replies))
    with anthropic.Anthropic().messages.stream(model="m", max_tokens=9, messages=HELLO) as stream:
        assert stream.get_final_text() == "Green tea."


@pytest.mark.parametrize("api", SERVERS)
def test_a_native_request_is_rehearsed_and_travels_from_a_worker(native, stack, monkeypatch, api):
    trial = native(api)
    remote = stack.enter_context(Gateway(None, None, passthrough=Passthrough(api)))
    for expected in ("Placeholder", '"ok"'):
        client = remote.new_client()
        client.open({})
        monkeypatch.setenv("ANTHROPIC_BASE_URL", client.env["ANTHROPIC_BASE_URL"])
        assert expected in post(api, REQUESTS[api]()).text
        remote.answer = lambda attempt: reply_in(answer_to(question_of(attempt), trial.gateway))
    assert last_sent(trial) == REQUESTS[api]()


def test_a_key_does_not_follow_a_redirect(native, stack):
    other = stack.enter_context(makers.Anthropic())
    trial = native("anthropic", lambda request: Fault(307, "Moved", {"Location": f"{other.url}/v1/messages"}))
    with pytest.raises(ModelError, match="307"):
        trial.backbone.chat({"messages": HELLO}, scope={})
    assert other.keys == []
