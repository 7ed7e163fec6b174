"""Keep the times and ids that a program puts in its prompts from defeating the reply cache and the audit.

The model always gets the real prompt. Only the cache key and the audit's digest lose these parts.
"""

import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from halo_cli.backbone.client import CallAttempt
from halo_cli.backbone.completions import Json
from halo_cli.backbone.model import ModelAnswer
from halo_plugin.language.values import change_texts
from halo_plugin.volatile import Mask, id_patterns

# The folder of any worker, of this run or an earlier one.
_ANY_WORKER = re.compile(r"halo-\w{8}(?:/\d+)?/trial")


class Volatile:
    """Serves one worker, and so one trial at a time."""

    def __init__(self, patterns: Sequence[str], own_texts: Sequence[str]) -> None:
        """`own_texts` differ from worker to worker, such as its folder and its token."""
        self._ids = id_patterns(own_texts, patterns)
        self.begin("")

    def begin(self, fixed: str, began: float | None = None) -> None:
        """Start a trial. What occurs in `fixed`, the text of its item, is never taken for volatile."""
        self._fixed, self._began = fixed, began or time.time()

    def for_key(self, request: Json) -> Json:
        mask = Mask(self._ids, self._fixed, self._began)
        return dict(change_texts(request, mask.apply, skip=frozenset()))

    def mask(self, text: str) -> str:
        return Mask(self._ids, self._fixed, self._began).apply(text)

    def answering(self, answer: Callable[[CallAttempt], ModelAnswer]) -> Callable[[CallAttempt], ModelAnswer]:
        """Ask again where a cached reply quotes an id of the trial for which it was written."""

        def answer_for_this_trial(attempt: CallAttempt) -> ModelAnswer:
            reply, request = answer(attempt), attempt.call.request
            if reply.cached and attempt.keyed_as != request and self._quotes_another_id(reply, request):
                return answer(replace(attempt, keyed_as=request))
            return reply

        return answer_for_this_trial

    def _quotes_another_id(self, reply: ModelAnswer, request: Json) -> bool:
        asked, written = json.dumps(request), json.dumps(reply.body.get("choices"))
        patterns = [*self._ids, _ANY_WORKER]
        return any(match[0] not in asked for pattern in patterns for match in pattern.finditer(written))
