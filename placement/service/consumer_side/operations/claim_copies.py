"""POST /schedule with a reservation: each consumer claims one of its copies.

The commit moves the copy's amounts from `held` to `used`. Nothing is searched, unless too few
copies are sound. Those at risk are then healed in the same step.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.conditions import root_of
from placement.db.tables import providers
from placement.model import clock
from placement.model.changes import ChangeSet, Committed, RanOut
from placement.model.errors import AtRisk, Invalid, NotActive
from placement.model.holdings.reservations import CopyKey, Window, lost_of
from placement.model.identity import Owner
from placement.model.requests.explanations import Explanation, NoFit, Step, no_such_hosts
from placement.model.requests.scheduling import Placement, ScheduleRequest
from placement.model.search.trees import InventoryKey
from placement.service.consumer_side.ledger import expiry, locking
from placement.service.consumer_side.placing import replay, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.consumer_side.placing.healing import Healing
from placement.service.consumer_side.placing.slices import in_whole_slices, slices_of
from placement.service.reads import host_names, reservations, risks

_ROOTS = sa.select(*providers.c["uuid", "id"]).where(providers.c.id == providers.c.root_id)
_NAMED = _ROOTS.where(providers.c.name.in_(KEYS))
_ROOT_OF = _ROOTS.where(providers.c.id == root_of(sa.bindparam("uuid")))

_Placements = Mapping[CopyKey, Placement]


def claim_copies(
    fleet: Attempt, request: ScheduleRequest, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claims that give every consumer a copy.

    It raises NotActive outside the window, NoFit if too few copies are unclaimed, and AtRisk if too
    few of those can be used or healed.
    """
    connection, uuid = fleet.writer_before_reading, request.reservation or ""
    row, now = locking.reservation(connection, uuid, owner), reservations.time_on(connection)
    _require_active(row, request, now)
    if locking.consumers(connection, (each.uuid for each in request.consumers)):
        return replay.earlier(connection, request)
    is_founded = bool(row.gang) and locking.gang(connection, row.gang)
    choice = _Choice(fleet, request, row, now)
    chosen, rebooked = choice.sound_or_healed()
    rules = choice.booked.gang_rules if choice.booked else None
    kept = results.kept_request(request, rules, row.gang, is_founded)
    claims = results.claims_for(request, list(chosen.values()), kept)
    taking = [dataclasses.replace(e, copy=key) for e, key in zip(claims, chosen, strict=True)]
    return ChangeSet(
        claims=taking, rebooked=rebooked, trees={} if rebooked else choice.trees(chosen)
    )


def _require_active(row: Any, request: ScheduleRequest, now: int) -> None:
    if others := {each.project_id for each in request.consumers} - {row.project_id}:
        raise Invalid(
            f"consumers: reservation {row.uuid} is of project {row.project_id}, not {min(others)}."
        )
    if row.ended or not row.starts_at <= now < row.ends_at:
        window, time = Window(row.starts_at, row.ends_at), clock.short_iso(now - now % 1000)
        raise NotActive(f"Reservation {row.uuid} can be claimed {window}, and it is {time}.")


