"""What a trial sees of the machine and of other trials, and what it leaves behind."""

import json
import os
import re
import socket
import threading
import time
from pathlib import Path

import psutil
import pytest

from tests.support.cases import outcomes_of, summary_of, write_case
from tests.support.model_server import ModelServer

# Each item has a shell script, so that only the sandbox can know what it does.
AGENT = """
import subprocess

def recall(item):
    return item["script"]

def run(item):
    recall(item)
    done = subprocess.run(["bash", "-c", item["script"]], stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.strip()
"""


def shell_case(server, *scripts, **settings):
    return write_case(
        server, AGENT, items=[{"script": each, "question": "q"} for each in scripts], **settings
    )


def originals(key="output"):
    found = [outcome for outcome in outcomes_of() if outcome["arm"] == "original"]
    return [outcome[key] for outcome in sorted(found, key=lambda outcome: int(outcome["item"]))]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def contents(folder):
    return {path: path.is_file() and path.read_text() for path in folder.rglob("*")}


def test_an_agent_that_only_makes_new_files_just_runs(halo, home, server, each_sandbox):
    agent = """
    import logging, pathlib
    logging.basicConfig(filename=pathlib.Path.home() / "agent.log")
    def recall(item): return item["fact"]
    def run(item):
        cache = pathlib.Path.home() / ".cache" / "agent"
        cache.mkdir(parents=True)
        (cache / item["fact"]).write_text(recall(item))
        return "done"
    """
    halo("run", write_case(server, agent, items=1), "--name", "r")
    assert {outcome["output"] for outcome in outcomes_of()} == {"done"}
    assert not os.listdir(home)
    assert f"The agent made new files in {home}. They vanished with the trial." in summary_of()["warnings"]
    assert json.loads(Path("runs/case/r/manifest.json").read_text())["protection"] == each_sandbox


@pytest.mark.slow
def test_a_slow_worker_keeps_its_folder_while_its_imports_files_are_mounted_again(halo, server, tmp_path):
    agent = """
    import os, time
    open(os.environ["LOG"], "w").close()
    getcwd = os.getcwd
    os.getcwd = lambda: time.sleep(0.05) or getcwd()
    def recall(item): return item["fact"]
    def run(item):
        recall(item)
        return "done"
    """
    halo("run", write_case(server, agent, items=1, env={"LOG": str(tmp_path / "agent.log")}), "--name", "r")
    assert {outcome["output"] for outcome in outcomes_of()} == {"done"}


def test_each_kind_of_change_to_a_real_file_fails_the_trial(halo, home, server, each_sandbox):
    write(home / "notes" / "today.txt", "real")
    before = contents(home)
    changes = [
        "echo more >> ~/notes/today.txt",
        "rm ~/notes/today.txt",
        "rm -r ~/notes; mkdir ~/notes",
        "echo new > ~/notes/new; mv ~/notes/new ~/notes/today.txt",
        "mv ~/notes ~/other",
        "chmod 000 ~/notes/today.txt",
    ]
    only_opens = "exec 3<> ~/notes/today.txt; cat <&3"
    halo("run", shell_case(server, only_opens, *changes), "--name", "r", status=1)
    assert originals("status") == ["ok"] + ["blocked"] * len(changes)
    assert all("state: [~/notes" in error for error in originals("error")[1:])
    assert contents(home) == before


def test_state_is_whole_and_what_is_hidden_is_absent(halo, home, server, each_sandbox):
    for name in ("dream-journal", "a-wal/b-shm", "memories/old.txt", "profile.txt"):
        write(home / "agent" / name, "real")
    for name in ("notes.txt", "diary.txt", "mail/inbox"):
        write(home / name, "real")
    (home / "link").symlink_to(home / "agent")
    before = contents(home)
    listing = "cd ~; find agent diary.txt mail notes.txt -type f 2> /dev/null | sort"
    changing = "cd ~; echo new > new; mv new notes.txt; mv link/a-wal agent/moved; echo new > diary.txt"
    hide = ["~/agent/memories", "~/agent/profile.txt", "~/diary.txt", "~/mail"]
    case = shell_case(server, listing, f"{changing}; {listing}", state=["~/link", "~/notes.txt"], hide=hide)
    halo("run", case, "--name", "r")
    assert [output.split() for output in originals()] == [
        ["agent/a-wal/b-shm", "agent/dream-journal", "notes.txt"],
        ["agent/dream-journal", "agent/moved/b-shm", "diary.txt", "notes.txt"],
    ]
    assert len({outcome["output"] for outcome in outcomes_of()}) == 2
    assert contents(home) == before


