"""The net effect of a change set on inventories, CPU ids and quotas.

An inventory's `held` is the peak of its bookings, less what the reservations' own claims have in
`used`. So the claim of a copy moves its amount from `held` to `used`, and a release moves it back.
A quota is charged its project's ordinary claims, and the peak of its bookings on each inventory.
`holds` adds to both.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.db.search.bookings import bookings_on
from placement.model.changes import Claim, Rules
from placement.model.errors import Conflict
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.providers import Amounts
from placement.model.holdings.moves import Move
from placement.model.holdings.reservations import ALWAYS, Window
from placement.model.search.calendar import Booking, Timelines, closed_by
from placement.model.search.trees import InventoryKey, InventoryState, ProviderNode, Tree
from placement.service.consumer_side.effects import cpu_choice
from placement.service.consumer_side.effects.before import Before
from placement.service.consumer_side.effects.holds import Holds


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
        held = *before.allocations, *before.copies.bookings
        gone = {each.provider_id for each in held} - self.by_id.keys()
        if gone or before.provider_uuids() - self.by_uuid.keys():
            raise Raced  # a provider has gone, or moved to another tree

        self.used: dict[InventoryKey, int] = defaultdict(int)
        self.held: dict[InventoryKey, int] = defaultdict(int)
        self.of_copies: dict[InventoryKey, int] = {}  # the part of `used` that was booked
        self.charges: dict[tuple[str, str], int] = defaultdict(int)  # by project and class
        self.preemptible: dict[tuple[str, str], int] = defaultdict(int)  # such claims' part of it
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
        self.holds = self._add_holds() if before.touches_holds else None
        # The one place that reads which rules bind. The ledger sees what follows from them.
        self._rules = before.changes.rules
        self.obeys_quotas, self.exempt = self._rules is not Rules.CAPACITY, self._left_by_healing()

    def as_judged(self, stored: InventoryState) -> InventoryState:
        """Return an inventory with only the rules that bind the change."""
        if self._rules is Rules.ALL:
            return stored
        is_fact = self._rules is Rules.CAPACITY
        return stored.without_rules() if is_fact else stored.without_full_cores()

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
        trees = {root_id: tree.after(*change) for root_id, tree in self.trees.items()}
        if groups := self.before.changes.memory_groups:
            return {root_id: tree.regrouped(groups) for root_id, tree in trees.items()}
        return trees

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
        is_preemptible = row.preemptible if row else claim.origin and claim.origin.preemptible
        charge = functools.partial(self._charge, is_preemptible=bool(is_preemptible))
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
            if row.move:
                charge(row.project_id, Move.from_stored_form(row.move).uncharged, 1)
        if claim.move:
            charge(claim.project_id, claim.move.uncharged, -1)
        for project_id, key, amount in parts:
            self.used[key] += amount
            if row.reservation if row else claim.copy:  # which has been charged for it
                self.of_copies[key] = self.of_copies.get(key, 0) + amount
            else:
                charge(project_id, {key[1]: amount}, 1)

    def _charge(
        self, project_id: str, amounts: Mapping[str, int], sign: int, is_preemptible: bool = False
    ) -> None:
        for name, amount in amounts.items():
            self.charges[project_id, name] += sign * amount
            if is_preemptible:
                self.preemptible[project_id, name] += sign * amount

    def _add_holds(self) -> Holds:
        holds = Holds(self._connection, self.before, self.by_key)
        if any(provider_id not in self.by_id for provider_id, _ in holds.held):
            raise Raced
        for key, change in holds.held.items():
            needed = self.used[key] + self.held[key] + holds.needed[key]
            self.held[key] += change
            self.needed.pop(key, None)
            # A new hold may need less than nothing, which an overfull inventory can still lack.
            if needed > 0 or key in holds.new:
                self.needed[key] = needed
        for charged, amount in holds.charges.items():
            self.charges[charged] += amount
        return holds

    def _left_by_healing(self) -> dict[tuple[str, str], int]:
        """Return what healed copies give up, which the project's other bookings may keep closed."""
        copies, left = self.before.copies, defaultdict[tuple[str, str], int](int)
        for row in copies.bookings:
            if row[:2] in self.before.changes.rebooked:
                left[copies.reservations[row.reservation].project_id, row.resource_class] += (
                    row.amount
                )
        return left

    def _changed_bookings(self) -> Iterator[Booking]:
        """Yield what the change books, and with a negative amount what it gives up."""
        changes, copies = self.before.changes, self.before.copies
        placed = [
            (each.placement, new.reservation.window, new.reservation.project_id)
            for new in changes.reservations
            for each in new.reservation.copies
        ]
        for (uuid, _), placement in changes.rebooked.items():
            own = copies.reservations[uuid]
            placed.append((placement, Window(own.starts_at, copies.end_of(uuid)), own.project_id))
        for placement, window, project_id in placed:
            for key, amount in self.by_key(placement.allocations).items():
                yield *key, *window, amount, project_id
        for row in copies.bookings:
            own, kept = copies.reservations[row.reservation], copies.after[row[:2]]
            key, old_end = (row.provider_id, row.resource_class), row.ends_at or own.ends_at
            end = kept.end if kept and not kept.rebooked else own.starts_at
            if end > old_end:
                yield *key, old_end, end, row.amount, own.project_id
            elif end < old_end:
                yield *key, end, old_end, -row.amount, own.project_id

    def _add_bookings(self) -> None:
        self._booked = list(self._changed_bookings())
        if not self._booked:
            return
        keys = {each[:2] for each in self._booked}
        stored = [e for e in bookings_on(self._connection, (e[0] for e in keys)) if e[:2] in keys]
        every, added = [*stored, *self._booked], [each for each in self._booked if each[4] > 0]
        order, numbers = list(keys), np.arange(len(keys))
        old = dict(
            zip(order, Timelines.of(order, stored).peaks(numbers, *ALWAYS).tolist(), strict=True)
        )
        after = Timelines.of(order, every)
        peaks = {
            window: dict(zip(order, after.peaks(numbers, *window).tolist(), strict=True))
            for window in {ALWAYS, *(each[2:4] for each in added)}
        }
        for key, peak in peaks[ALWAYS].items():
            if change := peak - old[key]:
                self.held[key] += change
                self.needed |= {key: self.needed[key] + change} if key in self.needed else {}
        # A booking needs room only in its own window.
        for key, window in ((each[:2], each[2:4]) for each in added):
            needed = self.used[key] - self.of_copies.get(key, 0) + peaks[window][key] - old[key]
            self.needed[key] = max(needed, self.needed.get(key, needed))
        # Where one project has all the bookings, their peak is its own.
        owners = {(each[:2], each[5]) for each in every}
        counts, projects = Counter(key for key, _ in owners), {each[5] for each in self._booked}
        for key, project_id in (each for each in owners if counts[each[0]] == 1):
            self.charges[project_id, key[1]] += peaks[ALWAYS][key] - old[key]
        for sign, some in (1, every), (-1, stored):
            if own := [each for each in some if counts[each[:2]] > 1 and each[5] in projects]:
                for charged, amount in closed_by(own).items():
                    self.charges[charged] += sign * amount
