"""`halo runs`."""

from pathlib import Path

import click

from halo_cli.commands import options


@click.command("runs")
@click.argument("case", required=False, type=options.PATH)
@options.format_option("table", "json")
@options.runs_option
def command(case: Path | None, form: str, runs: Path) -> None:
    """List runs, finished or not, of every case or of one."""
    from halo_cli.results.saved import COLUMNS, list_runs
    from halo_cli.store.output import table_lines, to_json

    rows = list_runs(runs, case.absolute().name if case else None)
    if form == "json":
        text = to_json(rows, indent=2)
    elif rows:
        for row in rows:
            row["began"] = (row["began"] or "")[:16].replace("T", " ")
            row["verdicts"] = ", ".join(map(" ".join, (row["verdicts"] or {}).items()))
        header = ["began (UTC)" if name == "began" else name for name in COLUMNS]
        text = "\n".join(table_lines(header, (list(row.values()) for row in rows)))
    else:
        click.echo(f"There are no runs in {runs}. Start one with: halo run CASE", err=True)
        return
    click.echo(text.encode(errors="backslashreplace"))
