"""Models that HALO runs on the user's own machine. Each module imports its runtime only when it is used."""

from halo_cli.backbone.local.runtime import missing

__all__ = ["missing"]
