"""What a trial of `kind: command` costs, beside the same program run by a bare loop.

    python -m benchmarks.command

A trial is two conversations of one turn, with a `prompt:` site and a `writes:` site, in the sandbox. CPU is
that of the whole process tree. A cost for each trial is the slope between a small and a large run.
"""

import contextlib
import os
import statistics
import tempfile

from benchmarks.report import measure
from tests.support.cases import write_case
from tests.support.model_server import ModelServer

# A shell and curl cost little and vary little, so HALO's own share stands out.
PROGRAM = """
notes=$(cat notes.txt)
echo "$1" >> notes.txt
body='{"model": "any", "messages": [{"role": "user", "content": "'"$notes $1"'"}]}'
curl --silent --fail --header "Authorization: Bearer $OPENAI_API_KEY" --output /dev/null --data "$body" \\
    "$OPENAI_BASE_URL/chat/completions" && echo Fine.
"""
BARE_LOOP = """
import subprocess, sys
for trial in range(int(sys.argv[1])):
    open("notes.txt", "w").close()
    for message in ("The code of my locker is kiwi.", "What is my code?"):
        subprocess.run(["sh", "agent.sh", message], check=True, capture_output=True)
"""
SITES = {
    "recalled": {"channel": "M->A", "prompt": "remembered"},
    "saved": {"channel": "S->M", "writes": "notes.txt"},
}
# One item is four trials: original, control and two cuts.
TRIALS_AN_ITEM = 4
SIZES = (20, 320)
ROUNDS = 3


def costs(server, trials):
    """Return the seconds of CPU of HALO's run, and of the bare loop."""
    scripts = [
        [[f"The code of locker {n} is kiwi."], ["What is my code?"]] for n in range(trials // TRIALS_AN_ITEM)
    ]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        case = write_case(
            server,
            items=[{"conversations": script} for script in scripts],
            files={"agent.sh": PROGRAM, "notes.txt": ""},
            kind="command",
            entry=None,
            command=["sh", "agent.sh", "{message}"],
            state=["notes.txt"],
            sites=SITES,
            judge={"rubric": "Prefer the right code."},
            sandbox="required",
        )
        own = measure("-m", "halo_cli", "run", case).cpu
        with contextlib.chdir(case):
            return own, measure("-c", BARE_LOOP, trials).cpu


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    slopes = []
    with ModelServer(lambda request: "Fine.") as server:
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="unused", no_proxy="127.0.0.1")
        for _ in range(ROUNDS):
            small, large = (costs(server, trials) for trials in SIZES)
            slopes.append([(b - a) / (SIZES[1] - SIZES[0]) * 1000 for a, b in zip(small, large, strict=True)])
    own, bare = map(statistics.median, zip(*slopes, strict=True))
    print(f"The program alone: {bare:.1f} ms of CPU a trial")
    print(f"Under HALO: {own:.1f} ms ({own - bare:+.1f} ms, {own / bare:.2f} times)")


if __name__ == "__main__":
    main()
