import json
import socket
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import groq
import openai
import pydantic
import pytest

from halo_cli.backbone.gateway import Gateway
from halo_cli.backbone.meter import Meter
from halo_cli.backbone.spans import call_attributes
from tests.support.model_server import Fault, embedding_of, tool_call

HELLO = [{"role": "user", "content": "Hello"}]
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


def ask(client=None, **fields):
    return (client or openai.OpenAI()).chat.completions.create(
        **{"model": "asked", "messages": HELLO, **fields}
    )


def post(url, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        return urllib.request.urlopen(urllib.request.Request(url, data, headers))
    except urllib.error.HTTPError as error:
        return error


def say(worker):
    reply = post(worker.env["OPENAI_BASE_URL"] + "/chat/completions", {"messages": HELLO})
    return json.load(reply)["choices"][0]["message"]["content"]


def by_seed(request):
    return str(request["seed"])


def test_every_call_goes_to_the_backbone_and_is_recorded(trial, server):
    server.model = "scripted-2025"
    assert ask(user="a random id").choices[0].message.content == "ok"
    [call] = trial.client.close()
    assert (server.requests[0]["model"], call.asked_model, call.model) == (
        "scripted",
        "asked",
        "scripted-2025",
    )
    assert call.request == {"messages": HELLO}
    assert (call.error, call.cached) == (None, False)
    assert call.response["usage"] == {"prompt_tokens": 2, "completion_tokens": 1, "total_tokens": 3}
    assert call.start_ns < call.end_ns


def test_groq_and_a_key_passed_in_code_reach_the_worker(trial, server):
    ask(groq.Groq())
    ask(openai.OpenAI(api_key="sk-the-agents-own"))
    assert len(trial.client.close()) == 2
    assert "sk-the-agents-own" not in server.keys


def test_the_token_alone_names_the_worker(trial):
    url = trial.client.env["HALO_GATEWAY_URL"] + "/v1"
    ask(openai.OpenAI(base_url=url))
    with pytest.raises(openai.AuthenticationError):
        ask(openai.OpenAI(base_url=url, api_key="another"))
    assert len(trial.client.close()) == 1


def test_a_call_outside_a_trial_is_refused(trial, server):
    trial.client.close()
    with pytest.raises(openai.PermissionDeniedError, match="outside a trial"):
        ask()
    assert server.requests == []


def test_repeats_samples_and_control_differ_but_arms_share(trial, server):
    server.reply = by_seed

    def run(**scope):
        trial.client.open({"item": "1", "sample": 1, "control": False, **scope})
        return [ask(seed=7).choices[0].message.content for _ in range(2)]

    original = run()
    assert len({*original, *run(sample=2), *run(control=True), *run(item="2")}) == 8
    assert run() == original
    assert len(server.requests) == 8


def test_replies_are_byte_identical_even_from_an_empty_cache(trial, server, tmp_path):
    def reply(request):
        message = tool_call("weather", city="Oslo")
        message["tool_calls"][0]["id"] = f"random-{len(server.requests)}"
        return message

    server.reply = reply
    bodies = []
    for emptied in range(2):
        trial.client.open({"item": "1"})
        answer = post(trial.url + "/chat/completions", {"messages": HELLO})
        bodies.append(answer.read())
        (tmp_path / "cache").rename(tmp_path / f"old-{emptied}")
    assert len(server.requests) == 2
    assert bodies[0] == bodies[1]
    assert answer.headers["Connection"] == "close"


def test_a_stream_carries_text_tools_and_usage_and_shares_the_cache(trial, server):
    server.reply = lambda request: {**tool_call("weather", city="Oslo"), "content": "One moment."}
    whole = ask(tools=[WEATHER])
    trial.client.open({"item": "1", "sample": 1})
    chunks = list(ask(tools=[WEATHER], stream=True, stream_options={"include_usage": True}))
    deltas = [chunk.choices[0].delta for chunk in chunks[:-1]]
    [call] = [call for delta in deltas for call in delta.tool_calls or ()]
    assert "".join(delta.content or "" for delta in deltas) == "One moment."
    assert (call.id, call.function.arguments) == (
        whole.choices[0].message.tool_calls[0].id,
        '{"city": "Oslo"}',
    )
    assert chunks[-2].choices[0].finish_reason == "tool_calls"
    assert chunks[-1].usage == whole.usage
    assert len(server.requests) == 1


def test_structured_output(trial, server):
    class City(pydantic.BaseModel):
        name: str

    server.reply = lambda request: '{"name": "Oslo"}'
    with openai.OpenAI().chat.completions.stream(model="m", messages=HELLO, response_format=City) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == City(name="Oslo")
    assert server.requests[0]["response_format"]["json_schema"]["strict"] is True


def test_a_failed_attempt_is_not_retried_by_the_client_and_does_not_shift_the_repeat(
    trial, server, no_pauses
):
    server.reply = lambda request: Fault(500)
    with pytest.raises(openai.InternalServerError, match="failed 10 times"):
        ask()
    assert len(server.requests) == 10
    server.reply = by_seed
    assert say(trial.client) == str(server.requests[0]["seed"])
    assert [call.error for call in trial.client.close()] == [None]


def test_a_client_that_times_out_and_retries_gets_the_reply_that_a_rerun_gets(trial, server):
    arrived, release = threading.Event(), threading.Event()
    server.reply = lambda request: arrived.set() or (release.wait(60) and by_seed(request))
    body = json.dumps({"messages": HELLO})
    with socket.create_connection(("127.0.0.1", trial.gateway.port)) as impatient:
        path = f"/{trial.client.token}/v1/chat/completions"
        head = f"POST {path} HTTP/1.1\r\nHost: gateway\r\nContent-Length: {len(body)}"
        impatient.sendall(f"{head}\r\n\r\n{body}".encode())
        assert arrived.wait(60)
    threading.Timer(0.1, release.set).start()
    assert say(trial.client) == str(server.requests[0]["seed"])
    assert [call.error for call in trial.client.close()] == [None]
    assert len(server.requests) == 1


def test_a_call_in_flight_at_close_belongs_to_no_later_trial(trial, server):
    arrived, release = threading.Event(), threading.Event()
    server.reply = lambda request: arrived.set() or (release.wait(60) and "late")
    with ThreadPoolExecutor() as pool:
        late = pool.submit(say, trial.client)
        assert arrived.wait(60)
        [call] = trial.client.close()
        trial.client.open({"item": "2"})
        release.set()
        late.result()
    assert "stopped waiting" in call.error
    assert trial.client.close() == []


def test_a_hundred_calls_are_in_flight_at_once(trial, server):
    together = threading.Barrier(100)
    server.reply = lambda request: str(together.wait(60))
    workers = [trial.gateway.new_client() for _ in range(100)]
    for item, worker in enumerate(workers):
        worker.open({"item": item})
    with ThreadPoolExecutor(100) as pool:
        assert len(set(pool.map(say, workers))) == 100
    assert [len(worker.close()) for worker in workers] == [1] * 100


def test_a_request_whose_sender_has_gone_is_not_counted_for_the_trial(trial, server):
    body = json.dumps({"messages": [{"role": "user", "content": "from a killed trial"}]})
    head = f"POST /{trial.client.token}/v1/chat/completions HTTP/1.1\r\nHost: gateway\r\n"
    listener = socket.create_server(("127.0.0.1", 0))
    for length in (len(body), len(body) + 1):
        with socket.create_connection(listener.getsockname()) as killed:
            killed.sendall(f"{head}Content-Length: {length}\r\n\r\n{body}".encode())
    trial.gateway.server.listen(listener)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/{trial.client.token}/v1/chat/completions"
    assert post(url, {"messages": HELLO}).status == 200
    assert [call.request for call in trial.client.close()] == [{"messages": HELLO}]
    assert len(server.requests) == 1


def test_the_gateway_stops_quietly_without_waiting_for_a_call_in_flight(model, server, caplog):
    arrived, release = threading.Event(), threading.Event()
    server.reply = lambda request: arrived.set() or (release.wait(60) and "late")
    with ThreadPoolExecutor() as pool:
        with Gateway(model(), None) as gateway:
            worker = gateway.new_client()
            worker.open({})
            late = pool.submit(say, worker)
            assert arrived.wait(60)
            # A thread that is no daemon would keep the process alive after Ctrl-C.
            assert {thread.daemon for thread in threading.enumerate() if "AnyIO" in thread.name} == {True}
        with pytest.raises(ConnectionError):
            late.result()
    release.set()
    assert caplog.records == []


def test_a_spent_budget_is_handed_to_the_run(model):
    with Gateway(model(meter=Meter(max_calls=0)), None) as gateway:
        worker = gateway.new_client()
        worker.open({})
        assert post(worker.env["OPENAI_BASE_URL"] + "/chat/completions", {"messages": HELLO}).status == 403
        assert "--max-calls 0" in str(worker.close()[0].stopped)


@pytest.mark.parametrize(
    ("path", "body", "told"),
    [
        ("/chat/completions", b"{", "not a valid OpenAI chat request"),
        ("/chat/completions", [], "not a valid"),
        ("/chat/completions", {}, "'messages' is missing"),
        ("/chat/completions", {"messages": []}, "no messages"),
        ("/chat/completions", {"messages": [{"role": "user", "content": ["text"]}]}, "wrong form"),
        ("/embeddings", {"input": []}, "no input"),
        ("/audio/speech", {}, "does not serve /v1/audio/speech"),
    ],
)
def test_a_bad_request_is_refused_and_recorded(trial, server, path, body, told):
    answer = post(trial.url + path, body)
    assert answer.status == 400
    assert told in json.load(answer)["error"]["message"]
    [call] = trial.client.close()
    assert told in call.error
    assert call_attributes(call)["error.type"] == "model_error"
    assert server.requests == []


def test_a_chunked_body_and_a_lone_surrogate_get_through(trial, server):
    body = json.dumps({"messages": [{"role": "user", "content": "half \ud83d"}]}).encode()
    urllib.request.urlopen(trial.url + "/chat/completions", iter([body[:9], body[9:]]))
    assert server.requests[0]["messages"][0]["content"] == "half \ud83d"


@pytest.mark.parametrize("encoding", ["float", openai.omit])
@pytest.mark.parametrize(
    ("given", "inputs"),
    [("a b", ["a b"]), (["a", "b"], ["a", "b"]), ([1, 2], [[1, 2]]), ([[1], [2]], [[1], [2]])],
)
def test_embeddings_go_to_the_asked_model_beside_the_backbone(trial, server, encoding, given, inputs):
    reply = openai.OpenAI().embeddings.create(model="embed", input=given, encoding_format=encoding)
    assert [row.embedding for row in reply.data] == [pytest.approx(embedding_of(text)) for text in inputs]
    assert server.embedding_requests == [{"model": "embed", "input": inputs, "encoding_format": "float"}]


def test_the_cases_embedder_answers_in_the_size_that_the_agent_expects(model, server):
    with Gateway(model(), model(model="small", role="embedder")) as gateway:
        worker = gateway.new_client()
        client = openai.OpenAI(base_url=worker.env["OPENAI_BASE_URL"], api_key="x")
        for sample in (1, 2):
            worker.open({"sample": sample})
            [row] = client.embeddings.create(model="text-embedding-3-small", input="tea").data
        assert row.embedding == embedding_of("tea") + [0] * (1536 - 64)
        assert [request["model"] for request in server.embedding_requests] == ["small"]
        assert "tea" in call_attributes(worker.close()[0])["gen_ai.input.messages"]


def test_the_warnings_of_an_embedder_beside_the_backbone_reach_the_run(trial, server):
    answer = server.answer

    def refuse_dimensions(path, request):
        if "dimensions" in request:
            return Fault(400, {"error": {"message": "This model does not support `dimensions`."}})
        return answer(path, request)

    server.answer = refuse_dimensions
    openai.OpenAI().embeddings.create(model="embed", input="tea", dimensions=100)
    [warning] = trial.gateway.warnings
    assert warning.startswith('The embedder "embed" refuses `dimensions`')


def test_a_local_backbone_with_no_embedder_stops_the_run(model):
    with Gateway(model(model="local:any/model"), None) as gateway:
        worker = gateway.new_client()
        worker.open({})
        post(worker.env["OPENAI_BASE_URL"] + "/embeddings", {"model": "embed", "input": "tea"})
        assert "Add `embedder:`" in str(worker.close()[0].stopped)


def test_span_attributes_keep_the_words_and_leave_out_image_data(trial, server):
    server.reply = lambda request: tool_call("save", note="café")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 100_000}}
    ask(
        max_completion_tokens=9,
        tools=[WEATHER],
        messages=[
            {"role": "user", "content": [{"type": "text", "text": "素食"}, image]},
            {"role": "assistant", **tool_call("weather")},
            {"role": "tool", "tool_call_id": "scripted", "content": "rain"},
        ],
    )
    attributes = call_attributes(trial.client.close()[0])
    assert [message["parts"] for message in json.loads(attributes["gen_ai.input.messages"])] == [
        [{"type": "text", "content": "素食"}, {"type": "blob", "modality": "image"}],
        [{"type": "tool_call", "id": "scripted", "name": "weather", "arguments": {}}],
        [{"type": "tool_call_response", "id": "scripted", "response": "rain"}],
    ]
    assert '"note": "café"' in attributes["gen_ai.output.messages"]
    assert attributes["gen_ai.request.max_tokens"] == 9
