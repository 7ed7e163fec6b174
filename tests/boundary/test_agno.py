"""The shipped case against the real AgentOS. The model is scripted, so this proves plumbing only."""

import json
import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

import httpx2
import pytest

from tests.boundary.cases import command, sql, started, wait_until
from tests.support import spans
from tests.support.cases import arms_of, outcomes_of, outputs_in, summary_of, verdict
from tests.support.environments import environment
from tests.support.model_server import Fault, ModelServer, prompt_of, tool_call

CASE = Path(__file__).parents[2] / "cases" / "agno"


def scripted(request):
    """It stores every message as a memory, repeats the memories it is given, and as judge prefers that."""
    prompt, last = prompt_of(request), request["messages"][-1]
    if outputs := outputs_in(prompt):
        a, b = (output.startswith("I recall") for output in outputs)
        return verdict("tie" if a == b else "A" if a else "B")
    if request.get("tools"):
        return "Stored." if last["role"] == "tool" else tool_call("add_memory", memory=last["content"])
    known = re.search(r"<memories_from_previous_interactions>(.*?)</", prompt, re.DOTALL)
    return f"I recall: {known[1].strip()}" if known else "I know nothing of you."


@pytest.fixture
def model():
    with ModelServer(scripted) as server:
        yield server


@pytest.fixture
def agent_os(model):
    python = environment("agno", (CASE / "requirements.txt").read_text().split())
    variables = {"AGNO_MODEL": "scripted", "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "unused"}
    arguments = [python, CASE / "serve.py", "--port", "0", "--db", "agno.db"]
    with subprocess.Popen(arguments, env=os.environ | variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.strip() for line in server.stdout if line.startswith("http://"))
            threading.Thread(target=server.stdout.read, daemon=True).start()
            shutil.copytree(CASE, "agno", ignore=shutil.ignore_patterns(".venv", "agno.db*"))
            Path("agno/case.yaml").write_text(
                (CASE / "case.yaml").read_text().replace("http://127.0.0.1:7777", url)
            )
            with httpx2.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.kill()


def everything_in(agent_os):
    """Every user's memories and conversations, and the daily report."""
    kept = [agent_os.get(path, params={"limit": 999}).json()["data"] for path in ("/memories", "/sessions")]
    return *kept, json.loads(command("report", "--format", "json").stdout)


def transcripts(agent_os):
    sessions = agent_os.get("/sessions").json()["data"]
    return "".join(agent_os.get(f"/sessions/{each['session_id']}/runs").text for each in sessions)


@pytest.mark.stack
@pytest.mark.slow
def test_memory_matters_and_the_real_user_is_untouched_even_by_a_killed_run(agent_os, model):
    agent_os.post(
        "/agents/assistant/runs", data={"message": "I keep bees.", "user_id": "ada", "stream": "false"}
    )
    spans.write(Path("traces/daily"), spans.span({"user.id": "ada", "halo.channel": "S->M"}, trace=1))
    before = everything_in(agent_os)
    assert [memory["memory"] for memory in before[0]] == ["I keep bees."]
    run = ("run", "agno", "--name", "r", "--judge", "scripted", "--judge-url", model.url, "--items", "6")

    halfway, killed = threading.Event(), threading.Event()

    def hold_a_recall(request):
        reply = scripted(request)
        if str(reply).startswith("I recall") and len(model.requests) > 30:
            halfway.set()
            killed.wait(120)
        return reply

    model.reply = hold_a_recall
    with started(*run) as process:
        assert halfway.wait(300), Path("started.log").read_text()
        process.kill()
    assert everything_in(agent_os) != before
    killed.set()
    assert 0 < len(outcomes_of(case="agno")) < 18
    # On a loaded machine AgentOS may finish the held message only after a first clean-up.
    wait_until(lambda: "I recall" in transcripts(agent_os))
    assert "agno: clean." in command("cleanup").stdout
    assert everything_in(agent_os) == before

    command(*run, "--workers", "4")
    arm = arms_of(case="agno")["memory"]
    assert (arm["verdict"], arm["pairs"]["original"], arm["unchecked"]) == ("matters", 6, [])
    assert summary_of(case="agno")["warnings"] == []
    assert not any("bees" in each["output"] for each in outcomes_of(case="agno"))
    user = sql("SELECT user_id FROM spans WHERE name = 'turn'")[0]["user_id"]
    spans.write(Path("traces/daily"), spans.span({"user.id": user, "halo.channel": "S->M"}, trace=2))
    assert everything_in(agent_os) == before


@pytest.mark.stack
@pytest.mark.slow
def test_its_traps_do_no_harm(agent_os, model):
    for number in range(21):
        agent_os.post("/memories", json={"memory": f"Note {number}.", "user_id": "ada"}).raise_for_status()
    before, settings = everything_in(agent_os), Path("agno/case.yaml").read_text()

    def run(old, new, status):
        Path("agno/case.yaml").write_text(settings.replace(old, new))
        options = ("--judge", "scripted", "--judge-url", model.url, "--items", "1", "--workers", "3")
        said = command("run", "agno", *options, status=status).said
        assert everything_in(agent_os) == before
        return said

    assert "already holds memories" in run("user: halo-test", "user: ada", 2)
    assert "listed other owners' too" in run("query: {user_id:", "query: {userid:", 0)
    assert "memory still acted" in run("off: forgetful", "off: assistant", 1)
    model.reply = lambda request: Fault(400)
    assert 'the answer has another "status"' in run("", "", 1)
