"""POST /schedule with a reservation: each consumer claims one of its copies.

Nothing is searched. The claim path moves the copy's amounts from `held` to `used`.
"""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence, Set

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.database import Database
from placement.db.connection.errors import Raced
from placement.db.search.cache import TreeCache
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.conditions import root_of
from placement.db.tables import copies, providers
from placement.model import clock
from placement.model.claims import Claim
from placement.model.errors import (
    AtRisk,
    ConsumerExists,
    Invalid,
    NoRoom,
    NotActive,
    Unavailable,
)
from placement.model.explanations import Explanation, NoFit, Step, no_such_hosts
from placement.model.identity import Owner
from placement.model.reservations import Window, lost_of
from placement.model.scheduling import Placement, ScheduleRequest
from placement.model.trees import InventoryKey
from placement.service.consumer_side import (
    bookings,
    claims,
    idempotency,
    leases,
    reservations,
    schedule,
)
from placement.service.reads import host_names

_TAKE = sa.update(copies).where(
    copies.c.reservation == sa.bindparam("uuid"),
    copies.c.number == sa.bindparam("copy"),
    copies.c.consumer.is_(None),
)
_ROOT_IDS = sa.select(providers.c.root_id).where(providers.c.uuid.in_(KEYS))
_NAMED = sa.select(providers.c.uuid).where(providers.c.name.in_(KEYS))
_ROOT_OF = sa.select(providers.c.uuid).where(providers.c.id == root_of(sa.bindparam("uuid")))


def claim(
    database: Database,
    cache: TreeCache,
    request: ScheduleRequest,
    owner: Owner,
    caller: str | None = None,
) -> list[Placement]:
    """Give every consumer a copy or none of them, and return their placements.

    It raises NotActive outside the window, NoFit if too few copies are unclaimed, and AtRisk if too
    few of those can be used.
    """
    return leases.without_expired(
        database,
        lambda minds: database.write_as_consumer(_claim, cache, request, owner, caller, minds),
    )


def _claim(
    connection: sa.Connection,
    cache: TreeCache,
    request: ScheduleRequest,
    owner: Owner,
    caller: str | None,
    minds_leases: bool,
) -> list[Placement]:
    uuid = request.reservation or ""
    row, now = bookings.lock_owned(connection, uuid, owner)
    if others := {each.project_id for each in request.consumers} - {row.project_id}:
        raise Invalid(
            f"consumers: reservation {uuid} is of project {row.project_id}, not {min(others)}."
        )
    if row.ended or not row.starts_at <= now < row.ends_at:
        window, time = Window(row.starts_at, row.ends_at), clock.short_iso(now - now % 1000)
        raise NotActive(f"Reservation {uuid} can be claimed {window}, and it is {time}.")
    if claims.lock_consumers(connection, (each.uuid for each in request.consumers)):
        return schedule.completed(connection, idempotency.replay(connection, request, minds_leases))

    every = reservations.copies_of(connection, [uuid])
    stored = _on_named_hosts(connection, request, every)
    unclaimed = {number: each for number, each in stored.items() if not each.consumer_uuid}
    if len(unclaimed) < (count := len(request.consumers)):
        if minds_leases:
            holders = filter(None, (each.consumer_uuid for each in stored.values()))
            leases.refuse(leases.expired_holdings(connection, holders))
        lost = row.copy_count - len(every)
        if count <= len(unclaimed) + lost:
            raise AtRisk(f"Reservation {uuid} has too few copies. {lost_of(lost, row.copy_count)}")
        why = _too_few(request, list(stored.values()), len(unclaimed))
        if unknown := host_names.unknown(connection, request.hosts):
            why.near_misses.append(no_such_hosts(unknown))
        raise NoFit(why)
    # The first copies will usually do, which spares the locks on the others' trees.
    for some in (dict(list(unclaimed.items())[:count]), unclaimed):
        present = _lock(connection, list(some.values()))
        chosen, causes = _choose(some, present, count)
        if len(chosen) == count:
            break
        _refuse_expired(connection, present.trees.keys(), minds_leases)
    else:
        raise AtRisk(
            f"{len(chosen)} of the unclaimed copies of reservation {uuid} can be used, and {count} "
            f"are wanted. {causes[0]}"
        )
    placements = [
        dataclasses.replace(present.completed(stored[number]), consumer_uuid=consumer.uuid)
        for number, consumer in zip(chosen, request.consumers, strict=True)
    ]
    _write(connection, cache, request, placements, present, caller)
    taken = [
        {"uuid": uuid, "copy": number, "consumer": each.consumer_uuid}
        for number, each in zip(chosen, placements, strict=True)
    ]
    if connection.execute(_TAKE, taken).rowcount != len(taken):
        raise Raced
    leases.follow_end(connection, [each.uuid for each in request.consumers], None, row.ends_at)
    return schedule.with_cpu_ids(connection, placements)


