"""A command case's cut arms copy the original's first turns, and the result is that of playing them all."""

import json
import math
import re
import shutil
from pathlib import Path

import pytest

import halo_cli
from halo_cli.subjects.command import sharing, steadiness
from halo_cli.subjects.command.sharing import Sharing
from tests.support.cases import outcomes_of, summary_of, write_case

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")]

# Each start of the program prints an id of its own. A copied turn repeats the original's.
ASK = r"""
echo "start $(cat /proc/sys/kernel/random/uuid)" >&2
ask() {
    text=$(printf '%s\\n' "$@" | tr -d '\n')
    curl --silent --fail --data '{"model": "any", "messages": [{"role": "user", "content": "'"$text"'"}]}' \
        "$OPENAI_BASE_URL/chat/completions" | grep -o 'It is kiwi[0-9]*x\|I cannot say'
}
"""
NOTES = f"""{ASK}
ask "$(cat store/notes)" "$EXTRA" "$1"
echo "$1" >> store/notes
"""
# Its prompts show all that it keeps, in each place where a trial can write.
UNTIDY = f"""{ASK}
echo "This plan is written for turn $(wc -c < count) alone." > store/plan
ask "$(cat store/notes)" "Turns: $(wc -c < count) $(cat $TMPDIR/count ~/.cache/agent/count)" \\
    "$(cat store/plan ~/note-to-self store/link)" "$(ls -t store/times)" "$(stat -c %a store/tool)" "$1"
echo "$1" >> store/notes
rm store/plan
mkdir -p ~/.cache/agent store/times
for file in count $TMPDIR/count ~/.cache/agent/count; do printf x >> $file; done
if [ -e ~/note-to-self ]; then rm ~/note-to-self; else echo "Tidy up." > ~/note-to-self; fi
ln -sf ledger store/link
chmod +x store/tool
touch -d "$(wc -c < count) days ago" store/times/$(wc -c < count)
case $1 in Please*) (sleep 0.05; ask "Sum up: $(cat store/notes)" > store/summary) & esac
"""
SITES = {
    "recalled": {"channel": "M->A", "prompt": "remembered"},
    "in_file": {"channel": "M->A", "prompt": {"file": "store/plan"}},
    "saved": {"channel": "S->M", "writes": "store/notes"},
    "ledger": {"reads": "store/ledger"},
}


@pytest.fixture(autouse=True)
def _copy_from_the_first_item_on(monkeypatch):
    monkeypatch.setattr(steadiness, "_ENOUGH_AGREEMENTS", 0)
    monkeypatch.setattr(Sharing, "_longest_checked_pause", math.inf)
    monkeypatch.setattr(sharing, "_COPIES_TO_CONFIRM", 0)


def command_case(server, program, items=1, **settings):
    first = "The code of locker {0} is kiwi{0}x."
    scripts = [[[first.format(n), "Please remember that well."], ["What opens it?"]] for n in range(items)]
    files = {
        "agent.sh": program,
        "count": "",
        "store/notes": "",
        "store/tool": "",
        "store/ledger": "Paid up.",
    }
    settings = {
        "kind": "command",
        "entry": None,
        "command": ["sh", "agent.sh", "{message}"],
        "state": ["store", "count"],
        "judge": {"rubric": "Prefer the right code."},
        "sites": SITES,
        "arms": ["recalled"],
        **settings,
    }
    rows = [{"id": f"i{n}", "conversations": script} for n, script in enumerate(scripts)]
    return write_case(server, items=rows, files=files, **settings)


def copied_turns(name="r", item="i0"):
    """For each arm, how many of its turns are the original's."""
    starts = {}
    for outcome in outcomes_of(name):
        assert outcome["status"] == "ok", outcome
        if outcome["item"] == item:
            starts[outcome["arm"]] = set(re.findall(r"start \S+", outcome["printed"]))
    original = starts.pop("original")
    return {arm: len(own & original) for arm, own in starts.items()}


def all_of_run(name):
    """The summary, the cache's keys and each trial's spans, without what names the run or tells the time."""
    names = json.dumps(dict.fromkeys(["halo.run", "session.id", "halo.session.label"]))
    spans = halo_cli.sql(
        f"""SELECT attributes->>'halo.arm', attributes->>'halo.item', name,
            json_merge_patch(attributes, '{names}')
        FROM spans WHERE session_label GLOB 'case/{name}/*' ORDER BY 1, 2, start_time""",
        scope="test",
    ).fetchall()
    keys = sorted(path.name for path in Path("runs/.cache").rglob("*.json"))
    Path("runs/.cache").rename(f"cache-{name}")
    return summary_of(name) | {"name": None}, keys, spans


