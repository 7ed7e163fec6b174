import pytest

from tests.support.browser import browser, page  # noqa: F401
from tests.support.cases import recalling
from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer(recalling) as running:
        yield running
