import pytest


@pytest.fixture
def traces(tmp_path):
    return tmp_path / "traces"
