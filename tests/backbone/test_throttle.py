"""All threads share one view of a model's rate limit, and of how many calls it serves at once."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from halo_cli.backbone.meter import Meter
from halo_cli.backbone.throttle import Throttle
from tests.support.model_server import Fault


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr("halo_cli.backbone.throttle.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def after_answers(clock, seconds):
    """Send a call for each number at once. Each is answered after so many seconds."""
    throttle, began = Throttle(timeout=120), clock.now
    stacks = [contextlib.ExitStack() for _ in seconds]
    attempts = [stack.enter_context(throttle.sending(began, lambda: None)) for stack in stacks]
    for index in sorted(range(len(seconds)), key=seconds.__getitem__):
        clock.now = began + seconds[index]
        throttle.note_answer(attempts[index])
        stacks[index].close()
    return throttle


@pytest.mark.parametrize(
    ("seconds", "least", "most"),
    [
        ([1] * 8, 32, 64),
        ([9, 2, 14, 5, 3, 7, 4, 11], 10, 32),
        # One slot: a second call may wait, unless that brings it near its timeout.
        ([5, 10, 15, 20, 25, 30], 2, 2),
        ([50, 100], 1, 1),
    ],
)
def test_more_calls_are_tried_only_if_the_server_answers_them_side_by_side(clock, seconds, least, most):
    assert least <= after_answers(clock, seconds).capacity <= most


@pytest.mark.parametrize(
    ("rate", "burst", "retry_after"), [(20, 20, 1), (5, 1, 1), (0.5, 5, 2), (1, 60, 0.5)]
)
def test_few_calls_are_refused_at_a_rate_limit_and_most_of_the_rate_is_used(clock, rate, burst, retry_after):
    throttle, began = Throttle(timeout=120), clock.now
    tokens, filled, answered, refused = burst, clock.now, 0, 0
    while answered < 300:
        clock.now += throttle.seconds_paused() + 0.001
        with throttle.sending(clock.now, lambda: None) as attempt:
            tokens, filled = min(burst, tokens + (clock.now - filled) * rate), clock.now
            if tokens < 1:
                refused += 1
                throttle.note_refusal(attempt, retry_after)
            else:
                tokens, answered = tokens - 1, answered + 1
                throttle.note_answer(attempt)
    assert refused <= 0.1 * (answered + refused)
    assert clock.now - began < 2 * answered / rate


@pytest.mark.parametrize("status", [429, 503, 529])
def test_threads_keep_to_a_limit_on_calls_at_once_together(model, server, status, monkeypatch):
    monkeypatch.setattr("halo_cli.backbone.upstream.PAUSES", (0.001, 0.001))
    slots = threading.Semaphore(3)

    def reply(request):
        if not slots.acquire(blocking=False):
            return Fault(status, "Too many at once.", {"retry-after-ms": "1"})
        time.sleep(0.01)
        slots.release()
        return "Fine."

    server.reply, backbone = reply, model()
    request = {"messages": [{"role": "user", "content": "Hello."}]}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda item: backbone.chat(request, scope={"item": item}), range(150)))
    assert len(server.requests) <= 150 / 0.85


def test_few_calls_are_risked_at_once_near_the_end_of_a_budget(model, server):
    backbone = model(meter=Meter(max_cost=13), price={"input": 0, "output": 10**6})
    assert backbone.throttle.capacity == 1
    server.reply = lambda request: {"content": "Fine.", "usage": {"completion_tokens": 1}}
    backbone.chat({"messages": [{"role": "user", "content": "Hello."}]}, scope={})
    assert backbone.throttle.capacity == 3


@pytest.mark.parametrize("share", [0.02, 0.05, 0.1])
def test_a_provider_that_refuses_a_few_calls_at_any_rate_is_not_slowed_to_a_crawl(clock, share):
    throttle, began, draw = Throttle(timeout=120), clock.now, random.Random(0)
    for _ in range(2000):
        clock.now += throttle.seconds_paused() + 0.001
        with throttle.sending(clock.now, lambda: None) as attempt:
            if draw.random() < share:
                throttle.note_refusal(attempt, 0.5)
            else:
                throttle.note_answer(attempt)
    assert 2000 / (clock.now - began) > 3
