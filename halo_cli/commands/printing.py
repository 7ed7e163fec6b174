"""Results, on standard output."""

import sys
from collections.abc import Iterable

import click


def echo_lines(lines: Iterable[str]) -> None:
    """Print the lines. A character that the terminal's encoding lacks is written as an escape."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
