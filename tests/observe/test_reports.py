"""Unedited agents, each used in separate processes, give a report with the right channels and links."""

import json
import sys

import pytest

from tests.support.model_server import ModelServer, prompt_of
from tests.support.observing import AGENTS, all_bytes, mem0_python, observe, recorded, script


def report_of(halo):
    [agent] = json.loads(halo("report", "--format", "json").stdout)["agents"]
    found = {**agent["channels"], **agent["steps"]}
    seen = {
        name: {(site["site"], site["labelled_by"]) for site in each["sites"]} for name, each in found.items()
    }
    return agent, {name: sites for name, sites in seen.items() if sites}


def use_langgraph_agent(*flags):
    def reply(request):
        return "Always sign off with Cheers." if "feedback" in prompt_of(request) else "Dear Bob, it is done."

    with ModelServer(reply) as server:
        for words in (
            ["monday", "say", "Tell Bob that the roof is mended."],
            ["monday", "resume", "Too formal for him."],
            ["tuesday", "say", "Thank him as well."],
        ):
            assert (
                observe(
                    sys.executable, AGENTS / "langgraph_agent.py", *words, flags=flags, server=server
                ).stderr
                == ""
            )


@pytest.mark.slow
def test_a_langgraph_agent(halo):
    use_langgraph_agent()
    spans = recorded()
    assert list(dict.fromkeys(spans.column("session.id"))) == ["monday", "tuesday"]
    notes, rule = spans.where("halo.channel", "M->A")
    assert spans.linked_from(notes) == spans.where("halo.channel", "S->M")[:1]
    assert spans.linked_from(rule) == spans.where("halo.channel", "A->M")
    [outcome] = spans.where("halo.step", "outcome")
    assert spans.linked_from(outcome) == spans.named("interrupt")[:1]
    assert b"roof" not in all_bytes()

    agent, seen = report_of(halo)
    assert agent["agent"] == "langgraph_agent"
    assert seen == {
        "S->M": {("langgraph.store.put/draft", "inferred")},
        "A->M": {("langgraph.store.put/reflect", "inferred")},
        "M->A": {("langgraph.store.search/draft", "inferred"), ("langgraph.store.get/draft", "inferred")},
        "outcome": {("langgraph.interrupt/review", "inferred")},
    }
    assert agent["memory"]["never_read"]["count"] == 1
    assert not agent["chain"]["observed"]


@pytest.mark.slow
def test_a_sites_file_relabels_a_built_in_site_and_so_shows_the_chain(halo):
    use_langgraph_agent(
        "--sites", script("sites: {langgraph.store.put/reflect: {step: revision}}", "sites.yaml")
    )
    agent, seen = report_of(halo)
    assert seen["revision"] == {("langgraph.store.put/reflect", "declared")}
    assert "A->M" not in seen
    # The new rule does not quote the feedback, so only their order ties the two.
    assert [span["guessed"] for span in agent["chain"]["spans"]] == [False, False, True, False]
    assert not agent["chain"]["observed"]


@pytest.mark.slow
def test_a_mem0_agent(halo, tmp_path):
    def reply(request):
        if "response_format" not in request:
            return "I will keep that in mind."
        return json.dumps({"memory": [{"id": "0", "text": "She keeps bees in the garden"}]})

    with ModelServer(reply) as server:
        for words in (["sync", "I keep bees in the garden."], ["async", "What is in the garden?"]):
            observe(
                mem0_python(),
                AGENTS / "mem0_agent.py",
                *words,
                server=server,
                env={"MEM0_DIR": str(tmp_path)},
            )
    spans = recorded()
    writes = [("mem0.add", "S->M"), ("mem0.add", "A->M")]
    later = [("mem0.get_all", None), ("mem0.update", "S->M"), ("mem0.get", None)]
    assert spans.labels() == [("mem0.search", None), *writes, ("mem0.search", "M->A"), *writes, *later]
    assert spans.linked_from(spans.named("mem0.search")[1]) == spans.named("mem0.add")[:2]
    assert spans.linked_from(spans.where("name", "mem0.get")[0]) == spans.named("mem0.update")
    assert spans.named("mem0.add").column("user.id") == ["ada"] * 4
    # The second time, mem0 has that memory already.
    assert spans.named("mem0.add").column("gen_ai.memory.record.count") == [1, 1, 0, 0]
    assert len(spans.named("mem0.delete")) == 1
    assert b"garden" not in all_bytes()

    agent, seen = report_of(halo)
    assert set(seen) == {"S->M", "A->M", "M->A"}
    assert agent["memory"]["never_in_prompt"]["count"] == 2
