"""POST /schedule with a reservation: each consumer claims one of its copies.

Nothing is searched. The commit moves the copy's amounts from `held` to `used`.
"""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.conditions import root_of
from placement.db.tables import providers
from placement.model import clock
from placement.model.changes import ChangeSet, Committed
from placement.model.errors import (
    AtRisk,
    Invalid,
    NotActive,
)
from placement.model.holdings.reservations import CopyKey, Window, lost_of
from placement.model.identity import Owner
from placement.model.requests.explanations import Explanation, NoFit, Step, no_such_hosts
from placement.model.requests.scheduling import Placement, ScheduleRequest
from placement.model.search.trees import InventoryKey
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing import replay, results
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.reads import host_names, reservations

_NAMED = sa.select(providers.c.uuid).where(providers.c.name.in_(KEYS))
_ROOT_OF = sa.select(providers.c.uuid).where(providers.c.id == root_of(sa.bindparam("uuid")))


def claim_copies(
    fleet: Attempt, request: ScheduleRequest, owner: Owner
) -> ChangeSet | Committed[ChangeSet]:
    """Return the claims that give every consumer a copy.

    It raises NotActive outside the window, NoFit if too few copies are unclaimed, and AtRisk if too
    few of those can be used.
    """
    connection, uuid, count = fleet.writer, request.reservation or "", len(request.consumers)
    row = locking.reservation(connection, uuid, owner)
    _require_active(row, request, reservations.time_on(connection))
    if locking.consumers(connection, (each.uuid for each in request.consumers)):
        return replay.earlier(connection, request)
    is_founded = bool(row.gang) and locking.gang(connection, row.gang)
    unclaimed = _unclaimed(connection, request, row)
    # The first copies will usually do, which spares the locks on the others' trees.
    some = dict(list(unclaimed.items())[:count])
    present = reservations.Providers(connection, list(some.values()))
    if len(_choose(some, present, count)[0]) < count:
        some, present = unclaimed, reservations.Providers(connection, list(unclaimed.values()))
    present = _locked(connection, present, list(some.values()))
    chosen, causes = _choose(some, present, count)
    if len(chosen) < count and len(some) < len(unclaimed):
        raise Raced  # they changed before the lock, and others may do
    if len(chosen) < count:
        raise AtRisk(
            f"{len(chosen)} of the unclaimed copies of reservation {uuid} can be used, and {count} "
            f"are wanted. {causes[0]}"
        )
    placements = [present.completed(some[number]) for number in chosen]
    rules = reservations.rules_of(connection, uuid)
    kept = results.kept_request(request, rules, row.gang, is_founded)
    claims = results.claims_for(request, placements, kept)
    taking = [dataclasses.replace(e, copy=(uuid, n)) for e, n in zip(claims, chosen, strict=True)]
    used = {present.by_uuid[own].root_id for each in claims for own in each.allocations}
    return ChangeSet(claims=taking, trees={each: present.trees[each] for each in used})


def _require_active(row: Any, request: ScheduleRequest, now: int) -> None:
    if others := {each.project_id for each in request.consumers} - {row.project_id}:
        raise Invalid(
            f"consumers: reservation {row.uuid} is of project {row.project_id}, not {min(others)}."
        )
    if row.ended or not row.starts_at <= now < row.ends_at:
        window, time = Window(row.starts_at, row.ends_at), clock.short_iso(now - now % 1000)
        raise NotActive(f"Reservation {row.uuid} can be claimed {window}, and it is {time}.")


def _unclaimed(
    connection: sa.Connection,
    request: ScheduleRequest,
    row: Any,
) -> dict[int, Placement]:
    """Return, by number, the copies that the request could take, or raise if they are too few."""
    every = reservations.copies_of(connection, [row.uuid])
    stored, count = _on_named_hosts(connection, request, every), len(request.consumers)
    unclaimed = {number: each for number, each in stored.items() if not each.consumer_uuid}
    if len(unclaimed) >= count:
        return unclaimed
    if count <= len(unclaimed) + (lost := row.copy_count - len(every)):
        raise AtRisk(f"Reservation {row.uuid} has too few copies. {lost_of(lost, row.copy_count)}")
    why = _too_few(request, list(stored.values()), len(unclaimed))
    if unknown := host_names.unknown(connection, request.hosts):
        why.near_misses.append(no_such_hosts(unknown))
    raise NoFit(why)


def _on_named_hosts(
    connection: sa.Connection,
    request: ScheduleRequest,
    stored: Mapping[CopyKey, Placement],
) -> dict[int, Placement]:
    """Return, by number, the copies that the request's `in_tree` and `hosts` leave."""
    hosts = {each.host_uuid for each in stored.values()}
    if request.in_tree:
        hosts &= set(connection.scalars(_ROOT_OF, {"uuid": request.in_tree}))
    if request.hosts:
        hosts &= {uuid for (uuid,) in rows_for(connection, _NAMED, sorted(request.hosts))}
    return {number: each for (_, number), each in stored.items() if each.host_uuid in hosts}


def _locked(
    connection: sa.Connection, read: reservations.Providers, placements: Sequence[Placement]
) -> reservations.Providers:
    """Lock the trees that have been read, and return the placements' providers as they then are."""
    locked = locks.try_to_lock_trees(connection, read.trees, wait=True)
    if locked == {root_id: tree.revision for root_id, tree in read.trees.items()}:
        return read
    present = reservations.Providers(connection, placements)
    if present.trees.keys() != locked.keys():
        raise Raced
    return present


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
