import email.utils
import random
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.faults import ModelError, fault_of
from halo_cli.backbone.meter import Meter
from halo_cli.backbone.model import missing
from halo_cli.base.errors import Stopped
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from tests.support.model_server import CUT_OFF, NO_ANSWER, Fault, prompt_of

pytestmark = pytest.mark.usefixtures("no_pauses")
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
KEY = "sk-proj-0123456789abcdef"
PASSING = [
    Fault(429, "Rate limit reached"),
    Fault(500),
    Fault(503, b"<html>Overloaded</html>"),
    CUT_OFF,
    NO_ANSWER,
    Fault(200, b""),
    Fault(200, b'{"choices": [{"mess'),
    Fault(200, b"null"),
    Fault(200, {"choices": []}),
    Fault(200, {"choices": [{"message": {"content": ""}}]}),
    Fault(200, {"choices": [{"message": {"content": "Half a"}, "finish_reason": "error"}]}),
    Fault(200, {"error": {"message": "Upstream failed", "code": 502}}),
]


def say(model, scope=None, **fields):
    return model.chat({**HELLO, **fields}, scope=scope or {}).body["choices"][0]["message"]["content"]


def in_turn(*replies):
    queue = list(replies)
    return lambda request: queue.pop(0)


def test_faults_in_three_calls_of_ten_change_no_reply(model, server):
    draw = random.Random(1)
    faults = iter(PASSING * 10)
    server.reply = lambda request: (
        next(faults) if draw.random() < 0.3 else f"{prompt_of(request)} {request['seed']}"
    )
    meter = Meter()
    backbone = model(meter=meter)
    replies = [say(backbone, {"item": item}) for item in range(60)]
    assert len(server.requests) > 60 + len(PASSING)
    assert replies == [
        f"Hello {seed}" for seed in dict.fromkeys(request["seed"] for request in server.requests)
    ]
    assert meter.usage()["backbone"].calls == 60


def test_a_server_that_hangs_is_asked_again(model, server):
    release = threading.Event()
    server.reply = lambda request: "late" if len(server.requests) == 1 and release.wait(60) else "ok"
    assert say(model(timeout=0.3)) == "ok"
    release.set()


def test_retry_after_is_honoured(model, server):
    times, reply = [], in_turn(Fault(429, headers={"Retry-After": "0.3"}), "ok")
    server.reply = lambda request: times.append(time.monotonic()) or reply(request)
    assert say(model()) == "ok"
    assert times[1] - times[0] >= 0.3


def test_the_forms_of_retry_after():
    in_a_minute = email.utils.formatdate(time.time() + 60, usegmt=True)
    assert 0 < fault_of(429, "", {"retry-after": in_a_minute}).wait <= 60
    assert fault_of(503, "", {"retry-after-ms": "250"}).wait == 0.25
    assert fault_of(429, "", {"retry-after": "soon"}).wait is None


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (Fault(401, f"Incorrect API key provided: {KEY}, or sk-proj-****cdef"), "Check OPENAI_API_KEY"),
        (Fault(400, [{"error": {"message": "API key not valid."}}]), "refused the API key"),
        (Fault(429, {"error": {"message": "Pay", "code": "insufficient_quota"}}), "no quota left"),
        (Fault(200, {"error": {"message": "Pay", "code": 402}}), "no quota left"),
        (Fault(400, "Your credit balance is too low"), "no quota left"),
        (Fault(429, "Daily limit", {"Retry-After": "7200"}), "7200 s"),
        (Fault(404, "The model `scripted` does not exist"), "was not found"),
        (Fault(400, "scripted is not a valid model ID"), "was not found"),
    ],
)
def test_a_lasting_fault_stops_the_run_after_one_request(model, server, monkeypatch, fault, told):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.reply = lambda request: fault
    backbone = model()
    for item in (1, 2):
        with pytest.raises(Stopped, match=told) as stopped:
            say(backbone, {"item": item})
        assert "cdef" not in str(stopped.value)
    assert server.keys == [KEY]


def test_a_rate_limit_is_not_retried_without_end(model, server):
    server.reply = lambda request: Fault(429)
    with pytest.raises(Stopped, match="keeps to a rate limit"):
        say(model())
    assert len(server.requests) == 10


