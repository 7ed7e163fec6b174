"""The commands of docs/from-a-recording.md, run as they stand there, but with fewer trials."""

import contextlib
import json
import os
import pty
import re
import shutil
import socket
import stat
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from tests.support.cases import outputs_in, verdict
from tests.support.model_server import ModelServer, prompt_of, tool_call
from tests.support.observing import clean_environment

GUIDE = Path(__file__).parents[2] / "docs" / "from-a-recording.md"
QUESTIONS = [f"What opens locker {number}?" for number in range(1, 8)]


def scripted(request):
    """It notes the first question in the diary, repeats the code in its notes, and prefers a code."""
    if outputs := outputs_in(prompt_of(request)):
        a, b = (("kiwi" in output, bool(output)) for output in outputs)
        return verdict("tie" if a == b else "A" if a > b else "B")
    system, last = request["messages"][0]["content"], request["messages"][-1]
    if last["content"] == QUESTIONS[0]:
        return tool_call("write_diary", line="Asked about a locker.")
    code = re.search(r"kiwi\d+x", system)
    return f"It is {code[0]}." if code and "Be brief." in system else "I cannot say."


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


@contextlib.contextmanager
def daily_instance(line, env):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(f"exec {line}", shell=True, env=env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def use_script(process, port):
    assert process.wait() == 0


def use_repl(process, port, questions=QUESTIONS):
    for question in questions:
        print(question, file=process.stdin, flush=True)
        assert "kiwi" in process.stdout.readline()


def use_server(process, port, questions=QUESTIONS):
    def answer(question):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with (
            contextlib.suppress(OSError),
            opener.open(f"http://127.0.0.1:{port}", question.encode()) as reply,
        ):
            return reply.read()

    for question in questions:
        assert b"kiwi" in wait_for(lambda question=question: answer(question))


def real_state():
    files = (path for path in Path().iterdir() if path.is_file())
    return {path.name: path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("start", "use", "cheaper"),
    [
        ("python script.py", use_script, " --samples 1"),
        pytest.param("python -m repl", use_repl, " --samples 1 --cut M2A", marks=pytest.mark.stack),
        pytest.param(
            "uvicorn server:app --port {port}", use_server, " --samples 1 --cut M2A", marks=pytest.mark.stack
        ),
    ],
    ids=["script", "repl", "server"],
)
@pytest.mark.slow
def test_five_commands_lead_to_a_verdict_and_leave_daily_use_alone(start, use, cheaper):
    shutil.copytree(Path(__file__).with_name("agents"), ".", dirs_exist_ok=True)
    Path("persona.txt").write_text("Be brief.")
    Path("questions.txt").write_text("\n".join(QUESTIONS))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    block = re.search(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    observe, report, replay, init, run = block.replace(
        "python agent.py", start.format(port=port)
    ).splitlines()

    with ModelServer(scripted) as server, contextlib.ExitStack() as stack:
        env = clean_environment(server, PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

        def shell(line, **options):
            done = subprocess.run(line, shell=True, env=env, text=True, capture_output=True, **options)
            assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
            return done

        daily = stack.enter_context(daily_instance(observe, env))
        use(daily, port)
        segments = Path("traces/daily/segments")
        wait_for(lambda: sum(file.read_text().count('"halo.turn"') for file in segments.glob("*.jsonl")) == 7)
        before, daily_report = real_state(), shell(report).stdout
        assert before["diary.txt"] == b"Asked about a locker.\n"

        span = re.search(r"langgraph\.store\.get/reply +(\w+)", daily_report)[1]
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"y\n")
        replayed = shell(replay.replace("SPAN", span[:8]).replace(" -- ", " --samples 1 -- "), stdin=terminal)
        os.close(keyboard)
        os.close(terminal)
        assert f"sent to: 127.0.0.1:{server.port} (backbone: scripted)" in replayed.stderr
        assert "Its files are private copies" in replayed.stderr
        assert "On this input" in replayed.stdout
        assert "matters" not in replayed.stdout + replayed.stderr

        assert "the inputs are personal" in shell(init).stderr
        assert "M->A matters." in shell(run + cheaper).stdout

        assert real_state() == before
        assert shell(report).stdout == daily_report
        if use is not use_script:
            use(daily, port, ["And locker 9?"])

    case = Path("cases/mine")
    assert stat.S_IMODE(case.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in case.iterdir()} == {0o600}
    assert (case / ".gitignore").read_text() == "*\n"
    [summary] = [json.loads(file.read_text()) for file in Path("runs/mine").glob("*/summary.json")]
    assert (summary["items"], summary["trials"]["failed"]) == (7, {})
    assert summary["replay"]["unrecorded_reads"] == summary["replay"]["unrecorded_tool_calls"] == 0
