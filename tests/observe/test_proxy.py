"""`halo observe --proxy`: calls go through unchanged, whatever happens to their recording."""

import gzip
import json
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from halo_cli.intake.proxy.echoes import Echoes
from halo_plugin.messages import Message, TextPart
from halo_plugin.spans.origins import OriginIndex
from tests.support.cases import CLIENT
from tests.support.model_server import CUT_OFF, Fault, ModelServer
from tests.support.observing import all_bytes, clean_environment, observe, observe_command, recorded, script

POST = """
import json, os, sys, urllib.error, urllib.request
def post(messages, url=os.environ["OPENAI_BASE_URL"]):
    body = json.dumps({"messages": [{"role": role, "content": text} for role, text in messages]})
    try:
        return urllib.request.urlopen(f"{url}/chat/completions", body.encode()).status
    except urllib.error.HTTPError as error:
        return error.code
"""


def by_proxy(code, *words, flags=(), **options):
    return observe(sys.executable, "-S", script(code), *words, flags=["--proxy", *flags], **options)


def test_a_stream_arrives_unchanged_and_piece_by_piece():
    seen, first_arrived = {}, threading.Event()

    class Provider(BaseHTTPRequestHandler):
        def do_GET(self):
            first_arrived.set()
            self.send_error(404)

        def do_POST(self):
            seen.update(
                path=self.path,
                headers=self.headers,
                body=self.rfile.read(int(self.headers["Content-Length"])),
            )
            self.wfile.write(
                b'HTTP/1.1 200 OK\r\nX-Limit: 7\r\n\r\ndata: {"choices": [{"delta": {"content": "a"}}]}\n'
            )
            seen["was_streamed"] = first_arrived.wait(30)
            self.wfile.write(b'data: {"choices": [{"delta": {"content": "b"}}]}\n')

    body = gzip.compress(b'{"model":  "m", "messages": [{"role": "user", "content": "Hi"}]}')
    code = f"""
        import contextlib, os, urllib.request
        url = os.environ["OPENAI_BASE_URL"]
        headers = {{"Authorization": "Bearer the-agents-key", "Content-Encoding": "gzip"}}
        request = urllib.request.Request(url + "/chat/completions?key=in%2Fquery", {body!r}, headers)
        answer = urllib.request.urlopen(request)
        first = answer.readline()
        with contextlib.suppress(OSError):
            urllib.request.urlopen(url + "/models")
        print(answer.headers["X-Limit"], len(first + answer.read()))
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{provider.server_port}/openai/v1"
        done = by_proxy(code, flags=["--content"], env={"OPENAI_BASE_URL": url})
        provider.shutdown()
    assert (done.stdout, done.stderr) == ("7 98\n", "")
    assert (seen["path"], seen["body"], seen["was_streamed"]) == (
        "/openai/v1/chat/completions?key=in%2Fquery",
        body,
        True,
    )
    assert seen["headers"]["Authorization"] == "Bearer the-agents-key"
    [call] = recorded()
    assert json.loads(call["gen_ai.output.messages"])[0]["parts"] == [{"type": "text", "content": "ab"}]
    assert b"the-agents-key" not in all_bytes()
    assert b"query" not in all_bytes()


@pytest.mark.slow
def test_memory_is_inferred_across_sessions_with_no_text_kept(halo):
    code = POST + "post(json.loads(sys.argv[1]))"
    rules = ["system", "You are a careful assistant who keeps notes."]
    prompts = [
        [rules, ["user", "Please answer the next message well.\nMy locker in Tromsø is number nine."]],
        [rules, ["user", "Please answer the next message well.\nMy locker in Tromsø is number nine."]],
        [
            ["system", f"{rules[1]} Known: {json.dumps(['my locker in Tromsø is number nine'])}"],
            ["user", "Hi"],
        ],
        [rules, ["user", "Notes: - The user seems fond of lockers.\nWhat now?"]],
    ]
    with ModelServer(lambda request: "The user seems fond of lockers.") as server:
        for prompt in prompts:
            by_proxy(code, json.dumps(prompt), server=server)
    spans = recorded()
    calls, crossings = spans.named("chat"), spans.where("halo.channel", "M->A")
    assert [spans.parent_of(crossing) for crossing in crossings] == calls[2:]
    assert [spans.linked_from(crossing) for crossing in crossings] == [calls[:1]] * 2
    assert b"locker" not in all_bytes()
    assert "proxy.recalled" in halo("report").stdout

    halo("sessions", "forget", calls[0]["session.id"])
    assert calls[0]["span_id"] not in str(OriginIndex(Path("traces/daily")).latest())


@pytest.mark.parametrize(
    ("said", "prompt", "recalled"),
    [
        ("My locker is number nine.", 'Be kind. Notes: ["My locker is number nine."] Be brief.', None),
        ("my locker is number nine", "Be kind, and know that my locker is number nine and be brief.", None),
        ("My locker is number nine. A red one.", "My locker is number nine. A red one. Be brief.", None),
        ("我的柜子是九号。", "请友好。我的柜子是九号。请简短。", None),
        (
            "My locker is number nine, upstairs.",
            'Notes: ["My locker is number nine, up", "Be brief."]',
            "My locker is number nine, up",
        ),
        ("Remember: My locker is number nine.", "- My locker is number nine.", "My locker is number nine."),
    ],
)
def test_a_memory_is_what_was_said_and_not_the_rest_of_its_line(tmp_path, said, prompt, recalled):
    ids = ("1" * 32, "2" * 16)
    Echoes(tmp_path, b"key").keep("monday", [Message("user", [TextPart(said)])], [], ids, 1)
    found = Echoes(tmp_path, b"key").find(
        "tuesday", [Message("system", [TextPart(prompt)]), Message("user", [TextPart("Hi")])]
    )
    assert found == [(recalled or said, ids)]


@pytest.mark.slow
def test_a_memory_that_stands_only_in_the_history_is_cut_as_the_history(halo):
    code = POST + "post(json.loads(sys.argv[1]))"
    told = ["user", "My locker is number nine."]
    with ModelServer() as server:
        for prompt in ([told], [told, ["assistant", "ok"], ["user", "Which locker?"]]):
            by_proxy(code, json.dumps(prompt), flags=["--content"], server=server)
        [read] = recorded().named("proxy.recalled")
        model = ["--backbone", "m", "--backbone-url", server.url]
        halo("replay", read["trace_id"], "--cut", f"span:{read['span_id']}", *model, "--yes")
    assert [{"role": "user", "content": "Which locker?"}] in [each["messages"] for each in server.requests]


def test_a_providers_faults_reach_the_agent_as_they_are(halo):
    answers = iter([Fault(429, "slow down"), CUT_OFF])
    code = (
        POST
        + """
