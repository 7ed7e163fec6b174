"""A tool-using agent, through each client, against each provider's rules."""

import json
from pathlib import Path

import pytest

from halo_cli.backbone.gateway import Gateway
from tests.support import providers, tool_agents
from tests.support.cases import arms_of, outcomes_of, recalling, write_case
from tests.support.model_server import tool_call
from tests.support.verdicts import would_matter

CLIENTS = ["openai_chat", "openai_responses", "anthropic_messages", "gemini", "langchain", "ollama_chat"]
AGENT = '''
{imports}
from tool_agents import {client}

def notes(item):
    return [item["fact"]]

def run(item):
    def recall(topic: str) -> str:
        """Look up a note."""
        return str(notes(item))

    return {client}(item["question"], recall)
'''


def looks_it_up(request):
    if "tools" in request and request["messages"][-1]["role"] != "tool":
        return tool_call("recall", topic=request["messages"][-1]["content"])
    return recalling(request)


def recall(topic: str) -> str:
    """Look up a note."""
    return "kiwi1x"


@pytest.mark.parametrize("name", ["OpenAI", "Gemini", "DeepSeek", "Claude", "Groq", "OpenRouter"])
def test_each_client_finishes_its_turn_with_the_reasoning_restored(stack, model, monkeypatch, name):
    server = stack.enter_context(getattr(providers, name)(looks_it_up))
    worker = stack.enter_context(Gateway(model(url=server.url), None)).new_client()
    for variable, value in worker.env.items():
        monkeypatch.setenv(variable, value)
    for client in CLIENTS:
        worker.open({"item": client})
        assert getattr(tool_agents, client)("Locker?", recall) == "It is kiwi1x."
        reasoning = providers.seal(tool_call("recall", topic="Locker?"))
        assert (reasoning in json.dumps(server.requests[-1])) is (name not in ("Claude", "Groq")), client


@pytest.mark.slow
@pytest.mark.parametrize(
    ("client", "imports", "provider"),
    [
        ("openai_chat", "import openai.resources.chat", providers.OpenAI),
        ("openai_responses", "import openai.resources.responses", providers.DeepSeek),
        ("anthropic_messages", "import anthropic.resources.messages", providers.Gemini),
        ("gemini", "import google.genai", providers.OpenAI),
        ("langchain", "import langchain_openai, openai.resources", providers.Gemini),
    ],
)
def test_the_agent_wins_its_pairs(halo, stack, client, imports, provider):
    server = stack.enter_context(provider(looks_it_up))
    write_case(
        server,
        AGENT.format(client=client, imports=imports),
        items=2,
        files={"tool_agents.py": Path(tool_agents.__file__).read_text()},
        sites={"notes": {"channel": "M->A", "at": "agent:notes", "value": "return"}},
    )
    halo("run", "case", "--name", "r")
    assert {outcome["status"] for outcome in outcomes_of()} == {"ok"}
    assert would_matter(arms_of()["M->A"])
    assert "skip_thought_signature_validator" not in json.dumps(server.requests)
