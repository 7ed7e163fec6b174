"""The real SmolLM2 on llama.cpp. Models come from the shared model cache, so that they download once."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openai
import psutil
import pytest

from halo_cli.backbone.local import chat
from halo_cli.backbone.local.gguf_file import find_gguf
from halo_cli.base.errors import BadInput, Stopped

pytestmark = pytest.mark.slow

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def url():
    with chat.serve(SMOL) as url:
        yield url


def ask(url, text, max_tokens=12, **options):
    with openai.OpenAI(base_url=url, api_key="unused") as client:
        messages = [{"role": "user", "content": text}]
        reply = client.chat.completions.create(
            model="any", messages=messages, max_tokens=max_tokens, **options
        )
    return reply.choices[0].message.content


def test_the_converted_model_answers(url):
    assert "Paris" in ask(url, "What is the capital of France?", temperature=0)


def test_a_seed_gives_the_same_reply_among_other_calls(url):
    def story(seed):
        return ask(url, "Make up a story.", seed=seed, temperature=1)

    alone = [story(seed) for seed in (1, 2, 3)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(story, [3, 2, 1, 1, 2, 3])) == alone[::-1] + alone
    assert len(set(alone)) > 1


def test_a_schema_is_enforced(url):
    schema = {"type": "object", "properties": {"fruit": {"enum": ["fig", "plum"]}}, "required": ["fruit"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "choice", "schema": schema}}
    reply = ask(url, "Name a vegetable.", max_tokens=40, temperature=0, response_format=wanted)
    assert json.loads(reply)["fruit"] in ("fig", "plum")


def test_only_a_caller_with_the_url_gets_in(url):
    origin = "http://page.example"
    allowed = httpx.get(f"{url}/models", headers={"Origin": origin})
    assert allowed.url.host == "127.0.0.1"
    assert allowed.status_code == 200
    assert allowed.headers.get("access-control-allow-origin") not in ("*", origin)
    body = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
    assert httpx.post(allowed.url.copy_with(path="/v1/chat/completions"), json=body).status_code == 404


def test_a_file_on_disk_is_served_quietly_and_then_let_go(capfd):
    Path("mine.gguf").symlink_to(find_gguf(SMOL))
    capfd.readouterr()
    before = set(psutil.Process().children())
    with chat.serve("mine.gguf") as url:
        assert "Paris" in ask(url, "What is the capital of France?", temperature=0)
        [server] = set(psutil.Process().children()) - before
    assert not server.is_running()
    assert capfd.readouterr() == ("", "")


def test_the_server_ends_when_halo_is_killed():
    script = (
        f"from halo_cli.backbone.local import chat\nwith chat.serve({SMOL!r}): print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as halo:
        assert halo.stdout.readline() == b"\n"
        [server] = psutil.Process(halo.pid).children()
        halo.kill()

    def ended():
        try:
            return server.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert any(psutil.wait_procs([server], timeout=0.2)[0] or ended() for _ in range(300))


def test_a_cut_off_file_gives_the_reason():
    with find_gguf(SMOL).open("rb") as whole:
        Path("part.gguf").write_bytes(whole.read(4_000_000))
    with (
        pytest.raises(Stopped, match=r"could not load .*part\.gguf.*corrupted or incomplete"),
        chat.serve("part.gguf"),
    ):
        pass


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("page.gguf", "is not a GGUF file"),
        ("absent.gguf", "there is no file .*absent.gguf"),
        ("./models/old/absent.gguf", "there is no file"),
        ("~nobody-at-all/models/absent.gguf", "there is no file"),
        ("SmolLM2", "neither on this disk nor the name of a Hugging Face repository"),
        ("", "neither on this disk"),
        (".", "is not a GGUF file"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    Path("page.gguf").write_text("<html>Sign in</html>")
    with pytest.raises(BadInput, match=message), chat.serve(name):
        pass