class _Choice:
    """The choice among the copies of a locked reservation."""

    def __init__(self, fleet: Attempt, request: ScheduleRequest, row: Any, now: int) -> None:
        self._fleet, self._connection, self._request = fleet, fleet.writer, request
        self._row, self._now, self._count = row, now, len(request.consumers)
        self.booked = reservations.requests_of(self._connection, [row.uuid]).get(row.uuid)
        self._every = reservations.copies_of(self._connection, [row.uuid])
        self._hosts = _named_hosts(self._connection, request)
        self._unclaimed = {key: e for key, e in self._every.items() if not e.consumer_uuid}
        rule = self.booked and self.booked.slice
        self._slice = rule if rule and self._count % rule.size == 0 else None  # if it claims whole
        named = {key: each for key, each in self._unclaimed.items() if self._is_named(each)}
        self._offered = self._in_order(named)
        self._lost = reservations.lost_copies(row, self._every)

    def sound_or_healed(self) -> tuple[_Placements, _Placements]:
        """Return a copy for each consumer and those that are booked anew, all locked."""
        # The first copies will usually do, which spares the locks on the others' trees.
        first = dict(list(self._offered.items())[: self._count])
        for some in (first, self._offered)[: 1 + (first != self._offered)]:
            if len(self._in_sound_slices(*self._read(some))) >= self._count:
                return self._locked(some), {}
        if self._fleet.trees_to_lock:
            self._fleet.pin()  # which locks them before they are read
        sound, causes = self._read(self._unclaimed)
        self._require_swept()
        chosen = {key: each for key, each in sound.items() if key in self._offered}
        healing = self._healed(
            sorted(causes, key=lambda key: key not in self._offered), len(chosen)
        )
        rebooked = healing.rebooked if healing else {}
        # One that cannot be healed still serves until its host's maintenance begins.
        left = {key: each for key, each in self._offered.items() if key not in rebooked}
        usable, causes = self._judge(left, Window(self._now, self._now + 1))
        offered = self._in_sound_slices({**chosen, **rebooked, **usable}, causes)
        chosen = self._in_order(dict(list(offered.items())[: self._count]))
        if len(chosen) < self._count or not healing:
            self._refuse(len(chosen), list(causes.values()), healing.obstacle if healing else None)
        healing.lock({root_id: each.revision for root_id, each in self.trees(left).items()})
        return chosen, rebooked

    def trees(self, placements: _Placements) -> dict[int, Any]:
        """Return the trees of some stored copies, as they were last read."""
        uuids = (uuid for e in placements.values() for uuid in (e.host_uuid, *e.allocations))
        root_ids = {self._present.by_uuid[uuid].root_id for uuid in uuids}
        return {each: self._present.trees[each] for each in root_ids}

    def _require_swept(self) -> None:
        """Raise RanOut for leases that may be all that is in the way, so that no copy is moved."""
        held = (each for each in expiry.holdings(self._connection) if each.consumer)
        near = (
            e for e in held if e.root_id in self._present.trees or e.reservation == self._row.uuid
        )
        if uuids := {each.consumer or "" for each in near}:
            raise RanOut(uuids)

    def _is_named(self, placement: Placement) -> bool:
        return self._hosts is None or placement.host_uuid in self._hosts

    def _read(self, some: _Placements) -> tuple[_Placements, dict[CopyKey, str]]:
        """Read the copies' providers, and `_judge` them for the rest of the window."""
        self._present = risks.Providers(self._connection, list(some.values()))
        return self._judge(some, Window(self._now, self._row.ends_at))

    def _judge(self, some: _Placements, window: Window) -> tuple[_Placements, dict[CopyKey, str]]:
        """Return the copies that can be used in a window, and why the others cannot.

        Of an inventory that has shrunk, those who claim first get what is left.
        """
        usable, causes, taken, present = {}, {}, Counter[InventoryKey](), self._present
        for key, placement in some.items():
            parts = list(present.inventories_of(placement))
            lacks = (
                risks.too_little(provider, name, lacking)
                for provider, name, amount in parts
                for own in [provider.inventories[name]]
                if (lacking := taken[provider.id, name] + amount - own.held - min(0, own.slack)) > 0
            )
            if cause := present.refusal(placement, self.booked, window) or next(lacks, None):
                causes[key] = cause
            else:
                taken.update({(provider.id, name): amount for provider, name, amount in parts})
                usable[key] = present.completed(placement)
        return usable, causes

    def _in_order(self, some: _Placements) -> dict[CopyKey, Placement]:
        """Return the copies by their numbers, but first the whole slices if such are claimed."""
        whole = in_whole_slices(some, self._slice) if self._slice else []
        return {key: some[key] for key in (*whole, *sorted(some))}

    def _in_sound_slices(self, usable: _Placements, unusable: Iterable[CopyKey]) -> _Placements:
        """Return the usable copies or, if whole slices are claimed, those of unbroken ones."""
        if not self._slice:
            return usable
        broken = set(slices_of({*unusable, *self._lost} - usable.keys(), self._slice))
        return self._in_order({key: each for key, each in usable.items() if key not in broken})

    def _locked(self, some: _Placements) -> _Placements:
        """Lock the trees that have been read, and return enough of the copies as they then are."""
        read = {root_id: tree.revision for root_id, tree in self._present.trees.items()}
        locked = locks.try_to_lock_trees(self._connection, read, wait=True)
        window = Window(self._now, self._row.ends_at)
        judged = self._judge(some, window) if locked == read else self._read(some)
        sound = self._in_sound_slices(*judged)
        if len(sound) < self._count or self._present.trees.keys() != locked.keys():
            raise Raced
        return dict(list(sound.items())[: self._count])

    def _healed(self, at_risk: list[CopyKey], sound: int) -> Healing | None:
        """Return the healing of all the copies or, onto named hosts, of as many as are lacking."""
        keys = [*at_risk, *self._lost]
        if sound + len(keys) < self._count or self._hosts == {}:
            return None
        healing = Healing(self._fleet, self._row, frozenset((self._hosts or {}).values()))
        healing.rebook(keys, self._count - sound if self._hosts else len(keys))
        return healing

    def _refuse(self, usable: int, causes: Sequence[str], obstacle: str | None) -> NoReturn:
        row, count, request = self._row, self._count, self._request
        if len(self._offered) >= count and causes:
            obstacle = obstacle and f"It cannot be booked anew: {obstacle}"
            raise AtRisk(
                f"{usable} of the unclaimed copies of reservation {row.uuid} can be used, and "
                f"{count} are wanted. {causes[0]} "
                + (obstacle or "No room or quota is left to book it anew.")
            )
        if count <= len(self._offered) + len(self._lost):
            lost = lost_of(len(self._lost), row.copy_count)
            raise AtRisk(f"Reservation {row.uuid} has too few copies. {lost}")
        why = _too_few(request, [*filter(self._is_named, self._every.values())], len(self._offered))
        if unknown := host_names.unknown(self._connection, request.hosts):
            why.near_misses.append(no_such_hosts(unknown))
        raise NoFit(why)


def _named_hosts(connection: sa.Connection, request: ScheduleRequest) -> dict[str, int] | None:
    """Return the ids by uuid of the roots that `in_tree` and `hosts` leave, if any is given."""
    named = (
        [connection.execute(_ROOT_OF, {"uuid": request.in_tree}).all()] if request.in_tree else []
    )
    named += [rows_for(connection, _NAMED, sorted(request.hosts))] if request.hosts else []
    return dict(set.intersection(*({*map(tuple, each)} for each in named))) if named else None


def _too_few(request: ScheduleRequest, stored: Sequence[Placement], unclaimed: int) -> Explanation:
    count = len(request.consumers)
    where = " on the hosts that are named" if request.hosts or request.in_tree else ""
    hosts = len({each.host_uuid for each in stored})
    steps = [Step(f"a copy of the reservation{where}", hosts), Step(f"{count} unclaimed", 0)]
    miss = f"The reservation has {len(stored)} copies{where}, and {unclaimed} are unclaimed"
    return Explanation(steps, len(stored) >= count, [miss])
