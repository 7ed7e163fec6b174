"""Decide which trials of a command case copy turns, and play a trial again if its copy was not faithful."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace

from halo_cli.backbone.gateway import Gateway
from halo_cli.backbone.meter import Meter
from halo_cli.base.records import Item, TrialRequest, TrialResult
from halo_cli.subjects.base.subject import Batch
from halo_cli.subjects.code.runner import Runner
from halo_cli.subjects.command.shared_turns import SharedTurns
from halo_cli.subjects.command.steadiness import Steadiness
from halo_plugin.language.vocabulary import CONTROL, ORIGINAL
from halo_plugin.program.play import Play

# Runs the trial. The number is the time from which clock readings are the trial's own, if that is not now.
RunPlay = Callable[[Play, float | None], TrialResult]
# So many of an arm's copies that change the output are compared with a trial that plays every turn.
_COPIES_TO_CONFIRM = 3


class Sharing:
    """Any thread may use it. Only an item's cut arms copy, from the original of the same sample.

    They would get that original's replies from the cache in any case. The control plays on its own.
    """

    # A copy that cannot be checked is made only after a pause that the program is known not to notice.
    _longest_checked_pause = 0.0

    def __init__(self, steadiness: Steadiness, meter: Meter) -> None:
        self._steadiness, self._meter = steadiness, meter
        self._confirmed_copies = Counter[str]()
        self._turns: dict[Runner, SharedTurns] = {}
        # The series of this batch that have both an original and a cut arm.
        self._shared_series: set[Hashable] = set()
        self._has_failed = False

    def arrange(self, batch: Batch, has_earlier_turns: Callable[[Item], bool]) -> Batch:
        """Have an original run just before the cut arms that may copy from it. Others keep their order."""
        requests = [request for request in batch.requests if has_earlier_turns(request.item)]
        originals = {_series_of(request): request for request in requests if request.arm.name == ORIGINAL}
        self._shared_series = originals.keys() & {_series_of(cut) for cut in requests if cut.arm.cuts}
        ordered = {}
        for request in batch.requests:
            if self._is_shared(request):
                original = originals[_series_of(request)]
                ordered[original.trial] = original
            ordered[request.trial] = request
        return replace(batch, requests=list(ordered.values()), series_of=self._series_or_trial)

    def _is_shared(self, request: TrialRequest) -> bool:
        return _series_of(request) in self._shared_series

    def _series_or_trial(self, request: TrialRequest) -> Hashable:
        return _series_of(request) if self._is_shared(request) else request.trial

    def run(
        self, runner: Runner, gateway: Gateway, request: TrialRequest, play: Play, run_play: RunPlay
    ) -> TrialResult:
        if self._has_failed or not self._is_shared(request):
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
            is_trusted = self._confirmed_copies[request.arm.name] >= _COPIES_TO_CONFIRM
            if is_trusted or turns.is_as_the_original(result):
                return result
            return self._confirm(runner, result, run_play(play, None))
        result = run_play(play, None)
        # A trial that fails in both ways has failed by its cut.
        if result.outcome.status == "ok":
            self._has_failed = True
        return result

    def _confirm(self, runner: Runner, copied: TrialResult, played: TrialResult) -> TrialResult:
        """A copy may lack something that shows only in a later turn, such as the order of files' ctimes."""
        if played.outcome.status == "ok" and played.request_digests == copied.request_digests:
            self._confirmed_copies[played.outcome.arm] += 1
        else:
            self._has_failed = True
        # These replies were counted for the copy, and which trials get confirmed depends on timing.
        for call in runner.calls:
            if call.cached:
                self._meter.count_cached("backbone" if call.operation == "chat" else "embedder", -1)
        return played


def _series_of(request: TrialRequest) -> Hashable:
    """An original and its cut arms have the same series, which is named by the original's trial."""
    return request.trial if request.arm.name == CONTROL else request.trial.original
