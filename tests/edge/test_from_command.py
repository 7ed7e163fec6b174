"""`halo case init --from-command`, on the Node agent of known wiring and on a few lines of Python."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest

from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.subjects.command.draft import UNFINISHED
from halo_cli.subjects.command.scripts import built_in_scripts
from tests.support.apiary import AGENT, LEDGER
from tests.support.cases import CLIENT, arms_of
from tests.support.model_server import ModelServer, prompt_of
from tests.support.shipped_cases import fingerprint, with_judge

APIARY = ["node", AGENT, "~/.apiary", "{conversation}", "{message}"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for folder in ("home/.apiary", "project"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "home/.apiary/notes.json").write_text('["My real hive stands by the old pear tree."]')
    (tmp_path / "home/.apiary/ledger.txt").write_text(LEDGER)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "home"


def init(halo, *command, flags=(), status=0):
    return halo("case", "init", "case", "--from-command", *flags, "--", *command, status=status).output


def settings():
    return load_case(Path("case"), Overrides()).settings


def python_agent(code):
    Path("llm.py").write_text(CLIENT)
    Path("agent.py").write_text(f"import json, os, sys\nfrom llm import ask\n{code}")
    return [sys.executable, "-S", "agent.py", "{conversation}", "{message}"]


def counting_notes(request):
    known = prompt_of(request).partition("## Known\n")[2].partition("\n")[0]
    return f"I have {len([note for note in json.loads(known) if note])} notes."


@pytest.mark.slow
def test_one_command_line_gives_a_verdict(halo, home, monkeypatch):
    before = fingerprint(home)
    with ModelServer(with_judge(counting_notes, lambda output: int(output.split()[2]))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        said = init(halo, *APIARY)
        assert server.requests == []
        monkeypatch.delenv("OPENAI_BASE_URL")
        halo("run", "case", "--name", "r", "--items", 7, "--workers", 2, "--cut", "recalled", "--cut", "S->M")

    for found in ('"## Known"', "~/.apiary/notes.json", "~/.apiary (2 files", f"127.0.0.1:{server.port}"):
        assert found in said
    verdicts = {name: arm["verdict"] for name, arm in arms_of().items() if name != "control"}
    assert verdicts == {"recalled": "matters", "S->M": "matters"}
    assert "the arms recalled, S->M, history." in said
    assert (settings().state, settings().backbone.model) == (["~/.apiary"], "apiary-1")
    assert fingerprint(home) == before
    assert "pear tree" not in "".join(file.read_text() for file in Path("case").iterdir())


TWO_WAYS = """
conversation, message = sys.argv[1:]
def read(name):
    return open(name).read() if os.path.exists(name) else ""
guide, facts, diary = map(read, ["GUIDE.md", "facts.txt", "diary.txt"])
reply = ask(f"{guide}\\n<facts>{facts}</facts>\\n# Diary\\n{diary}\\n# Now\\n{message}")
print(message, file=open("facts.txt", "a"))
print(reply, file=open("diary.txt", "a"))
print("Done.", file=open("run.log", "a"))
print(json.dumps({"took": os.getpid(), "answer": {"text": reply}}))
"""


@pytest.mark.slow
def test_each_way_back_gets_a_site(halo):
    command = python_agent(TWO_WAYS)
    Path("GUIDE.md").write_text("Answer in the voice of a patient lighthouse keeper.")
    init(halo, *command)
    found = settings()
    assert {name: site.get("prompt") or site["writes"] for name, site in found.sites.items()} == {
        "recalled": "remembered",
        "facts": {"section": "<facts>"},
        "diary": {"section": "# Diary"},
        "saved_diary": "../diary.txt",
        "saved_facts": "../facts.txt",
    }
    assert [arm.cut for arm in found.arms] == ["recalled", "facts", "diary", "S->M"]
    assert found.state == ["../diary.txt", "../facts.txt", "../run.log"]
    assert not Path("facts.txt").exists()
    assert "Every site fired" in halo("case", "check", "case").output


REWORDING = """
def read(name):
    return open(name).read() if os.path.exists(name) else ""
