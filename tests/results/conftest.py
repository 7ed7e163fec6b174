import pytest
from click.testing import CliRunner

from halo_cli.commands.main import main
from tests.support.browser import browser, page  # noqa: F401
from tests.support.cases import recalling
from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer(recalling) as running:
        yield running


@pytest.fixture
def call():
    """The real command, in this process, for what starts no trial and no server."""

    def run(*arguments, status=0):
        done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run
