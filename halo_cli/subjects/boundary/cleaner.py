"""Keeping a product as it was: refuse a used identity, and remove what a test made and nothing else."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.subjects.boundary.journal import Claim, Ledger
from halo_cli.subjects.boundary.model import KINDS, Kind, Reach
from halo_cli.subjects.boundary.product import Entry, Product, TurnFailed
from halo_cli.subjects.boundary.secrets import hide, variables_used

_LOOKS_A_SETTLE = 4
# A product that never stops writing must not hold a run for ever.
_MOST_ROUNDS = 10
_LONGEST_QUOTE = 80


class Keeper:
    def __init__(self, product: Product, ledger: Ledger, reach: Reach, say: Callable[[str], None]) -> None:
        self._product, self._ledger, self._reach, self._say = product, ledger, reach, say
        # A person is slow enough, and each further look is work for them.
        self._by_hand = reach.by_hand is not None
        self._settle = 0.0 if self._by_hand else reach.settle
        # What each identity held of the test's at its last clean-up, if nothing was sent since.
        self._swept: dict[str, list[Entry]] = {}
        self._refusals: dict[Entry, str] = {}
        self.saw_other_owners = self.saw_earlier_conversations = False
        # Told the identity under which a memory turned up after its clean-up.
        self.on_late_write: Callable[[str], None] = lambda user: None

    def admit(self, user: str) -> None:
        """Note what the identity holds. Raises BadInput if that has a memory which no test made."""
        claim = self._ledger.claims.get(user, Claim())
        listed = self._listed(user, KINDS)
        # Many products fold the case of an id, and would file the test under this owner.
        for owner in {entry.owner for entry in listed} - {user}:
            if owner and owner.casefold() == user.casefold():
                raise BadInput(
                    f'The product holds entries of "{owner}", and may take the test identity "{user}" '
                    "for that user. Name an unused identity, written as the product writes it."
                )
        held = self._own(listed, user)
        foreign = [entry for entry in held if not claim.covers(entry)]
        if memories := [entry for entry in foreign if entry.kind == "memories"]:
            whose = " (some name no owner, so they may be its)" * any(not entry.owner for entry in memories)
            raise BadInput(
                f'The test identity "{user}" already holds memories that no test recorded in '
                f"{self._ledger.path.parent.parent} made: {len(memories)}{whose}. "
                "Nothing was sent. Name an unused identity, or remove them in the product yourself."
            )
        self.saw_earlier_conversations |= bool(foreign)
        self._ledger.claim(user, foreign)
        self._swept[user] = [entry for entry in held if claim.covers(entry)]

    @contextlib.contextmanager
    def sending(self, user: str) -> Iterator[None]:
        self._swept.pop(user, None)
        self._ledger.busy(user, time.time() + (self._reach.http.timeout if self._reach.http else 0))
        try:
            yield
        except TurnFailed as error:
            if error.status != "timed_out":
                self._ledger.busy(user, 0)
            raise
        self._ledger.busy(user, 0)

    def settled(self, user: str) -> list[Entry]:
        """The test's memories, once they have stayed the same for the settling time."""
        if "memories" not in self._product.lists:
            time.sleep(self._settle)
            return []
        found, quiet = self._made(user, ["memories"]), 0
        for _ in range(_MOST_ROUNDS * _LOOKS_A_SETTLE):
            if not self._settle or quiet == _LOOKS_A_SETTLE:
                break
            time.sleep(self._settle / _LOOKS_A_SETTLE)
            earlier, found = found, self._made(user, ["memories"])
            quiet = quiet + 1 if set(found) == set(earlier) else 0
        return found

    def sweep(self, user: str, memories: list[Entry] | None = None) -> list[Entry]:
        """Delete what the test made, and return what is still listed. `memories` were listed just now."""
        if self._by_hand and user in self._swept:
            return self._swept[user]
        found = (
            self._made(user, KINDS) if memories is None else memories + self._made(user, ["conversations"])
        )
        if user in self._swept and memory_ids(found) - memory_ids(self._swept[user]):
            self.on_late_write(user)
        stuck = False
        for _ in range(_MOST_ROUNDS):
            if not (mine := [entry for entry in found if self._may_delete(entry, user)]):
                break
            # Last first: where an id is a place in the list, a delete moves the later entries up.
            for entry in reversed(mine):
                self._delete(entry, user)
            # Some products take a while to forget.
            time.sleep(self._settle * stuck)
            earlier, found = found, self._made(user, KINDS)
            if stuck and set(found) == set(earlier):
                break
            stuck = set(found) == set(earlier)
        self._swept[user] = found
        return found

    def finish(self) -> list[Entry]:
        """Wait for late writes, sweep each identity again and close the journal. Returns what remains."""
        claims = {user: claim for user, claim in self._ledger.claims.items() if claim.unfinished}
        if any(claim.open for claim in claims.values()):
            time.sleep(self._settle)
        remains = []
        for user, claim in claims.items():
            cut_short = claim.open and user not in self._swept
            left = self.sweep(user, self.settled(user) if cut_short and claim.busy_until else None)
            remains += left
            # No one else comes to use a trial's own identity, so it can safely stay the test's for longer.
            if (wait := claim.busy_until - time.time()) > 0 and user != self._reach.identity.user:
                self._say(
                    f'The product may still act on a message of "{user}" that it never answered. '
                    f"To be sure, run `halo cleanup` again in {wait + 1:.0f} s."
                )
            else:
                self._ledger.release(user, left)
        self._ledger.remove_if_done()
        for entry in remains:
            text = self._hidden(entry.text)[:_LONGEST_QUOTE]
            self._say(f"Remains: {self.name(entry)}{f' ({text})' * bool(text)}. {self._why(entry)}")
        return remains

    def name(self, entry: Entry) -> str:
        whose = f'of "{entry.owner}"' if entry.owner else "with no owner"
        return f"the {KINDS[entry.kind]} {self._hidden(str(entry.id))} {whose}"

    def _listed(self, user: str, kinds: Iterable[Kind]) -> list[Entry]:
        return [
            entry
            for kind in kinds
            if kind in self._product.lists
            for entry in self._product.entries(kind, user)
        ]

    def _own(self, listed: list[Entry], user: str) -> list[Entry]:
        # Given a parameter that it does not know, a product may list everyone's.
        own = [entry for entry in listed if entry.owner in (user, None)]
        self.saw_other_owners |= len(own) < len(listed)
        return own

    def _made(self, user: str, kinds: Iterable[Kind]) -> list[Entry]:
        return list(filter(self._ledger.claims[user].covers, self._own(self._listed(user, kinds), user)))

    def _may_delete(self, entry: Entry, user: str) -> bool:
        return entry.owner == user and entry.kind in self._product.deletes

    def _delete(self, entry: Entry, user: str) -> None:
        try:
            self._product.delete(entry, user)
        except Stopped as error:
            self._refusals[entry] = self._hidden(str(error))

    def _why(self, entry: Entry) -> str:
        if entry.owner is None:
            return "It appeared during the test, but HALO deletes nothing whose owner it cannot check."
        if entry.kind not in self._product.deletes:
            return f"The case has no way to delete {entry.kind}."
        return self._refusals.get(entry, "It is still listed after it was deleted.")

    def _hidden(self, text: str) -> str:
        return hide(text, variables_used(self._reach))


def memory_ids(entries: Iterable[Entry]) -> set[str | int]:
    return {entry.id for entry in entries if entry.kind == "memories"}
