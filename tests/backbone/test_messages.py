"""The one model of messages: what its readers make of real providers' untidy traffic."""

import ast
import json
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest

from halo_cli.backbone.dialects import read_recorded
from halo_cli.backbone.dialects.base import Untranslatable
from halo_cli.backbone.spans import call_attributes
from halo_cli.store.unreadable import Unreadable
from halo_cli.subjects.calls.recorded import request_of
from halo_plugin.messages import Message, TextPart, TokenUsage, ToolCall, ToolResult, Unknown
from halo_plugin.messages.routes import broke_off, is_model_call, read_request, route_of
from halo_plugin.messages.span import bounded_json
from halo_plugin.messages.stored import read_stored
from halo_plugin.replay.prompts import transcript, transcripts_if_recorded
from tests.support import api_requests as given
from tests.support.api_requests import GENERATE, assistant, text, user
from tests.support.observing import observe, recorded, script

CHAT, RESPONSES, ANTHROPIC = "/v1/chat/completions", "/v1/responses", "/v1/messages"
INTERACTIONS, OLLAMA = "/v1beta/interactions", "/api/chat"
ROOT = Path(__file__).parents[2]
# What the release stored for the untidy requests. Never regenerate it.
RELEASE_PROMPTS = json.loads(Path(__file__).with_name("release_prompts.json").read_text())

# OpenAI's client can post any body to any path, so the plugin sees every API through it.
SENDER = """
import json, openai
client = openai.OpenAI()
for path, body in json.load(open("requests.json")):
    client.post(path, body=body, cast_to=bytes)
"""


@pytest.mark.parametrize("flags", [[], ["--proxy"]], ids=["plugin", "proxy"])
def test_the_gateway_the_plugin_and_the_proxy_read_every_api_alike(trial, server, flags):
    # The gateway plays a provider, and the agent is in daily use.
    provider = {name: value for name, value in trial.client.env.items() if not name.startswith("HALO_")}
    server.reply = lambda request: "Take a coat."
    Path("requests.json").write_text(json.dumps(list(given.ONE_CONVERSATION.values())))
    observe(sys.executable, script(SENDER), flags=["--content", *flags], env=provider)
    at_gateway = [call_attributes(call) for call in trial.client.close()]
    observed = [call["attributes"] for call in recorded().where("gen_ai.operation.name", "chat")]
    assert len(at_gateway) == len(observed) == len(given.ONE_CONVERSATION)
    for span in at_gateway + observed:
        assert read_stored(span["gen_ai.input.messages"]) == [
            Message("system", [TextPart(given.SYSTEM)]),
            Message("user", [TextPart(given.QUESTION)]),
            Message("assistant", [ToolCall("c1", "weather", given.CITY)]),
            Message("tool", [ToolResult("c1", [TextPart(given.RESULT)])]),
        ]
        assert [message.text for message in read_stored(span["gen_ai.output.messages"])] == ["Take a coat."]
    for counted, span, sent in zip(at_gateway, observed, server.requests, strict=True):
        for name in ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"):
            assert span[name] == counted[name] > 0
        assert read_recorded(**json.loads(span["halo.recorded.call"]))["messages"] == sent["messages"]


def test_message_reply_and_request_each_name_one_class():
    files = [*ROOT.glob("halo_cli/**/*.py"), *ROOT.glob("halo_plugin/**/*.py")]
    nodes = [node for file in files for node in ast.parse(file.read_text()).body]
    classes = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [classes[name] for name in ("Message", "Reply", "Request")] == [1, 1, 1]