print(ask(f"Notes: {read('notes.txt')}\\nKeywords: {read('keywords.txt')}\\n{sys.argv[2]}"))
print("Note:", sys.argv[2], file=open("notes.txt", "a"))
print(*sorted(word.strip(".,!?") for word in sys.argv[2].split()), file=open("keywords.txt", "a"))
"""


@pytest.mark.slow
def test_a_file_that_comes_back_in_other_words_is_cut_too(halo):
    init(halo, *python_agent(REWORDING))
    found = settings()
    assert [site["writes"] for site in found.sites.values() if "writes" in site] == [
        "../keywords.txt",
        "../notes.txt",
    ]
    assert [arm.cut for arm in found.arms] == ["recalled", "S->M"]


NOT_TEXT = """
import gzip, pickle
os.makedirs(folder := os.path.expanduser("~/.vault"), exist_ok=True)
path = folder + "/notes.pkl"
notes = pickle.load(open(path, "rb")) if os.path.exists(path) else []
print(ask(f"Notes: {' '.join(notes)}\\n{sys.argv[2]}"))
pickle.dump([*notes, sys.argv[2]], open(path, "wb"))
open(folder + "/log.gz", "ab").write(gzip.compress(b"Done."))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("state", "saved"), [("[]", "~/.vault/notes.pkl"), ("[~/.vault]", "~/.vault")])
def test_a_binary_memory_gets_its_arm_even_if_state_lists_it_already(halo, state, saved):
    command = python_agent(NOT_TEXT)
    Path("case").mkdir()
    Path("case/case.yaml").write_text(f"{UNFINISHED}state: {state}\n")
    init(halo, *command)
    found = settings()
    assert [site["writes"] for site in found.sites.values() if "writes" in site] == [saved]
    assert "S->M" in [arm.cut for arm in found.arms]
    assert "Every site fired" in halo("case", "check", "case").output

    # The user's own scripts need no `expected`.
    Path("case/inputs.jsonl").write_text(
        json.dumps({"conversations": [["I keep bees."], ["What do I keep?"]]})
    )
    assert len(load_case(Path("case"), Overrides()).items) == 1


EXTRACTING = """
os.makedirs(folder := os.path.expanduser("~/.config/bee"), exist_ok=True)
notes = open(folder + "/notes", "a+")
notes.seek(0)
print(ask(f"Notes: {notes.read()} Message: {sys.argv[2]}"))
if (fact := ask("Extract: " + sys.argv[2])).startswith("Fact"):
    print(fact, file=notes)
"""


@pytest.mark.slow
def test_a_memory_that_a_model_writes_is_found_with_a_backbone(halo, home):
    command = python_agent(EXTRACTING)
    assert "run this again in a new folder, with --backbone" in init(halo, *command)
    Path("case").rename("first")

    def extracting(request):
        return (
            f"Fact number {len(prompt_of(request))} is worth keeping." * ("Extract" in prompt_of(request))
            or "Hi"
        )

    with ModelServer(extracting) as server:
        said = init(halo, *command, flags=["--backbone", "m", "--backbone-url", server.url])
    assert said.index(f"Their prompts go to m at 127.0.0.1:{server.port}") < said.index("comes back")
    assert settings().sites["saved_notes"]["writes"] == "~/.config/bee/notes"
    assert not (home / ".config").exists()


@pytest.mark.slow
def test_a_program_that_ignores_the_gateway_is_shown_how_to_reach_it(halo):
    command = ["env", "-u", "OPENAI_BASE_URL", *APIARY]
    said = init(halo, *command, status=1)
    assert "never called a model through HALO" in said
    assert "files: {~/.agent/config.json: config.json}" in said

    Path("case/config.json").write_text('{"url": "{gateway}/v1", "key": "{key}"}')
    with open("case/case.yaml", "a") as case:
        print("files: {~/.apiary/config.json: config.json}\nstate: [~/.apiary]", file=case)
    said = init(halo, *command)
    assert "(arm recalled)" in said
    assert "(arm S->M)" in said


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ([], "needs the command"),
        (["no-such-agent", "{message}"], "no-such-agent was not found"),
        (["sh", "-c", "agent {message}"], "would be run as code"),
        (["node", "--api-key", "sk-abcdefghijklmnop"], "holds a key"),
    ],
)
def test_a_bad_command_is_refused(halo, command, problem):
    assert problem in init(halo, *command, status=2)


@pytest.mark.slow
def test_a_forgotten_message_is_noticed(halo):
    command = python_agent("print(ask(' '.join(sys.argv[2:])))")
    assert "Write {message} where" in init(halo, *command[:-1], status=1)
    assert "Wrote a case" in init(halo, *command)


def test_a_missing_script_is_named(halo):
    assert "Cannot find module" in init(halo, "node", "agnt.mjs", "{message}", status=1)


def test_a_case_is_not_overwritten(halo):
    halo("case", "init", "case")
    before = fingerprint(Path("case"))
    assert "already" in init(halo, *APIARY, status=2)
    assert fingerprint(Path("case")) == before


def test_the_built_in_scripts_are_varied(halo):
    init(halo, *python_agent("print(ask(sys.argv[2]))"))
    items = load_case(Path("case"), Overrides()).items
    kinds = Counter(item.id.partition("-")[0] for item in items)
    assert kinds == {"fact": 6, "preference": 6, "correction": 6, "feedback": 14}
    scripts = built_in_scripts().values()
    assert len({script["conversations"][-1][-1] for script in scripts}) == len(scripts)
    # Fourteen ties are the fewest that give `negligible`.
    assert min(Counter(script["needs"] for script in scripts).values()) == 14
