import base64
import enum

import pydantic
import pytest
from google import genai
from google.genai import errors, types

from tests.support.model_server import embedding_of, tool_call


class City(pydantic.BaseModel):
    name: str
    mayor_name: str | None = None


@pytest.fixture
def models(trial):
    with genai.Client() as client:
        yield client.models


def ask(models, contents="Hello", **config):
    return models.generate_content(model="gemini-2.5-flash", contents=contents, config=config)


def test_text_images_and_settings(models, trial, server):
    server.reply = lambda request: {"content": "A cat", "finish_reason": "length"}
    picture = b"\xfb\xff\xfe picture"
    contents = [types.Part.from_bytes(data=picture, mime_type="image/png"), "What?"]
    reply = ask(models, contents, system_instruction="Be brief.", temperature=0, max_output_tokens=9, top_k=4)
    assert (reply.text, reply.candidates[0].finish_reason) == ("A cat", types.FinishReason.MAX_TOKENS)
    assert reply.usage_metadata.candidates_token_count == 2
    [call] = trial.client.close()
    image = {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64," + base64.b64encode(picture).decode()},
    }
    assert call.asked_model == "gemini-2.5-flash"
    assert call.request == {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [image, {"type": "text", "text": "What?"}]},
        ],
        "temperature": 0,
        "top_k": 4,
        "max_tokens": 9,
    }


def test_the_clients_own_loop_of_function_calls(models, server):
    def weather(city_name: str) -> str:
        """Today's weather."""
        return f"rain in {city_name}"

    def reply(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else tool_call("weather", city_name="Oslo")

    server.reply = reply
    assert "rain in Oslo" in ask(models, tools=[weather]).text
    schema = server.requests[0]["tools"][0]["function"]["parameters"]
    assert (schema["type"], schema["properties"]["city_name"]["type"]) == ("object", "string")
    _, called, answered = server.requests[1]["messages"]
    assert called["tool_calls"][0]["id"] == answered["tool_call_id"]


def test_a_stream_with_a_forced_function(models, server):
    server.reply = lambda request: tool_call("b", x=1)
    config = {
        "tools": [{"function_declarations": [{"name": "a"}, {"name": "b"}]}],
        "tool_config": {"function_calling_config": {"mode": "ANY", "allowed_function_names": ["b"]}},
    }
    [chunk] = models.generate_content_stream(model="m", contents="Hello", config=config)
    assert [(call.name, call.args) for call in chunk.function_calls] == [("b", {"x": 1})]
    [request] = server.requests
    assert ([tool["function"]["name"] for tool in request["tools"]], request["tool_choice"]) == (
        ["b"],
        "required",
    )


def test_structured_output(models, server):
    server.reply = lambda request: '{"name": "Oslo"}'
    assert ask(models, response_mime_type="application/json", response_schema=City).parsed == City(
        name="Oslo"
    )
    properties = server.requests[0]["response_format"]["json_schema"]["schema"]["properties"]
    assert [option["type"] for option in properties["mayor_name"]["anyOf"]] == ["string", "null"]


def test_a_list_or_an_enum_travels_inside_an_object(models, server):
    server.reply = lambda request: '{"value": [{"name": "Oslo"}]}'
    reply = ask(models, response_mime_type="application/json", response_schema=list[City])
    assert reply.parsed == [City(name="Oslo")]
    assert (
        server.requests[0]["response_format"]["json_schema"]["schema"]["properties"]["value"]["type"]
        == "array"
    )
    server.reply = lambda request: '{"value": "wet"}'
    weather = enum.Enum("Weather", {"WET": "wet", "DRY": "dry"})
    assert ask(models, response_mime_type="text/x.enum", response_schema=weather).text == "wet"


def test_json_with_no_schema(models, server):
    ask(models, response_mime_type="application/json")
    ask(models, "Answer in JSON", response_mime_type="application/json")
    assert [request["response_format"] for request in server.requests] == [{"type": "json_object"}] * 2
    assert [len(request["messages"]) for request in server.requests] == [2, 1]


def test_embeddings(models):
    reply = models.embed_content(model="embed", contents=["tea", "milk"], config={"output_dimensionality": 8})
    assert [row.values for row in reply.embeddings] == [embedding_of("tea", 8), embedding_of("milk", 8)]


def test_a_functions_return_type_is_not_reported_as_lost_structured_output(models, trial):
    ask(
        models, tools=[{"function_declarations": [{"name": "f", "response_json_schema": {"type": "string"}}]}]
    )
    [warning] = trial.backbone.warnings
    assert "`functionDeclarations.responseJsonSchema`" in warning


def test_thinking_is_left_out_with_a_warning(models, trial):
    ask(models, thinking_config={"thinking_budget": 10})
    [warning] = trial.backbone.warnings
    assert "`thinkingConfig`" in warning


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"tools": [{"google_search": {}}]}, "googleSearch"),
        ({"cached_content": "cachedContents/1"}, "cachedContent"),
        ({"response_modalities": ["IMAGE"]}, "responseModalities"),
        ({"contents": types.Part.from_uri(file_uri="files/1", mime_type="image/png")}, "fileData"),
        ({"contents": types.Part.from_bytes(data=b"film", mime_type="video/mp4")}, "video/mp4"),
    ],
)
def test_what_cannot_be_translated_is_refused(models, server, fields, named):
    with pytest.raises(errors.ClientError, match=f"cannot translate .*{named}"):
        ask(models, **fields)
    assert server.requests == []


def test_interactions_with_tools_by_id_by_history_and_as_a_stream(trial, server):
    def reply(request):
        return "Rain." if request["messages"][-1]["role"] == "tool" else tool_call("weather", city="Oslo")

    server.reply = reply
    ask = {"model": "gemini", "tools": [{"type": "function", "name": "weather"}]}
    with genai.Client() as client:
        create = client.interactions.create
        first = create(**ask, input="Hi", system_instruction="Be brief.")
        [call] = first.steps
        assert (first.status, call.arguments) == ("requires_action", {"city": "Oslo"})
        result = {"type": "function_result", "call_id": call.id, "name": "weather", "result": "rain"}
        assert create(**ask, input=[result], previous_interaction_id=first.id).output_text == "Rain."
        asked = {"type": "user_input", "content": [{"type": "text", "text": "Hi"}]}
        events = list(create(**ask, input=[asked, call.model_dump(), result], stream=True))
        assert [event.delta.text for event in events if event.event_type == "step.delta"] == ["Rain."]
        assert server.requests[1]["messages"] == server.requests[2]["messages"]

        server.reply = lambda request: '{"value": [1]}'
        form = {"type": "text", "mime_type": "application/json", "schema": {"type": "array"}}
        assert create(model="gemini", input="Count", response_format=form).output_text == "[1]"
        with pytest.raises(Exception, match="built-in tool `google_search`"):
            create(model="gemini", input="Hi", tools=[{"type": "google_search"}])
    assert trial.backbone.warnings == []