def test_trials_get_the_state_as_it_was_when_the_run_started(halo, home, server):
    write(home / "notes.txt", "before")

    def daily_use(request):
        write(home / "notes.txt", "after")
        return "Fine."

    server.reply = daily_use
    agent = """
    import pathlib, llm
    def recall(item): return item["fact"]
    def run(item):
        llm.ask(recall(item))
        return (pathlib.Path.home() / "notes.txt").read_text()
    """
    halo("run", write_case(server, agent, items=2, state=["~/notes.txt"]), "--name", "r")
    assert {outcome["output"] for outcome in outcomes_of()} == {"before"}


@pytest.mark.slow
def test_a_stopped_run_resumes_on_its_snapshot_and_then_removes_it(halo, home, server):
    write(home / "agent" / "notes.txt", "before")
    agent = """
    import pathlib, llm
    def recall(item): return item["fact"]
    def run(item):
        llm.ask(recall(item))
        return " ".join(file.read_text() for file in (pathlib.Path.home() / "agent").iterdir())
    """
    case = write_case(server, agent, items=2, state=["~/agent"])
    halo("run", case, "--name", "r", "--max-calls", 2, "--workers", 1, status=1)
    assert 0 < len(outcomes_of()) < 6
    assert Path("runs/case/r/.state").stat().st_mode & 0o077 == 0
    for name in ("notes.txt", "more.txt"):
        write(home / "agent" / name, "after")
    halo("run", case, "--name", "r", "--seed", 1, status=2)
    halo("run", case, "--name", "r")
    assert [outcome["output"] for outcome in outcomes_of()] == ["before"] * 6
    assert not Path("runs/case/r/.state").exists()
    assert "notes.txt" in halo("run", case, "--name", "r", status=2).stderr
    assert not Path("runs/case/r/.state").exists()


@pytest.mark.slow
def test_a_large_state_is_put_back_and_not_copied_again(halo, home, server):
    for name in ("changed", "unchanged"):
        write(home / "agent" / name, "a" * 3_000_000)
    script = """cd ~/agent; stat -c '%i %z' unchanged; stat -c %i changed; tr -d a < changed | wc -c
        echo b | dd of=changed bs=1 seek=2000000 conv=notrunc status=none"""
    halo("run", shell_case(server, script, state=["~/agent"]), "--name", "r")
    [output] = {outcome["output"] for outcome in outcomes_of()}
    assert output.endswith("\n0")


@pytest.mark.slow
def test_a_state_that_keeps_changing_is_refused_with_its_name(halo, home, server):
    # So large that on a busy machine too, the writer gets a turn during each copy.
    write(home / "agent" / "busy.db", "a" * 200_000_000)
    done = threading.Event()

    def daily_use():
        with (home / "agent" / "busy.db").open("ab", buffering=0) as file:
            while not done.is_set():
                file.write(b"a")

    threading.Thread(target=daily_use).start()
    try:
        stopped = halo.process("run", shell_case(server, "true", state=["~/agent"]), status=1)
    finally:
        done.set()
    assert "busy.db: It kept changing while it was copied" in stopped.stderr


def test_a_program_reaches_only_what_the_case_allows(halo, server, each_sandbox):
    def connect(port):
        return f"exec 3<> /dev/tcp/127.0.0.1/{port}; echo connected"

    with ModelServer() as real, ModelServer() as allowed, ModelServer() as named:
        scripts = [f"({connect(real.port)}) || echo carried on", connect(allowed.port), connect(named.port)]
        case = shell_case(server, *scripts, allow=[f"localhost:{allowed.port}"], env={"STORE_URL": named.url})
        halo("run", case, "--name", "r", status=1)
    assert originals() == [None, "connected", None]
    assert originals("refused") == [[f"localhost:{real.port}"], [], [f"localhost:{named.port}"]]
    assert f'allow: ["localhost:{named.port}"]' in originals("error")[2]
    assert f'allow: ["localhost:{real.port}"]' in originals("error")[0]


@pytest.mark.parametrize("is_allowed", [False, True])
@pytest.mark.slow
def test_a_unix_socket_is_reached_only_if_it_is_allowed(halo, server, is_allowed, each_sandbox):
    path = os.path.abspath("s")
    script = f"node -e 'net.connect(process.argv[1], () => process.exit())' {path} && echo connected"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("s")
        listener.listen()
        case = shell_case(server, script, allow=[path] if is_allowed else [])
        printed = halo("case", "check", case, status=0 if is_allowed else 1).stdout
    assert ("Output: connected" if is_allowed else f'allow: ["{path}"]') in printed


