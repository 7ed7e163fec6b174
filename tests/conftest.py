import os
import signal
import subprocess
import sys

import pytest

_FOREIGN = (
    "HALO_TRACES",
    "HALO_RUNS",
    "HALO_TOKEN",
    "OPENAI_",
    "ANTHROPIC_",
    "GEMINI_",
    "GROQ_",
    "OTEL_",
    "LANGSMITH_",
)

# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Its idle threads spin in each process that imports NumPy, and the tests keep every core busy already.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _apart_from_the_user(tmp_path, monkeypatch):
    """No test sees the user's keys or stores, or sends telemetry."""
    for name in [name for name in os.environ if name.startswith(_FOREIGN)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("MEM0_TELEMETRY", "False")
    monkeypatch.setenv("AGNO_TELEMETRY", "false")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def halo():
    """Run the real command in the test's own folder. `status=None` accepts any exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "halo_cli", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    return run
