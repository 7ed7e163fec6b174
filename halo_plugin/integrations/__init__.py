"""The built-in sites. Each library's are put in place once the agent imports it."""

from halo_plugin.integrations.install import install_built_in

__all__ = ["install_built_in"]
