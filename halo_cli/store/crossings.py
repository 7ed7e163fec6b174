"""The former place of names that are in halo_cli.store.ids."""

from halo_cli.store.ids import UnknownSpan as UnknownSpan
from halo_cli.store.ids import find_crossing as find_crossing
