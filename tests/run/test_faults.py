"""Mistakes, crashes, kills and budgets: each costs as little as it can, and says why."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import venv
from pathlib import Path

import psutil
import pytest

from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides
from halo_cli.subjects.code.needs import missing_environment
from tests.support.cases import (
    NOTES,
    ONE_PATH,
    arms_of,
    backbone_requests,
    outcomes_of,
    recalling,
    summary_of,
    write_case,
)
from tests.support.model_server import Fault, prompt_of


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", "halo_cli", "run", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize(
    ("settings", "line", "message"),
    [
        ({"sites": {"n": {**NOTES["notes"], "at": "agent:recal"}}}, "agent:recal", 'Did you mean "recall"?'),
        ({"sites": {"n": {**NOTES["notes"], "at": "agnt:recall"}}}, "agnt:recall", 'Did you mean "agent"?'),
        ({"sites": {"n": {**NOTES["notes"], "value": "args.itm"}}}, "args.itm", 'Did you mean "item"?'),
        ({"entry": "agent:rum"}, "agent:rum", 'Did you mean "run"?'),
    ],
)
def test_a_name_that_the_code_lacks_is_reported_at_its_line(halo, server, settings, line, message):
    case = write_case(server, **settings)
    error = halo("run", case, status=2).stderr
    number = int(re.match(r"case/case.yaml:(\d+): ", error)[1])
    assert line in (case / "case.yaml").read_text().splitlines()[number - 1]
    assert message in error
    assert "Traceback" not in error
    assert server.requests == []
    assert not list(Path("runs").glob("case/*/"))


def test_a_value_that_is_never_there_is_explained(halo, server):
    case = write_case(server, items=1, sites={"notes": {**NOTES["notes"], "value": "args.item.fakt"}})
    assert 'Did you mean "fact"?' in halo("run", case, "--name", "r", status=1).stderr
    assert arms_of()["M->A"]["verdict"] == "not_cut"


def test_all_that_is_missing_is_listed_at_once(halo, server):
    source = {"url": "https://example.org/system.git", "commit": "abc1234"}
    case = write_case(server, backbone=None, source=source, files={"requirements.txt": "not-installed==1"})
    error = halo("run", case, status=2).stderr
    assert all(text in error for text in ("git clone", "--source", "uv venv case/.venv", "--backbone"))


def test_an_environment_is_refused_only_while_it_has_none_of_its_packages(server, tmp_path):
    folder = write_case(server, folder=tmp_path / "case", files={"requirements.txt": "Some_Thing==1\nother"})
    venv.create(folder / ".venv", symlinks=True)
    case = load_case(folder, Overrides())
    [problem] = missing_environment(case)
    assert "has none of the packages" in problem
    assert "uv pip install" in problem
    [packages] = folder.glob(".venv/lib/python*/site-packages")
    (packages / "some_thing-2.0.dist-info").mkdir()
    assert missing_environment(case) == []


def test_a_failed_import_says_that_the_source_is_not_the_pinned_one(halo, server):
    files = {"upstream/other.py": ""}
    case = write_case(server, "from system import run, recall", source={"commit": "abc1234"}, files=files)
    error = halo("run", case, status=2).stderr
    assert "No module named 'system'" in error
    assert "may differ from the pinned abc1234" in error


@pytest.mark.slow
def test_the_source_is_compared_with_its_pin_and_left_as_it_is(halo, server, tmp_path):
    checkout = tmp_path / "system"
    checkout.mkdir()
    (checkout / "system.py").write_text(ONE_PATH)
    git = ["git", "-C", checkout, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "one"]):
        subprocess.run([*git, *step], check=True)
    (checkout / "system.py").write_text(ONE_PATH + "# edited")
    before = {file: file.read_bytes() for file in checkout.rglob("*") if file.is_file()}
    case = write_case(server, "from system import run, recall", items=1, source={"commit": "abc1234"})
    halo("run", case, "--name", "r", "--source", checkout)
    warnings = " ".join(summary_of()["warnings"])
    assert "not the pinned abc1234" in warnings
    assert "not committed: system.py" in warnings
    assert {file: file.read_bytes() for file in checkout.rglob("*") if file.is_file()} == before
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert json.loads(Path("runs/case/r/manifest.json").read_text())["source"]["commit"] == commit


@pytest.mark.parametrize("isolation", ["fork", "spawn"])
@pytest.mark.slow
def test_a_misbehaving_agent_costs_one_trial(halo, server, isolation):
    deeds = {
        "raise KeyError('lost')": ("crashed", "KeyError: 'lost'"),
        "sys.exit(0)": ("crashed", "SystemExit"),
        "os._exit(3)": ("crashed", "status 3"),
        "os.kill(os.getpid(), 9)": ("crashed", "signal 9"),
        "input()": ("crashed", "EOFError"),
        "time.sleep(600)": ("timed_out", "in run"),
        "print('{noise}' * 50000); os.write(1, b'\\xff')": ("ok", ""),
    }
    agent = """
    import os, sys, time
    print("imported")
    def recall(item): return "fact"
    def run(item):
        if not recall(item):
            exec(item["deed"])
        return "fine"
    """
    rows = [{"id": str(n), "deed": deed, "question": "q"} for n, deed in enumerate(deeds)]
    case = write_case(server, agent, items=rows, timeout=4, isolation=isolation)
    done = halo("run", case, "--name", "r", "--workers", 2, status=1)
    assert "noise" not in done.stdout
    assert len(outcomes_of()) == 3 * len(deeds)
    for outcome in outcomes_of():
        status, trace = list(deeds.values())[int(outcome["item"])] if outcome["arm"] == "M->A" else ("ok", "")
        assert outcome["status"] == status
        assert trace in (outcome["error"] or "")


@pytest.mark.slow
def test_a_swallowed_model_failure_is_not_judged_and_is_tried_again(halo, server):
    agent = (
        ONE_PATH + "\nreal = run\ndef run(item):\n try: return real(item)\n except OSError: return 'Sorry'"
    )
    server.reply = lambda request: (
        Fault(400, "no") if "Notes: []" in prompt_of(request) else recalling(request)
    )
    case = write_case(server, agent)
    halo("run", case, "--name", "r", status=1)
    assert arms_of()["M->A"]["verdict"] == "failed"
    server.reply = recalling
    halo("run", case, "--name", "r")
    assert arms_of()["M->A"]["verdict"] == "matters"


@pytest.mark.parametrize("name", ["outputs.jsonl", "verdicts.jsonl"])
@pytest.mark.slow
def test_a_line_that_is_json_but_no_record_is_named_on_resuming(halo, server, name):
    case = write_case(server)
    halo("run", case, "--name", "r")
    before, [path] = arms_of(), Path("runs").glob(f"*/r/{name}")
    whole = path.read_text()
    for line in ("null", '{"arm": "M->A", "item": "1", "sample": 0}'):
        path.write_text(f"{line}\n{whole}")
        assert f"{name}:1: this line is damaged" in halo("run", case, "--name", "r", status=2).stderr
    path.write_text(whole)
    halo("run", case, "--name", "r")
    assert arms_of() == before


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("answered", [10, 30], ids=["in trials", "in judging"])
@pytest.mark.slow
def test_a_killed_run_leaves_no_worker_and_resumes(halo, server, how, answered, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    case, release = write_case(server), threading.Event()
    server.reply = lambda request: (
        (len(server.requests) <= answered or release.wait(120)) and recalling(request)
    )
    with start(case, "--name", "r", "--workers", 2) as run:
        wait_until(lambda: len(server.requests) >= answered + 2)
        if how == signal.SIGINT:
            assert "in use by another run" in halo("run", case, "--name", "r", status=2).stderr
        family = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(how)
        error = run.communicate(timeout=60)[1]
    assert run.returncode == (130 if how == signal.SIGINT else -9)
    assert "Traceback" not in error
    wait_until(lambda: all(map(is_gone, family)) and not list((tmp_path / "tmp").glob("halo-*")))
    release.set()
    halo("run", case, "--name", "r")
    assert [outcome["status"] for outcome in outcomes_of()] == ["ok"] * 24
    assert arms_of()["M->A"]["pairs"] == {"original": 8, "cut": 0, "tie": 0, "failed": 0}
    assert len(server.requests) == 24 + 16 + 2


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_worker_stuck_in_its_import_dies_with_halo(server, tmp_path, sandbox):
    (signs := tmp_path / "signs").mkdir()
    agent = f"import re\nopen({str(signs / 'began')!r}, 'w')\nre.match('(a+)+$', 'a' * 99 + 'b')\n{ONE_PATH}"
    with start(write_case(server, agent, allow=[str(signs)], sandbox=sandbox)) as run:
        wait_until((signs / "began").exists)
        family = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    assert family
    wait_until(lambda: all(map(is_gone, family)))


@pytest.mark.slow
def test_a_rerun_is_free_and_a_new_seed_is_not(halo, server):
    case = write_case(server, items=2, samples=2)
    halo("run", case)
    assert len(backbone_requests(server)) == 12
    paid = len(server.requests)
    halo("run", case, "--workers", 3)
    assert len(server.requests) == paid
    halo("run", case, "--seed", 5)
    assert len(backbone_requests(server)) == 24


def test_resuming_refuses_what_has_changed(halo, server, tmp_path):
    (tmp_path / "prompt.txt").write_text("Notes")
    agent = ONE_PATH.replace("Notes:", f"{{open('{tmp_path}/prompt.txt').read()}}:")
    case = write_case(server, agent, items=2)
    halo("run", case, "--name", "r")
    outputs = Path("runs/case/r/outputs.jsonl").read_bytes()
    assert "the setting samples" in halo("run", case, "--name", "r", "--samples", 2, status=2).stderr
    write_case(server, agent + "# edited", items=3)
    (tmp_path / "prompt.txt").write_text("Facts")
    error = halo("run", case, "--name", "r", status=2).stderr
    assert all(change in error for change in ("the inputs", "the file agent.py", "prompt.txt"))
    assert Path("runs/case/r/outputs.jsonl").read_bytes() == outputs


@pytest.mark.parametrize("limit", [("--max-calls", 5), ("--max-cost", 0.05)])
@pytest.mark.slow
def test_a_budget_stops_cleanly_and_the_run_resumes(halo, server, limit):
    backbone = {"model": "scripted", "url": server.url, "price": {"input": 500, "output": 500}}
    case = write_case(server, backbone=backbone)
    error = halo("run", case, "--name", "r", "--workers", 2, *limit, status=1).stderr
    assert limit[0] in error
    assert "--name r" in error
    assert len(server.requests) <= 6
    assert {outcome["status"] for outcome in outcomes_of()} <= {"ok"}
    halo("run", case, "--name", "r")
    assert len(backbone_requests(server)) == 24


def test_a_bad_key_ends_the_run_at_once(halo, server):
    server.reply = lambda request: Fault(401, "Incorrect API key")
    assert "OPENAI_API_KEY" in halo("run", write_case(server), status=1).stderr
    assert len(server.requests) == 1


@pytest.mark.slow
def test_a_change_of_model_is_reported(halo, server):
    def drifting(request):
        server.model = "snapshot-2" if len(server.requests) > 2 else "snapshot-1"
        return recalling(request)

    server.model, server.reply = "snapshot-1", drifting
    halo("run", write_case(server, items=2), "--name", "r")
    assert any("snapshot-1" in text and "snapshot-2" in text for text in summary_of()["warnings"])


def test_plan_counts_calls_without_making_any(halo, server):
    backbone = {"model": "scripted", "url": server.url, "price": {"input": 1000, "output": 1000}}
    plan = halo("run", write_case(server, items=4, samples=2, backbone=backbone), "--plan").stdout
    assert all(text in plan for text in ("24 trials", "about 24 calls", "up to 32 calls", "$", "at least 6"))
    assert server.requests == []
    assert not os.path.exists("traces")
    assert not os.path.exists("runs/case")
