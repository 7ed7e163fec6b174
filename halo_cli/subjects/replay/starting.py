"""How a recorded agent is started: as the user says, as it was recorded, or as its langgraph.json says."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from halo_cli.base.errors import BadInput
from halo_cli.store.turns import recorded_in
from halo_cli.subjects.replay.recording import Recording
from halo_plugin.language import span_names as names

_SERVERS = ("langgraph", "langgraph_cli", "langgraph_api.cli")
_PYTHON = re.compile(r"(python|pypy)[\d.]*[tw]?(\.exe)?", re.IGNORECASE)
# An installer writes the second form where the interpreter's path is long or has a space.
_SHEBANG = re.compile(r"#!/bin/sh\n'''exec' (?P<quoted>.*?) \"\$0\"|#!(?P<plain>.*)")
_WITH_VALUE = ("-W", "-X", "--check-hash-based-pycs")
_USE_ENTRY = "Or name a function that returns the graph: --entry module:function, or `entry:` in a case."


class Start(NamedTuple):
    words: Sequence[str]
    entry: str | None
    folder: Path


class RecordedProgram(NamedTuple):
    python: Path
    # A script, or -m or -c, and what follows.
    arguments: list[str]


def how_it_starts(turn: Recording, words: Sequence[str], entry: str | None) -> Start:
    """Raises BadInput."""
    recorded = json.loads(turn.root.attributes.get(names.COMMAND, "null"))
    folder = Path.cwd()
    if recorded and not (words or entry):
        words, folder = recorded["words"], Path(recorded["folder"])
    # LangGraph's server runs its graphs in a child process, which only its id shows to be the server's.
    request = recorded_in(turn.root, names.REQUEST) or {}
    graph_id = request.get("configurable", {}).get("graph_id")
    is_served = any(Path(word).name in _SERVERS for word in words[:3]) or (graph_id and "-c" in words[:4])
    if not entry and (is_served or not words) and (folder / "langgraph.json").is_file():
        entry = _entry_in(folder / "langgraph.json", graph_id)
    if not (words or entry):
        raise BadInput(
            "The recording does not say how the agent starts. Add -- COMMAND, or --entry module:function."
        )
    return Start(words, entry, folder)


def _entry_in(file: Path, graph_id: str | None) -> str:
    try:
        graphs = json.loads(file.read_bytes())["graphs"]
        [chosen] = [graphs[graph_id]] if graph_id in graphs else graphs.values()
        path, _, name = (chosen["path"] if isinstance(chosen, dict) else chosen).rpartition(":")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BadInput(
            f"{file} does not show which graph was recorded. Name it: --entry module:graph"
        ) from None
    if not path.endswith(".py"):
        return f"{path}:{name}"
    parts = PurePosixPath(path).with_suffix("").parts
    return f"{'.'.join(parts).removesuffix('.__init__').removeprefix('src.')}:{name}"


def find_program(words: Sequence[str], folder: Path) -> RecordedProgram:
    """Find what the command would run if it were started in `folder`. Raises ValueError."""
    path = _which(words[0], folder)
    if _PYTHON.fullmatch(path.name):
        arguments = _after_options(list(words[1:]))
        if not arguments or arguments in (["-"], ["-m"], ["-c"]):
            raise ValueError(f'"{shlex.join(words)}" names no script or module. Add it. {_USE_ENTRY}')
        if arguments[0] not in ("-m", "-c") and not (folder / arguments[0]).is_file():
            raise ValueError(f"there is no script {folder / arguments[0]}. {_USE_ENTRY}")
        return RecordedProgram(path, arguments)
    if python := _interpreter_of(path, folder):
        return RecordedProgram(python, [str(path), *words[1:]])
    raise ValueError(
        f'"{words[0]}" is not Python or a Python script, so HALO cannot follow it to the graph. '
        f"Give what it runs, such as: .venv/bin/python agent.py. {_USE_ENTRY}"
    )


def _which(word: str, folder: Path) -> Path:
    found = shutil.which(folder / os.path.expanduser(word) if os.path.dirname(word) else word)
    if found is None:
        advice = f" Did you mean: python {word}" if word.endswith(".py") else ""
        raise ValueError(f'there is no command "{word}".{advice}')
    # Not resolved: a virtual environment's python is a link out of it.
    return Path(os.path.abspath(found))


def _after_options(words: list[str]) -> list[str]:
    while words and words[0].startswith("-") and words[0] != "-":
        if joined := re.fullmatch(r"-[bBdEiIOPqsSuv]*([mc])(.*)", words[0], re.DOTALL):
            return [f"-{joined[1]}", *filter(None, [joined[2]]), *words[1:]]
        words = words[2:] if words[0] in _WITH_VALUE else words[1:]
    return words


def _interpreter_of(script: Path, folder: Path) -> Path | None:
    with script.open("rb") as file:
        start = _SHEBANG.match(file.read(2000).decode(errors="replace"))
    if start and start["quoted"]:
        return script.resolve().with_name("python") if "python" in start["quoted"] else None
    for word in start["plain"].split() if start else ():
        if _PYTHON.fullmatch(os.path.basename(word)):
            return _which(word, folder)
    return None
