"""Take an agent to a verdict as a user would: with `halo` commands, and the files of a case."""

import json
import os
import shlex
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.traits import product
from benchmarks.traits.scripted import backbone_of, judge_of
from benchmarks.traits.users import BAND, users_of

_HERE = Path(__file__).parent
_NOTES_IN_PROMPT = {"heading": "## Notes", "own headings": "## Notes", "tag": "<notes>"}


class Halo:
    """One version of HALO, which runs one command at a time."""

    def __init__(self, python):
        self.python = str(python)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        variables = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "NO_COLOR": "1"}
        self._process = subprocess.Popen([python, _HERE / "warm.py"], text=True, env=variables, **pipes)

    def run(self, **command):
        """Return the exit status, and the seconds of CPU."""
        print(json.dumps(command), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.communicate()


class Experiment:
    """One agent, in a folder of its own. `halo.log` there has each command and what it printed."""

    def __init__(self, agent, halo, folder, model_url, product_url):
        self.agent, self._halo, self.folder = agent, halo, folder
        self._model_url, self._product_url = model_url, product_url
        self._users, self._case = users_of(agent), folder / "case"
        self._backbone = ["--backbone", backbone_of(agent), "--backbone-url", model_url]
        self._program = [os.path.realpath(halo.python), "-S", folder / "assistant.py"]
        self.status, self.cpu = 0, 0.0

    def run(self):
        """Return the run's summary, or None if there is none."""
        (self.folder / "home").mkdir()
        flags = getattr(self, f"_prepare_{self.agent.route}")()
        if self.status != 0:
            return None
        with (self._case / "case.yaml").open("a") as case:
            case.write(f"band: {BAND}\n")
        judge = ["--judge", judge_of(self.agent), "--judge-url", self._model_url]
        self._command("run", "case", "--name", "r", "--samples", 1, *judge, *flags)
        summary = self.folder / "runs/case/r/summary.json"
        return json.loads(summary.read_text()) if summary.exists() else None

    def sites(self):
        file = self._case / "case.yaml"
        return YAML(typ="safe").load(file).get("sites", {}) if file.exists() else {}

    def _prepare_entry(self):
        agent = self.agent
        notes = {"at": "assistant:recall_notes"}
        if "prompt site" in agent.habits:
            notes = {"prompt": {"section": _NOTES_IN_PROMPT[agent.place]}}
        sites = {"notes": notes}
        if agent.source == "both":
            sites["profile"] = {"at": "assistant:recall_profile"}
        if agent.keeps_history:
            sites["history"] = {"prompt": "history"}
        rows = []
        for number, user in enumerate(self._users):
            profile = [user.earlier] if agent.obstacle == "copy with no site" else user.profile
            rows.append({"id": f"u{number}", "messages": user.today, "notes": user.notes, "profile": profile})
        self._case.mkdir()
        if agent.obstacle == "needs a file":
            (self._case / "notes.json").write_text(json.dumps({row["id"]: row.pop("notes") for row in rows}))
        self._copy_program(self._case)
        self._write_inputs(rows)
        self._write_case(
            entry="assistant:run",
            judge={"context": ["messages"]},
            sites={name: {"channel": "M->A", **site} for name, site in sites.items()},
            arms=list(sites) if len(sites) > 1 else ["M->A"],
        )
        return [*self._backbone, "--workers", 1]

    def _prepare_command(self):
        self._copy_program(self.folder)
        (self.folder / "home/.assistant").mkdir()
        if self.agent.obstacle == "server with notes in RAM":
            send = {"path": "/chat", "body": {"text": "{message}"}, "reply": "reply"}
            self._write_case(
                kind="command",
                command=[*map(str, self._program), "serve", "{port}"],
                http={"url": "http://127.0.0.1:{port}", "send": send},
                state=["~/.assistant"],
                sites={"saved": {"channel": "S->M", "writes": "~/.assistant/notes.txt"}},
            )
        else:
            command = [*self._program, "say", "{conversation}", "{message}"]
            self._command("case", "init", "case", "--from-command", *self._backbone, "--", *command)
        if self.status == 0 and self.agent.obstacle != "built-in scripts":
            self._write_scripts()
        workers = 4 if "writes late" in self.agent.habits else 1
        return [*self._backbone, "--workers", workers, "--items", len(self._users)]

    def _prepare_calls(self):
        self._record("--proxy", "--", *self._program, "record", "users.json")
        self._command("case", "init", "case", "--from-label", "home", "--calls")
        return [*self._backbone, "--workers", 1]

    def _prepare_recording(self):
        (self.folder / "graph.py").write_text((_HERE / "programs/graph.py").read_text())
        self._record("--", self._halo.python, "graph.py")
        self._command("case", "init", "case", "--from-label", "home")
        return [*self._backbone, "--workers", 1]

    def _prepare_boundary(self):
        agent = self.agent
        body = {"user": "{user}", "text": "{message}", "mode": "{control.memory}"}
        memories = {
            "list": {"path": "/memories", "query": {"user": "{user}"}, "owner": "user"},
            "delete": {"path": "/memories/{id}"},
        }
        send = {"path": "/chat", "body": body, "reply": "reply"}
        self._write_case(
            kind="boundary",
            identity={"user": "halo-test", "per_trial": "shared identity" not in agent.habits},
            settle=product.SETTLE if product.is_slow(agent) else 0,
            controls={"memory": {"channel": "M->A", "on": "usual", "off": "temporary"}},
            http={"url": self._product_url, "send": send, "memories": memories},
        )
        self._write_scripts()
        return ["--workers", 4]

    def _record(self, *words):
        self._copy_program(self.folder)
        (self.folder / "users.json").write_text(json.dumps([user._asdict() for user in self._users]))
        self._command("observe", "--label", "home", "--content", *words)

    def _copy_program(self, folder):
        extras = {"backbone": backbone_of(self.agent), "memory_server": f"{self._product_url}/recall"}
        source = (_HERE / "programs/assistant.py").read_text()
        traits = f"TRAITS = {vars(self.agent) | extras!r}"
        (folder / "assistant.py").write_text(source.replace("TRAITS = {}", traits))

    def _write_case(self, **settings):
        self._case.mkdir(exist_ok=True)
        settings = {"format": 1, "inputs": "inputs.jsonl", **settings}
        lines = [f"{key}: {json.dumps(value)}\n" for key, value in settings.items()]
        (self._case / "case.yaml").write_text("".join(lines))

    def _write_scripts(self):
        scripts = [[[user.earlier], user.today] for user in self._users]
        self._write_inputs(
            {"conversations": script, "expected": "It names the locker."} for script in scripts
        )

    def _write_inputs(self, rows):
        (self._case / "inputs.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    def _command(self, *words):
        words, log = [str(word) for word in words], self.folder / "halo.log"
        with log.open("a") as file:
            file.write(f"\n$ halo {shlex.join(words)}\n")
        variables = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "NO_COLOR": "1",
            "HOME": str(self.folder / "home"),
            "HALO_TRACES": str(self.folder / "traces"),
            "HALO_RUNS": str(self.folder / "runs"),
            "OPENAI_BASE_URL": self._model_url,
            "OPENAI_API_KEY": "sk-made-up",
            "LANGSMITH_TRACING": "false",
        }
        if self.agent.obstacle == "needs a key":
            variables["MEMORY_API_KEY"] = "made-up-123456"
        self.status, cpu = self._halo.run(
            words=words, folder=str(self.folder), variables=variables, log=str(log)
        )
        self.cpu += cpu
