"""Bring the plugin into an agent's interpreter without changing or shadowing any of its packages.

This file is run by path, before `halo_plugin` can be imported, so it uses only the standard library.
"""

import importlib.util
import os
import sys


def load_plugin(folder: str, spare_packages: str) -> None:
    """Load `halo_plugin` from `folder`, and `wrapt` from `spare_packages` if the agent has none.

    The import path stays as it is, and `wrapt` needs no other package. So no package of HALO's can mix
    with one of the agent's.
    """
    if importlib.util.find_spec("wrapt") is None:
        _load_package("wrapt", os.path.join(spare_packages, "wrapt"))
    _load_package("halo_plugin", folder)


def _load_package(name: str, folder: str) -> None:
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec
    assert spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


if __name__ == "halo_worker":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"{sys.executable} is Python {sys.version.split()[0]}. HALO needs 3.10 or newer.")
    load_plugin(*sys.argv[1:3])
    importlib.import_module("halo_plugin.worker.main").main()
