"""Starts HALO in every Python process under `halo observe`, which puts this folder on PYTHONPATH.

Any version of Python may run this file, so it keeps to syntax that all of them read.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
# Python 2 empties a module that nothing refers to.
_THIS = sys.modules[__name__]


def _run_agents_sitecustomize():  # type: () -> None
    """Run the agent's own `sitecustomize`, if it has one. Python imports only the first that it finds."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    del sys.modules[__name__]
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, _THIS)


def _observe():  # type: () -> None
    modules = set(sys.modules)
    try:
        if sys.version_info < (3, 10):  # noqa: UP036
            raise RuntimeError("It is Python " + sys.version.split()[0] + ", and HALO needs 3.10 or newer.")
        import importlib
        import json
        import runpy

        plugin = os.path.dirname(os.path.dirname(_FOLDER))
        boot = runpy.run_path(os.path.join(plugin, "worker", "boot.py"))
        boot["load_plugin"](plugin, json.loads(os.environ["HALO_OBSERVE"])["spare_packages"])
        importlib.import_module("halo_plugin.observing.start").observe_command()
    except Exception as error:
        sys.stderr.write("HALO: " + sys.executable + " runs unobserved. " + str(error) + "\n")
        for name in set(sys.modules) - modules:
            if name.split(".")[0] in ("halo_plugin", "wrapt"):
                del sys.modules[name]
    _unload_shadowing_modules(set(sys.modules) - modules)


def _unload_shadowing_modules(loaded):  # type: (set[str]) -> None
    """Unload each module that HALO imported, such as `email`, if the agent has its own of that name."""
    script = getattr(sys, "argv", [""])[0]
    folder = "" if script in ("", "-", "-c", "-m") else os.path.dirname(os.path.realpath(script))
    for name in loaded:
        own = os.path.join(folder, name.split(".")[0])
        is_beside = os.path.isfile(own + ".py") or os.path.isfile(os.path.join(own, "__init__.py"))
        if is_beside and not name.startswith("halo_plugin"):
            del sys.modules[name]


try:
    _run_agents_sitecustomize()
finally:
    if os.environ.get("HALO_OBSERVE"):
        _observe()
