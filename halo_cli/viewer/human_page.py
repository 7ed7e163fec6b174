"""The page on which a person judges. Until the end it gets only the questions, so it cannot reveal an arm."""

import contextlib
import json
import signal
import sys
from collections.abc import Callable
from typing import cast, get_args

import click
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from halo_cli.base.access import Access
from halo_cli.base.errors import BadInput
from halo_cli.base.progress import say
from halo_cli.base.records import Item
from halo_cli.case.scripts import CONVERSATIONS
from halo_cli.judge.human import HumanJudge, ShownPair
from halo_cli.judge.pairs import Winner
from halo_cli.report.findings import findings
from halo_cli.report.html.run_pairs import script_of
from halo_cli.results.judgings import Judging
from halo_cli.results.model import Summary
from halo_cli.viewer.server import page, serve_pages
from halo_plugin.language.vocabulary import TEST


def collect_answers(
    human: HumanJudge, judging: Judging, port: int, conclude: Callable[[], Summary]
) -> Summary | None:
    """Serve the questions, and at the end show and return what `conclude` gives. None on Ctrl-C."""

    def announce(url: str) -> None:
        click.echo(url)
        say(f"Open that page. {human.answered:,} of {len(human.questions):,} questions are answered.")
        say("Each answer is saved at once, so Ctrl-C loses nothing.")

    handlers = _JudgingPage(human, judging, conclude)
    routes = [
        Route("/", handlers.show),
        Route("/answer", handlers.answer, methods=["POST"]),
        Route("/finish", handlers.finish, methods=["POST"]),
    ]
    with contextlib.suppress(KeyboardInterrupt):
        serve_pages(routes, Access(), port=port, say=announce)
    return handlers.summary


def _script(question: ShownPair) -> list[list[tuple[str, str]]]:
    """A judge is given an item's conversations as JSON."""
    with contextlib.suppress(KeyError, ValueError):
        return script_of(Item("", {CONVERSATIONS: json.loads(question.context[CONVERSATIONS])}), sys.maxsize)
    return []


class _JudgingPage:
    """The page's request handlers. They are async, so they run one at a time."""

    def __init__(self, human: HumanJudge, judging: Judging, conclude: Callable[[], Summary]) -> None:
        self._human = human
        self._journal = judging.answers
        self._report = judging.folder.path.absolute() / "report.html"
        self._conclude = conclude
        self._places = {question.id: at for at, question in enumerate(human.questions)}
        self.summary: Summary | None = None

    async def show(self, request: Request) -> Response:
        questions, answers = self._human.questions, self._human.answers
        asked = request.query_params.get("question", "")
        if asked not in self._places and self._unanswered():
            return self._onward()
        at = self._places.get(asked, len(questions))
        question = questions[at] if at < len(questions) else None
        return page(
            "judge.html",
            scope=TEST,
            finished=self.summary and findings(self.summary),
            report=self._report,
            script=_script(question) if question else [],
            question=question,
            chosen=question and answers.get(question.id),
            previous=questions[at - 1].id if at else None,
            following=questions[at + 1].id if at + 1 < len(questions) else "",
            number=at + 1,
            answered=self._human.answered,
            total=len(questions),
        )

    async def answer(self, request: Request) -> Response:
        question, winner = (request.query_params.get(name, "") for name in ("question", "winner"))
        if self.summary or question not in self._places or winner not in get_args(Winner):
            problem = "That answer is to no open question of this judging. Go back and reload."
            return PlainTextResponse(problem, 400)
        try:
            self._journal.append({"question": question, "winner": winner}, durable=True)
        except OSError as error:
            problem = f"The answer was not saved: {error.strerror}. Mend that, and reload."
            return PlainTextResponse(problem, 507)
        self._human.answers[question] = cast(Winner, winner)
        return self._onward()

    def _unanswered(self) -> str | None:
        return next((name for name in self._places if name not in self._human.answers), None)

    def _onward(self) -> Response:
        """Each question has an address of its own, so that the browser's back and forward work."""
        question = self._unanswered()
        return RedirectResponse(f"/?question={question}" if question else "/", 303)

    async def finish(self, request: Request) -> Response:
        if self.summary or self._human.answered < len(self._human.questions):
            return RedirectResponse("/", 303)
        try:
            self.summary = self._conclude()
        except (BadInput, OSError) as error:
            return PlainTextResponse(f"The answers are saved, but the result is not. {error}", 507)
        response = await self.show(request)
        # The server ends as it does on Ctrl-C, once this page is sent.
        response.background = BackgroundTask(signal.raise_signal, signal.SIGINT)
        return response
