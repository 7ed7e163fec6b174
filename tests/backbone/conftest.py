import contextlib
from types import SimpleNamespace

import pytest

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.gateway import Gateway
from halo_cli.backbone.meter import Meter
from halo_cli.backbone.model import Model
from tests.support.model_server import ModelServer


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def server(stack):
    """Set its `reply` to script it."""
    return stack.enter_context(ModelServer())


@pytest.fixture
def model(stack, server, tmp_path):
    """Make a Model on `server`. All of a test's models share one cache folder."""

    def make(*, meter=None, seed=0, role="backbone", origins=(), **settings):
        endpoint = Endpoint(**{"model": "scripted", "url": server.url, **settings})
        cache = ReplyCache(tmp_path / "cache")
        made = Model(endpoint, role=role, cache=cache, meter=meter or Meter(), seed=seed, origins=origins)
        return stack.enter_context(made)

    return make


@pytest.fixture
def trial(stack, model, monkeypatch):
    """A gateway client in a trial, with this process's environment set as a trial's is."""
    backbone = model()
    gateway = stack.enter_context(Gateway(backbone, None))
    worker = gateway.new_client()
    for name, value in worker.env.items():
        monkeypatch.setenv(name, value)
    worker.open({"item": "1", "sample": 1})
    return SimpleNamespace(
        client=worker, backbone=backbone, gateway=gateway, url=worker.env["OPENAI_BASE_URL"]
    )


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("halo_cli.backbone.upstream.PAUSES", (0.001, 0.001))
    monkeypatch.setattr("halo_cli.backbone.upstream.BUSY_PAUSES", (0.001, 0.001))
