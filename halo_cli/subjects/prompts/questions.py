"""Ask a running trial for the text of its files. halo_plugin.trial.questions is the other end."""

import json
from collections import deque
from queue import Empty, SimpleQueue
from typing import Any

from halo_cli.backbone.faults import ModelError

_PATIENCE_SECONDS = 60

# The texts under each path.
Files = dict[str, list[str]]


class Questions:
    """One thread at a time may ask."""

    def __init__(self) -> None:
        self._questions = SimpleQueue[list[str] | None]()
        self._answers = SimpleQueue[dict[str, Any]]()
        # The answers so far, and those that are known ahead, since another trial has played this turn.
        self.answered: list[Files] = []
        self.known_ahead = deque[Files]()

    def ask(self, paths: list[str]) -> Files:
        """Raises ModelError, which fails the call, if the trial cannot tell."""
        if self.known_ahead:
            return self.known_ahead.popleft()
        self._questions.put(paths)
        try:
            answer = self._answers.get(timeout=_PATIENCE_SECONDS)
        except Empty:
            answer = {"error": f"the trial gave no answer in {_PATIENCE_SECONDS} s."}
        if "error" in answer:
            raise ModelError(f"A `prompt:` site could not be applied: {answer['error']}")
        self.answered.append(answer["files"])
        return self.answered[-1]

    def next_question(self, body: bytes) -> list[str] | None:
        """Take the trial's answer, if it sent one, and wait for the next question or the trial's end."""
        if answer := json.loads(body):
            self._answers.put(answer)
        return self._questions.get()

    def close(self) -> None:
        self._questions.put(None)
        self._answers.put({"error": "the trial has ended."})
