"""An agent has exactly its own packages under HALO, whichever versions those are."""

import pytest

from tests.support.cases import ONE_PATH, arms_of, recalling, write_case
from tests.support.environments import environment
from tests.support.model_server import ModelServer
from tests.support.observing import observe, recorded, script

pytestmark = pytest.mark.slow

# Libraries such as FastAPI and Google's ADK look for the SDK, and use it if it can be imported.
USES_OPENTELEMETRY = """
import importlib.metadata, importlib.util, sys
assert not [name for name in sys.modules if name.startswith("opentelemetry")]
from opentelemetry import trace
if importlib.util.find_spec("opentelemetry.sdk"):
    from opentelemetry.sdk.trace import TracerProvider
    trace.set_tracer_provider(TracerProvider())
with trace.get_tracer("agent").start_as_current_span("own") as own:
    assert own.is_recording() == {has_sdk}
import opentelemetry
assert len(opentelemetry.__path__) == 1
assert all(str(each.locate_file("")).startswith(sys.prefix) for each in importlib.metadata.distributions())
"""


@pytest.mark.parametrize(
    ("package", "version"), [("api", "1.20.0"), ("sdk", "1.20.0"), ("api", "1.45.2"), ("sdk", "1.46.1")]
)
def test_any_opentelemetry_is_observed_and_tested(halo, package, version):
    python = environment(f"otel-{package}", [f"opentelemetry-{package}=={version}"])
    checks = USES_OPENTELEMETRY.format(has_sdk=package == "sdk")
    agent = script(checks + "import halo_plugin; halo_plugin.cross('M->A', 'words', site='notes')")
    assert observe(python, agent).stderr == ""
    assert recorded().labels() == [("notes", "M->A")]
    with ModelServer(recalling) as server:
        case = write_case(server, checks + ONE_PATH, items=1)
        (case / ".venv").symlink_to(python.parent.parent)
        halo("run", case, "--name", "r")
    assert arms_of()["M->A"]["pairs"] == {"original": 1, "cut": 0, "tie": 0, "failed": 0}


def test_the_agents_own_wrapt_is_the_only_one():
    agent = """
        import halo_plugin, sys, wrapt
        halo_plugin.cross("M->A", "words", site="notes")
        files = [module.__file__ for name, module in sys.modules.items() if name.startswith("wrapt")]
        print(wrapt.__version__, all(file.startswith(sys.prefix) for file in files))
    """
    done = observe(environment("old-wrapt", ["wrapt==1.14.1"]), script(agent))
    assert (done.stdout, done.stderr) == ("1.14.1 True\n", "")
    assert recorded().labels() == [("notes", "M->A")]


@pytest.mark.parametrize("library", ["pyyaml", "ruamel.yaml"])
def test_a_yaml_sites_file_is_read_with_either_library(library):
    script('\ufeffsites: {notes: {channel: M->A, at: "agent:reply"}}', "sites.yml")
    agent = """
        import halo_plugin
        halo_plugin.instrument(sites="sites.yml")
        def reply(): return "words"
        reply()
    """
    assert observe(environment("yaml", [library]), script(agent)).stderr == ""
    assert recorded().labels() == [("notes", "M->A")]
