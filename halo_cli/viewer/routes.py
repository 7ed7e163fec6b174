"""The pages of `halo view`. Those under /daily read only daily use, and those under /test only tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from halo_cli.base.errors import BadInput
from halo_cli.report import overview
from halo_cli.report.daily import daily_report
from halo_cli.report.files import run_values
from halo_cli.report.html.pages import daily_values
from halo_cli.results.saved import later_judgings, naming_damage, open_run, read_summary, run_folders
from halo_cli.store.layout import KINDS
from halo_cli.store.times import parse_time
from halo_cli.viewer import listings
from halo_cli.viewer.listings import PER_PAGE, Listing
from halo_cli.viewer.server import page
from halo_cli.viewer.timeline import read_timeline
from halo_plugin.language.vocabulary import DAILY, TEST

View = Callable[[Request], Response]


@dataclass(frozen=True)
class Viewer:
    traces: Path
    runs: Path

    def routes(self) -> list[Route]:
        views: dict[str, View] = {"/": self.home, "/daily": self.loop, "/test": self.run_list}
        views["/test/runs/{case}/{name}"] = self.run
        for scope in KINDS:
            views[f"/{scope}/sessions"] = self.sessions
            views[f"/{scope}/traces"] = self.trace_list
            views[f"/{scope}/traces/{{trace}}"] = self.trace
        views["/{rest:path}"] = _not_found
        return [Route(path, partial(_answer, view)) for path, view in views.items()]

    def home(self, request: Request) -> Response:
        only_runs = run_folders(self.runs) and not (self.traces / DAILY).exists()
        return RedirectResponse("/test" if only_runs else "/daily")

    def loop(self, request: Request) -> Response:
        label, since = (request.query_params.get(name, "") for name in ("label", "since"))
        report = daily_report(self.traces, label or None, parse_time("Since", since) if since else None)
        return page("daily.html", served="Loop", since=since, **daily_values(report))

    def run_list(self, request: Request) -> Response:
        return _listing(request, "Runs", listings.list_runs(self.runs, _first_row(request)))

    def run(self, request: Request) -> Response:
        case, name = request.path_params["case"], request.path_params["name"]
        folder = run_folders(self.runs).get((case, name))
        if folder is None:
            raise BadInput(f'There is no run "{case}/{name}" in {self.runs}.')
        if (summary := read_summary(folder)) is None:
            raise BadInput(f'This run is not finished. If it has stopped, resume it with --name "{name}".')
        judgings = overview.tables(open_run(folder)) if later_judgings(folder) else []
        with naming_damage(folder.path):
            values = run_values(folder, summary, self.traces)
        return page("run.html", served="Runs", judgings=judgings, **values)

    def sessions(self, request: Request) -> Response:
        scope, start, label = _scope(request), _first_row(request), request.query_params.get("label")
        if label is None:
            return _listing(request, "Sessions", listings.list_labels(self.traces, scope, start))
        return _listing(request, "Sessions", listings.list_sessions(self.traces, scope, label, start))

    def trace_list(self, request: Request) -> Response:
        session = request.query_params.get("session")
        traces = listings.list_traces(self.traces, _scope(request), session, _first_row(request))
        return _listing(request, "Traces", traces)

    def trace(self, request: Request) -> Response:
        scope, span = _scope(request), request.query_params.get("span")
        found = read_timeline(self.traces, scope, request.path_params["trace"], _first_row(request), span)
        links = _links(request, found.start, more=found.start + PER_PAGE < found.spans)
        title = (found.first.name or "Trace")[:120]
        return page("trace.html", scope=scope, served="Traces", title=title, timeline=found, **links)


def _answer(view: View, request: Request) -> Response:
    try:
        return view(request)
    except (BadInput, OSError) as error:
        status = 404 if request.path_params else 400
        return page("problem.html", status=status, scope=_scope(request), served="", message=str(error))


def _not_found(request: Request) -> Response:
    raise BadInput("There is no such page.")


def _scope(request: Request) -> str:
    return TEST if request.url.path.startswith("/test") else DAILY


def _first_row(request: Request) -> int:
    """Return the index of the first row on the page that the request asks for."""
    number = request.query_params.get("page", "1")
    if not (number.isdecimal() and len(number) < 9 and int(number)):
        raise BadInput(f'There is no page "{number}". Pages count from 1.')
    return (int(number) - 1) * PER_PAGE


def _links(request: Request, start: int, *, more: bool) -> dict[str, Any]:
    url, number = request.url.remove_query_params("span"), start // PER_PAGE + 1
    return {
        "previous": f"?{url.include_query_params(page=number - 1).query}" if start else None,
        "next": f"?{url.include_query_params(page=number + 1).query}" if more else None,
    }


def _listing(request: Request, tab: str, listing: Listing) -> Response:
    links = _links(request, _first_row(request), more=len(listing.rows) > PER_PAGE)
    shown = listing._replace(rows=listing.rows[:PER_PAGE])
    return page("listing.html", scope=_scope(request), served=tab, **shown._asdict(), **links)
