"""The net effect of a change set on inventories, CPU ids and quotas.

An inventory's `held` is the peak of its bookings, less what the reservations' own claims have in
`used`. So the claim of a copy moves its amount from `held` to `used`, and a release moves it back.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.db.search.bookings import bookings_on
from placement.model.changes import Claim, Rules
from placement.model.errors import Conflict
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.providers import Amounts
from placement.model.holdings.reservations import ALWAYS, Window
from placement.model.search.calendar import Booking, peaks_of
from placement.model.search.trees import InventoryKey, InventoryState, ProviderNode, Tree
from placement.service.consumer_side.effects import cpu_choice
from placement.service.consumer_side.effects.before import Before


class Effect:
    """What a change set adds to each inventory and quota. Nothing is checked against its room."""

    def __init__(
        self,
        connection: sa.Connection,
        before: Before,
        trees: Mapping[int, Tree],
        ids: Mapping[str, int],
    ) -> None:
        """`trees` are those of `before`, and `ids` has that of each claim's consumer by uuid."""
        self._connection, self.before, self.trees, self.ids = connection, before, trees, ids
        self.by_id = {each.id: each for tree in trees.values() for each in tree.providers}
        self.by_uuid = {each.uuid: each for each in self.by_id.values()}
        gone = {
            each.provider_id for each in (*before.allocations, *before.bookings)
        } - self.by_id.keys()
        if gone or before.provider_uuids() - self.by_uuid.keys():
            raise Raced  # a provider has gone, or moved to another tree

        self.used: dict[InventoryKey, int] = defaultdict(int)
        self.held: dict[InventoryKey, int] = defaultdict(int)
        self.of_copies: dict[InventoryKey, int] = {}  # the part of `used` that was booked
        self.charges: dict[tuple[str, str], int] = defaultdict(int)  # by project and class
        # What must be neither claimed nor booked now, for the change to fit.
        self.needed: dict[InventoryKey, int] = {}
        for claim in before.claims:
            self._add_claim(claim)
        for key, change in self.used.items():
            if booked := self.of_copies.get(key, 0):
                self.held[key] -= booked
            if change > booked:
                self.needed[key] = change - booked
        self._add_bookings()
        # The one place that reads which rules bind. The ledger sees `exempt` and `as_judged`.
        self._obeys_rules = before.changes.rules is Rules.ALL
        self.exempt = {} if self._obeys_rules else self.charges

    def as_judged(self, stored: InventoryState) -> InventoryState:
        """Return an inventory with only the rules that bind the change."""
        return stored if self._obeys_rules else stored.without_rules()

    def allocations(self) -> Iterator[tuple[int, ProviderNode, str, int]]:
        """Yield a consumer's id, a provider, a class and an amount for each that is claimed."""
        for claim in self.before.claims:
            for uuid, amounts in claim.allocations.items():
                for name, amount in amounts.items():
                    yield self.ids[claim.consumer_uuid], self.by_uuid[uuid], name, amount

    @functools.cached_property
    def cpus(self) -> cpu_choice.Choice:
        """The CPU ids afterwards. It raises NoRoom if they are too few."""
        counts: dict[int, dict[int, int]] = defaultdict(dict)
        full_cores_only = set()
        for old in self.before.allocations:
            if old.resource_class == PCPU:
                counts[old.provider_id][old.consumer_id] = 0
        for consumer_id, provider, name, amount in self.allocations():
            if name == PCPU:
                counts[provider.id][consumer_id] = amount
                if self.as_judged(provider.inventories[PCPU]).full_cores:
                    full_cores_only.add(provider.id)
        wanted = {key: own for key, own in counts.items() if self.by_id[key].cores}
        if not wanted:
            return cpu_choice.Choice([], {}, {})
        exact = {self.ids[e.consumer_uuid]: e.cpus for e in self.before.claims if e.cpus}
        return cpu_choice.choose(self._connection, wanted, full_cores_only, exact)

    def trees_after(self) -> dict[int, Tree]:
        change = self.used, self.cpus.cores, self.held
        return {root_id: tree.after(*change) for root_id, tree in self.trees.items()}

    def bookings_after(self) -> list[Booking]:
        """Return all that is then booked on the trees. What goes has a negative amount."""
        return [*bookings_on(self._connection, self.by_id), *self._booked]

    def by_key(self, allocations: Mapping[str, Amounts]) -> dict[InventoryKey, int]:
        own = allocations.items()
        return {(self.by_uuid[uuid].id, name): n for uuid, each in own for name, n in each.items()}

    def _add_claim(self, claim: Claim) -> None:
        """Add a claim's net change, or raise Conflict if that of a copy would outgrow it."""
        row, new = self.before.consumers.get(claim.consumer_uuid), self.by_key(claim.allocations)
        parts = [(claim.project_id, key, amount) for key, amount in new.items()]
        if row:
            old = {
                (e.provider_id, e.resource_class): e.amount
                for e in self.before.allocations_of[row.id]
            }
            parts += [(row.project_id, key, -amount) for key, amount in old.items()]
            grows = any(amount > old.get(key, 0) for key, amount in new.items())
            if row.reservation and (grows or (new and claim.project_id != row.project_id)):
                raise Conflict(
                    f"Consumer {row.uuid} has a copy of reservation {row.reservation}, so it "
                    "cannot grow, move or change its project."
                )
        for project_id, key, amount in parts:
            self.used[key] += amount
            if row.reservation if row else claim.copy:  # which has been charged for it
                self.of_copies[key] = self.of_copies.get(key, 0) + amount
            else:
                self.charges[project_id, key[1]] += amount

    def _add_bookings(self) -> None:
        changes = self.before.changes
        self._booked: list[Booking] = []
        for reservation in (each.reservation for each in changes.reservations):
            for each in reservation.copies:
                for key, amount in self.by_key(each.placement.allocations).items():
                    self._booked.append((*key, *reservation.window, amount))
                    self.charges[reservation.project_id, key[1]] += amount
        for row in self.before.bookings:
            own = self.before.reservations[row.reservation]
            key = row.provider_id, row.resource_class
            if row[:2] in changes.dropped_copies:
                self._booked.append((*key, own.starts_at, own.ends_at, -row.amount))
                self.charges[own.project_id, row.resource_class] -= row.amount
            elif (end := changes.new_ends[own.uuid]) > own.ends_at:
                self._booked.append((*key, own.ends_at, end, row.amount))
            else:
                self._booked.append((*key, end, own.ends_at, -row.amount))
        if not self._booked:
            return
        stored = bookings_on(self._connection, (each[0] for each in self._booked))
        old, every = Counter(peaks_of(stored, ALWAYS)), [*stored, *self._booked]
        for key, peak in peaks_of(every, ALWAYS).items():
            if change := peak - old[key]:
                self.held[key] += change
                self.needed |= {key: self.needed[key] + change} if key in self.needed else {}
        # A booking needs room only in its own window.
        added = [(each[:2], Window(*each[2:4])) for each in self._booked if each[4] > 0]
        peaks = {window: peaks_of(every, window) for window in {window for _, window in added}}
        for key, window in added:
            needed = self.used[key] - self.of_copies.get(key, 0) + peaks[window][key] - old[key]
            self.needed[key] = max(needed, self.needed.get(key, needed))
