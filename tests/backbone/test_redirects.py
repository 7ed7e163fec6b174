import os
import subprocess
import sys
from pathlib import Path

import pytest

import halo_plugin
from tests.support.environments import environment
from tests.support.model_server import prompt_of, tool_call

OLD_CLIENTS = ("langchain-openai==0.2.14", "aiohttp", "wrapt")

# A redirect that fails must not reach the provider, so the script first shuts every way out.
START = """
import sys

def only_loopback(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        host = arguments[1][0] if event == "socket.connect" else arguments[0]
        if host != "127.0.0.1":
            raise SystemExit(f"not redirected: {host}")

def no_grpc(*arguments, **options):
    raise SystemExit("not redirected: gRPC")

sys.addaudithook(only_loopback)
# gRPC connects from native code, which no audit hook sees.
import wrapt
for module in ("grpc", "grpc.aio"):
    wrapt.register_post_import_hook(lambda grpc: setattr(grpc, "secure_channel", no_grpc), module)

sys.path.append(sys.argv[1])
from halo_plugin.isolation.redirects import install
install()
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
URL = "https://api.openai.com/v1/chat/completions"
"""


def run(script, python=sys.executable):
    unproxied = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = [
        python,
        "-W",
        "ignore",
        "-c",
        START + script,
        Path(halo_plugin.__file__).parents[1],
    ]
    return subprocess.run(command, env=unproxied, capture_output=True, text=True)


@pytest.mark.slow
def test_hard_coded_urls_and_keys(trial, server):
    done = run("""
import asyncio, json, urllib.request
import httpx, httpx2, openai, requests

key = {"Authorization": "Bearer sk-in-code"}
for library in (requests, httpx, httpx2):
    library.post(URL, json=ASK, headers=key).raise_for_status()
asyncio.run(httpx.AsyncClient().post("https://api.anthropic.com/v1/messages", json=ASK)).raise_for_status()
urllib.request.urlopen(urllib.request.Request(URL, json.dumps(ASK).encode(), key))
urllib.request.urlopen(URL, json.dumps(ASK).encode())
openai.OpenAI(base_url="https://openrouter.ai/api/v1", api_key="sk-in-code").chat.completions.create(**ASK)
azure = openai.AzureOpenAI(azure_endpoint="https://mine.openai.azure.com", api_key="k", api_version="1")
azure.chat.completions.create(**ASK)
""")
    assert done.returncode == 0, done.stderr
    assert [call.error for call in trial.client.close()] == [None] * 8
    assert "sk-in-code" not in server.keys


def test_other_addresses_are_left_alone(trial, server):
    done = run(f"import requests; requests.post('{server.url}/chat/completions', json=ASK)")
    assert done.returncode == 0, done.stderr
    assert (len(server.requests), trial.client.close()) == (1, [])


EMBED = """
from langchain_openai import OpenAIEmbeddings
import asyncio

OpenAIEmbeddings().embed_query("tea")
asyncio.run(OpenAIEmbeddings().aembed_documents(["milk"]))
"""


@pytest.mark.slow
def test_langchain_embeds_text_and_downloads_no_tokenizer(trial, server):
    done = run(EMBED)
    assert done.returncode == 0, done.stderr
    assert [request["input"] for request in server.embedding_requests] == [["tea"], ["milk"]]


@pytest.mark.slow
@pytest.mark.parametrize("google", [pytest.param("0.8.0", marks=pytest.mark.stack), "0.8.6"])
def test_older_clients(trial, server, google):
    def reply(request):
        if request.get("tool_choice") == "required":
            return tool_call("weather", city="Oslo", days=[1])
        return '{"value": [1]}' if "response_format" in request else prompt_of(request).splitlines()[-1]

    server.reply = reply
    script = """
import aiohttp
import google.generativeai as genai

genai.configure(api_key="in-code")
model = genai.GenerativeModel("gemini-1.5-flash", system_instruction="Be brief.")
chat = model.start_chat(history=[{"role": "model", "parts": ["Welcome"]}])
assert chat.send_message([{"mime_type": "image/png", "data": b"png"}, "one"]).text == "one"
assert [chunk.text for chunk in model.generate_content("two", stream=True)] == ["two"]
config = {"response_mime_type": "application/json", "response_schema": list[int]}
assert model.generate_content("three", generation_config=config).text == "[1]"

def weather(city: str, days: list[int]):
    "The forecast."

forced = {"function_calling_config": {"mode": "any"}}
[part] = model.generate_content("four", tools=[weather], tool_config=forced).parts
assert part.function_call.args["city"] == "Oslo"
assert len(genai.embed_content("models/text-embedding-004", "bread")["embedding"]) == 768

async def main():
    assert (await chat.send_message_async("five")).text == "five"
    assert [chunk.text async for chunk in await model.generate_content_async("six", stream=True)] == ["six"]
    async with aiohttp.ClientSession() as session, session.post(URL, json=ASK) as answer:
        assert answer.status == 200

asyncio.run(main())
"""
    done = run(EMBED + script, environment("old-clients", [f"google-generativeai=={google}", *OLD_CLIENTS]))
    assert done.returncode == 0, done.stderr
    first, _, listed, forced, *_ = server.requests
    assert [message["role"] for message in first["messages"]] == ["system", "assistant", "user"]
    assert first["messages"][2]["content"][0]["image_url"]["url"] == "data:image/png;base64,cG5n"
    integers = {"type": "array", "items": {"type": "integer"}}
    assert listed["response_format"]["json_schema"]["schema"]["properties"]["value"] == integers
    assert forced["tools"][0]["function"]["parameters"]["properties"]["days"] == integers
    assert [request["input"] for request in server.embedding_requests] == [["tea"], ["milk"], ["bread"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "clients",
    [("httpx==0.23.0", "aiohttp==3.8.6"), ("httpx", "aiohttp")],
    ids=["oldest", "newest"],
)
def test_the_private_names_of_http_clients(trial, server, clients):
    script = """
import asyncio, aiohttp, httpx

install(lambda host, port: False)
OWN = "http://models.invalid/v1/chat/completions"
assert httpx.post(OWN, json=ASK).status_code == 200
app = httpx.MockTransport(lambda request: httpx.Response(200, text=request.url.host))
in_process = httpx.Client(transport=app)
assert in_process.post(OWN, json=ASK).text == "models.invalid"

async def main():
    async with aiohttp.ClientSession() as session, session.post(URL, json=ASK) as answer:
        assert answer.status == 200

asyncio.run(main())
"""
    done = run(script, environment("http-clients", [*clients, "wrapt"]))
    assert done.returncode == 0, done.stderr
    assert [call.error for call in trial.client.close()] == [None] * 2


def test_ollamas_routes_are_redirected_only_at_its_port(trial, server):
    done = run(f"""
import requests
install(lambda host, port: False)
assert requests.post("http://ollama.invalid:11434/api/chat", json=ASK).status_code == 200
assert requests.post("http://127.0.0.1:{server.port}/api/chat", json=ASK).status_code == 404
""")
    assert done.returncode == 0, done.stderr
    assert [call.dialect for call in trial.client.close()] == ["Ollama"]
