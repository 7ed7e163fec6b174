"""`halo report`"""

from pathlib import Path

import click

from halo_cli.commands import options


@click.command()
@click.option("--label", metavar="GLOB", help="Only spans whose session label matches.")
@click.option("--since", metavar="WHEN", help="An age (12h, 7d), today, yesterday, or an ISO date or time.")
@options.format_option("text", "json", "html")
@options.traces_option
def command(label: str | None, since: str | None, form: str, traces: Path) -> None:
    """Show which channels and evidence steps occur in daily use."""
    import dataclasses

    from halo_cli.report import daily, daily_text
    from halo_cli.store import layout, output, times

    report = daily.daily_report(traces, label, None if since is None else times.parse_time("--since", since))
    if form == "html":
        from halo_cli.report.html.pages import daily_values, render

        # The page says that it is UTF-8, whatever the terminal is.
        click.echo(render("daily.html", **daily_values(report)).encode())
    elif form == "json":
        click.echo(output.to_json(dataclasses.asdict(report), indent=2))
    else:
        click.echo(daily_text.render(report))
    if note := layout.note_if_empty(traces):
        click.echo(note, err=True)
