"""Play a script's first turns once, in the original, and copy them into each cut arm up to its first cut.

To copy a turn is to make its changes to the files, and to send its model requests through the gateway again.
So the arm has its own crossings, calls and spans, and only the start of the program is saved.
Turns are copied only on the worker that played them, since files and prompts may hold its paths or token.
"""

import json
import os
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from halo_cli.backbone.client import Call, Received, TrialCalls
from halo_cli.backbone.completions import Json
from halo_cli.backbone.dialects.base import HttpRequest
from halo_cli.base.records import Arm, TrialRequest, TrialResult
from halo_cli.sandbox.client import SupervisorClient
from halo_cli.subjects.code.runner import Runner
from halo_cli.subjects.prompts.editor import PromptEditor
from halo_cli.subjects.prompts.questions import Files, Questions
from halo_plugin.isolation.copying import with_side_files
from halo_plugin.language import vocabulary as v
from halo_plugin.language.selectors import parse_selectors
from halo_plugin.program.shared_turns import COPY, COPY_LATE_CALLS, KEEP, NEW_PATHS


@dataclass(frozen=True, kw_only=True)
class _Turn:
    # What the trial has recorded: the reply, and the changes to files.
    effects: Json
    # The requests before the reply, and those that background processes sent after it.
    requests: list[HttpRequest]
    late_requests: list[HttpRequest]
    # The text that the files of `prompt:` sites had at each request.
    files: list[Files]
    kept_ns: int


@dataclass(kw_only=True)
class _Original:
    began: float = field(default_factory=time.time)
    turns: list[_Turn] = field(default_factory=list)
    trial_calls: TrialCalls | None = None
    # Its item and sample, and the spans of its crossings, once it has finished well.
    finished: tuple[str, int] | None = None
    crossings: list[Json] = field(default_factory=list)
    output: str | None = None


@dataclass(frozen=True, kw_only=True)
class Copy:
    turns: int
    # When the original began. The copied files and requests may hold any time since then.
    began: float
    # The seconds since the last of these turns.
    pause: float
    # Whether the arm's next request must be the original's. It need not be once files have been put back.
    can_be_checked: bool


