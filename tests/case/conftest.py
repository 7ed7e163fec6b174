from pathlib import Path

import pytest

from halo_cli.base.errors import BadInput
from halo_cli.case.load import load_case
from halo_cli.case.model import Overrides

# Three lines, so that what a test adds starts on line 4.
START = """\
entry: agent:run
inputs: {inputs}
sites: {{notes: {{channel: M->A, at: agent:recall}}, graded: {{step: outcome, at: agent:grade}}}}
"""


@pytest.fixture
def load():
    """Write a case to `mine/` and load it. `files` adds to it or replaces a file."""

    def run(more="", files=None, inputs="inputs.jsonl", **overrides):
        given = {
            "case.yaml": START.format(inputs=inputs) + more,
            "inputs.jsonl": '{"id": "a", "question": "Why?"}\n{"id": "b", "question": "How?"}\n',
        }
        for name, content in (given | (files or {})).items():
            path = Path("mine", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_case(Path("mine"), Overrides(**overrides))

    return run


@pytest.fixture
def refusal(load):
    def run(*arguments, **options):
        with pytest.raises(BadInput) as raised:
            load(*arguments, **options)
        return str(raised.value)

    return run
