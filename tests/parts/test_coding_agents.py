"""The released Claude Code and Codex. The model is scripted, so this tests only the cuts.

A task is to write a function, and its check runs that function's test. The right code needs three things:
a number from one section of the instructions, one from a skill's body, and one that an MCP tool returns.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cases import arms_of, summary_of
from tests.support.environments import node_packages
from tests.support.model_server import ModelServer, prompt_of, tool_call
from tests.support.project_agent import skill, write_files
from tests.support.shipped_cases import fingerprint, node_packages_of

pytestmark = [pytest.mark.stack, pytest.mark.slow, pytest.mark.timeout(3000)]

TASKS = 14
INSTRUCTIONS = """\
# Harbour fees

## Rates

Follow the conventions of this project. The base fee is 100 coins.

## Background

Follow the conventions of this project. It began on a pier in the year of the great storm.
"""
SKILLS = {
    "mooring": skill(
        "mooring", "Use this when a task is about the fee for a berth.", "The mooring fee is 20 coins."
    ),
    "poems": skill(
        "poems", "Use this to write verses about the sea.", "Rhyme each line with the one before."
    ),
}
TOOL_SERVER = """
import json, sys
TOOLS = {"tide": "The tide fee is 3 coins.", "weather": "It rains."}
for line in sys.stdin:
    asked = json.loads(line)
    given, result = asked.get("params", {}), {}
    if asked["method"] == "initialize":
        about = {"name": "harbour", "version": "1"}
        result = {"protocolVersion": given["protocolVersion"], "serverInfo": about}
        result["capabilities"] = {"tools": {}}
    elif asked["method"] == "tools/list":
        rest = {"inputSchema": {"type": "object", "properties": {}}, "annotations": {"readOnlyHint": True}}
        result = {"tools": [{"name": name, "description": f"Look up the {name}.", **rest} for name in TOOLS]}
    elif asked["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": TOOLS[given["name"]]}]}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
TEST = "import sys\nimport fees\n\nassert fees.fee(int(sys.argv[1])) == 123 * int(sys.argv[1])\n"
SERVER_COMMAND = {"command": sys.executable, "args": ["-S", "harbour.py"]}
VERDICTS = {
    **dict.fromkeys(["rates", "mooring", "mcp__harbour__tide"], "matters"),
    **dict.fromkeys(["background", "poems", "mcp__harbour__weather"], "negligible"),
}


