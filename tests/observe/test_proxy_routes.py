"""Through `halo observe --proxy`, a request goes where it would have gone, for as long as it is needed."""

import gzip
import http.client
import json
import os
import socket
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import brotli
import psutil
import pytest

from halo_cli.base.errors import BadInput
from halo_cli.base.serving import BackgroundServer
from halo_cli.intake.proxy.exchange import Body
from halo_cli.intake.proxy.forward import Forwarder, upstream_url
from halo_cli.intake.proxy.settings_files import dotenv_files
from halo_cli.intake.proxy.targets import (
    PROVIDERS,
    exempt_from_network_proxy,
    find_targets,
    obstacle,
    unrecorded,
)
from tests.support.cases import CLIENT
from tests.support.model_server import Fault, ModelServer
from tests.support.observing import clean_environment, observe, observe_command, recorded, script, wait_for

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LAB = "https://lab.example/v1"


@pytest.fixture(autouse=True)
def _no_addresses(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("AZURE_", "OLLAMA_", "GOOGLE_")):
            monkeypatch.delenv(name)


@pytest.fixture
def export(monkeypatch):
    return lambda variables: [monkeypatch.setenv(name, value) for name, value in variables.items()]


@pytest.mark.parametrize(
    ("variables", "named", "targets"),
    [
        ({}, [], {}),
        ({"OPENAI_BASE_URL": LAB}, [], {"OPENAI_BASE_URL": LAB}),
        ({"OPENAI_BASE_URL": "", "ANTHROPIC_BASE_URL": "lab:8000"}, [], {}),
        ({}, ["anthropic"], {"ANTHROPIC_BASE_URL": "https://api.anthropic.com"}),
        ({"OPENAI_API_BASE": LAB}, ["openai"], {"OPENAI_API_BASE": LAB}),
        ({"AZURE_OPENAI_ENDPOINT": LAB}, ["openai"], {"AZURE_OPENAI_ENDPOINT": LAB}),
        ({"OLLAMA_HOST": "box"}, [], {"OLLAMA_HOST": "http://box:11434"}),
        ({"OLLAMA_HOST": ":9000"}, [], {"OLLAMA_HOST": "http://127.0.0.1:9000"}),
        ({"OLLAMA_HOST": "https://box/"}, [], {"OLLAMA_HOST": "https://box/"}),
    ],
)
def test_only_a_variable_that_is_set_or_named_is_redirected(export, variables, named, targets):
    export(variables)
    assert find_targets(named, {}) == targets


def test_the_flag_offers_every_provider(halo):
    assert f"[{'|'.join(PROVIDERS)}]" in halo("observe", "--help").stdout


@pytest.mark.parametrize(
    ("file", "command"),
    [
        (".env", ["node"]),
        ("app/.env.local", ["node", "app/main.js"]),
        ("a.env", ["node", "--env-file=a.env"]),
    ],
)
def test_an_address_that_a_file_sets_later_is_never_replaced(file, command):
    script("", "app/main.js")
    Path(file).write_bytes(f"\ufeffexport OPENAI_BASE_URL='{LAB}'\r\n# caf".encode() + b"\xe9\r\n")
    in_files = dotenv_files(command)
    assert find_targets([], in_files) == {}
    assert unrecorded({}, [], in_files) == [
        f"{Path(file).absolute()} sets OPENAI_BASE_URL. To record those calls, export it in your shell."
    ]
    with pytest.raises(BadInput, match="Export OPENAI_BASE_URL in your shell"):
        find_targets(["openai"], in_files)


def test_an_azure_key_is_not_led_to_openai(export):
    export({"AZURE_OPENAI_API_KEY": "made-up"})
    with pytest.raises(BadInput, match="Export AZURE_OPENAI_ENDPOINT"):
        find_targets(["openai"], {})


def test_what_to_add_is_said_before_the_command_runs():
    code = "import os, sys; print([name for name in os.environ if 'BASE' in name], file=sys.stderr)"
    done = observe(sys.executable, "-S", "-c", code, flags=["--proxy"], env={"ANTHROPIC_API_KEY": "made-up"})
    assert (
        done.stderr == "HALO: calls to api.anthropic.com are recorded only with --provider anthropic.\n[]\n"
    )


