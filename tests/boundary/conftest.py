import pytest

from tests.boundary.product import FakeProduct, judging
from tests.support.model_server import ModelServer


@pytest.fixture(autouse=True)
def _own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def judge():
    with ModelServer(judging) as server:
        yield server


@pytest.fixture
def product():
    with FakeProduct() as server:
        yield server