def streamed(path, *events):
    body = "".join(f"event: any\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)
    return route_of(path).read_reply(f": ping\n\n{body}data: [DONE]\n\n".encode())


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def calls_in(reply):
    return [(call.name, call.parsed_arguments) for message in reply.messages for call in message.tool_calls]


@pytest.mark.parametrize(
    "events",
    [
        [
            piece("f", "", index=0),
            piece("f", "{", index=1),
            piece(None, "{}", index=0),
            piece(None, "}", index=1),
        ],
        [piece("f", "{", index=0, id="a"), piece(None, "}", index=0), piece("f", "{}", index=0, id="b")],
        [
            piece("f", "{", id="a"),
            piece("f", "{", id="b"),
            piece(None, "}", id="a"),
            piece(None, "}", id="b"),
        ],
        [piece("f", "{}", id=""), piece("f", "{}", id="")],
        [
            piece("f", "{", index=0),
            piece("f", "}", index=0),
            piece("f", "", index=0),
            piece("f", "{}", index=1),
        ],
    ],
    ids=["interleaved", "one index", "no index", "neither index nor id", "repeated names"],
)
def test_parallel_tool_calls_stay_apart(events):
    assert calls_in(streamed(CHAT, *events)) == [("f", {}), ("f", {})]


def test_a_tool_call_of_free_text_is_a_reply_and_an_empty_call_is_none():
    item = {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "[1]"}
    pieces = [
        {"index": 0, "custom": {"name": "patch", "input": "[1"}},
        {"index": 0, "custom": {"input": "]"}},
    ]
    assert calls_in(streamed(RESPONSES, {"output": [item]})) == [("patch", "[1]")]
    assert calls_in(streamed(CHAT, *[delta(tool_calls=[one]) for one in pieces])) == [("patch", "[1]")]
    assert calls_in(streamed(CHAT, delta(content="Hi", function_call={"name": "", "arguments": ""}))) == []
    padded = piece("f", "{}", type="function", custom={"name": "", "input": ""})
    assert calls_in(streamed(CHAT, padded)) == [("f", {})]


SAID = {"type": "response.output_text.delta", "delta": "Hi"}
DONE = {"type": "response.output_item.done", "item": {"type": "message", **assistant("Hi")}}


@pytest.mark.parametrize(
    ("path", "events", "usage"),
    [
        (
            CHAT,
            [
                delta(reasoning="Hm.", content="H"),
                {"usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 14}},
                {"usage": {"prompt_tokens": 0, "prompt_tokens_details": {"cached_tokens": 4}}},
                delta(content=[text("i")]) | {"usage": None},
            ],
            TokenUsage(9, 5, 4, None, 3),
        ),
        (CHAT, [delta(content="Hi") | {"x_groq": {"usage": {"prompt_tokens": 9}}}], TokenUsage(9)),
        (
            RESPONSES,
            [
                SAID,
                DONE,
                {"type": "response.completed", "response": {"output": [], "usage": {"input_tokens": 9}}},
            ],
            TokenUsage(9),
        ),
        (RESPONSES, [SAID], TokenUsage()),
        (
            ANTHROPIC,
            [
                {
                    "type": "message_start",
                    "message": {"usage": {"input_tokens": 2, "cache_read_input_tokens": 4}},
                },
                {"type": "content_block_start", "index": 0, "content_block": text("H")},
                {"type": "content_block_delta", "index": 0, "delta": text("i", "text_delta")},
                {"type": "message_delta", "delta": {}, "usage": {"input_tokens": 30, "output_tokens": 5}},
            ],
            TokenUsage(34, 5, 4),
        ),
        (
            ANTHROPIC,
            [
                {
                    "content": [text("Hi")],
                    "usage": {
                        "input_tokens": 2,
                        "iterations": [
                            {"type": "compaction", "input_tokens": 90, "output_tokens": 7},
                            {"type": "message", "input_tokens": 2, "output_tokens": 1},
                        ],
                    },
                }
            ],
            TokenUsage(92, 8, 0, 0),
        ),
        (
            GENERATE,
            [
                {
                    "usageMetadata": {
                        "promptTokenCount": 9,
                        "toolUsePromptTokenCount": 20,
                        "thoughtsTokenCount": 3,
                    }
                },
                {"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": True}, {"text": "Hi"}]}}]},
            ],
            TokenUsage(29, 3, None, None, 3),
        ),
        (
            INTERACTIONS,
            [
                {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
                *[{"event_type": "step.delta", "index": 0, "delta": text(letter)} for letter in "Hi"],
                {"interaction": {"usage": {"total_output_tokens": 2, "total_thought_tokens": 3}}},
            ],
            TokenUsage(None, 5, None, None, 3),
        ),
        (
            OLLAMA,
            [{"message": assistant("H")}, {"message": assistant("i"), "eval_count": 2}],
            TokenUsage(None, 2),
        ),
    ],
)
def test_a_stream_gives_its_reply_and_its_tokens(path, events, usage):
    reply = streamed(path, *events)
    assert ([message.text for message in reply.messages], reply.usage, reply.error) == (["Hi"], usage, None)


@pytest.mark.parametrize(
    ("path", "event", "code"),
    [
        (CHAT, {"error": {"code": 502, "message": "Private words."}}, "502"),
        (CHAT, {"choices": [{"delta": {}, "finish_reason": "error"}]}, "error"),
        (RESPONSES, {"type": "error", "code": "server_error"}, "server_error"),
        (RESPONSES, {"type": "response.failed", "response": {"error": {"code": "busy"}}}, "busy"),
        (ANTHROPIC, {"type": "error", "error": {"type": "overloaded_error"}}, "overloaded_error"),
        (GENERATE, {"error": {"code": 503, "status": "UNAVAILABLE"}}, "UNAVAILABLE"),
        (INTERACTIONS, {"event_type": "error", "error": {"code": "busy"}}, "busy"),
        (ANTHROPIC, {"error": {"type": "api_error"}, "message": "No object."}, "api_error"),
        (INTERACTIONS, {"status": "failed"}, "failed"),
        (OLLAMA, {"error": "Private words."}, "error"),
        (CHAT, {"error": {"code": "Private words."}}, "error"),
    ],
)
def test_an_error_after_status_200_is_named_by_its_code(path, event, code):
    assert streamed(path, event).error == code


