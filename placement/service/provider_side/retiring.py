"""Retiring a host, which deletes its whole tree, and deleting a booked provider by force."""

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.tables import allocations, consumers, inventories
from placement.model.changes import ChangeSet, Claim, Unchecked
from placement.model.errors import Invalid, ProviderInUse, listed
from placement.model.fleet.overview import Retirement
from placement.model.fleet.providers import Provider
from placement.model.holdings.history import EndedBy
from placement.model.holdings.movers import Mover
from placement.model.holdings.reservations import CopyKey
from placement.service import scope
from placement.service.consumer_side.ledger import holds, locking, moves
from placement.service.consumer_side.ledger.commit import commit_and_go_on
from placement.service.provider_side import export_states, generations
from placement.service.provider_side.providers import (
    delete,
    delete_tree,
    require_unbooked,
    subtree_of,
)
from placement.service.reads import movers, reservations
from placement.service.reads.providers import get_provider

_HOLDERS = (
    sa.select(consumers.c.uuid)
    .select_from(consumers.join(allocations).join(inventories))
    .where(inventories.c.root_id == sa.bindparam("root"))
)


def retire(connection: sa.Connection, uuid: str, *, force: bool) -> Retirement:
    """Delete the tree whose root is `uuid`, and return what went with it.

    If consumers use it, that raises ProviderInUse, unless `force` releases their allocations. The
    same goes for the copies of reservations.
    """
    scope.require_whole_fleet(connection, "retire a host")
    root = _root(connection, uuid)
    members, locked = (
        (subtree_of(connection, root), _holders(connection, root)) if force else ([], set())
    )
    copies = _lock(connection, root.id, members, locked)
    # From here on no claim can arrive. If one did before, the lock order forbids locking its
    # consumer now, so start again.
    holders, members = _holders(connection, root), subtree_of(connection, root)
    if _root(connection, uuid).id != root.id or (force and not holders <= locked):
        raise Raced
    if holders and not force:
        raise ProviderInUse(
            f"{root.name} is in use by {listed(holders)}. Release or move those consumers first, "
            "or retire it by force."
        )
    if not force:
        require_unbooked(connection, root, members, "retire", " or retire it by force")
    remaining = [_remaining_claim(root, each) for each in movers.by_uuid(connection, holders)]
    released = _clear(connection, members, copies, remaining)
    booked = sorted({uuid for uuid, _ in copies})
    return Retirement(delete_tree(connection, root), sorted(holders | released), booked)


def delete_by_force(connection: sa.Connection, uuid: str) -> None:
    """Delete a provider with the copies that book it. Its children and other claims refuse that."""
    scope.require_whole_fleet(connection, "delete a provider by force")
    provider = get_provider(connection, uuid)
    copies = _lock(connection, provider.root_id, [provider.id], set())
    generations.lock(connection, uuid)
    _clear(connection, [provider.id], copies, [])
    delete(connection, uuid)


def _lock(
    connection: sa.Connection, root_id: int, provider_ids: list[int], holders: set[str]
) -> set[CopyKey]:
    """Lock all that goes with some providers of a tree and `holders`, and return their copies."""
    copies = reservations.copies_on(connection, provider_ids)
    trees = locking.trees_of(connection, ChangeSet(releases=holders, dropped_copies=copies))
    locks.lock_trees(
        connection, trees | {root_id} | export_states.trees_around(connection, root_id)
    )
    return copies


def _clear(
    connection: sa.Connection, provider_ids: list[int], copies: set[CopyKey], claims: list[Claim]
) -> set[str]:
    """Commit the claims and drop some locked providers' copies. Return the copies' consumers."""
    if reservations.copies_on(connection, provider_ids) != copies:
        raise Raced  # the lock order forbids locking another reservation now
    holders = reservations.holders_of(connection, {uuid for uuid, _ in copies})
    changes = ChangeSet(claims=claims, dropped_copies=copies, ended_by=EndedBy.RETIRE)
    commit_and_go_on(connection, changes)
    holds.forget_amounts(connection, provider_ids)
    return set(filter(None, map(holders.get, copies)))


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


def _remaining_claim(root: Provider, mover: Mover) -> Claim:
    """Return what a consumer keeps: the rest if it runs on another host, or else nothing.

    One that was leaving the host has moved, and any other move is cancelled.
    """
    kept = mover.allocations if mover.hosts - {root.id} else {}
    if mover.under_way:
        is_target = mover.under_way.target.host_uuid == root.uuid
        is_source = root.id in mover.hosts and not is_target
        ending = moves.finishing(mover) if is_source else moves.cancelling(mover)
        kept = ending.allocations
    lost = {each.provider_uuid for each in mover.allocation_rows if each.root_id == root.id}
    if mover.under_way and lost.isdisjoint(kept):
        return ending
    kept = {uuid: amounts for uuid, amounts in kept.items() if uuid not in lost}
    return Claim(mover.uuid, kept, mover.project_id, mover.user_id, generation=Unchecked.GENERATION)
