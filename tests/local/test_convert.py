"""Converting happens once, leaves nothing half made, and refuses what it would get wrong."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from halo_cli.backbone.local import chat, checker, embedder
from halo_cli.backbone.local.runtime import missing
from halo_cli.backbone.local.source import build_once
from halo_cli.base.errors import BadInput, Stopped

FILL = """
import sys
from pathlib import Path
from halo_cli.backbone.local.source import build_once

def fill(draft):
    (draft / sys.argv[1]).touch()
    print("filling", flush=True)
    sys.stdin.read()

print("started", flush=True)
print(*(path.name for path in build_once(Path("model"), fill).iterdir()))
"""
T5 = {
    "model_type": "t5",
    "feed_forward_proj": "gated-gelu",
    "num_layers": 1,
    "num_decoder_layers": 1,
    "num_heads": 1,
}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def start_filling(mark):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, "-c", FILL, mark], **pipes)
    assert process.stdout.readline() == "started\n"
    return process


def serve(name):
    with chat.serve(name):
        pass


def test_a_second_process_waits_for_the_first():
    first = start_filling("first")
    assert first.stdout.readline() == "filling\n"
    second = start_filling("second")
    assert not Path("model").exists()
    assert first.communicate()[0] == "first\n"
    with second:
        second.stdin.close()
        assert second.stdout.read() == "first\n"


def test_a_killed_conversion_starts_afresh():
    with start_filling("killed") as first:
        assert first.stdout.readline() == "filling\n"
        first.kill()
    folder = build_once(Path("model"), lambda draft: (draft / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]


def test_a_full_disk_leaves_nothing():
    def fill(draft):
        (draft / "part").touch()
        raise OSError(28, "No space left on device")

    with pytest.raises(Stopped, match=r"Cannot write model.*No space left"):
        build_once(Path("model"), fill)
    assert list(Path().glob("model*/*")) == []


@pytest.mark.parametrize(
    ("load", "files", "message"),
    [
        (serve, {}, "has no file config.json"),
        (serve, {"config.json": {"model_type": "gemma3"}}, r'architecture \("gemma3"\).*GGUF build'),
        (serve, {"config.json": {"model_type": "llama"}, "tokenizer.json": {}}, "tokenizer.*GGUF build"),
        (checker.load, {"config.json": {"model_type": "llama"}}, "only flan-t5 models"),
        (checker.load, {"config.json": T5}, "has no model.safetensors"),
        (checker.load, {"config.json": T5, "model.safetensors": "a pointer to a file"}, "damaged"),
        (checker.load, {"config.json": []}, "damaged"),
        (embedder.load, {"config.json": {}}, "not a sentence-transformers model"),
        (
            embedder.load,
            {"onnx/model.onnx": "", "modules.json": [{"type": "x.Dense"}]},
            "its steps are Dense",
        ),
    ],
)
def test_a_model_that_cannot_serve_is_explained(load, files, message):
    Path("mine/onnx").mkdir(parents=True)
    for name, content in files.items():
        Path("mine", name).write_text(json.dumps(content))
    with pytest.raises(BadInput, match=message):
        load("mine")


@pytest.mark.parametrize("load", [serve, checker.load, embedder.load])
def test_a_missing_extra_names_the_command(load, monkeypatch):
    assert missing() is None
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(BadInput, match=r"not installed: xllamacpp.*pip install '\.\[local\]'"):
        load("any/model")