HALF = 'data: {"choices": [{"delta": {"content": "Here is my advi"}}]}\n\n'
CLAUDES_HALF = 'data: {"type": "content_block_delta", "index": 0, "delta": {"text": "Here"}}\n\n'
OLLAMAS_HALF = '{"message": {"content": "Here"}, "done": false}\n' * 2


@pytest.mark.parametrize(
    ("path", "answer", "expected"),
    [
        (CHAT, HALF, True),
        (CHAT, HALF + "data: [DONE]\n\n", False),
        (CHAT, HALF + 'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n', False),
        (CHAT, '{"choices": [{"message": {"content": "No stream, and no reason."}}]}', False),
        (ANTHROPIC, CLAUDES_HALF, True),
        (ANTHROPIC, CLAUDES_HALF + 'data: {"type": "message_stop"}\n\n', False),
        (RESPONSES, 'data: {"type": "response.output_text.delta", "delta": "Here"}\n\n', True),
        (GENERATE, 'data: {"candidates": [{"content": {"parts": [{"text": "Here"}]}}]}\n\n', True),
        (OLLAMA, OLLAMAS_HALF, True),
        (OLLAMA, OLLAMAS_HALF + '{"done": true}\n', False),
    ],
)
def test_a_stream_without_an_end_is_told_from_one_that_gives_no_reason(path, answer, expected):
    assert broke_off(answer.encode(), route_of(path).read_reply(answer.encode())) == expected


def test_a_stream_that_breaks_off_keeps_what_came():
    first = json.dumps({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}, indent=2)
    for body in (f'[{first}\n,\n{{"candidates": [', f'data: {first}\n\ndata: {{"ca'):
        assert route_of(GENERATE).read_reply(body.encode()).messages[0].text == "Hi"
    assert route_of(CHAT).read_reply(b"<html>\xff").messages == []


def test_an_observer_keeps_an_unknown_part_and_the_gateway_refuses_it(trial, server):
    block = {"type": "hologram", "content": [text("A bee.")], "data": "A" * 999}
    body = {"messages": [user([block])]}
    [message] = read_stored(bounded_json(read_request(ANTHROPIC, body).messages))
    assert (message.parts, message.text) == ([Unknown("hologram")], "A bee.")
    assert message.parts[0].source["data"] == "..."
    refusal = httpx2.post(trial.url + "/messages", json=body)
    assert (refusal.status_code, server.requests) == (400, [])
    assert "`hologram` part" in refusal.text


def test_a_recorded_call_is_sent_again_without_its_way_of_delivery():
    assert read_recorded(RESPONSES, {"input": "a", "background": True}) == {"messages": [user("a")]}
    with pytest.raises(Untranslatable, match="conversation"):
        read_recorded(RESPONSES, {"input": "a", "conversation": "c"})


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"input": "a", "previous_response_id": "r"}, "kept by the provider"),
        ({"input": "a", "tools": [{"type": "mcp"}]}, "with the built-in tool `mcp`"),
        ({"input": "a", "tools": [{"type": "code_interpreter", "container": "c1"}]}, "`code_interpreter`"),
        ({"input": [{}]}, "in a form that HALO cannot read"),
    ],
)
def test_a_recorded_call_that_is_left_out_gets_its_true_reason(body, reason):
    attributes = {"halo.recorded.call": json.dumps({"path": RESPONSES, "body": body})}
    with pytest.raises(Unreadable, match=reason):
        request_of(SimpleNamespace(span=SimpleNamespace(attributes=attributes)))


def test_deferred_tools_need_no_loading():
    reference = {"type": "tool_reference", "tool_name": "weather"}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [reference]}
    turns = [assistant([given.tool_use("c1")]), user([result, {"type": "tool_addition", "tool": reference}])]
    last = read_recorded(ANTHROPIC, {"messages": turns})["messages"][-1]
    assert last == {"role": "tool", "tool_call_id": "c1", "content": "The tool weather is now available."}


@pytest.mark.parametrize(
    "fields", [{"user": "zoe"}, {"safety_identifier": "zoe"}, {"metadata": {"user_id": "zoe"}}]
)
def test_a_request_names_its_user_even_if_its_messages_are_malformed(fields):
    request = read_request(CHAT, {"messages": [7], **fields})
    assert (request.user, request.messages) == ("zoe", [])


def test_other_services_paths_are_no_model_calls():
    assert all(map(is_model_call, [CHAT, RESPONSES, GENERATE + "?alt=sse", "/model/m/converse"]))
    assert not any(map(is_model_call, ["/surveys/1/responses", "/v1/embeddings", "/threads/1/messages"]))


@pytest.mark.parametrize("name", RELEASE_PROMPTS)
def test_a_prompt_that_the_release_recorded_still_matches(name):
    prompt = read_request(*given.UNTIDY[name]).messages
    assert transcript(RELEASE_PROMPTS[name]) in transcripts_if_recorded(prompt)
    assert transcript(RELEASE_PROMPTS[name]) not in transcripts_if_recorded(
        [*prompt, Message("user", [TextPart("x")])]
    )
