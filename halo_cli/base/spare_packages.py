"""Where an agent's interpreter finds the plugin, and the one package that the plugin imports."""

import importlib.metadata
from pathlib import Path

import halo_plugin

PLUGIN_FOLDER = Path(halo_plugin.__file__).parent


def spare_packages() -> Path:
    """Return the folder that holds HALO's own `wrapt`. It never goes on the agent's import path."""
    return Path(str(importlib.metadata.distribution("wrapt").locate_file("")))
