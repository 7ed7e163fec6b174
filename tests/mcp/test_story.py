"""Two days of a closed agent, each in a process of its own, through a real MCP client."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import httpx2
import psutil
import pytest
from mcp import StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.mcp_agent import connected
from tests.support.otlp import Receiver
from tests.support.spans import select, stored_text

pytestmark = pytest.mark.anyio


def over_stdio(traces, mode, *options):
    words = ["-m", "halo_cli", "mcp", "--traces", str(traces), "--agent", "cook", "--label", "home", *options]
    return connected(StdioServerParameters(command=sys.executable, args=words), mode=mode)


@contextlib.asynccontextmanager
async def over_http(traces, mode):
    """The server is killed at the end, so a step that is there afterwards was written before its reply."""
    with Receiver(traces) as receiver:
        assert receiver.process.stdout.readline() == f"MCP: {receiver.url}/mcp\n"
        async with connected(f"{receiver.url}/mcp?agent=cook&label=home", mode=mode) as agent:
            yield agent


async def monday(agent):
    message = await agent.log("observed", text="I am vegetarian. What is for dinner?")
    await agent.log("remembered", message, text="Is vegetarian.", keywords=["diet_notes.md"])
    search = await agent.log("did", message, text="Searched for recipes.")
    recipes = await agent.log("observed", search, text="Three recipes.")
    reply = await agent.log("did", message, recipes, text="Suggested a lasagne.", keywords=["lasagne"])
    await agent.log("remembered", reply, text="Suggested a lasagne on Monday.", keywords=["suggestions"])


async def tuesday(agent):
    (reply,) = await agent.find("Lasagne", "dinner", kind="did")
    outcome = await agent.log("outcome", reply, text="The lasagne took too long.")
    revision = await agent.log("revised", outcome, reply, text="Suggest only quick dishes.")
    diet = await agent.log("recalled", *await agent.find("diet"), text="Is vegetarian.")
    message = await agent.log("observed", diet, text="And tonight?")
    rule = await agent.log("recalled", revision)
    await agent.log("did", message, diet, rule, text="Suggested an omelette.")
    return reply, outcome, revision


@pytest.mark.parametrize("transport", [over_stdio, over_http])
@pytest.mark.slow
async def test_a_two_day_story_shows_its_channels_and_its_whole_chain(traces, halo, transport):
    # One day with the older protocol's handshake, and one without.
    async with transport(traces, "legacy") as agent:
        assert "log_step" in agent.client.instructions
        assert [tool.name for tool in (await agent.client.list_tools()).tools] == ["log_step", "find_steps"]
        await monday(agent)
    async with transport(traces, "auto") as agent:
        chain = await tuesday(agent)
    (cook,) = json.loads(halo("report", "--label", "home", "--format", "json").stdout)["agents"]
    findings = cook["channels"] | cook["steps"]
    channels = {"S->A": 3, "S->M": 1, "M->A": 2, "A->S": 1, "M->S": 1, "A->M": 1}
    steps = {"record": 2, "outcome": 1, "attribution": 1, "revision": 1, "later_use": 1}
    assert {name: finding["count"] for name, finding in findings.items()} == channels | steps
    assert {site["labelled_by"] for finding in findings.values() for site in finding["sites"]} == {"reported"}
    assert (cook["agent"], cook["sessions"], cook["chain"]["observed"]) == ("cook", 2, True)
    assert tuple(span["span_id"] for span in cook["chain"]["spans"][:3]) == chain
    # The note on what was suggested is the one write that nothing read.
    assert [cook["memory"][key] for key in ("writes", "writes_not_tracked", "reads")] == [3, 1, 3]
    stored = stored_text(traces).lower()
    assert not [word for word in ("vegetarian", "lasagne", "diet", "omelette") if word in stored]


@pytest.mark.slow
async def test_the_options_of_the_command(traces, halo):
    async with over_stdio(traces, "auto", "--content", "--user", "u1") as agent:
        step = await agent.log("observed", text="I am vegetarian.")
    async with over_stdio(traces, "auto", "--test") as agent:
        await agent.log("observed")
    assert select(traces, "SELECT span_id, user_id FROM spans") == [(step, "u1")]
    assert select(traces, "SELECT count(*) FROM spans", "test") == [1]
    assert "text: I am vegetarian." in halo("trace", step[:8]).stdout


@pytest.mark.slow
async def test_the_route_is_guarded_and_costs_nothing_until_it_is_used(traces):
    token = {"authorization": "Bearer secret"}
    with Receiver(traces, "--content", env={**os.environ, "HALO_TOKEN": "secret"}) as receiver:

        def status(query="", **headers):
            return receiver.post({}, f"/mcp{query}", **headers)[0]

        def libraries():
            return " ".join(mapped.path for mapped in psutil.Process(receiver.process.pid).memory_maps())

        assert [status(), status(**token, origin="http://a.test"), status(**token, host="a.test")] == [
            401,
            403,
            403,
        ]
        assert sys.platform != "linux" or "pydantic" not in libraries()
        assert [status(query, **token) for query in ("?test=maybe", "?test=1&test=0")] == [400, 400]
        assert 'Did you mean "test"?' in json.loads(receiver.post({}, "/mcp?tset=1", **token)[2])["message"]
        for query in ("user=u1", "test=1"):
            async with httpx2.AsyncClient(headers=token, timeout=120, trust_env=False) as http:
                transport = streamable_http_client(f"{receiver.url}/mcp?{query}", http_client=http)
                async with connected(transport) as agent:
                    assert [await agent.log("did", text=query)] == await agent.find()
        assert sys.platform != "linux" or ("pydantic" in libraries() and "duckdb" not in libraries())
    query = "SELECT session_kind, agent, user_id, attributes->>'halo.value' FROM spans ORDER BY ALL"
    assert select(traces, query, "all") == [
        ("daily", "mcp", "u1", "user=u1"),
        ("test", "mcp", None, "test=1"),
    ]


def test_a_garbled_line_does_not_stop_the_command_and_ctrl_c_does():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "halo_cli", "mcp"], text=True, **pipes) as server:
        print('garbled\n{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline()) == {"jsonrpc": "2.0", "id": 1, "result": {}}
        server.send_signal(signal.SIGINT)
        assert server.wait(timeout=120) == -signal.SIGINT
