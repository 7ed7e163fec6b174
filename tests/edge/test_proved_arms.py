"""`halo case init --from-command` on small programs with the traits of released agents."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from tests.support.cases import arms_of, outcomes_of
from tests.support.model_server import ModelServer
from tests.support.remembering import model
from tests.support.shipped_cases import fingerprint

pytestmark = pytest.mark.slow

# It uses a bare socket, since importing an HTTP client would double the cost of each turn.
PRELUDE = """
import _socket, json, os, sys
HOME, URL = os.path.expanduser("~/.bot/"), os.environ["OPENAI_BASE_URL"]
RULES = "You are a careful assistant for daily life. Never guess at a date."
def read(name):
    return open(HOME + name).read() if os.path.exists(HOME + name) else ""
def add(name, text):
    os.makedirs(os.path.dirname(HOME + name), exist_ok=True)
    print(text, file=open(HOME + name, "a"))
def chat(messages, **more):
    address, _, path = URL.removeprefix("http://").partition("/")
    data = json.dumps({"model": "mine", "messages": messages, **more})
    connection = _socket.socket()
    connection.connect((address.split(":")[0], int(address.split(":")[1])))
    head = f"POST /{path}/chat/completions HTTP/1.0\\r\\nContent-Length: {len(data)}"
    connection.sendall(f"{head}\\r\\n\\r\\n{data}".encode())
    answer = b"".join(iter(lambda: connection.recv(65536), b""))
    return json.loads(answer.partition(b"\\r\\n\\r\\n")[2])["choices"][0]["message"]
def ask(system, message):
    return chat([{"role": "system", "content": system}, {"role": "user", "content": message}])["content"]
conversation, message = [*sys.argv[1:], ""][:2]
"""
PROGRAM = [sys.executable, "-S", "bot.py"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for folder in ("home/.bot", "project"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "home"


@pytest.fixture
def server():
    with ModelServer(model) as server:
        yield server


def init(halo, code, *flags, server=None, status=0):
    Path("bot.py").write_text(PRELUDE + code)
    backbone = ["--backbone", "m", "--backbone-url", server.url] if server else []
    command = [*PROGRAM, "{conversation}", "{message}"]
    return halo("case", "init", "case", "--from-command", *backbone, *flags, "--", *command, status=status)


def error_of(done):
    return [line for line in done.stderr.splitlines() if not line.startswith(("Playing", "  Still"))]


def case():
    return load_case(Path("case"), Overrides())


def files_cut():
    return [site["writes"] for site in case().settings.sites.values() if "writes" in site]


def wrong_on_one_item(halo):
    """Run each arm on one of its scripts. Return the arms whose cut turned a right answer wrong."""
    halo("run", "case", "--name", "r", "--items", 1, "--workers", 2)
    assert {name: arm["gaps"] for name, arm in arms_of().items() if arm.get("gaps")} == {}
    return {outcome["arm"] for outcome in outcomes_of() if not outcome["output"].startswith("Right:")}


# As in Claude Code: the model saves by a tool, the memory enters in the first user message, and a
# transcript holds everything.
LEARNS_BY_A_TOOL = """
log = f"chats/{conversation}.jsonl"
earlier = [json.loads(line) for line in read(log).splitlines()]
text = message if earlier else f"<memory>\\n{read('memory/MEMORY.md')}</memory>\\n{message}"
said = [{"role": "user", "content": text}]
tools = [{"type": "function", "function": {"name": "save_memory", "parameters": {"type": "object"}}}]
while not said[1:] or said[-1]["role"] == "tool":
    said.append(chat([{"role": "system", "content": RULES}, *earlier, *said], tools=tools))
    for call in said[-1].get("tool_calls") or []:
        add("memory/MEMORY.md", json.loads(call["function"]["arguments"])["fact"])
        said.append({"role": "tool", "tool_call_id": call["id"], "content": "Saved."})
