"""The pairwise judge: a chat model that sees each pair in both orders."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypedDict

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.faults import ModelError
from halo_cli.backbone.model import Model, ModelAnswer
from halo_cli.backbone.soundness import why_unsound
from halo_cli.base.files import digest
from halo_cli.base.pool import StopPolicy, run_parallel
from halo_cli.base.workers import Workers
from halo_cli.judge.pairs import NO_ANSWER, UNREADABLE, Judgement, Order, Pair, Side
from halo_cli.judge.prompt import REMINDER, RESPONSE_FORMAT, read_answer, text_of, write_prompt

ATTEMPTS = 3
SIDES: tuple[Side, Side] = ("original", "cut")
_WHY_UNSOUND: dict[str | None, str] = {
    "clipped": " It ran out of tokens: raise `max_tokens` under `judge:`.",
    "filtered": " The provider's filter stopped it: choose another judge.",
    "prompt_lost": " The server read only a part of the prompt: give the judge a longer context.",
}

# An order, and the model that answered it if one did.
Answer = tuple[Order, str | None]


class _Form(TypedDict):
    """How a request is made: which attempt it is, and whether it asks for the answer by JSON schema."""

    attempt: int
    schema: bool


@dataclass
class PairwiseJudge:
    model: Model
    cache: ReplyCache
    seed: int
    # None lets HALO choose how many calls are made at once.
    workers: int | None
    origins: tuple[str, ...]
    kind = "pairwise"
    _takes_schema = True

    def __post_init__(self) -> None:
        fixed = self.workers or (1 if self.model.endpoint.is_local else None)
        self._workers = Workers(fixed, lambda: [self.model.throttle])

    def judge(self, pairs: Sequence[Pair], done: Callable[[int, Judgement], None]) -> None:
        """Ask about each pair in both orders. An order is a task, so the workers stay busy to the end."""
        answers: dict[int, dict[Side, Answer]] = defaultdict(dict)

        def answered(task: tuple[int, Pair, Side], answer: Answer) -> None:
            index, _, first = task
            answers[index][first] = answer
            if len(answers[index]) == len(SIDES):
                both = answers.pop(index)
                done(index, judgement_of([both[side] for side in SIDES]))

        tasks = [(index, pair, first) for index, pair in enumerate(pairs) for first in SIDES]
        # When one call stops the run, the calls in flight are already paid for, so they get time to arrive.
        policy = StopPolicy(wait_seconds=5.0)
        run_parallel(tasks, lambda task: self._ask(*task[1:]), answered, workers=self._workers, policy=policy)

    def _ask(self, pair: Pair, first: Side) -> Answer:
        prompt = write_prompt(pair, first)
        # Refusals and unreadable answers are never cached. So that a rerun need not pay for them again,
        # the cache also keeps the form of request that was answered, unless that is the usual one.
        request_identity = [self.model.endpoint.model, self.seed, pair.item, pair.sample, prompt]
        form_key = digest(["judge's request", *request_identity])
        cached = self.cache.get(form_key, self.origins)
        form: _Form = cached["body"] if cached else _Form(attempt=1, schema=self._takes_schema)
        while True:
            try:
                reply, form = self._send(pair, prompt, form)
            except ModelError as error:
                return Order(first=first, winner=None, reason=str(error)), None
            if not reply.unsound and (answer := read_answer(text_of(reply.body), pair)):
                if form != _Form(attempt=1, schema=True) and not cached:
                    self.cache.put(form_key, {"body": form}, self.origins)
                winner, reason = answer
                return Order(first=first, winner=winner, reason=reason), reply.model
            if form["attempt"] >= ATTEMPTS:
                return Order(first=first, winner=None, reason=_why_unreadable(reply)), reply.model
            # The last attempt goes without the schema, which some endpoints accept and then garble.
            attempt = form["attempt"] + 1
            form = _Form(attempt=attempt, schema=form["schema"] and attempt < ATTEMPTS)

    def _send(self, pair: Pair, prompt: str, form: _Form) -> tuple[ModelAnswer, _Form]:
        """Send the prompt. Return the reply, and the form of request that got it."""
        content = prompt if form["attempt"] == 1 else f"{prompt} {REMINDER}"
        request: dict[str, Any] = {"messages": [{"role": "user", "content": content}]}
        if form["attempt"] == 1:
            # Only the first attempt has temperature 0, at which a retry would repeat the answer.
            request["temperature"] = 0
        if form["schema"]:
            request["response_format"] = RESPONSE_FORMAT

        def is_usable(body: dict[str, Any]) -> bool:
            is_whole = why_unsound(request, body, own_limit=None) is None
            return is_whole and read_answer(text_of(body), pair) is not None

        try:
            reply = self.model.chat(
                request,
                scope={"judge": form["attempt"], "item": pair.item, "sample": pair.sample},
                accept=is_usable,
            )
        except ModelError as error:
            if error.status != HTTPStatus.BAD_REQUEST or not form["schema"]:
                raise
            # Endpoints word this refusal in many ways: it was the schema if the same request passes without.
            plain = self._send(pair, prompt, form | {"schema": False})
            self._takes_schema = False
            return plain
        return reply, form


def _why_unreadable(reply: ModelAnswer) -> str:
    advice = _WHY_UNSOUND.get(reply.unsound, "")
    return f"No readable answer in {ATTEMPTS} attempts.{advice} The last was: {text_of(reply.body)}"


def judgement_of(answers: list[Answer]) -> Judgement:
    """Combine the answers for both orders. A side wins only if it wins in both."""
    orders = tuple(order for order, _ in answers)
    models = tuple(sorted({model for _, model in answers if model}))
    results = {order.result for order in orders}
    if "failed" in results:
        failure = UNREADABLE if all(model for _, model in answers) else NO_ANSWER
        return Judgement(result="failed", failure=failure, orders=orders, models=models)
    return Judgement(result=results.pop() if len(results) == 1 else "tie", orders=orders, models=models)