def _on_named_hosts(
    connection: sa.Connection,
    request: ScheduleRequest,
    stored: Mapping[bookings.CopyKey, Placement],
) -> dict[int, Placement]:
    """Return, by number, the copies that the request's `in_tree` and `hosts` leave."""
    hosts = {each.host_uuid for each in stored.values()}
    if request.in_tree:
        hosts &= set(connection.scalars(_ROOT_OF, {"uuid": request.in_tree}))
    if request.hosts:
        hosts &= {uuid for (uuid,) in rows_for(connection, _NAMED, sorted(request.hosts))}
    return {number: each for (_, number), each in stored.items() if each.host_uuid in hosts}


def _lock(connection: sa.Connection, placements: Sequence[Placement]) -> reservations.Providers:
    """Lock the placements' trees, and return their providers."""
    uuids = {uuid for each in placements for uuid in (each.host_uuid, *each.allocations)}
    root_ids = {root_id for (root_id,) in rows_for(connection, _ROOT_IDS, sorted(uuids))}
    locks.try_to_lock_trees(connection, root_ids, wait=True)
    present = reservations.Providers(connection, placements)
    if present.trees.keys() != root_ids:
        raise Raced
    return present


def _refuse_expired(connection: sa.Connection, root_ids: Set[int], minds_leases: bool) -> None:
    """Raise if a window on the trees is over, since its claims have taken from the same `held`."""
    expired = [each for each in leases.expired_holdings(connection) if each.root_id in root_ids]
    if minds_leases:
        leases.refuse(expired)
    elif any(each.is_booking for each in expired):
        raise Unavailable("An earlier reservation is still being ended. Nothing was changed.")


def _choose(
    unclaimed: Mapping[int, Placement], present: reservations.Providers, count: int
) -> tuple[list[int], list[str]]:
    """Return the numbers of the first `count` copies that can be used, and why others cannot.

    Of an inventory that has shrunk, those who claim first get what is left.
    """
    chosen, causes, taken = list[int](), [], Counter[InventoryKey]()
    for number, placement in unclaimed.items():
        parts = list(present.inventories_of(placement))
        lacks = (
            reservations.too_little(provider, name, lacking)
            for provider, name, amount in parts
            for state in [provider.inventories[name]]
            if (lacking := taken[provider.id, name] + amount - state.held - min(0, state.slack)) > 0
        )
        if cause := present.refusal(placement) or next(lacks, None):
            causes.append(cause)
        elif len(chosen) < count:
            taken.update({(provider.id, name): amount for provider, name, amount in parts})
            chosen.append(number)
    return chosen, causes


def _too_few(request: ScheduleRequest, stored: Sequence[Placement], unclaimed: int) -> Explanation:
    count = len(request.consumers)
    where = " on the hosts that are named" if request.hosts or request.in_tree else ""
    hosts = len({each.host_uuid for each in stored})
    steps = [Step(f"a copy of the reservation{where}", hosts), Step(f"{count} unclaimed", 0)]
    miss = f"The reservation has {len(stored)} copies{where}, and {unclaimed} are unclaimed"
    return Explanation(steps, len(stored) >= count, [miss])


def _write(
    connection: sa.Connection,
    cache: TreeCache,
    request: ScheduleRequest,
    placements: Sequence[Placement],
    present: reservations.Providers,
    caller: str | None,
) -> None:
    wanted: list[Claim] = [
        dataclasses.replace(
            schedule.claim_of(request, consumer, placement, None), reservation=request.reservation
        )
        for consumer, placement in zip(request.consumers, placements, strict=True)
    ]
    used = {present.by_uuid[uuid].root_id for each in placements for uuid in each.allocations}
    trees = {root_id: present.trees[root_id] for root_id in used}
    try:
        claims.write(connection, wanted, caller, trees=trees, cache=cache)
    except ConsumerExists:
        raise Raced from None
    except NoRoom as error:
        raise AtRisk(
            f"A copy of reservation {request.reservation} cannot be used. {error}"
        ) from None
