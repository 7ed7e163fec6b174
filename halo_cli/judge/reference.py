"""The reference checker: a local model asks of each reply alone whether it entails the reference."""

from collections.abc import Callable, Sequence
from functools import cached_property

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.local import checker
from halo_cli.backbone.meter import Meter, price_of
from halo_cli.base.files import digest
from halo_cli.judge.pairs import Judgement, Pair, Result


class ReferenceChecker:
    kind = "reference"

    def __init__(
        self, endpoint: Endpoint, cache: ReplyCache, meter: Meter, *, origins: tuple[str, ...]
    ) -> None:
        self._endpoint = endpoint
        self._cache = cache
        self._meter = meter
        self._origins = origins

    def judge(self, pairs: Sequence[Pair], done: Callable[[int, Judgement], None]) -> None:
        """Judge the pairs one by one, since the model scores one reply at a time."""
        for index, pair in enumerate(pairs):
            original, cut = self._score(pair, pair.original), self._score(pair, pair.cut)
            # Two wrong replies can score far apart, so only a pass against a fail is a win.
            result: Result = "tie"
            if (original > 0) != (cut > 0):
                result = "original" if original > 0 else "cut"
            models = (self._endpoint.model,)
            done(index, Judgement(result=result, scores={"original": original, "cut": cut}, models=models))

    def _score(self, pair: Pair, reply: str) -> float:
        """Return the log-odds that the reply entails the reference. All samples and seeds share it."""
        # Further context, such as what the user said earlier, could entail the reference whatever the reply.
        question = next(iter(pair.context.values()), "")
        texts = (question, reply, pair.reference or "")
        key = digest(["reference checker", self._endpoint.model, texts])
        if entry := self._cache.get(key, self._origins):
            self._meter.count_cached("judge")
        else:
            price = price_of(self._endpoint)
            with self._meter.admit("judge", price, 0):
                entry = self._cache.put(key, {"body": {"score": self._entails(*texts)}}, self._origins)
                self._meter.count_paid("judge", price, 0, 0)
        return float(entry["body"]["score"])

    @cached_property
    def _entails(self) -> Callable[[str, str, str], float]:
        return checker.load(self._endpoint.local_name)
