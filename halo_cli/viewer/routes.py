"""The pages of `halo view`. Those under /daily read only daily use, and those under /test only tests."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from halo_cli.base.errors import BadInput
from halo_cli.report import agents
from halo_cli.report.daily import daily_report
from halo_cli.report.files import run_values
from halo_cli.report.html.marks import observed
from halo_cli.report.html.pages import daily_values
from halo_cli.results.saved import naming_damage, read_summary, run_folders
from halo_cli.results.table import read_row
from halo_cli.store.conversations import outline, place_of, read_turns, turn_with
from halo_cli.store.ids import resolve
from halo_cli.store.layout import KINDS
from halo_cli.store.query import connect
from halo_cli.viewer import changes, conversations, links, listings, memories
from halo_cli.viewer.asking import TURNS_A_PAGE, first_row, paging, scope_of, turns_asked_for
from halo_cli.viewer.chat import chat_of, prompts_of
from halo_cli.viewer.commands import Commands
from halo_cli.viewer.filters import read_filters
from halo_cli.viewer.judgings import Judgings
from halo_cli.viewer.runs import unfinished
from halo_cli.viewer.server import page
from halo_cli.viewer.timeline import timeline_of
from halo_plugin.language.vocabulary import DAILY

_MOST_COMPARED = 6


@dataclass(frozen=True)
class Shown:
    """A template, the tab that it belongs to, and its values."""

    template: str
    tab: str
    values: dict[str, Any]


View = Callable[[Request], Shown | Response]


class NotFound(BadInput):
    """The address names nothing that is stored."""


@dataclass(frozen=True)
class Viewer:
    traces: Path
    runs: Path

    def routes(self) -> list[Route]:
        views: dict[str, View] = {"/": self.home, "/daily": self.loop, "/test": self.run_list}
        views["/changes"] = self.stamp
        views["/test/table"] = self.table
        views["/test/runs/{case}/{name}"] = self.run
        for scope in KINDS:
            views[f"/{scope}/sessions"] = views[f"/{scope}/search"] = self.conversation_list
            views[f"/{scope}/conversation"] = self.conversation
            views[f"/{scope}/turns/{{trace}}"] = self.turn
            views[f"/{scope}/memories"] = self.memory_list
            views[f"/{scope}/memories/{{memory}}"] = self.memory
            views[f"/{scope}/labels"] = self.label_list
            views[f"/{scope}/crossings"] = self.crossing_list
            views[f"/{scope}/traces"] = self.trace_list
            views[f"/{scope}/traces/{{trace}}"] = self.trace
        views["/{rest:path}"] = _not_found
        return [Route(path, partial(self._answer, view)) for path, view in views.items()]

    def home(self, request: Request) -> Response:
        only_runs = run_folders(self.runs) and not (self.traces / DAILY).exists()
        return RedirectResponse("/test" if only_runs else "/daily")

    def stamp(self, request: Request) -> Response:
        return PlainTextResponse(changes.stamp(self.traces, self.runs, request.query_params.get("page", "")))

    def loop(self, request: Request) -> Shown:
        filters = read_filters(request.query_params)
        report = daily_report(self.traces, filters.label or None, filters.since)
        return Shown("daily.html", "Loop", daily_values(report))

    def run_list(self, request: Request) -> Shown:
        start = first_row(request, listings.PER_PAGE)
        listing = listings.list_runs(self.runs, read_filters(request.query_params), start)
        return _listed(request, "Runs", listing, start)

    def run(self, request: Request) -> Shown:
        case, name = request.path_params["case"], request.path_params["name"]
        folder = run_folders(self.runs).get(f"{case}/{name}")
        if folder is None:
            raise NotFound(f'There is no run "{case}/{name}" in {self.runs}.')
        label = f"{case}/{name}/*"
        if (state := unfinished(folder)) or not (summary := read_summary(folder)):
            about = {"title": f"{case} / {name}", "name": shlex.quote(name), "label": label}
            return Shown("unfinished.html", "Runs", about | {"state": state})
        judgings = Judgings(folder, request.query_params.get("judging"))
        with naming_damage(folder.path):
            values = run_values(folder, judgings.summary or summary, self.traces, judgings.shown)
        judgings.add_answers(values["data"]["pairs"])
        crossings = f"/test/crossings?{urlencode({'label': label})}"
        return Shown("run.html", "Runs", values | {"judgings": judgings, "crossings_link": crossings})

    def table(self, request: Request) -> Shown:
        folders = run_folders(self.runs)
        chosen = dict.fromkeys(request.query_params.getlist("run"))
        try:
            rows = [read_row(folders[name]) for name in chosen]
        except KeyError as name:
            raise NotFound(f"There is no run {name} in {self.runs}.") from None
        except BadInput as error:
            # With this status, a page that is open gives up the verdicts that it showed.
            raise NotFound(str(error)) from None
        if not rows:
            raise BadInput("Go back, and tick the runs that the table should have.")
        return Shown("table.html", "Runs", {"rows": rows, "say": agents})

    def conversation_list(self, request: Request) -> Shown:
        scope, start = scope_of(request), first_row(request, conversations.PER_PAGE)
        filters = read_filters(request.query_params)
        with connect(self.traces, scope) as db:
            rows, total = conversations.list_conversations(db, scope, filters, start)
        values = {"rows": rows, **paging(request, start, conversations.PER_PAGE, total)}
        return Shown("conversations.html", "Conversations", values)

    def conversation(self, request: Request) -> Shown:
        session, agent, wanted = (request.query_params.get(name, "") for name in ("session", "agent", "turn"))
        with connect(self.traces, scope_of(request)) as db:
            groups = outline(db, session, agent)
            if not groups:
                raise NotFound(f'The agent "{agent}" has no conversation "{session}" here.')
            start, end = turns_asked_for(request, place_of(wanted, groups), len(groups))
            traces = read_turns(db, groups[start:end], start + 1)
            chat = chat_of(db, [turn for trace in traces for turn in trace.by_script()], self._commands)
        values = {"session": session, "agent": agent, "chat": chat, "number": start // TURNS_A_PAGE + 1}
        values |= paging(request, start, TURNS_A_PAGE, len(groups))
        values["total"] = len(groups) + len(chat) - len(traces)
        if end >= len(groups):
            values["next"] = None
        return Shown("conversation.html", "Conversations", values)

    def turn(self, request: Request) -> Shown:
        with connect(self.traces, scope_of(request)) as db:
            turns = turn_with(db, resolve(db, "trace", request.path_params["trace"])).by_script()
            chat = chat_of(db, turns, self._commands)
        said = next((said for said in chat if request.query_params.get("span") in said.turn.by_id), chat[0])
        return Shown("turn.html", "Conversations", {"said": said, "prompts": prompts_of(said.turn)})

    def memory_list(self, request: Request) -> Shown:
        start, never_read = first_row(request, memories.PER_PAGE), request.query_params.get("read") == "never"
        filters = read_filters(request.query_params)
        with connect(self.traces, scope_of(request)) as db:
            rows, total = memories.list_memories(db, filters, start, never_read=never_read)
        values = {"rows": rows, "never_read": never_read, **paging(request, start, memories.PER_PAGE, total)}
        return Shown("memories.html", "Memories", values)

    def memory(self, request: Request) -> Shown:
        start, up_to = first_row(request, memories.PER_PAGE), request.query_params.get("version", "")
        with connect(self.traces, scope_of(request)) as db:
            memory = memories.read_memory(db, request.path_params["memory"], up_to, start)
        values = {"memory": memory, **paging(request, start, memories.PER_PAGE, memory.reads)}
        return Shown("memory.html", "Memories", values)

    def trace_list(self, request: Request) -> Shown:
        scope, start = scope_of(request), first_row(request, listings.PER_PAGE)
        filters, session = read_filters(request.query_params), request.query_params.get("session")
        with connect(self.traces, scope) as db:
            listing = listings.list_traces(db, scope, filters, session, start)
        return _listed(request, "Traces", listing, start)

    def crossing_list(self, request: Request) -> Shown:
        start, filters = first_row(request, listings.PER_PAGE), read_filters(request.query_params)
        with connect(self.traces, scope_of(request)) as db:
            listing = listings.list_crossings(db, request.query_params.get("of", "M->A"), filters, start)
        return _listed(request, "Traces", listing, start)

    def label_list(self, request: Request) -> Shown:
        scope, start = scope_of(request), first_row(request, listings.PER_PAGE)
        chosen = request.query_params.getlist("compare") if scope == DAILY else []
        if len(chosen) > _MOST_COMPARED:
            raise BadInput(f"Set at most {_MOST_COMPARED} labels side by side.")
        with connect(self.traces, scope) as db:
            rows, total = listings.list_labels(db, start)
        compared = [daily_report(self.traces, label) for label in chosen]
        values = {"rows": rows, "compared": compared, "observed": observed}
        return Shown("labels.html", "Labels", values | paging(request, start, listings.PER_PAGE, total))

    def trace(self, request: Request) -> Shown:
        with connect(self.traces, scope_of(request)) as db:
            trace_id = resolve(db, "trace", request.path_params["trace"])
            turn = turn_with(db, trace_id)
        start, span = first_row(request, listings.PER_PAGE), request.query_params.get("span")
        found = timeline_of(turn, trace_id, start, span, self._commands)
        values = {"title": (found.first.name or "Trace")[:120], "timeline": found}
        return Shown(
            "trace.html", "Traces", values | paging(request, found.start, listings.PER_PAGE, found.spans)
        )

    @property
    def _commands(self) -> Commands:
        return Commands(self.traces, self.runs)

    def _answer(self, view: View, request: Request) -> Response:
        common: dict[str, Any] = {
            "scope": scope_of(request),
            "given": request.query_params,
            "path": request.url.path,
            "links": links,
            "commands": self._commands,
        }
        try:
            # Taken before the store is read, so that no later change is missed.
            # `url.path` would end at a "?" or "#" in a run's name.
            stamp = changes.stamp(self.traces, self.runs, request.scope["path"])
            shown = view(request)
        except (BadInput, OSError) as error:
            status = 404 if request.path_params or isinstance(error, NotFound) else 400
            values = {"message": str(error), "is_bad_filter": status == 400}
            return page("problem.html", status=status, served="", stamp="", **values, **common)
        if isinstance(shown, Response):
            return shown
        return page(shown.template, served=shown.tab, stamp=stamp, **common | shown.values)


def _listed(request: Request, tab: str, listing: listings.Listing, start: int) -> Shown:
    values = listing._asdict() | paging(request, start, listings.PER_PAGE, listing.total)
    return Shown("listing.html", tab, values)


def _not_found(request: Request) -> Response:
    raise NotFound("There is no such page.")
