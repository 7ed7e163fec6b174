"""The real Hugging Face client, against a small hub on loopback."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "c0" * 20
REPOSITORIES = {
    "lab/one": ["README.md", "one-f16.gguf", "mmproj-one.gguf"],
    "lab/many": ["many-Q2_K.gguf", "many-Q4_K_M.gguf", "many-Q8_0.gguf"],
    "lab/odd": ["odd-Q2_K.gguf", "odd-Q3_K.gguf"],
    "lab/split": ["big/split-00001-of-00002.gguf", "big/split-00002-of-00002.gguf"],
}
CONTENT = b"GGUF" * 500_000
FIND = """
import logging, sys
logging.getLogger("halo").addHandler(logging.StreamHandler())
logging.getLogger("halo").setLevel("INFO")
from halo_cli.backbone.local import gguf_file, runtime
from halo_cli.base.errors import BadInput, Stopped
runtime.prepare()
for name in sys.argv[1:]:
    try:
        print(gguf_file.find_gguf(name).name)
    except (BadInput, Stopped) as error:
        print(type(error).__name__, error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.requests.append((self.command, path))
        name = "/".join(path.removeprefix("/api/models").split("/")[1:3])
        size = {"size": len(CONTENT)} if name == "lab/one" else {}
        files = [{"rfilename": file, **size} for file in REPOSITORIES.get(name, [])]
        listing = json.dumps({"id": name, "sha": COMMIT, "siblings": files}).encode()
        body = listing if path.startswith("/api/") else CONTENT
        self.send_response(200 if files else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha256(path.encode()).hexdigest()}"')
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def find(tmp_path):
    """Look names up in a new process, since the client reads its settings at import."""

    def run(port, *names):
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {
            "HOME": str(tmp_path),
            "XDG_CACHE_HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        }
        done = subprocess.run([sys.executable, "-c", FIND, *names], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines(), done.stderr

    return run


def test_a_download_is_announced_and_made_once(hub, find):
    notice = "Downloading lab/one/one-f16.gguf (2 MB), for this and later runs.\n"
    assert find(hub.server_port, "lab/one") == (["one-f16.gguf"], notice)
    hub.requests.clear()
    assert find(hub.server_port, "lab/one") == (["one-f16.gguf"], "")
    assert hub.requests == []


def test_only_the_wanted_build_is_downloaded_with_all_its_parts(hub, find):
    found, notices = find(hub.server_port, "lab/many", "lab/odd/odd-Q3_K.gguf", "lab/split")
    assert found == ["many-Q4_K_M.gguf", "odd-Q3_K.gguf", "split-00001-of-00002.gguf"]
    fetched = [
        path.rpartition("/")[2] for verb, path in hub.requests if verb == "GET" and "/resolve/" in path
    ]
    assert notices.count("Downloading") == 4
    assert fetched == [*found, "split-00002-of-00002.gguf"]


def test_wrong_names_are_explained(hub, find):
    (unknown, unclear, misspelt), stderr = find(
        hub.server_port, "lab/none", "lab/odd", "lab/many/many-Q8.gguf"
    )
    assert unknown.startswith("BadInput local:lab/none: Hugging Face has no such model")
    assert unclear.startswith("BadInput local:lab/odd has several builds: odd-Q2_K.gguf, odd-Q3_K.gguf.")
    assert 'Did you mean "many-Q8_0.gguf"?' in misspelt
    assert stderr == ""


def test_a_first_use_without_network_says_so(find):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        [message], _ = find(deaf.getsockname()[1], "lab/one")
    assert message.startswith("Stopped local:lab/one could not be downloaded")
    assert "check the connection" in message
