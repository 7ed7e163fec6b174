"""Leave a product as it was: refuse a used identity, and remove what a test made and nothing else."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator

from halo_cli.base.errors import BadInput, Stopped
from halo_cli.case.kinds.boundary import ENTRY_KINDS, EntryKind, ProductSettings
from halo_cli.subjects.boundary.journal import CleanupJournal, IdentityClaim
from halo_cli.subjects.boundary.product import Entry, Product, TurnFailed

_LISTINGS_PER_SETTLE = 4
# A product that never stops writing must not hold a run for ever.
_MAX_ROUNDS = 10
_MAX_QUOTE_LENGTH = 80


class Cleaner:
    def __init__(
        self, product: Product, journal: CleanupJournal, settings: ProductSettings, say: Callable[[str], None]
    ) -> None:
        self._product, self._journal, self._settings, self._say = product, journal, settings, say
        # By hand there is no need to wait, and each further listing is work for the person.
        self._by_hand = settings.by_hand is not None
        self.settle = 0.0 if self._by_hand else settings.settle
        # The test's entries that each identity held after its last clean-up, if nothing was sent since.
        self._swept: dict[str, list[Entry]] = {}
        self._delete_errors: dict[Entry, str] = {}
        self.saw_other_owners = self.saw_earlier_conversations = False
        # Called with the identity under which a memory appeared after its clean-up.
        self.on_late_write: Callable[[str], None] = lambda user: None

    def claim(self, user: str) -> None:
        """Record what the identity already holds. Raises BadInput if it has a memory that no test made."""
        claim = self._journal.claims.get(user, IdentityClaim())
        listed = self._list(user, ENTRY_KINDS)
        # Many products ignore the letter case of an id, and would file the test under this owner.
        for owner in {entry.owner for entry in listed} - {user}:
            if owner and owner.casefold() == user.casefold():
                raise BadInput(
                    f'The product holds entries of "{owner}", and may take the test identity "{user}" '
                    "for that user. Name an unused identity, written as the product writes it."
                )
        held = self._drop_other_owners(listed, user)
        foreign = [entry for entry in held if not claim.covers(entry)]
        if memories := [entry for entry in foreign if entry.kind == "memories"]:
            whose = ""
            if any(not entry.owner for entry in memories):
                whose = " (some name no owner, so they may be its)"
            raise BadInput(
                f'The test identity "{user}" already holds memories that no test recorded in '
                f"{self._journal.path.parent.parent} made: {len(memories)}{whose}. "
                "Nothing was sent. Name an unused identity, or remove them in the product yourself."
            )
        self.saw_earlier_conversations |= bool(foreign)
        self._journal.claim(user, foreign)
        self._swept[user] = [entry for entry in held if claim.covers(entry)]

    @contextlib.contextmanager
    def sending(self, user: str) -> Iterator[None]:
        """Journal that a message is under way. After a timeout the product may still be working on it."""
        self._swept.pop(user, None)
        self._journal.busy(user, time.time() + (self._settings.http.timeout if self._settings.http else 0))
        try:
            yield
        except TurnFailed as error:
            if error.status != "timed_out":
                self._journal.busy(user, 0)
            raise
        self._journal.busy(user, 0)

    def settled(self, user: str) -> list[Entry]:
        """List the test's memories, once they have stayed the same for the settling time."""
        if "memories" not in self._product.lists:
            time.sleep(self.settle)
            return []
        found, times_unchanged = self._made_by_test(user, ["memories"]), 0
        for _ in range(_MAX_ROUNDS * _LISTINGS_PER_SETTLE):
            if not self.settle or times_unchanged == _LISTINGS_PER_SETTLE:
                break
            time.sleep(self.settle / _LISTINGS_PER_SETTLE)
            earlier, found = found, self._made_by_test(user, ["memories"])
            times_unchanged = times_unchanged + 1 if set(found) == set(earlier) else 0
        return found

    def sweep(self, user: str, memories: list[Entry] | None = None) -> list[Entry]:
        """Delete what the test made, and return what is still listed. `memories` were listed just now."""
        if self._by_hand and user in self._swept:
            return self._swept[user]
        if memories is None:
            memories = self._made_by_test(user, ["memories"])
        found = memories + self._made_by_test(user, ["conversations"])
        if user in self._swept and memory_ids(found) - memory_ids(self._swept[user]):
            self.on_late_write(user)
        stuck = False
        for _ in range(_MAX_ROUNDS):
            deletable = [
                entry for entry in found if entry.owner == user and entry.kind in self._product.deletes
            ]
            if not deletable:
                break
            # Last first: where an id is a place in the list, a delete moves the later entries up.
            for entry in reversed(deletable):
                try:
                    self._product.delete(entry, user)
                except Stopped as error:
                    self._delete_errors[entry] = self._product.hidden(str(error))
            # Some products take a while to forget.
            if stuck:
                time.sleep(self.settle)
            earlier, found = found, self._made_by_test(user, ENTRY_KINDS)
            if stuck and set(found) == set(earlier):
                break
            stuck = set(found) == set(earlier)
        self._swept[user] = found
        return found

    def finish(self) -> list[Entry]:
        """Wait for late writes, sweep each identity again and close the journal. Returns what remains."""
        claims = {user: claim for user, claim in self._journal.claims.items() if claim.unfinished}
        if any(claim.open for claim in claims.values()):
            time.sleep(self.settle)
        remains = []
        for user, claim in claims.items():
            may_still_write = claim.open and claim.busy_until and user not in self._swept
            left = self.sweep(user, self.settled(user) if may_still_write else None)
            remains += left
            # No one else will use a trial's own identity, so its claim can safely stay open for longer.
            if (wait := claim.busy_until - time.time()) > 0 and user != self._settings.identity.user:
                self._say(
                    f'The product may still act on a message of "{user}" that it never answered. '
                    f"To be sure, run `halo cleanup` again in {wait + 1:.0f} s."
                )
            else:
                self._journal.release(user, left)
        self._journal.remove_if_done()
        for entry in remains:
            text = self._product.hidden(entry.text)[:_MAX_QUOTE_LENGTH]
            quoted = f" ({text})" if text else ""
            self._say(f"Remains: {self.describe(entry)}{quoted}. {self._why_it_remains(entry)}")
        return remains

    def describe(self, entry: Entry) -> str:
        whose = f'of "{entry.owner}"' if entry.owner else "with no owner"
        return f"the {ENTRY_KINDS[entry.kind]} {self._product.hidden(str(entry.id))} {whose}"

    def _list(self, user: str, kinds: Iterable[EntryKind]) -> list[Entry]:
        return [
            entry
            for kind in kinds
            if kind in self._product.lists
            for entry in self._product.entries(kind, user)
        ]

    def _drop_other_owners(self, listed: list[Entry], user: str) -> list[Entry]:
        # Given a parameter that it does not know, a product may list everyone's.
        own = [entry for entry in listed if entry.owner in (user, None)]
        self.saw_other_owners |= len(own) < len(listed)
        return own

    def _made_by_test(self, user: str, kinds: Iterable[EntryKind]) -> list[Entry]:
        own = self._drop_other_owners(self._list(user, kinds), user)
        return [entry for entry in own if self._journal.claims[user].covers(entry)]

    def _why_it_remains(self, entry: Entry) -> str:
        if entry.owner is None:
            return "It appeared during the test, but HALO deletes nothing whose owner it cannot check."
        if entry.kind not in self._product.deletes:
            return f"The case has no way to delete {entry.kind}."
        return self._delete_errors.get(entry, "It is still listed after it was deleted.")


def memory_ids(entries: Iterable[Entry]) -> set[str | int]:
    return {entry.id for entry in entries if entry.kind == "memories"}
