"""Options that several commands take, with one meaning."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

SCOPE = click.Choice(["daily", "test", "all"])
COUNT = click.IntRange(min=1)
PORT = click.IntRange(0, 65535)
PATH = click.Path(path_type=Path)
_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


def format_option(*forms: str) -> Callable[[Command], Command]:
    """The first form is the default."""
    return click.option("--format", "form", type=click.Choice(forms), default=forms[0], show_default=True)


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

# For the commands that record.
label_option = click.option(
    "--label", metavar="TEXT", help="A label for the sessions, to select them by later."
)
test_option = click.option(
    "--test", is_flag=True, help="Record a test, which stays out of daily results. It keeps its text."
)
content_option = click.option(
    "--content", is_flag=True, help="Keep the text of daily use, not only its sizes and digests."
)

# For the commands that call models.
max_calls_option = click.option(
    "--max-calls", type=click.IntRange(min=0), help="Stop after this many uncached model calls."
)
max_cost_option = click.option(
    "--max-cost", metavar="USD", type=click.FloatRange(min=0), help="Stop once this much is spent."
)
workers_option = click.option(
    "--workers",
    type=COUNT,
    envvar="HALO_WORKERS",
    help="Trials, or judge calls, to run at once. Default: HALO_WORKERS, else as many as help.",
)
name_option = click.option(
    "--name", help="The run's name. Give it again to resume. Default: the date and time."
)
sandbox_option = click.option(
    "--sandbox",
    type=click.Choice(["auto", "required", "off"]),
    envvar="HALO_SANDBOX",
    help="Whether the system isolates each trial. Default: HALO_SANDBOX, else the case's, else auto.",
)
seed_option = click.option("--seed", type=int, help="A new seed repeats the experiment with fresh replies.")

# For the commands that start from a recording.
entry_option = click.option(
    "--entry", metavar="MODULE:FUNCTION", help="A function that returns the graph, in COMMAND's place."
)
sites_option = click.option("--sites", metavar="FILE", type=PATH, help="As for `halo observe`.")