class SharedTurns:
    """Serves one worker in a sandbox, and keeps the turns of its latest original."""

    def __init__(self, runner: Runner, send: Callable[[HttpRequest], object]) -> None:
        """`send` hands a request to the gateway."""
        assert isinstance(runner.worker.launcher, SupervisorClient)
        assert runner.for_key
        self._sandbox, self._scratch = runner.worker.launcher, runner.worker.scratch
        self._client, self._for_key, self._send = runner.client, runner.for_key, send
        self._original = _Original()
        # What the running arm has copied, when it last did, and all its calls.
        self._copied: list[_Turn] = []
        self._copied_ns = 0
        self._arms_calls: TrialCalls | None = None
        self._client.routes |= {
            NEW_PATHS: self._new_paths,
            KEEP: self._keep,
            COPY: self._copy,
            COPY_LATE_CALLS: self._copy_late_calls,
        }

    def start_recording(self) -> list[str]:
        """Return the paths that the original's trial must watch."""
        self._original = _Original()
        paths = [str(self._scratch.temporary), str(self._scratch.work)]
        for spelling, copy in self._scratch.copies.items():
            real = os.path.realpath(spelling)
            paths += with_side_files(_highest_new_path(real))
            if os.path.isfile(copy):
                # Under its real path, the trial may find only a link to the copy.
                paths += with_side_files(copy)
        return paths

    def finish_recording(self, result: TrialResult) -> None:
        if result.outcome.status == "ok":
            self._original.finished = (result.outcome.item, result.outcome.sample)
            self._original.output = result.outcome.output
            self._original.crossings = [span for span in result.spans if v.SITE in span["attributes"]]

    def plan_copy(self, request: TrialRequest, writes_sites: Container[str]) -> Copy | None:
        """Find the turns that the original had played before the first crossing that this arm cuts."""
        original = self._original
        if original.finished != (request.item.id, request.sample):
            return None
        cuts = [crossing for crossing in original.crossings if _is_cut_by(request.arm, crossing)]
        turns = [turn for turn in original.turns if all(turn.kept_ns < cut["start_ns"] for cut in cuts)]
        if not turns:
            return None
        next_request = next(_chat_requests(original.trial_calls, after=turns), None)
        times_of_put_backs = [cut["start_ns"] for cut in cuts if cut["attributes"][v.SITE] in writes_sites]
        self._copied = []
        return Copy(
            turns=len(turns),
            began=original.began,
            pause=(time.time_ns() - turns[-1].kept_ns) / 1e9,
            can_be_checked=bool(next_request and all(next_request.time_ns < ns for ns in times_of_put_backs)),
        )

    def is_faithful(self, copy: Copy, result: TrialResult) -> bool:
        """Whether the arm went on from the copied turns as the original went on from its own."""
        original, arm = self._original.trial_calls, self._arms_calls
        if result.outcome.status != "ok" or not (original and arm):
            return False
        count = _count_requests(self._copied)
        if _exchanges(arm.calls()[:count]) != _exchanges(original.calls()[:count]):
            return False
        if any(v.CUT in span["attributes"] and span["start_ns"] < self._copied_ns for span in result.spans):
            return False
        if not copy.can_be_checked:
            return True
        # The program may notice the pause, or miss something that is no file. Its next prompt shows that.
        next_prompt = next(map(self._prompt_of, _chat_requests(arm, after=self._copied)), None)
        later_requests = _chat_requests(original, after=self._copied)
        return any(self._prompt_of(request) == next_prompt for request in later_requests)

    def is_as_the_original(self, result: TrialResult) -> bool:
        """Whether the pair is a tie in any case, so that the copy cannot have made a finding."""
        return result.outcome.output == self._original.output and not result.outcome.checks

    def _prompt_of(self, request: Received) -> Json:
        return self._for_key({"messages": request.body["messages"]})

    def _new_paths(self, question: bytes) -> list[str]:
        _, new = self._sandbox.writes()
        return sorted(set(map(_highest_new_path, new)))

    def _keep(self, body: bytes) -> bool:
        """Return whether the turn can be copied."""
        trial, turns = self._client.trial, self._original.turns
        assert trial
        self._original.trial_calls = trial
        calls = trial.calls()
        changed_real_files, _ = self._sandbox.writes()
        # A request that was sent again has replaced its failed call.
        if changed_real_files or len(calls) != len(trial.received) or any(call.error for call in calls):
            return False
        effects, earlier = json.loads(body), _count_requests(turns)
        before_reply = sum(call.start_ns <= effects["end_ns"] for call in calls)
        requests = [sent.http for sent in trial.received]
        turn = _Turn(
            effects=effects,
            requests=requests[earlier:before_reply],
            late_requests=requests[before_reply:],
            files=_questions_of(trial).answered[sum(len(turn.files) for turn in turns) :],
            kept_ns=time.time_ns(),
        )
        turns.append(turn)
        return True

    def _copy(self, question: bytes) -> Json:
        self._arms_calls = self._client.trial
        assert self._arms_calls
        turn = self._original.turns[len(self._copied)]
        self._copied.append(turn)
        _questions_of(self._arms_calls).known_ahead.extend(turn.files)
        self._send_again(turn.requests)
        return turn.effects

    def _copy_late_calls(self, question: bytes) -> None:
        self._send_again(self._copied[-1].late_requests)

    def _send_again(self, requests: Sequence[HttpRequest]) -> None:
        for request in requests:
            self._send(replace(request, client_connected=lambda: True))
        self._copied_ns = time.time_ns()


def _is_cut_by(arm: Arm, crossing: Json) -> bool:
    labels = crossing["attributes"]
    site, channel, step = labels[v.SITE], labels.get(v.CHANNEL), labels.get(v.STEP)
    return any(
        selector.matches(site=site, channel=channel, step=step, occurrence=labels[v.OCCURRENCE])
        for cut in arm.cuts
        for selector in parse_selectors(cut)
    )


def _chat_requests(trial: TrialCalls | None, *, after: Iterable[_Turn]) -> Iterator[Received]:
    later = trial.received[_count_requests(after) :] if trial else []
    return (request for request in later if "messages" in request.body)


def _count_requests(turns: Iterable[_Turn]) -> int:
    return sum(len(turn.requests) + len(turn.late_requests) for turn in turns)


def _exchanges(calls: Iterable[Call]) -> dict[str, Json | None]:
    """Calls that were made at the same time may be copied in another order."""
    return {call.request_digest: call.response for call in calls}


def _questions_of(trial: TrialCalls) -> Questions:
    return trial.editor.questions if isinstance(trial.editor, PromptEditor) else Questions()


def _highest_new_path(path: str) -> str:
    """For ~/.cache/agent/log, that is ~/.cache/agent if the machine has ~/.cache and no more."""
    missing = [folder for folder in Path(path).parents if not os.path.lexists(folder)]
    return str(missing[-1]) if missing else path
