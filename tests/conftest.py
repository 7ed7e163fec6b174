import gc
import os
import signal

import pytest

from tests.support.command import Halo

_FOREIGN = (
    "HALO_TRACES",
    "HALO_RUNS",
    "HALO_TOKEN",
    "HALO_SANDBOX",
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
# The SDKs that the tests import make a million objects, which the collector would search again and again.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def _apart_from_the_user(tmp_path, monkeypatch):
    """No test sees the user's keys or stores, or sends telemetry."""
    for name in [name for name in os.environ if name.startswith(_FOREIGN)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    # Most tests need no second worker, and many read their requests in order.
    monkeypatch.setenv("HALO_WORKERS", "1")
    monkeypatch.setenv("MEM0_TELEMETRY", "False")
    monkeypatch.setenv("AGNO_TELEMETRY", "false")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def halo():
    """The `halo` command, run in the test's own folder."""
    return Halo()
