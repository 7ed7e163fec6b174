import textwrap
import types

import pytest

from halo_plugin.gate.attach import attach
from halo_plugin.gate.gate import Cuts, Gate, activate
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.language.sites import parse_site
from halo_plugin.spans.sessions import Session
from halo_plugin.spans.tracing import Recorder


class Bench:
    """A gate in this process, with the rows of its spans."""

    def __init__(self):
        self.rows = []

    def trial(self, cut=None, item=None):
        def fail(site, error):
            raise error

        cuts = Cuts(parse_selectors(cut) if cut else (), item or {})
        activate(Gate(recorder=self._recorder(), session=Session(kind="test"), cuts=cuts, on_fault=fail))

    def daily(self, **options):
        activate(Gate(recorder=self._recorder(), session=Session(), **options))

    def agent(self, source, at=None, **spec):
        """A module with a site named `s` at `at`."""
        module = types.ModuleType("agent")
        exec(textwrap.dedent(source), vars(module))
        if at:
            label = {} if "step" in spec else {"channel": "M->A"}
            self.undo = attach(parse_site("s", {"at": f"agent:{at}", **label, **spec}), module)
        return module

    def column(self, name):
        return [row["attributes"].get(name) for row in self.rows]

    def _recorder(self):
        return Recorder(self.rows.append, agent="bench")


@pytest.fixture
def bench():
    yield Bench()
    activate(None)
