"""Run a case from cases/ with the real command and a scripted model, and read back its prompts."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.store.query import connect
from tests.support.cases import outputs_in, verdict
from tests.support.environments import environment, node_packages
from tests.support.model_server import ModelServer, prompt_of

CASES = Path(__file__).parents[2] / "cases"
_NOT_TRACKED = (".venv", "node_modules", "upstream", "__pycache__")


def environment_of(name):
    lines = (CASES / name / "requirements.txt").read_text().splitlines()
    requirements = [line for line in lines if not line.startswith("#")]
    return environment(name, requirements, python="3.11", compile_all=True).parents[1]


def node_packages_of(name):
    return node_packages(name, json.loads((CASES / name / "package.json").read_text())["dependencies"])


@contextlib.contextmanager
def on_checkout(name, reply, folders):
    """The case on the checkout in HALO_NAME_SOURCE. Without one, the test is skipped."""
    variable = f"HALO_{name.upper()}_SOURCE"
    source = Path(os.environ.get(variable) or pytest.skip(f"{variable} does not name a checkout."))
    with ModelServer(reply) as server:
        case = ShippedCase(name, folders.mktemp(name), server, "--source", source)
        case.source, case.source_before = source, fingerprint(source)
        yield case


def fingerprint(folder):
    """Every name and byte in the folder, with .git and whatever git ignores."""
    return {
        str(path.relative_to(folder)): path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.rglob("*")
    }


def items_of(name):
    return [item.fields for item in load_case(CASES / name, Overrides()).items]


def with_judge(agent_reply, score):
    """A script that answers as the agent's model, and as a judge who prefers the higher `score(output)`."""

    def reply(request):
        outputs = outputs_in(prompt_of(request))
        if not outputs:
            return agent_reply(request)
        a, b = map(score, outputs)
        return verdict("A" if a > b else "B" if b > a else "tie")

    return reply


class ShippedCase:
    """A copy of the case in `folder`, with its own environment. `server` also answers for the embedder."""

    def __init__(self, name, folder, server, *flags):
        self.name, self.folder, self.server, self.flags = name, folder, server, flags
        copy = folder / name
        shutil.copytree(CASES / name, copy, ignore=shutil.ignore_patterns(*_NOT_TRACKED))
        settings = (copy / "case.yaml").read_text()
        (copy / "case.yaml").write_text(re.sub(r"(?m)^embedder: .*", "embedder: scripted", settings))
        if (copy / "package.json").exists():
            (copy / "node_modules").symlink_to(node_packages_of(name))
        else:
            (copy / ".venv").symlink_to(environment_of(name))

    def run(self, name, *flags, status=0):
        return Run(self.folder, self.name, name, self.command(name, *flags, status=status))

    def command(self, name, *flags, status=0):
        command = [sys.executable, "-m", "halo_cli", "run", self.name, "--name", name, "--samples", "1"]
        command += [
            "--backbone",
            "scripted",
            "--backbone-url",
            self.server.url,
            *map(str, self.flags + flags),
        ]
        variables = {key: value for key, value in os.environ.items() if not key.startswith("HALO_")}
        variables |= {"OPENAI_API_KEY": "scripted-key", "HOME": str(self.folder / "home")}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        done = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)
        assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
        return done.stdout

    def assert_rerun_is_free(self, first, *flags):
        made = len(self.server.requests), len(self.server.embedding_requests)
        again = self.run("again", *flags)
        assert made[0] > 0
        assert (len(self.server.requests), len(self.server.embedding_requests)) == made
        assert again.summary["arms"] == first.summary["arms"]

    def assert_source_is_pinned_and_unchanged(self, run):
        assert fingerprint(self.source) == self.source_before
        manifest = json.loads((run.path / "manifest.json").read_text())
        assert manifest["source"] == {"commit": manifest["settings"]["source"]["commit"], "changed": []}


class Run:
    def __init__(self, folder, case, name, printed):
        self.printed = " ".join(printed.split())
        self.path = folder / "runs" / case / name
        self.summary = json.loads((self.path / "summary.json").read_text())
        self.arms = {arm["arm"]: arm for arm in self.summary["arms"]}
        rows = map(json.loads, (self.path / "outputs.jsonl").read_text().splitlines())
        self.outcomes = {(row["arm"], row["item"]): row for row in rows}
        self._prompts = defaultdict(list)
        with connect(folder / "traces", "test") as db:
            for arm, item, messages in db.execute(
                "SELECT arm, item, attributes->>'gen_ai.input.messages' FROM model_calls "
                "WHERE run = ? AND operation = 'chat' ORDER BY start_time",
                [name],
            ).fetchall():
                parts = [part for message in json.loads(messages) for part in message["parts"]]
                self._prompts[arm, item].append("\n".join(str(part.get("content", part)) for part in parts))

    def prompts(self, arm, item, marker):
        """The trial's recorded prompts that hold `marker`, in order. There is at least one."""
        found = [prompt for prompt in self._prompts[arm, item["id"]] if marker in prompt]
        assert found, f'no prompt of {arm} on {item["id"]} holds "{marker}"'
        return found

    def leaks(self, arm):
        return {(leak["site"], leak["through"]) for leak in self.arms[arm]["leaks"]}
