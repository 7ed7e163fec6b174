"""Bring the plugin into an agent's interpreter without changing or shadowing any of its packages.

This file is run by path, before `halo_plugin` can be imported, so it uses only the standard library.
"""

import importlib.metadata
import importlib.util
import os
import sys


class Unusable(Exception):
    """The plugin cannot run in this interpreter. The message says what to do."""


def load_plugin(folder: str, spare_packages: str) -> None:
    """Load `halo_plugin` from `folder`. `spare_packages` serves only what the agent lacks."""
    if sys.version_info < (3, 10):  # noqa: UP036
        raise Unusable(f"{sys.executable} is Python {sys.version.split()[0]}. HALO needs 3.10 or newer.")
    if spare_packages not in sys.path:
        sys.path.append(spare_packages)
    spec = importlib.util.spec_from_file_location("halo_plugin", os.path.join(folder, "__init__.py"))
    assert spec
    assert spec.loader
    sys.modules["halo_plugin"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["halo_plugin"])
    try:
        tracing = importlib.import_module("halo_plugin.spans.tracing")
        tracing.Recorder(lambda row: None, agent="probe").start("probe", {}, parent=None).end()
    except (ImportError, AttributeError, TypeError) as error:
        version = importlib.metadata.version("opentelemetry-api")
        raise Unusable(
            f"The agent's opentelemetry-api {version} has no SDK to match ({error}). Install it:\n"
            f"  uv pip install -p {sys.executable} opentelemetry-sdk=={version}"
        ) from None


if __name__ == "halo_worker":
    try:
        load_plugin(*sys.argv[1:3])
    except Unusable as unusable:
        sys.exit(str(unusable))
    importlib.import_module("halo_plugin.worker.main").main()