def test_the_users_network_proxy_settings_are_kept(export):
    local = {"OPENAI_BASE_URL": "http://localhost:8000/v1"}
    assert (exempt_from_network_proxy(), obstacle(local, {})) == ({}, None)
    assert ".env sets HTTPS_PROXY" in obstacle({}, {"HTTPS_PROXY": ".env"})
    export({"HTTP_PROXY": "http://gate.example:3128"})
    assert "Add localhost to NO_PROXY" in obstacle(local, {})
    export({"NO_PROXY": "localhost"})
    assert obstacle(local, {"no_proxy": ".env"}) is None
    assert exempt_from_network_proxy() == dict.fromkeys(["no_proxy", "NO_PROXY"], "localhost,127.0.0.1")
    export({"ALL_PROXY": "socks://gate.example:1080"})
    assert "cannot use the socks proxy in ALL_PROXY" in obstacle(local, {})


@pytest.mark.parametrize(
    ("server", "path", "sent"),
    [
        ("https://api.anthropic.com", b"/messages", "/v1/messages"),
        ("https://api.anthropic.com", b"/v1/messages", "/v1/messages"),
        ("https://api.anthropic.com", b"/api/hello", "/api/hello"),
        ("https://lab.example", b"/messages", "/messages"),
    ],
)
def test_only_anthropics_own_address_gains_a_version(server, path, sent):
    assert str(upstream_url(server, path, b"")) == server + sent


class Echo(BaseHTTPRequestHandler):
    """Answers with the request's body and encoding. It redirects /moved, and echoes a WebSocket's bytes."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.paths.append(self.requestline.split()[1])
        self.send_response(307 if self.path == "/moved" else 200)
        self.send_header("Location", f"http://{self.headers['Host']}/here?a=1")
        self.send_header("Content-Encoding", self.headers.get("Content-Encoding", "identity"))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello\n")
        self.wfile.write(self.rfile.readline().upper())
        self.close_connection = True

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def proxy():
    """A forwarder in this process. `to(url)` gives the base URL that stands for `url`."""
    exchanges = []
    forwarder = Forwarder(exchanges.append, "traces")
    server = BackgroundServer(forwarder, http="h11", log_level="critical")

    def to(url):
        listener = socket.create_server(("127.0.0.1", 0))
        server.listen(listener)
        return forwarder.add_target(listener.getsockname()[1], url)

    yield SimpleNamespace(to=to, exchanges=exchanges)
    server.close()


def post(url, body=b"{}", headers=None):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    connection.request("POST", url.partition(address.netloc)[2], body, headers or {})
    answer = connection.getresponse()
    return SimpleNamespace(status=answer.status, headers=answer.headers, body=answer.read())


@pytest.mark.parametrize("base", ["", "/", "/v1", "/v1/", "/team%2Fa/openai/v1"])
def test_a_path_arrives_as_the_client_made_it(proxy, provider, base):
    post(proxy.to(provider.url + base) + "/chat/completions?api-version=1%2B1")
    assert provider.paths[-1] == base + "/chat/completions?api-version=1%2B1"


def test_a_process_that_is_not_the_commands_is_refused(proxy, provider):
    before, address = len(provider.paths), urlsplit(proxy.to(provider.url)).netloc
    assert [post(f"http://{address}{path}").status for path in ("/v1/messages", "/guess/v1")] == [403, 403]
    assert len(provider.paths) == before


def test_a_redirect_within_the_server_stays_with_the_proxy(proxy, provider):
    base = proxy.to(provider.url)
    assert post(base + "/moved").headers["Location"] == base + "/here?a=1"


def test_a_server_that_is_down_is_a_broken_connection_and_no_status(proxy):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError):
            post(proxy.to(f"http://127.0.0.1:{closed.getsockname()[1]}"))
    wait_for(lambda: proxy.exchanges)
    assert proxy.exchanges[0].error == "ConnectError"


def test_an_offer_of_http2_keeps_its_body(proxy, provider):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    assert post(proxy.to(provider.url), b"the prompt", offer).body == b"the prompt"


def test_a_websocket_goes_through(proxy, provider):
    address = urlsplit(proxy.to(provider.url))
    with socket.create_connection((address.hostname, address.port)) as client, client.makefile("rb") as lines:
        upgrade = "Host: proxy\r\nConnection: Upgrade\r\nUpgrade: websocket"
        client.sendall(f"GET {address.path}/realtime HTTP/1.1\r\n{upgrade}\r\n\r\n".encode())
        assert lines.readline().startswith(b"HTTP/1.1 101")
        while lines.readline() != b"hello\n":
            pass
        client.sendall(b"good day\n")
        assert lines.read() == b"GOOD DAY\n"


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("br", brotli.compress), ("zstd", zstd.compress)],
)
def test_a_compressed_body_passes_unchanged_and_is_read(proxy, provider, encoding, compress):
    plain = json.dumps({"input": "Zoë keeps bees. " * 50}).encode()
    packed = compress(plain)
    answer = post(proxy.to(provider.url), packed, {"Content-Encoding": encoding})
    assert (answer.body, answer.headers["Content-Encoding"]) == (packed, encoding)
    wait_for(lambda: proxy.exchanges)
    [exchange] = proxy.exchanges
    assert exchange.request.decoded() == exchange.answer.decoded() == plain


def test_a_compressed_stream_that_the_client_left_early_is_read_so_far():
    packer = zlib.compressobj(wbits=31)
    unfinished = packer.compress(b"data: [DONE]\n\n") + packer.flush(zlib.Z_SYNC_FLUSH)
    assert Body("gzip", bytearray(unfinished)).decoded() == b"data: [DONE]\n\n"


def test_nothing_is_printed_when_the_program_leaves_a_long_stream():
    code = """
        import os, urllib.request
        for _ in range(3):
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            with urllib.request.urlopen(url, b'{"messages": [], "stream": true}') as stream:
                stream.readline()
    """

    class Streaming(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
            self.wfile.write(head + b"a\r\ndata: {}\n\n\r\n" * 3000 + b"0\r\n\r\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Streaming) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1"}
        done = observe(sys.executable, "-S", script(code), flags=["--proxy"], env=variables)
        server.shutdown()
    assert "socket.send()" not in done.stderr


def test_calls_take_the_users_network_proxy_and_a_whole_path_needs_no_secret(provider):
    code = """
        import os, urllib.parse, urllib.request
        url = urllib.parse.urljoin(os.environ["OPENAI_BASE_URL"], "/v2/chat/completions")
        urllib.request.urlopen(url, b'{"messages": [], "user": "ann"}').read()
    """
    variables = {"OPENAI_BASE_URL": "http://lab.invalid/v1", "HTTP_PROXY": provider.url}
    observe(sys.executable, "-S", script(code), flags=["--proxy"], env=variables)
    assert provider.paths[-1] == "http://lab.invalid/v2/chat/completions"
    assert recorded().column("user.id") == ["ann"]


WORKER = """
import os, sys, time
os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"] = sys.argv[1], "none"
from llm import ask
while not os.path.exists("go"):
    time.sleep(0.02)
