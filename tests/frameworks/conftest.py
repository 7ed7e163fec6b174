import pytest

from tests.frameworks import lockers
from tests.support.any_provider import any_provider
from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer(lockers.model) as server:
        yield server


@pytest.fixture
def provider(server):
    with any_provider(server) as variables:
        yield variables
