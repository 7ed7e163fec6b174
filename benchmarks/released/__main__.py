"""Take a released agent from one `halo case init` line to a run, and compare its verdicts with its wiring.

    python -m benchmarks.released AGENT FOLDER [--items N] [-- FLAGS OF halo run]

Install the agent's package of agents.yaml, and put it on PATH. The model is scripted: this shows wiring,
and is no finding. A second call with the same folder keeps the case.
"""

import argparse
import itertools
import json
import os
import shlex
import sys
import time
from pathlib import Path
from string import Template

from ruamel.yaml import YAML

from halo_cli.base import progress
from halo_cli.commands.main import main as halo
from halo_cli.subjects.code.runner import Runner
from tests.support.model_server import ModelServer
from tests.support.remembering import model

AGENTS = YAML(typ="safe").load(Path(__file__).with_name("agents.yaml"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", choices=AGENTS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--items", default="9", help="for each arm; 0 stops after init")
    arguments, run_flags = parser.parse_known_args()
    name, agent, folder = arguments.agent, AGENTS[arguments.agent], arguments.folder.resolve()
    with ModelServer(model) as server:
        move_into(folder, agent, server.url)
        flags = ["--backbone", "scripted", "--backbone-url", server.url]
        if not Path(name, "case.yaml").exists() or "Unfinished" in Path(name, "case.yaml").read_text():
            program = [*agent.get("flags", ()), "--", *shlex.split(agent["command"])]
            time_init(["case", "init", name, "--from-command", *flags, *program])
        if int(arguments.items):
            words = ["run", name, "--name", "r", "--items", arguments.items, *flags, *run_flags]
            halo([word for word in words if word != "--"], standalone_mode=False)
            compare(name, agent["wiring"])


def move_into(folder, agent, url):
    """Become a user with a home and a project of their own, and no other setting for any model."""
    for name in list(os.environ):
        if name.startswith(("CLAUDE", "CODEX", "ANTHROPIC", "OPENAI", "GEMINI", "XDG_")):
            del os.environ[name]
    os.environ.update(agent.get("env", {}), HOME=str(folder / "home"))
    for path in (folder / "home", folder / "project"):
        path.mkdir(parents=True, exist_ok=True)
    for name, text in agent.get("home", {}).items():
        file = folder / "home" / name
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(Template(text).substitute(url=url))
    os.chdir(folder / "project")


def time_init(words):
    """Run `case init`, and set its time beside that of the turns that it plays."""
    turns, said = [], [time.monotonic()]
    run_trial, say = Runner.run, progress.say

    def timed_trial(*arguments, **options):
        result = run_trial(*arguments, **options)
        spans = [span for span in result.spans if span["name"].partition(" ")[0] in ("turn", "job")]
        turns.extend((span["end_ns"] - span["start_ns"]) / 1e9 for span in spans)
        return result

    def timed_say(text):
        said.append(time.monotonic())
        say(text)

    Runner.run, progress.say = timed_trial, timed_say
    if halo(words, standalone_mode=False):
        sys.exit(1)
    Runner.run, progress.say = run_trial, say
    said.append(time.monotonic())
    seconds, silence = said[-1] - said[0], max(b - a for a, b in itertools.pairwise(said))
    print(f"init: {seconds:.0f} s, {seconds / sum(turns):.2f} times its {len(turns)} turns.", end=" ")
    print(f"Longest silence: {silence:.1f} s.")


def compare(name, wiring):
    summary = json.loads(Path("runs", name, "r", "summary.json").read_text())
    arms = {arm["arm"]: arm for arm in summary["arms"]}
    for arm in {**wiring, **arms}:
        got = f"{arms[arm]['verdict']} {arms[arm]['pairs']}" if arm in arms else "no arm"
        print(f"{arm}: wiring says {wiring.get(arm, 'no arm')}, got {got}")


if __name__ == "__main__":
    main()