open("saved", "w").write(ask("What is worth keeping?"))
"""
LEAVES_A_WORKER = """
import os, subprocess, sys
print(os.getppid())
quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
variables = {} if sys.platform == "linux" else None
worker = [sys.executable, "-S", "worker.py", os.environ["OPENAI_BASE_URL"]]
subprocess.Popen(worker, env=variables, start_new_session=True, **quiet)
sys.exit(3)
"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_proxy_serves_a_daemon_after_the_command_has_returned():
    script(CLIENT, "llm.py")
    script(WORKER, "worker.py")
    with ModelServer() as server:
        try:
            done = observe(
                sys.executable, "-S", script(LEAVES_A_WORKER), flags=["--proxy"], server=server, status=3
            )
            service = psutil.Process(int(done.stdout))
        finally:
            Path("go").touch()
        wait_for(lambda: has_ended(service))
    assert (Path("saved").read_text(), len(recorded()), done.stderr) == ("ok", 1, "")


def test_the_proxy_serves_the_command_if_halo_observe_is_killed():
    script(CLIENT, "llm.py")
    code = "from llm import ask\nprint('up', flush=True)\ninput()\nprint(ask('Still there?'))"
    command = observe_command(sys.executable, "-S", script(code), flags=["--proxy"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ModelServer() as server, subprocess.Popen(command, env=clean_environment(server), **pipes) as halo:
        halo.stdout.readline()
        halo.kill()
        assert halo.communicate(b"\n")[0] == b"ok\n"


def test_a_stream_that_the_provider_ends_early_is_a_failed_call():
    half = b'data: {"choices": [{"delta": {"content": "Here is my advi"}}]}\n\n'
    code = """
        import os, urllib.request
        body = b'{"model": "m", "stream": true, "messages": [{"role": "user", "content": "Hello"}]}'
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
    """
    with ModelServer(lambda request: Fault(200, half)) as server:
        observe(sys.executable, "-S", script(code), flags=["--proxy"], env={"OPENAI_BASE_URL": server.url})
    [call] = recorded()
    assert (call["status"], call["status_message"]) == ("error", "unfinished_stream")
