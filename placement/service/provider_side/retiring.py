"""Removing a whole tree."""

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
from placement.model.providers import Provider
from placement.service import scope
from placement.service.consumer_side import claims
from placement.service.consumer_side.claims import lock_consumers
from placement.service.provider_side.providers import delete_tree
from placement.service.reads.providers import get_provider

_held = consumers.join(allocations).join(inventories)
_HOLDERS = (
    sa.select(consumers.c.uuid)
    .select_from(_held)
    .where(inventories.c.root_id == sa.bindparam("root"))
)
_SHARES = (
    sa.select(
        *consumers.c["uuid", "project_id", "user_id"],
        providers.c.uuid.label("provider_uuid"),
        *allocations.c["resource_class", "amount"],
        *inventories.c["root_id", "sharing"],
    )
    .select_from(_held.join(providers, providers.c.id == inventories.c.provider_id))
    .where(consumers.c.uuid.in_(KEYS))
)


def retire(connection: sa.Connection, uuid: str, *, force: bool) -> Retirement:
    scope.require_whole_fleet(connection, "retire a host")
    root = _root(connection, uuid)
    locked = lock_consumers(connection, _holders(connection, root) if force else ())
    held_trees = {share.root_id for share in rows_for(connection, _SHARES, locked)}
    locks.lock_trees(connection, held_trees | {root.id})
    # Only now can no claim arrive. The lock order forbids locking a newcomer, so start again.
    holders = _holders(connection, root)
    if _root(connection, uuid).id != root.id or (force and holders != locked.keys()):
        raise Raced
    if holders and not force:
        raise ProviderInUse(
            f"{root.name} is in use by {listed(holders)}. Release or move those consumers first, "
            "or retire it by force."
        )
    if holders:
        shares = rows_for(connection, _SHARES, holders)  # a provider may have moved meanwhile
        claims.write(connection, list(_without(root, shares)), quietly=True)
    return Retirement(delete_tree(connection, root), sorted(holders))


def _root(connection: sa.Connection, uuid: str) -> Provider:
    provider = get_provider(connection, uuid)
    if provider.parent_uuid is not None:
        raise Invalid(
            f"{provider.name} is not the root of its tree. Only a whole tree can be retired, "
            f"and its root is {provider.root_uuid}."
        )
    return provider


def _holders(connection: sa.Connection, root: Provider) -> set[str]:
    return set(connection.scalars(_HOLDERS, {"root": root.id}))


def _without(root: Provider, shares: list[Any]) -> Iterator[Claim]:
    """What each consumer keeps: the rest if it runs on another host, or else nothing."""
    by_consumer = defaultdict(list)
    for share in shares:
        by_consumer[share.uuid, share.project_id, share.user_id].append(share)
    for (uuid, project_id, user_id), own in by_consumer.items():
        rest = [share for share in own if share.root_id != root.id]
        kept: dict[str, Amounts] = {}
        if not all(share.sharing for share in rest):
            for share in rest:
                kept.setdefault(share.provider_uuid, {})[share.resource_class] = share.amount
        yield Claim(uuid, kept, project_id, user_id, generation=Unchecked.GENERATION)
