"""The former place of names that are in halo_cli.subjects.replay.turns."""

from halo_cli.subjects.replay.turns import recorded_model as recorded_model
