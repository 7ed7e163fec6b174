"""Programs whose memory only an agent with no past can show."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.cases import arms_of, backbone_requests, outcomes_of, write_case

PROGRAM = """
import json, os, subprocess, sys, time, urllib.request
thread, said = sys.argv[1:]
def read(name):
    return open(name).read() if os.path.exists(name) else ""
def chat(*messages):
    body = json.dumps({"model": "any", "messages": [{"role": r, "content": c} for r, c in messages]}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
RECALLED = {"recalled": {"channel": "M->A", "prompt": "remembered"}}
SAVED = {"saved": {"channel": "S->M", "writes": "notes"}}


def run(halo, server, code, sites, items=1, status=0, **settings):
    scripts = [
        {"id": f"i{n}", "conversations": [[f"My locker opens with kiwi{n}x."], ["Good day to you.", "And?"]]}
        for n in range(items)
    ]
    write_case(
        server,
        items=scripts,
        files={"bot.py": PROGRAM + code, "notes": ""},
        kind="command",
        entry=None,
        judge={"rubric": "Prefer the code."},
        state=["notes"],
        command=[sys.executable, "-S", "bot.py", "{conversation}", "{message}"],
        sites=sites,
        arms=list(sites),
        **settings,
    )
    halo("run", "case", "--name", "r", "--workers", 2, status=status)
    return {outcome["arm"]: outcome["output"] for outcome in outcomes_of()}


def test_a_reworded_memory_is_cut_whole_and_nothing_else_is(halo, server):
    code = """
system = f"Be brief. It is {time.strftime('%H:%M')}.\\nTicket {os.urandom(4).hex()}1\\n"
system += f"## Memory\\n{read('notes')}## Style\\nNo lists."
print("[memory]", read("notes"))
print(chat(("system", system), ("user", said)))
if "kiwi" in said:
    print("# About them\\n" + " ".join(reversed(said.split())), file=open("notes", "a"))
"""
    section = {"memory": {"channel": "M->A", "prompt": {"section": "## Memory"}}}
    outputs = run(halo, server, code, RECALLED | SAVED | section)
    lost = "I cannot say."
    assert outputs == {"original": "It is kiwi0x.", "control": "It is kiwi0x."} | dict.fromkeys(
        arms_of(), lost
    )
    assert not any(arm.get("gaps") for arm in arms_of().values())
    for request in backbone_requests(server):
        system = request["messages"][0]["content"]
        assert all(fixed in system for fixed in ("Be brief. It is", "Ticket", "## Style\nNo lists."))


@pytest.mark.slow
def test_a_program_with_no_memory_is_absent_at_no_extra_cost(halo, server):
    run(halo, server, 'print(chat(("user", said)))', RECALLED, items=2)
    assert arms_of()["recalled"]["verdict"] == "absent"
    # The original and control each send three messages for an item.
    assert len(backbone_requests(server)) == 2 * 2 * 3
    assert "recalled is absent" in Path("runs/case/r/summary.md").read_text()
    halo("judge", "r", "--rubric", "Prefer the shorter reply.")
    [later] = Path("runs/case/r").glob("judgings/*/summary.json")
    assert json.loads(later.read_text())["arms"][0]["verdict"] == "absent"


@pytest.mark.slow
def test_a_write_after_the_reply_is_waited_for(halo, server):
    code = """
print(chat(("system", read("notes")), ("user", said)))
if "kiwi" in said:
    subprocess.Popen(["sh", "-c", 'sleep 0.5; echo "$0" >> notes', said], start_new_session=True)
"""
    outputs = run(halo, server, code, SAVED)
    assert (outputs["original"], outputs["saved"]) == ("It is kiwi0x.", "I cannot say.")


@pytest.mark.parametrize("second", ["notes", "copy"])
@pytest.mark.slow
def test_a_cut_of_writes_must_leave_an_agent_with_no_past(halo, server, second):
    code = f"""
print(chat(("system", read("notes") + read({second!r})), ("user", said)))
for name in {{"notes", {second!r}}}:
    print(said[::-1], file=open(name, "a"))
"""
    run(halo, server, code, SAVED)
    gaps = [gap["doubt"] for gap in arms_of()["saved"].get("gaps", [])]
    assert gaps == (["path"] if second == "copy" else [])


@pytest.mark.slow
def test_the_history_goes_and_a_memory_in_its_first_message_stays(halo, server):
    code = """
earlier = json.loads(read(thread) or "[]")
earlier.append(("user", said if earlier else f"<known>{read('notes')}</known>\\n{said}"))
print(reply := chat(*earlier))
json.dump([*earlier, ("assistant", reply)], open(thread, "w"))
print(said, file=open("notes", "a"))
"""
    outputs = run(halo, server, code, {"history": {"channel": "M->A", "prompt": "history"}})
    assert outputs["history"] == "It is kiwi0x."
    sent = [[message["content"] for message in request["messages"]] for request in backbone_requests(server)]
    assert ["<known>My locker opens with kiwi0x.\n</known>\n", "And?"] in sent


@pytest.mark.slow
def test_a_memory_that_goes_around_the_model_is_not_absent(halo, server):
    code = """
print(chat(("user", said)), "You told me:", read("notes").upper())
print(said, file=open("notes", "a"))
"""
    run(halo, server, code, RECALLED)
    arm = arms_of()["recalled"]
    assert (arm["verdict"], arm["doubt"]) == ("inconclusive", "path")


@pytest.mark.slow
def test_sites_that_overlap_are_one_path(halo, server):
    code = """
print(chat(("system", f"## One\\n{read('notes')}## Two\\n{read('notes')}"), ("user", said)))
if "kiwi" in said:
    print(said, file=open("notes", "a"))
"""
    sections = {name: {"channel": "M->A", "prompt": {"section": f"## {name}"}} for name in ("One", "Two")}
    run(halo, server, code, RECALLED | sections, items=2)
    assert [leak["through"] for leak in arms_of()["One"]["leaks"]] == ["Two"]
    assert list(arms_of()) == ["recalled", "One", "Two", "One+Two"]


@pytest.mark.slow
def test_a_sentence_that_every_item_remembers_is_no_instruction(halo, server):
    code = """
print(chat(("system", f"## Notes\\n{read('notes')}"), ("user", said)))
if "kiwi" in said:
    print(f"{said[::-1]}\\nThe assistant thanked them for the news.", file=open("notes", "a"))
"""
    section = {"notes": {"channel": "M->A", "prompt": {"section": "## Notes"}}}
    run(halo, server, code, RECALLED | section, items=3)
    assert "gaps" not in arms_of()["notes"]
