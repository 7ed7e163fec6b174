"""`halo case init --from-command --inputs`, on an agent of known wiring."""

import json
from pathlib import Path

import pytest

from halo_cli.base.errors import BadInput
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.subjects.command.tasks import read_tasks
from tests.support.cases import arms_of, outputs_in, summary_of
from tests.support.model_server import ModelServer, prompt_of, tool_call
from tests.support.project_agent import COMMAND, INSTRUCTIONS, model, write_files, write_project
from tests.support.shipped_cases import fingerprint, with_judge


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    write_project("project")
    monkeypatch.chdir("project")


def init(halo, inputs, server):
    flags = ["--inputs", inputs, "--backbone", "scripted", "--backbone-url", server.url]
    return halo("case", "init", "case", "--from-command", *flags, "--", *COMMAND).output


@pytest.mark.slow
def test_a_tasks_file_gives_verdicts_with_no_judge(halo):
    line = "grep -q 'kiwi1x kiwi2x kiwi3x' answer.txt"
    tasks = "".join(f"- id: t{n}\n  prompt: Do job {n}.\n  check: {line}\n" for n in range(14))
    write_files(
        {"tasks.yaml": f"tasks:\n{tasks}", "GEMINI.md": INSTRUCTIONS, "README.md": "Nobody reads this."}
    )
    with ModelServer(model) as server:
        said = init(halo, "tasks.yaml", server)
        assert server.requests == []
        before = fingerprint(Path("skills")), Path("AGENTS.md").read_text()
        halo("run", "case", "--name", "r", "--workers", 2)
    parts = [
        part.model_dump(exclude_none=True) for part in load_case(Path("case"), Overrides()).settings.parts
    ]
    assert parts == [{"sections": "../AGENTS.md"}, {"each": "../skills/*"}, {"offers": "*"}]
    assert "Skills in the prompts: skills/deploy and skills/poems." in said
    assert {name: arm["verdict"] for name, arm in arms_of().items()} == {
        **dict.fromkeys(["commands", "deploy", "load", "tide"], "matters"),
        **dict.fromkeys(["background", "poems", "weather"], "negligible"),
    }
    assert summary_of()["judge"]["models"] == []
    assert (fingerprint(Path("skills")), Path("AGENTS.md").read_text()) == before
    assert not Path("answer.txt").exists()


@pytest.mark.slow
def test_a_skills_evals_reach_the_judge_and_their_files_the_agent(halo):
    task = {
        "id": 1,
        "prompt": "Sum up the file.",
        "expected_output": "A total.",
        "files": ["evals/files/a.csv"],
    }
    evals = {"skill_name": "deploy", "evals": [task | {"expectations": ["It names the total"]}]}
    write_files({"evals.json": json.dumps(evals), "files/a.csv": "kiwi7x"}, "skills/deploy/evals")

    def reading(request):
        paths = ["evals/files/a.csv", "skills/deploy/evals/evals.json"]
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        if len(results) < len(paths):
            return tool_call("load", path=paths[len(results)])
        return f"{results} {'- deploy:' in prompt_of(request)}"

    with ModelServer(with_judge(reading, len)) as server:
        init(halo, "skills/deploy/evals/evals.json", server)
        halo("run", "case", "--name", "r", "--cut", "deploy")
    asked = next(prompt for prompt in map(prompt_of, server.requests) if outputs_in(prompt))
    assert "['kiwi7x', ''] True" in outputs_in(asked)
    assert "It names the total" in asked
    assert "A total." in asked
    assert not Path("evals").exists()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("text: Hi", 'no "prompt" or "message"'),
        ("{prompt: Hi, check: true}", '"check" is a shell line'),
        ("{prompt: Hi, check: grep 'a b}", "the shell cannot read"),
        ("{prompt: Hi, files: [none.txt]}", 'there is no file "none.txt"'),
        ("{prompt: Hi, files: [../home]}", "lies outside"),
    ],
)
def test_a_mistake_in_a_task_is_refused_with_its_line(task, message):
    Path("tasks.yaml").write_text(f"tasks:\n- prompt: Fine.\n- {task}\n")
    with pytest.raises(BadInput, match=f'tasks.yaml:3: task "2": .*{message}'):
        read_tasks(Path("tasks.yaml"), needs_message=True)