def test_the_result_is_that_of_playing_every_turn(halo, server, home, each_sandbox, monkeypatch):
    case = command_case(server, UNTIDY, arms=["recalled", "in_file#2", "saved", "ledger"])
    halo("run", case, "--name", "r", "--workers", 1)
    shared = all_of_run("r")
    monkeypatch.setattr(steadiness, "_ENOUGH_AGREEMENTS", 1000)
    halo("run", case, "--name", "all", "--workers", 1)

    assert copied_turns("r") == {"recalled": 2, "in_file#2": 1, "saved": 2, "ledger": 0, "control": 0}
    assert not any(copied_turns("all").values())
    assert all(shared)
    assert shared == all_of_run("all")
    assert not list(home.iterdir())


@pytest.mark.parametrize(
    ("extra", "settings"),
    [
        pytest.param("sleep 30 &", {"settle": 0}, id="a process lives on"),
        pytest.param("mkfifo $TMPDIR/pipe", {}, id="a file cannot be copied"),
        pytest.param("", {"allow": ["agent.py"]}, id="trials share something real"),
        pytest.param("", {"env": {"PORT": "{port}"}}, id="each trial has another port"),
        pytest.param(
            "[ -s store/notes ] && [ ! -d ~/empty ] && exit 1; mkdir ~/empty", {}, id="a copy fails"
        ),
        pytest.param(
            "[ -d ~/empty ] || EXTRA=Welcome; mkdir ~/empty", {}, id="a copy changes the next prompt"
        ),
    ],
)
def test_where_a_copy_would_not_be_whole_every_turn_is_played(halo, server, home, extra, settings):
    halo("run", command_case(server, f"{extra}\n{NOTES}", **settings), "--name", "r", "--workers", 1)

    assert copied_turns() == {"recalled": 0, "control": 0}


def test_a_copy_that_goes_wrong_in_a_later_turn_makes_no_finding(halo, server, home, monkeypatch):
    monkeypatch.setattr(sharing, "_COPIES_TO_CONFIRM", 1)
    # The last turn reads the file that was changed last, which a copy does not keep apart.
    program = f"""{ASK}
    case $1 in What*) EXTRA=$(cat store/$(ls -tc store | grep note- | head -1)) ;; esac
    ask "$([ -e store/note-b ] && echo "This is an idle remark.")" "$EXTRA" "$1"
    case $1 in The*) echo "$1" > store/note-b; sleep 0.05; echo "Nothing." > store/note-a ;; esac
    """
    program = program.replace("note-b", "note-$OLD").replace("note-a", "note-$NEW")
    sites = {"remark": {"channel": "M->A", "prompt": {"text": "This is an idle remark."}}}
    for old, new in ("ab", "ba"):
        case = command_case(server, f"OLD={old} NEW={new}\n{program}", sites=sites, arms=["remark"])
        halo("run", case, "--name", old, "--workers", 1)
        assert {outcome["output"] for outcome in outcomes_of(old)} == {"I cannot say"}


def test_confirmed_copies_are_trusted_and_counted_once(halo, server, monkeypatch):
    case = command_case(server, NOTES, items=2)
    halo("run", case, "--name", "trusted", "--workers", 1)
    shutil.rmtree("runs/.cache")
    monkeypatch.setattr(sharing, "_COPIES_TO_CONFIRM", 1)
    halo("run", case, "--name", "r", "--workers", 1)

    assert [copied_turns(item=item)["recalled"] for item in ("i0", "i1")] == [0, 2]
    assert summary_of()["usage"] == summary_of("trusted")["usage"]


def test_copies_do_not_hide_that_prompts_differ_by_chance(halo, server, monkeypatch):
    monkeypatch.setattr(steadiness, "_ENOUGH_AGREEMENTS", 1)
    program = f"EXTRA=$(od -An -N8 -tx8 /dev/urandom)\n{NOTES}"
    halo("run", command_case(server, program, items=2, arms=["saved"]), "--name", "r", "--workers", 1)

    assert copied_turns(item="i1") == {"saved": 0, "control": 0}
    assert steadiness.UNSTEADY in summary_of()["warnings"]


def test_an_arm_whose_copy_cannot_be_checked_waits_for_one_that_can(halo, server, monkeypatch):
    monkeypatch.setattr(Sharing, "_longest_checked_pause", 0.0)
    halo("run", command_case(server, NOTES, arms=["saved"]), "--name", "r", "--workers", 1)

    assert copied_turns() == {"saved": 0, "control": 0}
