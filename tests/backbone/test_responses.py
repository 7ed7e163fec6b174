import openai
import pydantic
import pytest

from tests.support.model_server import tool_call

WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "low"}
CHAT_IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}


@pytest.fixture
def responses(trial):
    return openai.OpenAI(_strict_response_validation=True).responses


def test_text_images_and_settings(responses, trial, server):
    server.reply = lambda request: {"content": "A cat", "finish_reason": "length"}
    content = [IMAGE, {"type": "input_text", "text": "What?"}]
    reply = responses.create(
        model="gpt",
        instructions="Be brief.",
        input=[{"role": "user", "content": content}],
        max_output_tokens=20,
    )
    assert (reply.output_text, reply.status, reply.usage.output_tokens) == ("A cat", "incomplete", 2)
    assert trial.client.close()[0].request == {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [CHAT_IMAGE, {"type": "text", "text": "What?"}]},
        ],
        "max_tokens": 20,
    }


def test_parallel_tools_and_their_results_by_history_or_by_id(responses, trial, server):
    server.reply = lambda request: {"tool_calls": tool_call("weather", city="Oslo")["tool_calls"] * 2}
    choice = {"type": "function", "name": "weather"}
    first = responses.create(
        model="gpt", instructions="Old.", input="Hi", tools=[WEATHER], tool_choice=choice
    )
    assert server.requests[0]["tool_choice"] == {"type": "function", "function": {"name": "weather"}}
    ids = [call.call_id for call in first.output]
    assert len(set(ids)) == 2
    results = [
        {"type": "function_call_output", "call_id": ids[0], "output": [IMAGE]},
        {"type": "function_call_output", "call_id": ids[1], "output": "rain"},
    ]
    responses.create(model="gpt", input=[{"role": "user", "content": "Hi"}, *first.output, *results])
    responses.create(model="gpt", input=results, previous_response_id=first.id)
    by_history, by_id = (request["messages"] for request in server.requests[1:])
    assert by_history == by_id
    assert [message["role"] for message in by_id] == ["user", "assistant", "tool", "tool", "user"]
    assert (
        [call["id"] for call in by_id[1]["tool_calls"]]
        == [turn["tool_call_id"] for turn in by_id[2:4]]
        == ids
    )

    trial.client.open({"item": "2"})
    with pytest.raises(openai.BadRequestError, match="outside this trial"):
        responses.create(model="gpt", input="Hi", previous_response_id=first.id)


def test_a_stream(responses, server):
    server.reply = lambda request: {**tool_call("weather", city="Oslo"), "content": "Looking."}
    with responses.stream(model="gpt", input="Hi", tools=[WEATHER]) as stream:
        deltas = [event.delta for event in stream if event.type.endswith(".delta")]
        reply = stream.get_final_response()
    assert deltas == [reply.output_text, reply.output[1].arguments] == ["Looking.", '{"city": "Oslo"}']


def test_structured_output(responses, server):
    class City(pydantic.BaseModel):
        name: str

    server.reply = lambda request: '{"name": "Oslo"}'
    assert responses.parse(model="gpt", input="Hi", text_format=City).output_parsed == City(name="Oslo")
    assert server.requests[0]["response_format"]["json_schema"]["name"] == "City"


def test_langchain_streams_through_it(trial):
    from langchain_openai import ChatOpenAI

    chunks = ChatOpenAI(model="gpt", use_responses_api=True).stream("Hi")
    assert "".join(chunk.text for chunk in chunks) == "ok"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"background": True}, "background"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"input": [{"type": "item_reference", "id": "1"}]}, "item_reference"),
        ({"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "1"}]}]}, "input_file"),
    ],
)
def test_what_cannot_be_translated_is_refused(responses, server, fields, named):
    with pytest.raises(openai.BadRequestError, match=f"cannot translate .*{named}"):
        responses.create(**{"model": "gpt", "input": "Hi", **fields})
    assert server.requests == []


def test_what_codex_sends(responses, trial, server):
    """The shapes are those of Codex 0.177, which sends other ones for each family of models."""
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
    patch = {"type": "custom", "name": "apply_patch", "description": "Edit.", "format": grammar}
    goals = {"type": "namespace", "name": "goals", "description": "", "tools": [{**WEATHER, "name": "get"}]}
    default = {"type": "namespace", "name": "functions", "description": "", "tools": [patch]}
    fields = {
        "model": "gpt",
        "tools": [{"type": "tool_search", "execution": "client"}, {"type": "web_search"}],
        "reasoning": {"summary": "auto", "context": "all_turns"},
        "include": ["reasoning.encrypted_content"],
        "extra_body": {"client_metadata": {"turn_id": "1"}},
    }
    history = [{"type": "additional_tools", "role": "developer", "tools": [default]}]
    history.append({"role": "user", "content": "Hi"})

    def turn(reply):
        server.reply = lambda request: reply
        events = list(responses.create(input=history, stream=True, **fields))
        history.extend(events[-1].response.output)
        return history[-1]

    search = turn(tool_call("tool_search", query="goals"))
    assert (search.type, search.arguments) == ("tool_search_call", {"query": "goals"})
    history.append({"type": "tool_search_output", "call_id": search.call_id, "tools": [goals]})
    get = turn(tool_call("goals__get"))
    assert (get.type, get.namespace, get.name) == ("function_call", "goals", "get")
    history.append({"type": "function_call_output", "call_id": get.call_id, "output": "none"})
    edit = turn(tool_call("apply_patch", input="*** Begin Patch"))
    assert (edit.type, edit.name, edit.input) == ("custom_tool_call", "apply_patch", "*** Begin Patch")
    history.append({"type": "custom_tool_call_output", "call_id": edit.call_id, "output": "done"})
    turn("Edited.")

    last = server.requests[-1]
    names = ["tool_search", "apply_patch", "goals__get"]
    assert [tool["function"]["name"] for tool in last["tools"]] == names
    assert "start: /.+/" in last["tools"][1]["function"]["description"]
    called = [message["tool_calls"][0]["function"]["name"] for message in last["messages"][1::2]]
    assert called == ["tool_search", "goals__get", "apply_patch"]
    assert [warning.split("`")[1] for warning in trial.backbone.warnings] == ["web_search"]


def test_new_fields_pass_and_those_that_may_change_a_reply_are_named(responses, trial, server):
    responses.create(
        model="gpt",
        input="Hi",
        context_management=[{"type": "compaction"}],
        moderation={"model": "omni"},
        reasoning={"mode": "pro", "context": "auto"},
        extra_body={"next_years_field": 1, "storage_routing": {"routing_key": "a"}},
    )
    assert server.requests[0].keys() == {"messages", "model", "seed"}
    named = [warning.split("`")[1] for warning in trial.backbone.warnings]
    assert named == ["context_management", "mode", "moderation", "next_years_field"]