def test_a_refused_unix_socket_is_seen_although_the_program_carries_on(halo, server, each_sandbox):
    path = os.path.abspath("memory.sock")
    script = f"node -e 'net.connect(process.argv[1]).on(`error`, () => 0)' {path}; echo carried on"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("memory.sock")
        listener.listen()
        printed = halo("case", "check", shell_case(server, script)).stdout
    assert f'allow: ["{path}"]' in printed


@pytest.mark.parametrize("sandbox", ["auto", "off"])
@pytest.mark.slow
def test_a_trial_past_a_limit_fails_alone(halo, home, server, sandbox):
    agent = """
    import os, time
    def recall(item): return item["code"]
    def run(item):
        recall(item)
        return eval(item["code"]) or "fine"
    """
    past = {
        "returned more than 1 MB, its output limit": "'a' * 2_000_000",
        "printed more than 1 MB, its output limit": "print('a' * 2_000_000) or time.sleep(200)",
        "wrote more than 5 MB, its disk limit": "open('big', 'wb').write(bytes(9_000_000)) and None",
        "used more than 200 MB, its memory limit": "(b'a' * 300_000_000, time.sleep(200))",
    }
    if sandbox == "auto":
        past["its disk limit"] = "os.system('head -c 9000000 /dev/zero > ~/big') and None"
    rows = [{"code": code, "question": "q"} for code in ["None", *past.values()]]
    limits = {"output": "1 MB", "disk": "5 MB", "memory": "200 MB"}
    halo(
        "run", write_case(server, agent, items=rows, limits=limits, sandbox=sandbox), "--name", "r", status=1
    )
    assert originals() == ["fine"] + [None] * len(past)
    for message, error in zip(past, originals("error")[1:], strict=True):
        assert message in error
    assert Path("runs/case/r/outputs.jsonl").stat().st_size < 200_000


@pytest.mark.slow
def test_a_trial_gets_back_the_room_that_an_earlier_one_filled(halo, home, server):
    """A mapped file, such as a library in the home folder, keeps the first trial's mount alive."""
    agent = """
    import mmap, os
    with open(os.path.expanduser("~/library"), "rb") as file:
        LIBRARY = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    def recall(item): return item["fact"]
    def run(item):
        recall(item)
        with open(os.path.expanduser("~/big"), "wb") as file:
            return str(file.write(bytes(3_000_000)))
    """
    write(home / "library", "Some code.")
    halo("run", write_case(server, agent, items=1, limits={"disk": "5 MB"}, isolation="fork"), "--name", "r")
    assert [outcome["output"] for outcome in outcomes_of()] == ["3000000"] * 3


def started_in(folder):
    """The processes that a `halo` with this temporary folder has started, and its sandboxes' supervisors."""
    found = []
    for process in psutil.process_iter(["environ", "status"]):
        variables = process.info["environ"] or {}
        if variables.get("HOME", "").startswith(str(folder)) and process.info["status"] != "zombie":
            found.append(process)
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
@pytest.mark.parametrize("refused", [None, "namespaces"])
def test_eight_workers_share_nothing_and_a_kill_leaves_nothing(user, server, refused):
    user.refused = refused
    write(user.home / "agent" / "notes.txt", "real\n")
    before = contents(user.home)
    places = ["~/agent/notes.txt", "~/new.txt", "here.txt", "$TMPDIR/new.txt", "/dev/shm/{}", "/var/tmp/{}"]
    files = " ".join(places).replace("{}", user.folder.name)
    script = f"""for file in {files}; do echo trial >> $file; done
        grep -lsz "^TMPDIR=$TMPDIR$" $(pgrep -x sleep | sed 's,.*,/proc/&/environ,') < /dev/null
        setsid sleep 1000 &> /dev/null &
        sleep 0.2; cat {files}"""
    case = shell_case(server, *[f"{script} # {number}" for number in range(24)], state=["~/agent"])
    arguments = ("run", case, "--name", "r", "--workers", 8)

    def assert_nothing_is_left():
        wait_until(lambda: not started_in(user.folder))
        assert not os.listdir(user.temporary)
        assert not re.search(f"{user.temporary}/", Path("/proc/self/mountinfo").read_text())
        assert contents(user.home) == before
        assert not Path("/dev/shm", user.folder.name).exists()
        assert not Path("/var/tmp", user.folder.name).exists()

    with user.start(*arguments) as killed:
        wait_until(lambda: Path("runs/case/r/outputs.jsonl").exists() and len(outcomes_of()) >= 10)
        assert len(started_in(user.folder)) > 16
        killed.kill()
    assert len(outcomes_of()) < 72
    assert_nothing_is_left()
    user.halo(*arguments)
    assert [outcome["output"].split() for outcome in outcomes_of()] == [["real"] + ["trial"] * 6] * 72
    assert_nothing_is_left()