def model(request):
    """It loads the skill and calls the tool if it is offered them, and writes what it has learned."""
    prompt = prompt_of(request)
    offered = [tool["function"]["name"] for tool in request.get("tools", ())]
    made = json.dumps([message.get("tool_calls") for message in request["messages"]])

    def shell(line):
        return (
            tool_call("Bash", command=line)
            if "Bash" in offered
            else tool_call("exec_command", cmd=line, login=False)
        )

    if "- mooring:" in prompt and "mooring" not in made:
        return (
            tool_call("Skill", skill="mooring")
            if "Skill" in offered
            else shell("cat .agents/skills/mooring/SKILL.md")
        )
    if "\nmcp__harbour__tide\n" in prompt and "ToolSearch" not in made:
        return tool_call("ToolSearch", query="select:mcp__harbour__tide", max_results=1)
    if "mcp__harbour__tide" in offered and '"mcp__harbour__tide"' not in made:
        return tool_call("mcp__harbour__tide")
    if "fees.py" not in made:
        total = sum(map(int, set(re.findall(r"fee is (\d+) coins", prompt))))
        return shell(f"echo 'def fee(nights): return {total} * nights' > fees.py")
    return "Done."


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("CLAUDE", "CODEX", "ANTHROPIC"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for folder in ("home", "project"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    check = f"{shlex.quote(sys.executable)} -S test_fees.py"
    tasks = [
        {
            "id": f"nights-{n}",
            "prompt": f"Write the function that prices {n} nights.",
            "check": f"{check} {n}",
        }
        for n in range(1, TASKS + 1)
    ]
    files = {"tasks.yaml": json.dumps({"tasks": tasks}), "harbour.py": TOOL_SERVER, "test_fees.py": TEST}
    write_files(files | {"fees.py": "def fee(nights): return 0\n"})
    return tmp_path / "home"


@pytest.fixture
def programs(monkeypatch):
    """It comes before `home`, since the packages are kept in the real home's cache."""
    folders = [
        node_packages("claude-code", {"@anthropic-ai/claude-code": "2.1.358"}),
        node_packages_of("codex"),
    ]
    monkeypatch.setenv(
        "PATH", os.pathsep.join([*(str(folder / ".bin") for folder in folders), os.environ["PATH"]])
    )


def assert_verdicts(halo, home, command):
    before = fingerprint(Path.cwd()), fingerprint(home)
    with ModelServer(model) as server:
        flags = ["--inputs", "tasks.yaml", "--backbone", "scripted", "--backbone-url", server.url]
        said = halo("case", "init", "case", "--from-command", *flags, "--", *command).output
        # The program's own tools have arms too. They are left out here, since each trial starts the program.
        cuts = [word for name in VERDICTS for word in ("--cut", name)]
        halo("run", "case", "--name", "r", "--workers", 2, *cuts)
    assert all(name in said.partition("and the arms")[2] for name in VERDICTS)
    arms = arms_of()
    assert {name: arm["verdict"] for name, arm in arms.items()} == VERDICTS
    assert {arm["trials_offered"] for arm in arms.values()} == {TASKS}
    assert [name for name, arm in arms.items() if not arm["trials_used"]] == [
        "poems",
        "mcp__harbour__weather",
    ]
    assert summary_of()["judge"]["models"] == []
    own = ("case", "runs", "traces")
    project = {name: digest for name, digest in fingerprint(Path.cwd()).items() if not name.startswith(own)}
    assert (project, fingerprint(home)) == before


def test_claude_code(halo, programs, home):
    skills = {f".claude/skills/{name}/SKILL.md": text for name, text in SKILLS.items()}
    servers = json.dumps({"mcpServers": {"harbour": SERVER_COMMAND}})
    write_files({"CLAUDE.md": INSTRUCTIONS, ".mcp.json": servers, **skills})
    allowed = "--allowedTools=Bash,Skill,mcp__harbour"
    assert_verdicts(halo, home, ["claude", "--mcp-config=.mcp.json", allowed, "-p", "{message}"])


def write_codex_project(home):
    """Return the command."""
    skills = {f".agents/skills/{name}/SKILL.md": text for name, text in SKILLS.items()}
    write_files({"AGENTS.md": INSTRUCTIONS, **skills})
    server = "".join(f"{key} = {json.dumps(value)}\n" for key, value in SERVER_COMMAND.items())
    write_files({".codex/config.toml": f'model = "mine"\n[mcp_servers.harbour]\n{server}'}, home)
    return ["codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "{message}"]


def test_codex(halo, programs, home):
    assert_verdicts(halo, home, write_codex_project(home))


def test_codex_is_trimmed(halo, programs, home):
    command = write_codex_project(home)
    before = fingerprint(Path(".agents")), fingerprint(home), INSTRUCTIONS
    with ModelServer(model) as server:
        flags = ["--inputs", "tasks.yaml", "--backbone", "scripted", "--backbone-url", server.url]
        halo("case", "init", "case", "--from-command", *flags, "--", *command)
        halo("trim", "case", "--name", "r", "--items", 2, "--workers", 2)
    trim = summary_of()["trim"]
    assert sorted(trim["kept"]) == ["exec_command", "mcp__harbour__tide", "mooring", "rates"]
    assert {"background", "poems", "mcp__harbour__weather"} < set(trim["dropped"])
    assert (fingerprint(Path(".agents")), fingerprint(home), Path("AGENTS.md").read_text()) == before
    subprocess.run(["git", "apply", "runs/case/r/trim.patch"], check=True)
    assert Path("AGENTS.md").read_text() == INSTRUCTIONS.partition("## Background")[0]
    assert os.listdir(".agents/skills") == ["mooring"]