import http.client
print(post([("user", "a")]))
try:
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{}").read()
except http.client.IncompleteRead:
    print("cut off")
"""
    )
    with ModelServer(lambda request: next(answers)) as server:
        assert by_proxy(code, server=server).stdout == "429\ncut off\n"
    assert recorded().column("status") == ["error", "error"]
    assert "only 2 calls that failed" in halo("case", "init", "case", "--calls", status=2).stderr


def test_a_call_goes_through_if_it_cannot_be_recorded():
    Path("traces").mkdir()
    Path("traces/daily").write_text("This is no folder.")
    script(CLIENT, "llm.py")
    with ModelServer() as server:
        done = by_proxy("from llm import ask\nprint(ask('a'))", server=server)
    assert done.stdout == "ok\n"
    assert "are being dropped" in done.stderr


def test_a_command_that_goes_around_the_proxy_is_told_so():
    with ModelServer() as server:
        assert (
            "no model call came through the proxy, by OPENAI_BASE_URL" in by_proxy("", server=server).stderr
        )


def test_a_test_stays_out_of_daily_use():
    with ModelServer() as server:
        by_proxy(POST + "post([('user', 'a')])", flags=["--test"], server=server)
    assert (len(recorded()), len(recorded("test"))) == (0, 1)


def test_the_commands_status_and_signals_are_its_own():
    unused = {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1"}
    by_proxy("raise SystemExit(7)", env=unused, status=7)
    assert "there is no such command" in observe("./absent", flags=["--proxy"], env=unused, status=2).stderr
    command = observe_command("sh", "-c", "echo up; exec sleep 60", flags=["--proxy"])
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=clean_environment(**unused)) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == -signal.SIGTERM
