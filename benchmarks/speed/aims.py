"""The measures that run once, most of them with a model that takes a second. Each yields lines to print."""

import json
import threading
import time

from benchmarks.speed import agents
from tests.support.cases import ONE_PATH, recalling
from tests.support.model_server import Fault

# An item takes three trials and two judge calls, and the test of the judge takes four: 214 calls.
_ITEMS = 42
_HAND_PICKED = (16, 32, 64)


def in_a_second(request):
    time.sleep(1)
    return recalling(request)


class RateLimit:
    """A model that takes a second, behind a bucket that holds a second's calls."""

    def __init__(self, calls_a_second):
        self._rate = self._tokens = calls_a_second
        self._filled, self._lock = time.monotonic(), threading.Lock()
        self.refused = 0

    def __call__(self, request):
        with self._lock:
            now = time.monotonic()
            self._tokens = min(self._rate, self._tokens + (now - self._filled) * self._rate)
            self._filled = now
            if self._tokens < 1:
                self.refused += 1
                return Fault(429, "Rate limit reached.", {"Retry-After": "1"})
            self._tokens -= 1
        return in_a_second(request)


def _run(bench, *flags, agent=ONE_PATH, items=_ITEMS):
    return bench.halo(bench.case(agent, bench.items(items)), "run", "case", *flags)


def against_inspect(bench):
    bench.server.reply = in_a_second
    for name, agent in {"the standard library": ONE_PATH, "LangGraph": agents.ON_LANGGRAPH}.items():
        own, calls = _run(bench, agent=agent), bench.calls
        peer = bench.inspect(calls)
        yield (
            f"{calls} calls of 1 s by an agent on {name}: {own.seconds:.1f} s ({own.cpu:.1f} s of CPU, "
            f"{own.megabytes:.0f} MB), {own.seconds / peer.seconds:.2f} of Inspect AI's {peer.seconds:.1f} s"
        )


def against_hand_picked(bench):
    bench.server.reply = in_a_second
    default = _run(bench).seconds
    picked = {workers: _run(bench, "--workers", workers).seconds for workers in _HAND_PICKED}
    times = ", ".join(f"{seconds:.1f} s with {workers}" for workers, seconds in picked.items())
    yield f"The default takes {default:.1f} s, {default / min(picked.values()):.2f} of the best of {times}"


def share_of_ideal_rate(bench):
    bench.server.reply = in_a_second
    seconds = _run(bench, "--workers", 16, items=192).seconds
    ideal = bench.calls / 16
    yield f"{bench.calls} calls of 1 s, 16 workers: {seconds:.1f} s, {ideal / seconds:.0%} of the ideal rate"


def under_a_rate_limit(bench):
    bench.server.reply = limit = RateLimit(calls_a_second=15)
    folder = bench.case(items=bench.items(_ITEMS))
    seconds = bench.halo(folder, "run", "case", "--name", "r").seconds
    summary = json.loads((folder / "runs/case/r/summary.json").read_text())
    failed = sum(sum(arm["failures"].values()) for arm in [*summary["arms"], summary["control"]])
    yield (
        f"At a limit of 15 calls a second: {seconds:.1f} s, {limit.refused} of {bench.calls} calls refused, "
        f"{failed} failed pairs"
    )


def help_text(bench):
    own, peer = bench.halo(bench.folder(), "--help").seconds, bench.inspect_help().seconds
    yield f"halo --help: {own:.2f} s, {own / peer:.2f} of inspect --help"


AIMS = {
    "inspect": against_inspect,
    "hand-picked": against_hand_picked,
    "ideal": share_of_ideal_rate,
    "rate-limit": under_a_rate_limit,
    "help": help_text,
}
