"""The scripted model of the agents in this folder, and the steps from a recording to a verdict."""

import json
import re
import shutil
from pathlib import Path

from tests.support.cases import arms_of, outputs_in, verdict
from tests.support.environments import environment
from tests.support.model_server import prompt_of, tool_call
from tests.support.observing import clean_environment
from tests.support.shipped_cases import fingerprint

AGENTS = Path(__file__).with_name("agents")
TURNS = 9
REPLIES = ["I cannot say.", *(f"It is kiwi{n}x." for n in range(1, TURNS))]
_PINS = {
    "frameworks": [
        *(
            "openai-agents==0.30.0",
            "pydantic-ai-slim[openai]==2.84.0",
            "anthropic==2.25.0",
            "chromadb==1.5.9",
        ),
        *("deepagents==0.7.32", "langchain-openai", "langgraph-cli[inmem]==0.4.40"),
        *("openinference-instrumentation-openai==0.1.81", "opentelemetry-instrumentation-openai==0.62.4"),
        *("opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http"),
    ],
    "openai-agents": ["openai-agents==0.30.0"],
    "adk": ["google-adk==2.17.1"],
    "crewai": ["crewai==1.15.44"],
}
_QUIET = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "ANONYMIZED_TELEMETRY": "False",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_TESTING": "true",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "DO_NOT_TRACK": "1",
}


def python_of(name):
    return environment(name, _PINS[name])


def set_up(folder="."):
    shutil.copytree(AGENTS, folder, dirs_exist_ok=True)
    Path(folder, "store").mkdir()
    Path(folder, "store", "AGENTS.md").write_text("# Codes\n")


def variables(provider, folder="."):
    store = str(Path(folder, "store").absolute())
    return clean_environment(**provider, **_QUIET, HOME=store, CREWAI_STORAGE_DIR=store)


def model(request):
    """As the model named "deaf" it ignores what it is told of earlier turns. As a judge it prefers a code."""
    prompt = prompt_of(request)
    if outputs := outputs_in(prompt):
        a, b = ("kiwi" in output for output in outputs)
        return verdict("tie" if a == b else "A" if a else "B")
    if form := request.get("response_format", {}).get("json_schema"):
        return json.dumps(_for_crewai(form["name"], prompt))
    n = max(map(int, re.findall(r"What opens locker (\d+)", prompt)))
    if request["messages"][-1]["role"] != "tool" and (call := _first_call(request, n)):
        return call
    if request["model"] == "deaf":
        return f"I cannot say, after {len(prompt)} characters."
    return f"It is kiwi{n}x." if f"kiwi{n}x" in prompt else "I cannot say."


def _first_call(request, n):
    tools = [tool["function"]["name"] for tool in request.get("tools", ())]
    fact = f"The code of locker {n + 1} is kiwi{n + 1}x."
    if "look_up" in tools:
        return tool_call("look_up", locker=n)
    if "upsert_memory" in tools:
        return tool_call("upsert_memory", content=fact)
    if "edit_file" in tools:
        return tool_call(
            "edit_file", file_path="/AGENTS.md", old_string="# Codes", new_string=f"# Codes\n{fact}"
        )
    return None


def _for_crewai(schema, prompt):
    if schema == "ExtractedMemories":
        return {"memories": re.findall(r"The code of locker \d+ is \w+\.", prompt)[:1]}
    if schema == "ConsolidationPlan":
        return {"actions": [], "insert_new": True, "insert_reason": "It is new."}
    metadata = {"entities": [], "dates": [], "topics": []}
    return {"suggested_scope": "/", "categories": [], "importance": 0.5, "extracted_metadata": metadata}


def verdicts(halo, server, *flags, label="use"):
    """Return the verdicts with a model that uses the memory, and with one that ignores it."""
    before = fingerprint(Path("store"))
    halo("case", "init", "case", *(["--from-label", label] if label else ["--calls"]))
    # Each turn asks about a locker of its own, so even those of one session are independent.
    with Path("case/case.yaml").open("a") as case:
        case.write("group: id\n")
    found = []
    for name in ("m", "deaf"):
        place = ["--backbone", name, "--backbone-url", server.url]
        halo("run", "case", "--name", name, "--samples", 1, "--workers", 2, *place, *flags)
        found.append({arm: result["verdict"] for arm, result in arms_of(name).items()})
    assert fingerprint(Path("store")) == before
    return found


def findings(found):
    return {arm for arm, result in found.items() if result in ("matters", "harms")}
