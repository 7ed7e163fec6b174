"""What trials and probes share: the product, and the safe way to send it a message."""

import secrets
import threading
import uuid
from collections.abc import Collection
from dataclasses import dataclass, field

from halo_cli.case.kinds.boundary import BoundaryCase, Identity
from halo_cli.subjects.base.subject import TrialAbandoned
from halo_cli.subjects.boundary.cleaner import Cleaner
from halo_cli.subjects.boundary.product import Entry, Product, ProductMessage, ProductReply, TurnFailed
from halo_plugin.spans.boundary_messages import Announcer
from halo_plugin.trial.limits import too_much


@dataclass(frozen=True, kw_only=True)
class BoundaryRun:
    """What all trials of a run share."""

    case: BoundaryCase
    name: str
    product: Product
    cleaner: Cleaner
    announcer: Announcer
    checks: dict[str, str]
    stop: threading.Event = field(default_factory=threading.Event)


class Visitor:
    """A trial or a probe as the product meets it: a user who has some controls switched `off`."""

    def __init__(self, run: BoundaryRun, off: Collection[str], conversations: int) -> None:
        self._run, self._off = run, off
        self._controls = run.case.settings.controls
        self._values = {
            name: control.off if name in off else control.on for name, control in self._controls.items()
        }
        # The ids under which it appears in the product are random, so they tell nothing of the arm.
        self.user = _new_user(run.case.settings.identity)
        self.conversations = [str(uuid.uuid4()) for _ in range(conversations)]

    def _send(self, text: str, conversation: str, *, first: bool) -> ProductReply:
        run = self._run
        if run.stop.is_set():
            raise TrialAbandoned
        with run.cleaner.sending(self.user), run.announcer.sending(text, conversation):
            reply = run.product.send(ProductMessage(self.user, conversation, first, text, self._values))
        if len(reply.text) > (limit := run.case.settings.limits.output):
            raise TurnFailed("product_failed", too_much("returned", limit))
        return reply

    def _wait_for_memory(self, seconds: float) -> list[Entry]:
        """Wait for at least that long, and until the list of memories has settled. Return the list."""
        self._run.stop.wait(seconds - self._run.cleaner.settle)
        return self._run.cleaner.settled(self.user)


def _new_user(identity: Identity) -> str:
    if not identity.per_trial:
        return identity.user
    name, at, host = identity.user.partition("@")
    suffix = secrets.token_hex(6)
    return f"{name}+{suffix}@{host}" if at else f"{name}-{suffix}"
