"""The page on which a person judges. It gets only the questions, so it cannot reveal an arm."""

import contextlib
import signal
from typing import cast, get_args

import click
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from halo_cli.base.access import Access
from halo_cli.base.files import Journal
from halo_cli.base.progress import say
from halo_cli.judge.human import HumanJudge
from halo_cli.judge.pairs import Winner
from halo_cli.viewer.server import page, serve_pages
from halo_plugin.language.vocabulary import TEST


def collect_answers(human: HumanJudge, answers: Journal, port: int) -> bool:
    """Serve the questions until the person finishes (True) or presses Ctrl-C (False)."""

    def announce(url: str) -> None:
        click.echo(url)
        say(f"Open that page. {human.answered:,} of {len(human.questions):,} questions are answered.")
        say("Each answer is saved at once, so Ctrl-C loses nothing.")

    handlers = _JudgingPage(human, answers)
    routes = [
        Route("/", handlers.show),
        Route("/answer", handlers.answer, methods=["POST"]),
        Route("/finish", handlers.finish, methods=["POST"]),
    ]
    with contextlib.suppress(KeyboardInterrupt):
        serve_pages(routes, Access(), port=port, say=announce)
    return handlers.finished


class _JudgingPage:
    """The page's request handlers. They are async, so they run one at a time."""

    def __init__(self, human: HumanJudge, answers: Journal) -> None:
        self._human = human
        self._journal = answers
        self._places = {question.id: at for at, question in enumerate(human.questions)}
        self.finished = False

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
            finished=self.finished,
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
        if self.finished or question not in self._places or winner not in get_args(Winner):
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
        if self.finished or self._human.answered < len(self._human.questions):
            return RedirectResponse("/", 303)
        self.finished = True
        response = await self.show(request)
        # The server ends as it does on Ctrl-C, once this page is sent.
        response.background = BackgroundTask(signal.raise_signal, signal.SIGINT)
        return response
