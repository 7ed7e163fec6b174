"""A judge that begins on a pair as soon as both its trials have ended, while later ones still run."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue

from halo_cli.judge.pairs import Pair, Side
from halo_cli.judge.pairwise import SIDES, Answer, PairwiseJudge, judgement_of
from halo_cli.judge.proof import JudgedPair, likely_first_test


@dataclass
class EarlyJudge(PairwiseJudge):
    """Early answers stay here until `judge` asks for them, so they change no verdict and no count."""

    _answers: dict[tuple[str, Side], Future[Answer]] = field(default_factory=dict)
    _offered: SimpleQueue[tuple[Pair, Side, Future[Answer]] | None] = field(default_factory=SimpleQueue)

    def offer(self, pair: Pair) -> None:
        for first in SIDES:
            answer = Future[Answer]()
            if self._answers.setdefault((pair.digest, first), answer) is answer:
                self._offered.put((pair, first, answer))

    def offer_first_test(self, arm: Iterable[Pair]) -> None:
        """Begin the test of the judge too, if the answers that have come give one side a clear lead."""
        judged = []
        for pair in arm:
            answers = [self._answers.get((pair.digest, first)) for first in SIDES]
            come = [answer.result() for answer in answers if answer and _has_come(answer)]
            if len(come) == len(SIDES):
                judged.append(JudgedPair(pair, judgement_of(come)))
        for pair in likely_first_test(judged):
            self.offer(pair)

    @contextlib.contextmanager
    def taking_offers(self) -> Iterator[None]:
        done = threading.Event()
        threading.Thread(target=self._workers.watch, args=[done], daemon=True).start()
        threading.Thread(target=self._take_offer, daemon=True).start()
        try:
            yield
        finally:
            for answer in list(self._answers.values()):
                answer.cancel()
            self._offered.put(None)
            done.set()

    def _take_offer(self) -> None:
        """Answer one offer. Once it has a slot, another thread waits for the next."""
        if offer := self._offered.get():
            pair, first, answer = offer
            with self._workers.slot():
                threading.Thread(target=self._take_offer, daemon=True).start()
                if answer.set_running_or_notify_cancel():
                    try:
                        answer.set_result(super()._ask(pair, first))
                    except Exception as error:
                        answer.set_exception(error)

    def _ask(self, pair: Pair, first: Side) -> Answer:
        answer = self._answers.pop((pair.digest, first), None)
        if answer is None or answer.cancel():
            return super()._ask(pair, first)
        return answer.result()


def _has_come(answer: Future[Answer]) -> bool:
    return answer.done() and not (answer.cancelled() or answer.exception())