def test_an_endpoint_that_keeps_failing_costs_two_calls_and_then_stops_the_run(model, server):
    server.reply = lambda request: Fault(500)
    backbone = model()
    for expected in (ModelError, ModelError, Stopped):
        with pytest.raises(expected, match="scripted fault"):
            say(backbone)


def test_one_prompt_that_a_working_server_chokes_on_does_not_stop_the_run(model, server):
    backbone = model()
    say(backbone)
    server.reply = lambda request: Fault(500)
    for sample in range(4):
        with pytest.raises(ModelError):
            say(backbone, {"sample": sample})


def test_nothing_listens(model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/v1?key=hunter2"
        with pytest.raises(Stopped, match="cannot be reached") as stopped:
            say(model(url=url))
    assert "hunter2" not in str(stopped.value)


def test_a_url_without_its_v1(model, server):
    with pytest.raises(Stopped, match="end in /v1"):
        say(model(url=server.url.removesuffix("/v1")))


def test_errors_and_refused_replies_are_not_cached(model, server):
    server.reply = in_turn(Fault(400, "Too long"), "unreadable", "good")
    judge = model(role="judge")
    with pytest.raises(ModelError, match="Too long"):
        say(judge)
    assert not judge.chat(HELLO, scope={}, accept=lambda body: False).cached
    assert [say(judge), say(judge)] == ["good", "good"]


def reasoning_model(request):
    if "max_tokens" in request:
        return Fault(
            400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'."
        )
    if "temperature" in request:
        return Fault(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    if "seed" in request:
        return Fault(422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]})
    return "ok"


def test_refused_settings_are_adapted_once_and_reported_on_a_rerun_too(model, server):
    server.reply = reasoning_model
    backbone, rerun = model(), model()
    for each, item in ((backbone, 1), (backbone, 2), (rerun, 1)):
        assert say(each, {"item": item}, temperature=0, max_tokens=9) == "ok"
    assert len(server.requests) == 5
    assert server.requests[-1] == {**HELLO, "model": "scripted", "max_completion_tokens": 9}
    assert [warning.split("`")[1] for warning in backbone.warnings] == ["max_tokens", "seed", "temperature"]
    assert rerun.warnings == backbone.warnings


@pytest.mark.parametrize("complaint", ["Unsupported parameter: {}", "{} is too large: at most 4"])
def test_a_limit_is_never_dropped(model, server, complaint):
    def limit_in(request):
        return "max_tokens" if "max_tokens" in request else "max_completion_tokens"

    server.reply = lambda request: Fault(400, complaint.format(limit_in(request)))
    with pytest.raises(ModelError, match="max_"):
        say(model(), max_completion_tokens=9)
    assert {request[limit_in(request)] for request in server.requests} == {9}


def test_a_refusal_of_another_field_drops_nothing(model, server):
    server.reply = lambda request: Fault(400, "Unsupported parameter: 'logprobs'")
    with pytest.raises(ModelError, match="'logprobs'"):
        say(model(model="seed-1.6"), logprobs=True, temperature=0)
    assert len(server.requests) == 1


def test_a_limit_spent_on_reasoning_is_reported(model, server):
    server.reply = lambda request: {"content": "", "finish_reason": "length"}
    backbone = model()
    assert say(backbone) == ""
    assert "Raise `max_tokens`" in backbone.warnings[0]


def test_the_cases_settings_replace_the_agents(model, server):
    backbone = model(temperature=0.5, max_tokens=7, options={"stop": None, "seed": None, "effort": "low"})
    say(backbone, temperature=1, max_completion_tokens=99, stop=["x"], seed=3)
    assert server.requests == [
        {**HELLO, "model": "scripted", "temperature": 0.5, "max_tokens": 7, "effort": "low"}
    ]


def test_the_key_misses_no_setting(model, server):
    def form(*names):
        return {"type": "json_schema", "json_schema": {"schema": {"properties": dict.fromkeys(names, True)}}}

    models = [{}, {"model": "other"}, {"url": server.url.replace("/v1", "/other/v1")}, {"seed": 1}]
    models += [{"temperature": 0}, {"max_tokens": 5}, {"options": {"effort": "low"}}]
    requests = [{"top_p": 0.1}, {"stop": ["x"]}, {"seed": 1}, {"n": 2}, {"never_heard_of": 1}]
    requests += [{"response_format": form("reason", "answer")}, {"response_format": form("answer", "reason")}]
    for _ in range(2):
        for settings in models:
            say(model(**settings))
        backbone = model()
        for fields in requests:
            say(backbone, **fields)
        assert len(server.requests) == len(models) + len(requests)
    say(model(price={"input": 1, "output": 1}, api_key_env="ANOTHER", timeout=5))
    assert len(server.requests) == len(models) + len(requests)