add(log, "\\n".join(map(json.dumps, said)))
add("debug.log", json.dumps([RULES, said]))
print(said[-1]["content"], "\\nTokens: 2.4k sent")
"""


def test_a_program_that_learns_rules_gets_every_step(halo, server, home):
    init(halo, LEARNS_BY_A_TOOL, server=server)
    assert files_cut() == ["~/.bot/memory/MEMORY.md"]
    assert {arm.name: arm.needs for arm in case().arms} == {
        **dict.fromkeys(["recalled", "S->M"], ("memory",)),
        "history": ("history",),
        **dict.fromkeys(["record", "attribution"], ("actions",)),
        **dict.fromkeys(["outcome", "revision", "later_use"], ("feedback",)),
    }
    assert wrong_on_one_item(halo) == {arm.name for arm in case().arms}
    assert list((home / ".bot").iterdir()) == []

    # With the user's own scripts, the arms that none of them needs are left out.
    Path("case/inputs.jsonl").write_text(
        json.dumps({"conversations": [["I keep bees."], ["What do I keep?"]]})
    )
    assert [arm.name for arm in case().arms] == ["recalled", "S->M"]


WITH_JOBS = """
if conversation == "--nightly":
    add("rules.md", ask("Write one note.", read("log.txt")))
elif conversation == "--heartbeat":
    if "Right" in (reply := ask(RULES, f"Is anything due?\\n{read('rules.md')}")):
        print(reply)
else:
    print(reply := ask(f"## Rules\\n{RULES}\\n{read('rules.md')}", message))
    add("log.txt", f"User: {message}\\nAgent: {reply}")
"""


def test_jobs_run_between_conversations_and_one_that_speaks_is_judged(halo, server):
    jobs = [word for job in ("--nightly", "--heartbeat") for word in ("--job", shlex.join([*PROGRAM, job]))]
    said = init(halo, WITH_JOBS, *jobs, server=server).stdout
    assert 'No site for "## Rules": that cut also took fixed instructions.' in said
    assert files_cut() == ["~/.bot/rules.md"]
    arms = {arm.name: arm.needs for arm in case().arms}
    assert list(arms) == ["recalled", "S->M", "record", "attribution", "outcome", "revision", "later_use"]
    assert arms["recalled"] == ("job", "memory")
    [_, *between], last = next(item for item in case().items if item.id == "job-1").fields["conversations"]
    assert (between, last) == ([{"run": "nightly"}], [{"run": "heartbeat"}])
    assert wrong_on_one_item(halo) == set(arms)


def test_logs_and_fixed_defaults_get_no_arm(halo):
    code = """
if not read("defaults.md"):
    add("defaults.md", RULES)
add(f"logs/{conversation}.txt", RULES + message)
print(ask(read("defaults.md"), message))
"""
    said = init(halo, code).stdout
    assert list(case().settings.sites) == ["recalled"]
    assert "with --backbone MODEL" in said


def test_a_second_turn_that_fails_asks_for_resume(halo):
    code = """
if read(conversation) and "--again" not in sys.argv:
    sys.exit("Session ID is already in use")
print(ask(RULES + "\\n" + read(conversation), message))
add(conversation, message)
"""
    error = error_of(init(halo, code, status=1))
    assert "--resume" in error[0]
    assert "Session ID is already in use" in error
    init(halo, code, "--resume", shlex.join([*PROGRAM, "{conversation}", "{message}", "--again"]))
    assert [arm.name for arm in case().arms] == ["recalled", "history"]


OWN_ADDRESS = """
settings = dict(line.split(": ", 1) for line in read("config.yaml").splitlines())
URL = settings["base_url"]
print(ask(f"{RULES} {settings['api_key']} {settings['voice']}", message))
"""


def test_the_models_address_is_found_in_the_programs_settings(halo, server, home):
    config = (
        f"docs: http://127.0.0.1:1/help\nbase_url: {server.url}\napi_key: the-users-own-key\nvoice: gruff"
    )
    (home / ".bot/config.yaml").write_text(config)
    before = fingerprint(home)
    said = init(halo, OWN_ADDRESS).output
    assert "Its model's address is in ~/.bot/config.yaml" in said
    assert "allow:" not in said
    assert server.requests == []
    assert (case().settings.backbone.model, case().settings.backbone.url) == ("mine", server.url)

    halo("case", "check", "case", status=None)
    sent, saved = str(server.requests), "".join(file.read_text() for file in Path("case").iterdir())
    assert "gruff" in sent
    assert "gruff" not in saved
    assert "the-users-own-key" not in sent + saved
    assert fingerprint(home) == before

    (home / ".bot/config.yaml").write_text(config.replace("/v1", "/v2"))
    assert "no longer has" in halo("case", "check", "case", status=2).output


def test_a_models_server_that_is_named_in_code_is_not_to_be_allowed(halo, server):
    done = init(halo, f"URL = {server.url!r}\nprint(ask(RULES, message))", status=1)
    cause = f"The command never called a model through HALO. It tried to reach localhost:{server.port}."
    assert error_of(done)[0] == cause
    assert "allow:" not in done.output
