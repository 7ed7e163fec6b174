import pytest
from click.testing import CliRunner

from halo_cli.commands.main import main


@pytest.fixture
def traces(tmp_path):
    return tmp_path / "traces"


@pytest.fixture
def cli():
    """The `halo` command inside this process, which saves a start-up for each of many small calls."""

    def run(*arguments, status=0, **options):
        done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
        assert done.exit_code == status, done.output
        return done

    return run