def test_a_reply_in_flight_is_shared(model, server):
    together = threading.Barrier(8)
    server.reply = lambda request: time.sleep(0.1) or "ok"
    backbone = model()
    with ThreadPoolExecutor(8) as pool:
        cached = pool.map(lambda _: (together.wait(), backbone.chat(HELLO, scope={}))[1].cached, range(8))
        assert sorted(cached) == [False] + [True] * 7
    assert len(server.requests) == 1


def test_a_rerun_needs_no_key_and_loads_no_client(model, server, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", KEY)
    say(model(api_key_env="MY_KEY"))
    monkeypatch.delenv("MY_KEY")
    script = f"""
import pathlib, sys
from halo_cli.backbone import cache, endpoint, gateway, meter, model
where = endpoint.Endpoint(model="scripted", url="{server.url}", api_key_env="MY_KEY")
replies = cache.ReplyCache(pathlib.Path("cache"))
backbone = model.Model(where, role="backbone", cache=replies, meter=meter.Meter(), seed=0)
heavy = {{"openai", "genai_prices", "uvicorn"}}
print(backbone.chat({HELLO}, scope={{}}).cached, list(heavy & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True []\n"
    assert not any(KEY in path.read_text() for path in (tmp_path / "cache").rglob("*.json"))


def test_a_local_model_starts_on_the_first_miss_only(model, server, monkeypatch, tmp_path):
    started = []

    class Serve:
        def __init__(self, name):
            started.append(name)

        def __enter__(self):
            return server.url

        def __exit__(self, *error):
            started.append("ended")

    monkeypatch.setattr("halo_cli.backbone.local.chat.serve", Serve)
    monkeypatch.setattr("halo_cli.backbone.local.runtime.missing", lambda: None)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for _ in range(2):
        with model(model="local:tiny") as backbone:
            assert backbone.chat(HELLO, scope={}).model == "local:tiny"
    assert started == ["tiny", "ended"]
    for weights in ("old", "retrained"):
        (tmp_path / "tiny").write_text(weights)
        assert not model(model="local:tiny").chat(HELLO, scope={}).cached
    assert (server.requests[0]["cache_prompt"], set(server.keys)) == (False, {"none"})


def test_vectors_longer_than_asked_for_are_an_error(model, server):
    with pytest.raises(ModelError, match="vectors of 8 numbers"):
        model(role="embedder", options={"dimensions": None}).embed({"input": ["tea"], "dimensions": 8})


def test_what_is_missing(monkeypatch):
    assert "set OPENAI_API_KEY" in missing(Endpoint(model="m"))
    assert missing(Endpoint(model="m", url="http://127.0.0.1:1/v1")) is None
    assert "set MY_KEY" in missing(Endpoint(model="m", url="http://127.0.0.1:1/v1", api_key_env="MY_KEY"))
    assert "not valid" in missing(Endpoint(model="m", url="localhost:1/v1"))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-…")
    assert "character" in missing(Endpoint(model="m"))


@pytest.mark.parametrize(("judge", "seconds"), [("{}", 5), ("{timeout: 9}", 9)])
def test_a_judge_that_is_the_backbone_waits_as_long(tmp_path, judge, seconds):
    (tmp_path / "agent.py").write_text("def run(item): return ''")
    (tmp_path / "inputs.jsonl").write_text('{"question": "Why?"}\n')
    (tmp_path / "case.yaml").write_text(
        "format: 1\nentry: agent:run\ninputs: inputs.jsonl\narms: [M->A]\n"
        "sites: {notes: {channel: M->A, at: 'agent:run', value: return}}\n"
        f"backbone: {{model: m, timeout: 5}}\njudge: {judge}\n"
    )
    assert load_case(tmp_path, Overrides()).settings.judge.endpoint.timeout == seconds
