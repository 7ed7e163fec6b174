import ollama
import pytest

from tests.support.model_server import embedding_of, tool_call

HELLO = [{"role": "user", "content": "Hello"}]


def weather(city: str):
    """Today's weather."""


def test_tools_and_their_results(trial, server):
    server.reply = lambda request: tool_call("weather", city="Oslo")
    client = ollama.Client()
    first = client.chat("llama", HELLO, tools=[weather], options={"num_predict": 9, "num_ctx": 4096})
    assert first.message.tool_calls[0].function.arguments == {"city": "Oslo"}
    server.reply = lambda request: "Rain."
    result = {"role": "tool", "tool_name": "weather", "content": "rain"}
    chunks = list(client.chat("llama", [*HELLO, first.message, result], tools=[weather], stream=True))
    assert ("".join(chunk.message.content for chunk in chunks), chunks[-1].done) == ("Rain.", True)
    _, call, answer = server.requests[1]["messages"]
    assert answer == {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": "rain"}
    assert (server.requests[0]["max_tokens"], trial.backbone.warnings) == (9, [])


def test_images_formats_embeddings_and_refusals(trial, server):
    client = ollama.Client()
    client.chat("llava", [{**HELLO[0], "images": [b"\x89PNG\r\n\x1a\n"]}], format={"type": "object"})
    [sent] = server.requests
    assert sent["messages"][0]["content"][1]["image_url"]["url"].startswith("data:image/png;")
    assert sent["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert client.embed("nomic", ["tea"]).embeddings == [embedding_of("tea")]
    assert client.embeddings("nomic", "tea").embedding == embedding_of("tea")
    with pytest.raises(ollama.ResponseError, match="logprobs"):
        client.chat("llama", HELLO, logprobs=True)
