"""Serve a local chat model at an OpenAI-compatible URL on loopback."""

import json
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from halo_cli.backbone.local import llama_server
from halo_cli.backbone.local.gguf_file import find_gguf
from halo_cli.backbone.local.runtime import prepare, thread_count
from halo_cli.base.errors import BadInput, Stopped


@contextmanager
def serve(name: str) -> Iterator[str]:
    """Yield the base URL. llama.cpp runs in its own process, so its log and its crashes stay out of HALO."""
    prepare()
    path = find_gguf(name)
    _check_header(path)
    settings = {"path": str(path), "name": name, "threads": thread_count(), "secret": secrets.token_hex(16)}
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-P", llama_server.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            # Keep Ctrl-C from reaching the server. HALO saves its work first, and then stops it.
            start_new_session=True,
        ) as process,
    ):
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            print(json.dumps(settings), file=process.stdin, flush=True)
            url = process.stdout.readline().strip()
            if not url:
                log.seek(0)
                raise Stopped(
                    f"local:{name}: llama.cpp could not load {path}: {_first_error(log.read())}. "
                    "Check that the file is complete and fits in memory."
                )
            yield url
        finally:
            process.kill()


def _check_header(path: Path) -> None:
    try:
        with path.open("rb") as file:
            header = file.read(4)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Check that you may read the file.") from error
    if header != b"GGUF":
        raise BadInput(f"{path} is not a GGUF file. Name a .gguf file, or a model's folder or repository.")


def _first_error(log: str) -> str:
    """Return the log's first error, which names the cause. If there is none, return its last line."""
    lines = log.strip().splitlines() or ["it ended without a message"]
    errors = (line for line in lines if "error" in line.lower())
    return next(errors, lines[-1]).rstrip(".")
