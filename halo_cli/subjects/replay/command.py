"""Work out which Python interpreter a command runs, and which code it gives that interpreter."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_PYTHON = re.compile(r"(python|pypy)[\d.]*[tw]?(\.exe)?", re.IGNORECASE)
# An installer writes the second form where the interpreter's path is long or has a space.
_SHEBANG = re.compile(r"#!/bin/sh\n'''exec' (?P<quoted>.*?) \"\$0\"|#!(?P<plain>.*)")
_WITH_VALUE = ("-W", "-X", "--check-hash-based-pycs")
_USE_ENTRY = "Or name a function that returns the graph: --entry module:function, or `entry:` in a case."


class RecordedProgram(NamedTuple):
    python: Path
    # A script, or -m or -c, and what follows.
    arguments: list[str]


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
