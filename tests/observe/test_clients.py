"""Each provider's real client is observed alike, from inside and through the proxy."""

import json
import sys
from pathlib import Path

import pytest

from halo_cli.backbone.dialects import read_recorded
from tests.support.any_provider import any_provider
from tests.support.cases import CLIENT
from tests.support.model_server import ModelServer, tool_call
from tests.support.observing import all_bytes, observe, recorded, script

AGENT = """
import asyncio, sys
sys.path.insert(0, {root!r})
import anthropic, ollama, openai
from google import genai
from tests.support import tool_agents

def recall(topic: str) -> str:
    "Look up a note."
    return "The code is kiwi."

asked = [{{"role": "user", "content": "Hello"}}]

async def asynchronous():
    async with genai.Client().aio as client:
        stream = await client.models.generate_content_stream(model="m", contents="Hello")
        print(*[each.text async for each in stream])
    async with anthropic.AsyncAnthropic().messages.stream(model="m", max_tokens=9, messages=asked) as stream:
        print(await stream.get_final_text())

for name in ["openai_chat", "anthropic_messages", "gemini", *sys.argv[1:]]:
    print(getattr(tool_agents, name)("Which code?", recall))
with openai.OpenAI().responses.stream(model="m", input="Hello") as stream:
    print(stream.get_final_response().output_text)
with genai.Client() as client:
    print(*[each.text for each in client.models.generate_content_stream(model="m", contents="Hello")])
asyncio.run(asynchronous())
if sys.argv[1:]:
    print("".join(each.message.content for each in ollama.Client().chat("m", asked, stream=True)))
"""


def model(request):
    last = request["messages"][-1]
    return (
        tool_call("recall", topic="code")
        if request.get("tools") and last["role"] != "tool"
        else "Kiwi it is."
    )


@pytest.mark.slow
@pytest.mark.parametrize("by_proxy", [False, True])
def test_each_client_gives_its_prompts_replies_and_tokens(by_proxy):
    agent = script(AGENT.format(root=str(Path(__file__).parents[2])))
    with ModelServer(model) as server, any_provider(server) as provider:
        flags = ["--content", *["--proxy"] * by_proxy]
        done = observe(sys.executable, agent, *["ollama_chat"] * by_proxy, flags=flags, env=provider)
    assert set(done.stdout.splitlines()) == {"Kiwi it is."}
    assert "HALO" not in done.stderr

    calls = recorded().where("gen_ai.operation.name", "chat")
    assert len(calls) == len(server.requests) == (13 if by_proxy else 10)
    providers = {"openai", "anthropic", "gcp.gemini", *["ollama"] * by_proxy}
    assert set(calls.column("gen_ai.provider.name")) == providers
    for call, sent in zip(calls, server.requests, strict=True):
        assert (call["gen_ai.request.model"], call["gen_ai.usage.output_tokens"] > 0) == ("m", True)
        assert read_recorded(**json.loads(call["halo.recorded.call"]))["messages"] == sent["messages"]
        [part] = json.loads(call["gen_ai.output.messages"])[0]["parts"]
        assert part.get("content", part.get("name")) == (
            "Kiwi it is." if model(sent) == "Kiwi it is." else "recall"
        )
    assert provider["OPENAI_API_KEY"].encode() not in all_bytes()


def test_a_client_that_is_not_covered_is_named_as_a_gap(halo):
    script(CLIENT, "llm.py")
    with ModelServer() as server:
        done = observe(
            sys.executable, script("from llm import ask\nprint(ask('a'), ask('b'))"), server=server
        )
    assert (done.stdout, done.stderr.count("halo observe --proxy")) == ("ok ok\n", 1)
    report = halo("report").stdout
    assert "does not cover the client of 2 model calls" in report
    assert "The agent may keep it in a way that HALO does not cover" in report


def test_a_program_in_another_language_is_pointed_to_the_proxy(halo):
    assert "add --proxy" in observe("node", "-e", "0").stderr
    assert "--proxy" in halo("report").output
