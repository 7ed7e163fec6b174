"""`halo import`"""

from pathlib import Path

import click

from halo_cli.base.errors import BadInput
from halo_cli.commands import options


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--content", is_flag=True, help="Keep the text of daily spans, not just sizes and digests.")
@options.traces_option
def command(files: tuple[str, ...], content: bool, traces: Path) -> None:
    """Import traces and logs from OTLP JSON or JSON Lines files.

    A file may be gzipped, and - is standard input. A span that is imported twice counts once.
    """
    from halo_cli.base.wording import count, printable
    from halo_cli.intake.otlp.files import import_file

    problems = []
    daily = stored = 0
    for name in files:
        imported = import_file(traces, name, content=content)
        problems += imported.problems
        daily += imported.daily
        total = imported.daily + imported.test
        stored += total
        if total:
            counts = f"{count(total, 'span')}, {imported.daily} daily, {imported.test} test"
            click.echo(printable(f"{name}: {counts}"))
    if daily and not content:
        click.echo("Daily spans were stored without their text. To keep it, import with --content.", err=True)
    if problems and stored:
        problems.append("The rest was imported. A mended file can be imported again.")
    if problems:
        raise BadInput("\n".join(map(printable, problems)))
