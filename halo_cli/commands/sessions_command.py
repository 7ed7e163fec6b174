"""`halo sessions`"""

import functools
import sys
from pathlib import Path

import click
from click.core import ParameterSource

from halo_cli.base.errors import BadInput
from halo_cli.base.wording import count, printable
from halo_cli.commands import options

# One id may have been used under several labels, or by several agents.
_LISTING = """
WITH named AS (
    SELECT session_id, session_kind, string_agg(DISTINCT agent, ', ' ORDER BY agent) AS agent,
        string_agg(DISTINCT session_label, ', ' ORDER BY session_label) AS session_label
    FROM spans GROUP BY ALL
)
SELECT session_id, session_kind, named.session_label, named.agent,
    date_trunc('second', start_time) AS start_time, traces, spans, left_out
FROM sessions JOIN named USING (session_id, session_kind)
WHERE {shown} ORDER BY sessions.start_time, session_id, session_kind
"""


@click.group("sessions", invoke_without_command=True)
@click.option(
    "--scope",
    type=options.SCOPE,
    help="Default: daily sessions, and those that were left out of daily results.",
)
@click.option("--label", metavar="GLOB", help="Only sessions whose label matches.")
@options.format_option("table", "csv", "json")
@options.traces_option
@click.pass_context
def command(ctx: click.Context, scope: str | None, label: str | None, form: str, traces: Path) -> None:
    """List sessions, mark them as tests, or forget them."""
    if ctx.invoked_subcommand:
        if scope or label:
            raise BadInput(
                f"--scope and --label only choose what is listed. Give {ctx.invoked_subcommand} ids."
            )
        if ctx.get_parameter_source("traces") is ParameterSource.COMMANDLINE:
            ctx.obj = traces
        return
    from halo_cli.store import layout, output, query

    with query.connect(traces, scope or "all", label) as db:
        shown = "true" if scope else "session_kind = 'daily' OR left_out IS NOT NULL"
        output.print_result(db.execute(_LISTING.format(shown=shown)), form)
    if note := layout.note_if_empty(traces):
        click.echo(note, err=True)
    elif form == "table":
        click.echo("To look inside one: halo trace ID", err=True)


def _store(traces: Path) -> Path:
    """Return the store's folder. A --traces before the subcommand counts too."""
    earlier: Path | None = click.get_current_context().obj
    return earlier or traces


@command.command()
@click.argument("ids", metavar="SESSION...", nargs=-1, required=True)
@options.traces_option
def mark(ids: tuple[str, ...], traces: Path) -> None:
    """Make sessions tests, which leaves them out of daily results."""
    from halo_cli.store import sessions

    found = sessions.resolve_sessions(_store(traces), ids)
    sessions.mark(_store(traces), found)
    for session in found:
        click.echo(f"{printable(session)} is now a test, with any spans that it gets later.")


@command.command()
@click.argument("ids", metavar="SESSION...", nargs=-1, required=True)
@click.option("--force", is_flag=True, help="Also bring back daily use whose session id a test has carried.")
@options.traces_option
def unmark(ids: tuple[str, ...], force: bool, traces: Path) -> None:
    """Undo mark."""
    from halo_cli.store import sessions

    for session in sessions.unmark(_store(traces), ids, force=force):
        click.echo(f"{printable(session)} is no longer marked.")


@command.command()
@click.argument("ids", metavar="[SESSION]...", nargs=-1)
@click.option(
    "--older-than", metavar="WHEN", help="All spans, daily and test, before an age (30d) or a date."
)
@click.option("--yes", is_flag=True, help="Do not ask first.")
@options.traces_option
@options.runs_option
def forget(ids: tuple[str, ...], older_than: str | None, yes: bool, traces: Path, runs: Path) -> None:
    """Remove spans from the disk, by session or by age."""
    from halo_cli.run.forget import forget_derived
    from halo_cli.store import sessions, times
    from halo_cli.store.forget import forget_before, forget_sessions

    def confirm(what: str) -> None:
        if not yes and sys.stdin.isatty():
            click.confirm(f"Forget {printable(what)} for good?", abort=True, err=True)

    if bool(ids) == (older_than is not None):
        raise BadInput("Say what to forget: either session ids, or --older-than 30d.")
    forget_replays = functools.partial(forget_derived, runs)
    if older_than is None:
        found = sessions.resolve_sessions(_store(traces), ids)
        confirm(", ".join(found))
        spans = forget_sessions(_store(traces), found, forget_replays)
    else:
        when = times.parse_time("--older-than", older_than)
        confirm(f"every span from before {when:%Y-%m-%d %H:%M} UTC")
        spans = forget_before(_store(traces), when, forget_replays)
    click.echo(f"Forgot {count(spans, 'span')}.")
    if any(path.is_dir() for path in runs.glob("*")):
        click.echo(f"Any replays of them in {runs} are gone too, with their cached replies.", err=True)
    else:
        click.echo(f"There are no runs in {runs}. Replays of them that you keep elsewhere remain.", err=True)
