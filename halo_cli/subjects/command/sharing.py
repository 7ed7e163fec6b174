"""Decide which trials of a command case copy turns, and play a trial again if its copy was not faithful."""

import json
from collections.abc import Callable, Hashable
from dataclasses import replace

from halo_cli.backbone.gateway import Gateway
from halo_cli.base.records import TrialRequest, TrialResult
from halo_cli.subjects.base.subject import Batch
from halo_cli.subjects.code.runner import Runner
from halo_cli.subjects.command.shared_turns import SharedTurns
from halo_cli.subjects.command.steadiness import Steadiness
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL
from halo_plugin.program.play import Play

# Runs the trial. The number is the time from which clock readings are the trial's own, if that is not now.
RunPlay = Callable[[Play, float | None], TrialResult]


class Sharing:
    """Any thread may use it. Only an item's cut arms copy, from the original of the same sample.

    They would get that original's replies from the cache in any case. The control plays on its own.
    """

    # A copy that cannot be checked is made only after a pause that the program is known not to notice.
    _longest_checked_pause = 0.0

    def __init__(self, steadiness: Steadiness) -> None:
        self._steadiness = steadiness
        self._turns: dict[Runner, SharedTurns] = {}
        # The series that have a cut arm, and so something to gain.
        self._shared_series: set[Hashable] = set()
        self._has_failed = False

    def arrange(self, batch: Batch) -> Batch:
        """Have each original run before its cut arms, and on the same worker."""
        requests = batch.requests
        self._shared_series = {_series_of(request) for request in requests if request.arm.cuts}
        places = {(request.item.id, request.sample): place for place, request in enumerate(requests)}
        ordered = sorted(
            requests,
            key=lambda request: (places[request.item.id, request.sample], request.arm.name != ORIGINAL),
        )
        return replace(batch, requests=ordered, series_of=_series_of)

    def run(
        self, runner: Runner, gateway: Gateway, request: TrialRequest, play: Play, run_play: RunPlay
    ) -> TrialResult:
        if _series_of(request) not in self._shared_series or self._has_failed or not _can_be_copied(play):
            return run_play(play, None)
        if runner not in self._turns:
            self._turns[runner] = SharedTurns(runner, gateway.handle)
        turns = self._turns[runner]
        if request.arm.name == ORIGINAL:
            result = run_play(replace(play, paths_to_record=turns.start_recording()), None)
            turns.finish_recording(result)
            return result
        # Copies would hide that a program's prompts differ by chance.
        copy = turns.plan_copy(request, play.sites) if self._steadiness.is_shown else None
        if copy is None or not (copy.can_be_checked or copy.pause <= self._longest_checked_pause):
            return run_play(play, None)
        result = run_play(replace(play, turns_to_copy=copy.turns), copy.began)
        if runner.worker.killed or result.outcome.status == "model_failed":
            return result
        if turns.is_faithful(copy, result):
            self._longest_checked_pause = max(self._longest_checked_pause, copy.pause)
            return result
        result = run_play(play, None)
        # A trial that fails in both ways has failed by its cut.
        if result.outcome.status == "ok":
            self._has_failed = True
        return result


def _series_of(request: TrialRequest) -> Hashable:
    return request.item.id, request.sample, request.arm.name == CONTROL


def _can_be_copied(play: Play) -> bool:
    """A server keeps state that is no file. A port is another in each trial, and files may hold it."""
    has_port = "{port}" in json.dumps([play.command, play.resume, play.jobs, play.env, play.files])
    return sum(map(len, play.script.values())) > 1 and not (play.http or has_port)
