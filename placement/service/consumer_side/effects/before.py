"""The consumers and reservations that a change set names, as they are before it."""

import functools
import itertools
from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.dialects import EARLIEST_MS, NOW_MS
from placement.db.tables import allocations, consumers, providers
from placement.db.tree_rows import load_trees, load_trees_around
from placement.model.changes import ChangeSet, Claim, Unchecked
from placement.model.errors import Invalid, listed
from placement.model.holdings.reservations import CopyKey
from placement.model.search.trees import Tree
from placement.service.consumer_side.effects.copies import Copies, Rows
from placement.service.reads import holds
from placement.service.reads.history import CLAIMED_AT
from placement.service.reads.reservations import RESERVATIONS, time_on

CONSUMERS = (
    sa.select(*consumers.c["id", "uuid", "generation", "consumer_type", "project_id", "user_id"])
    .add_columns(*consumers.c["ttl", "expires_at", "notice", "claimed_by", "reservation"])
    .add_columns(*consumers.c["move", "moved_at", "move_attempt", "preemptible", "hold"])
    .add_columns(CLAIMED_AT.label("claimed_at"))
    .where(consumers.c.uuid.in_(KEYS))
    .order_by(consumers.c.uuid)
)
_ALLOCATIONS = (
    sa.select(*allocations.c["consumer_id", "provider_id", "resource_class", "amount"])
    .add_columns(*providers.c["root_id", "uuid"], NOW_MS.label("now"))
    .add_columns(EARLIEST_MS.label("earliest"))
    .join_from(allocations, providers, providers.c.id == allocations.c.provider_id)
    .where(allocations.c.consumer_id.in_(KEYS))
)


def _reader(statement: sa.Executable) -> Rows:
    def read(connection: sa.Connection, uuids: set[str], *, wait: bool = True) -> dict[str, Any]:
        return {each.uuid: each for each in rows_for(connection, statement, uuids)}

    return read


_read_reservations, _read_consumers = _reader(RESERVATIONS), _reader(CONSUMERS)


class Before:
    """Their rows, and the `claims` that the change set amounts to, its releases included."""

    def __init__(
        self,
        connection: sa.Connection,
        changes: ChangeSet,
        read_reservations: Rows = _read_reservations,
        read_consumers: Rows = _read_consumers,
    ) -> None:
        """A writer gives functions that also lock the rows."""
        self.changes, self._connection = changes, connection
        self.copies = Copies(connection, changes, read_reservations)
        named = {*changes.releases, *changes.renewals, *changes.notices, *self.copies.holders}
        named.update(changes.hold.hold.victims if changes.hold else ())
        named.update(each.consumer_uuid for each in changes.claims if not self._is_new(each))
        self.consumers = read_consumers(connection, named)
        self.copies.settle(self.consumers)

        released = self.consumers.keys() & changes.releases
        released -= {each.consumer_uuid for each in changes.claims}  # which replace all anyway
        emptied = {each.consumer_uuid for each in changes.claims if not each.allocations}
        released |= self.copies.released - emptied
        self.claims = [each for each in changes.claims if each.consumer_uuid not in released]
        self.claims += (Claim(e, {}, "", "", None, Unchecked.GENERATION) for e in sorted(released))
        rows = filter(None, (self.consumers.get(each.consumer_uuid) for each in self.claims))
        self.allocations = rows_for(connection, _ALLOCATIONS, [row.id for row in rows])
        read = (*self.allocations[:1], *itertools.islice(self.copies.rows.values(), 1))
        self.now: int = read[0].now if read else time_on(connection) if changes.rebooked else 0
        self.allocations_of: dict[int, list[Any]] = defaultdict(list)  # a consumer's id
        for each in self.allocations:
            self.allocations_of[each.consumer_id].append(each)

    @functools.cached_property
    def old_claims(self) -> dict[str, Claim]:
        """What each of the claims' consumers has held, by its uuid."""
        found = {}
        for uuid in (each.consumer_uuid for each in self.claims):
            if row := self.consumers.get(uuid):
                found[uuid] = old = Claim(uuid, {}, row.project_id, row.user_id, row.consumer_type)
                for each in self.allocations_of[row.id]:
                    old.allocations.setdefault(each.uuid, {})[each.resource_class] = each.amount
        return found

    @property
    def touches_holds(self) -> bool:
        has_victims = any(each.hold for each in self.consumers.values())
        return has_victims or bool(self.changes.emptied_holds or self.changes.hold)

    def has_run_out(self, row: Any) -> bool:
        """Return whether a consumer's lease had run out when its allocations were read."""
        return bool(row.expires_at) and any(
            row.expires_at <= e.earliest for e in self.allocations[:1]
        )

    def time_of_change(self, key: CopyKey) -> int | None:
        """Return when a copy is dropped, moved or claimed otherwise, or None if it is not."""
        row, kept = self.copies.rows.get(key), self.copies.after[key]
        if row and row.consumer in self.old_claims:
            holder = self.consumers[row.consumer]
            return holder.expires_at if self.has_run_out(holder) else self.now
        return (
            None
            if row and kept and kept.consumer == row.consumer and not kept.rebooked
            else self.now
        )

    def goes_on(self, claim: Claim) -> bool:
        """Return whether an existing consumer keeps its allocations and its owner."""
        old = self.old_claims[claim.consumer_uuid]
        has_same_owner = (old.project_id, old.user_id) == (claim.project_id, claim.user_id)
        return has_same_owner and old.allocations == claim.allocations

    def provider_uuids(self) -> set[str]:
        """Return the providers that it claims, books or holds, with the copies' hosts."""
        copies = [e.placement for new in self.changes.reservations for e in new.reservation.copies]
        copies += self.changes.rebooked.values()
        booked = {uuid for each in copies for uuid in (each.host_uuid, *each.allocations)}
        booked.update(self.changes.hold.allocations if self.changes.hold else ())
        return booked.union(*(each.allocations for each in self.claims))

    def trees(self) -> dict[int, Tree]:
        """Return the trees that it takes from or gives back to, by root id."""
        uuids = self.provider_uuids()
        found = dict(self.changes.trees or load_trees_around(self._connection, sorted(uuids)))
        if unknown := uuids - {each.uuid for tree in found.values() for each in tree.providers}:
            raise Invalid(f"allocations: no such resource provider: {listed(unknown)}.")
        left = self.giving_back() - found.keys()
        return found | {tree.root.id: tree for tree in load_trees(self._connection, left)}

    def giving_back(self) -> set[int]:
        """Return the root ids of the trees in which it may free room."""
        emptied = self.changes.emptied_holds
        held = holds.amounts_of(self._connection, emptied) if emptied else ()
        return {each.root_id for each in (*self.allocations, *self.copies.bookings, *held)}

    def _is_new(self, claim: Claim) -> bool:
        """Return whether its consumer need not be looked up, as the unique key tells if it exists.

        That is the usual claim: one that is alone, or that the service has placed.
        """
        is_usual = claim.origin is not None or len(self.changes.claims) == 1
        return is_usual and claim.generation is None and bool(claim.allocations)
