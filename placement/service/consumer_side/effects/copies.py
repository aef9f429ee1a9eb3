"""What a change set does to stored reservations and their copies.

A copy is booked for its reservation's window. If its claim is under notice, it is booked until that
lease runs out, and so can outlast the reservation. Such a copy goes with its claim, as does that of
a firm reservation.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import copies, providers
from placement.model.changes import ChangeSet
from placement.model.holdings.reservations import CopyKey
from placement.model.requests.scheduling import Placement
from placement.service.reads.reservations import RESERVATIONS, bookings_of

_host = sa.select(providers.c.name).where(providers.c.id == copies.c.host_id).scalar_subquery()
_COPIES = sa.select(copies, _host.label("host"), NOW_MS.label("now"))
_OF_RESERVATIONS = _COPIES.where(copies.c.reservation.in_(KEYS))
_OF_CONSUMERS = _COPIES.where(copies.c.consumer.in_(KEYS))
_NUMBERED = _COPIES.where(copies.c.reservation == sa.bindparam("uuid"), copies.c.number.in_(KEYS))


class Rows(Protocol):
    """Returns the rows of those that exist, by uuid. A writer's also locks them."""

    def __call__(
        self, connection: sa.Connection, uuids: set[str], *, wait: bool = True
    ) -> Mapping[str, Any]: ...


class Kept(NamedTuple):
    """A copy as a change set leaves it."""

    consumer: str | None
    end: int  # of its bookings
    rebooked: Placement | None


class Copies:
    """The stored copies that a change set touches, and what becomes of each.

    It is made in two steps, since reservations are locked before their consumers.
    """

    def __init__(self, connection: sa.Connection, changes: ChangeSet, read: Rows) -> None:
        self._connection, self._changes, self._read = connection, changes, read
        new = {each.reservation.uuid for each in changes.reservations}
        self._takers = {
            e.copy: e.consumer_uuid for e in changes.claims if e.copy and e.copy[0] not in new
        }
        self._whole = {*changes.new_ends, *changes.endings}  # of which every copy is touched
        altered = self._whole.union(key[0] for key in (*changes.dropped_copies, *changes.rebooked))
        self.reservations = dict(read(connection, altered.union(e[0] for e in self._takers)))
        self.rows: dict[CopyKey, Any] = {}  # all of an altered reservation's, and some others
        self.after: dict[CopyKey, Kept | None] = {}  # None for one that is dropped
        self.bookings: list[Any] = []  # of the copies whose bookings may change
        self.released: set[str] = set()  # the consumers of those that are dropped
        self._add(_OF_RESERVATIONS, altered & self.reservations.keys())
        numbers = defaultdict(list)
        for uuid, number in self._takers.keys() - self.rows.keys():
            numbers[uuid].append(number)
        for uuid, own in numbers.items():
            self._add(_NUMBERED, sorted(own), uuid=uuid)

    @property
    def holders(self) -> set[str]:
        """The consumers of the copies that the change set names, or whose reservation it does."""
        return {
            row.consumer for key, row in self.rows.items() if row.consumer and self._is_named(key)
        }

    def end_of(self, uuid: str) -> int:
        return self._changes.new_ends.get(uuid) or int(self.reservations[uuid].ends_at)

    def settle(self, consumers: Mapping[str, Any]) -> None:
        """Work out `after` and `bookings`, given the rows of the change set's consumers."""
        changes = self._changes
        if not (consumers or self.reservations):
            return
        stays = dict.fromkeys(changes.releases, False)
        stays |= {each.consumer_uuid: bool(each.allocations) for each in changes.claims}
        changed = [
            consumers[e] for e in stays.keys() & consumers.keys() if consumers[e].reservation
        ]
        self._add_those_of(changed, stays)
        rebooks = set(changes.rebooked)
        for key in sorted({*self.rows, *changes.rebooked}):
            row = self.rows.get(key)
            holder = consumers.get(row.consumer) if row else None
            holder = holder if holder and holder.reservation == key[0] else None
            is_changed = holder and holder.uuid in stays
            if is_changed or self._is_named(key) or key in self._takers:
                leaves = bool(holder and not stays.get(holder.uuid, True))
                self.after[key] = kept = self._after(key, holder, leaves)
                self.released.update([holder.uuid] if holder and not kept else ())
                if not kept or key[0] in self._whole or (holder and holder.notice):
                    rebooks.add(key)
        found = bookings_of(self._connection, {key[0] for key in rebooks}) if rebooks else ()
        self.bookings = [each for each in found if each[:2] in rebooks]

    def _after(self, key: CopyKey, holder: Any, leaves: bool) -> Kept | None:
        changes, reservation, end = self._changes, self.reservations[key[0]], self.end_of(key[0])
        if key in changes.dropped_copies or (leaves and reservation.is_firm):
            return None
        holder = None if leaves else holder
        if holder and (holder.notice or holder.uuid in changes.notices) and holder.expires_at > end:
            return Kept(holder.uuid, holder.expires_at, None)
        if reservation.ended or key[0] in changes.endings:
            return None
        if holder and (key in self._takers or key in changes.rebooked):
            raise Raced
        return Kept(
            holder.uuid if holder else self._takers.get(key), end, changes.rebooked.get(key)
        )

    def _add_those_of(self, holders: list[Any], stays: Mapping[str, bool]) -> None:
        """Read the copies of locked consumers. Where one may go, it locks the reservation too."""
        if not (uuids := {each.reservation for each in holders}):
            return
        unlocked = rows_for(self._connection, RESERVATIONS, uuids - self.reservations.keys())
        self.reservations |= {row.uuid: row for row in unlocked}
        holders = [each for each in holders if each.reservation in self.reservations]
        going = {
            each.reservation
            for each in holders
            if not stays[each.uuid] and (each.notice or self.reservations[each.reservation].is_firm)
        }
        # The lock order forbids waiting for them now.
        if going - (locked := self._read(self._connection, going, wait=False)).keys():
            raise Raced
        self.reservations |= locked
        self._add(_OF_RESERVATIONS, going)
        self._add(_OF_CONSUMERS, {each.uuid for each in holders if each.reservation not in going})

    def _is_named(self, key: CopyKey) -> bool:
        changes = self._changes
        return key[0] in self._whole or key in changes.dropped_copies or key in changes.rebooked

    def _add(self, statement: sa.Executable, keys: Any, **values: object) -> None:
        self.rows |= {e[:2]: e for e in rows_for(self._connection, statement, keys, **values)}
