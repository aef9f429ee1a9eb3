"""Retiring a host, which deletes its whole tree, and deleting a booked provider by force."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import allocations, consumers, inventories, providers
from placement.model.claims import Amounts, Claim, Unchecked
from placement.model.errors import Invalid, ProviderInUse, listed
from placement.model.fleet import Retirement
from placement.model.history import EndedBy
from placement.model.providers import Provider
from placement.service import scope
from placement.service.consumer_side import bookings, claims
from placement.service.provider_side import generations
from placement.service.provider_side.providers import (
    delete,
    delete_tree,
    require_unbooked,
    subtree_of,
)
from placement.service.reads.providers import get_provider

_held = consumers.join(allocations).join(inventories)
_HOLDERS = (
    sa.select(consumers.c.uuid)
    .select_from(_held)
    .where(inventories.c.root_id == sa.bindparam("root"))
)
_ALLOCATIONS = (
    sa.select(
        *consumers.c["uuid", "project_id", "user_id"],
        providers.c.uuid.label("provider_uuid"),
        *allocations.c["resource_class", "amount"],
        *inventories.c["root_id", "sharing"],
    )
    .select_from(_held.join(providers, providers.c.id == inventories.c.provider_id))
    .where(consumers.c.uuid.in_(KEYS))
)


def retire(
    connection: sa.Connection, uuid: str, caller: str | None = None, *, force: bool
) -> Retirement:
    """Delete the tree whose root is `uuid`, and return what went with it.

    If consumers use it, that raises ProviderInUse, unless `force` releases their allocations. The
    same goes for the copies of reservations.
    """
    scope.require_whole_fleet(connection, "retire a host")
    root = _root(connection, uuid)
    going = (subtree_of(connection, root), _holders(connection, root)) if force else ([], set())
    booked, locked = _lock(connection, root.id, *going)
    # From here on no claim can arrive. If one did before, the lock order forbids locking its
    # consumer now, so start again.
    holders = _holders(connection, root)
    if _root(connection, uuid).id != root.id or (force and not holders <= locked):
        raise Raced
    if holders and not force:
        raise ProviderInUse(
            f"{root.name} is in use by {listed(holders)}. Release or move those consumers first, "
            "or retire it by force."
        )
    members = subtree_of(connection, root)
    if not force:
        require_unbooked(connection, root, members, "retire", " or retire it by force")
    released = _drop_copies(connection, members, booked, caller)
    if held := rows_for(connection, _ALLOCATIONS, holders):  # a provider may have moved meanwhile
        remaining = list(_remaining_claims(root, held))
        claims.write(connection, remaining, caller, ended_by=EndedBy.RETIRE, bump_generations=False)
    return Retirement(delete_tree(connection, root), sorted({*holders, *released}), sorted(booked))


def delete_by_force(connection: sa.Connection, uuid: str, caller: str | None = None) -> None:
    """Delete a provider with the copies that book it. Its children and other claims refuse that."""
    scope.require_whole_fleet(connection, "delete a provider by force")
    provider = get_provider(connection, uuid)
    booked, _ = _lock(connection, provider.root_id, [provider.id], set())
    generations.lock(connection, uuid)
    _drop_copies(connection, [provider.id], booked, caller)
    delete(connection, uuid)


def _lock(
    connection: sa.Connection, root_id: int, provider_ids: list[int], holders: set[str]
) -> tuple[set[str], set[str]]:
    """Lock the providers' reservations, their consumers with `holders`, and the trees of all.

    Return the uuids of the reservations, and those of the consumers.
    """
    booked = set(bookings.lock(connection, bookings.reservations_on(connection, provider_ids)))
    locked = claims.lock_consumers(connection, holders | bookings.consumers_of(connection, booked))
    held_trees = {row.root_id for row in rows_for(connection, _ALLOCATIONS, locked)}
    locks.lock_trees(connection, held_trees | bookings.trees_of(connection, booked) | {root_id})
    return booked, set(locked)


def _drop_copies(
    connection: sa.Connection, provider_ids: list[int], locked: set[str], caller: str | None
) -> list[str]:
    """Delete the copies on some providers of a locked tree, and return their consumers."""
    copies = bookings.copies_on(connection, provider_ids)
    if {uuid for uuid, _ in copies} != locked:
        raise Raced  # the lock order forbids locking another reservation now
    return bookings.drop_copies(connection, copies, caller)


def _root(connection: sa.Connection, uuid: str) -> Provider:
    provider = get_provider(connection, uuid)
    if provider.parent_uuid is not None:
        raise Invalid(
            f"{provider.name} is not the root of its tree. Only a whole tree can be retired, "
            f"and its root is {provider.root_uuid}."
        )
    return provider


def _holders(connection: sa.Connection, root: Provider) -> set[str]:
    """Return the uuids of the consumers that have an allocation in the tree."""
    return set(connection.scalars(_HOLDERS, {"root": root.id}))


def _remaining_claims(root: Provider, held: list[Any]) -> Iterator[Claim]:
    """Yield what each consumer keeps: the rest if it runs on another host, or else nothing."""
    by_consumer = defaultdict(list)
    for row in held:
        by_consumer[row.uuid, row.project_id, row.user_id].append(row)
    for (uuid, project_id, user_id), own in by_consumer.items():
        rest = [row for row in own if row.root_id != root.id]
        kept: dict[str, Amounts] = {}
        if not all(row.sharing for row in rest):
            for row in rest:
                kept.setdefault(row.provider_uuid, {})[row.resource_class] = row.amount
        yield Claim(uuid, kept, project_id, user_id, generation=Unchecked.GENERATION)
