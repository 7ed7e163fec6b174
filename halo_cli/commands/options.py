"""Options that several commands take."""

from pathlib import Path

import click

_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)

traces_option = click.option(
    "--traces",
    type=_FOLDER,
    envvar="HALO_TRACES",
    default="traces",
    help="The trace store. Default: HALO_TRACES, else ./traces.",
)
runs_option = click.option(
    "--runs",
    type=_FOLDER,
    envvar="HALO_RUNS",
    default="runs",
    help="Where runs and the reply cache are kept. Default: HALO_RUNS, else ./runs.",
)
