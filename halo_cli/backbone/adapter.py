"""Send a request, and work around the endpoint's refusals. What is sent depends on the request alone."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from halo_cli.backbone import reasoning
from halo_cli.backbone.completions import BOOKKEEPING, NATIVE, Json, request_digest
from halo_cli.backbone.endpoint import Api
from halo_cli.backbone.faults import NEEDS_RESPONSES, Refused
from halo_cli.backbone.workarounds import Workaround, omit, stop_in_halo, workaround_for

# Endpoints refuse one field at a time. No real request needs this many rounds.
_MOST_WORKAROUNDS = 16
_WANTS_REASONING = re.compile(
    r"thought.?signature|reasoning_content.*(passed back|missing)|missing.*reasoning_content", re.I
)


@dataclass(frozen=True)
class _Plan:
    """How requests of one kind are sent."""

    api: Api
    workarounds: tuple[Workaround, ...] = ()


class Adapter:
    """Remembers workarounds by kind of request, so that a refusal in one arm changes no other request.

    Two requests are of one kind if their settings are equal, and both or neither have tools. The endpoint
    would refuse both alike, so remembering only saves calls.
    """

    def __init__(self, api: Api | None, *, keep: tuple[str, ...] = ()) -> None:
        """With no `api`, the endpoint's refusals decide. The fields in `keep` are never changed."""
        self._api = api
        self._keep = keep
        self._plans: dict[str, _Plan] = {}

    def send(
        self, request: Json, send: Callable[[Json, Api], Json], recall: reasoning.Recall
    ) -> tuple[Json, list[Workaround]]:
        """Return the reply, and the workarounds that the request needed."""
        kind = _kind_of(request)
        plan = self._plans.get(kind) or _new_plan(request, self._api or "chat")
        # This one depends on the messages, so it is not remembered.
        for_messages: list[Workaround] = []
        while True:
            sent = reasoning.with_current_turn(request, recall)
            workarounds = [*for_messages, *plan.workarounds]
            for workaround in workarounds:
                sent = workaround.change(sent)
            try:
                body = send(sent, plan.api)
            except Refused as error:
                if _WANTS_REASONING.search(error.reason) and not for_messages:
                    for_messages = [reasoning.workaround_for(error.reason, request, recall)]
                elif better := self._better_plan(plan, error.reason, request, sent):
                    plan = better
                else:
                    raise
            else:
                self._plans[kind] = plan
                for workaround in reversed(workarounds):
                    if workaround.finish:
                        for choice in body["choices"]:
                            workaround.finish(choice)
                return body, workarounds

    def _better_plan(self, plan: _Plan, reason: str, request: Json, sent: Json) -> _Plan | None:
        may_change_api = self._api is None and plan.api == "chat" and "messages" in request
        if may_change_api and NEEDS_RESPONSES.search(reason):
            return _new_plan(request, "responses")
        workaround = workaround_for(reason, sent)
        if workaround is None or workaround.field in self._keep or len(plan.workarounds) >= _MOST_WORKAROUNDS:
            return None
        if NATIVE in request and workaround.finish and workaround.field != "tool_choice":
            return None  # The agent gets the API's own reply, which `finish` cannot change.
        return _Plan(plan.api, (*plan.workarounds, workaround))


def _new_plan(request: Json, api: Api) -> _Plan:
    if api != "responses":
        return _Plan(api)
    if "messages" not in request:
        return _Plan("chat")
    # The Responses API has none of these fields.
    workarounds = [omit(name) for name in ("seed", "n") if name in request]
    if "stop" in request:
        workarounds.append(stop_in_halo(request["stop"]))
    return _Plan(api, tuple(workarounds))


def _kind_of(request: Json) -> str:
    varying = ("messages", "input", "tools", "seed", BOOKKEEPING)
    return request_digest(
        {name: bool(value) if name in varying else value for name, value in request.items()}
    )
