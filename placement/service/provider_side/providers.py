"""Creating, renaming, moving and deleting providers."""

import enum
from collections import defaultdict

import sqlalchemy as sa

from placement.db import tables, timestamps, unfinished_import
from placement.db.closing import add_trees
from placement.db.events import recording
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, run_for
from placement.db.tables import providers, trees
from placement.model.errors import (
    DuplicateProvider,
    Invalid,
    LimitExceeded,
    ProviderHasChildren,
    ProviderInUse,
    ProviderNotFound,
    listed,
)
from placement.model.fleet.providers import Provider
from placement.model.settings import Limits
from placement.service import scope
from placement.service.provider_side import cpus, export_states, generations, pools, traits
from placement.service.reads import holds
from placement.service.reads.providers import get_provider
from placement.service.reads.reservations import reservations_on

# The tables whose rows belong to one provider and carry its root.
_TABLES_WITH_ROOT_ID = (tables.inventories, tables.provider_traits, tables.provider_aggregates)
_OTHER_OWNED_TABLES = (
    tables.provider_states,
    tables.cpus,
    tables.reports,
    tables.fleet_records,
    tables.export_names,
)


class Keep(enum.Enum):
    """A sentinel for `update`, to keep the parent. None would make the provider a root."""

    PARENT = enum.auto()


def create(
    connection: sa.Connection, uuid: str, name: str, parent_uuid: str | None, limits: Limits
) -> Provider:
    parent = None
    if parent_uuid is None:
        scope.require_root_name(connection, name, or_export=True)
        pools.lock_membership(connection)
        unfinished_import.hold_off(connection)
    else:
        if parent_uuid == uuid:
            raise Invalid("parent_provider_uuid: a provider cannot be its own parent.")
        (parent,) = _lock_parent(connection, parent_uuid)
        scope.require_provider(connection, parent_uuid)
        _require_depth(_depth(connection, parent) + 1, limits)
    _require_free_name(connection, name)
    if connection.scalar(sa.select(providers.c.id).where(providers.c.uuid == uuid)):
        raise DuplicateProvider(f"Conflicting resource provider uuid: {uuid} already exists.")
    inserted = connection.execute(
        sa.insert(providers),
        {
            "uuid": uuid,
            "name": name,
            "generation": 0,
            "parent_id": parent.id if parent else None,
            "root_id": parent.root_id if parent else 0,
            "created_at": timestamps.now(connection),
        },
    ).inserted_primary_key
    assert inserted is not None
    recording.watch_new(connection, [new_id := inserted.id])
    if parent is None:
        connection.execute(
            sa.update(providers).where(providers.c.id == new_id), {"root_id": new_id}
        )
        add_trees(connection, [new_id])
    provider = get_provider(connection, uuid)
    if parent is None:
        pools.update_membership(connection, provider)
    return provider


def update(
    connection: sa.Connection,
    uuid: str,
    name: str,
    parent_uuid: str | Keep | None,
    limits: Limits,
    *,
    may_leave_parent: bool = True,
) -> Provider:
    """Rename a provider, move it with its subtree if its parent changes, and return it.

    A booked provider stays where its reservations chose it.
    """
    get_provider(connection, uuid)
    pools.lock_membership(connection)
    if isinstance(parent_uuid, str):
        parent, provider = _lock_parent(connection, parent_uuid, uuid)
    else:
        provider, parent = generations.lock(connection, uuid), None
    for each in filter(None, (provider, parent)):
        scope.require_provider(connection, each.uuid)
    if parent_uuid not in (Keep.PARENT, provider.parent_uuid):
        if provider.parent_uuid is not None and not may_leave_parent:
            # Neutron matches these words.
            verb = "re-parenting" if parent else "un-parenting"
            raise Invalid(f"parent_provider_uuid: {verb} a provider is not currently allowed.")
        require_unbooked(connection, provider, subtree_of(connection, provider), "move")
        _move(connection, provider, parent, limits)
    if name != provider.name:
        _require_free_name(connection, name)
    connection.execute(
        sa.update(providers).where(providers.c.id == provider.id),
        {"name": name, "updated_at": timestamps.now(connection)},
    )
    # The scope is checked again, as it may now be another host, or a host of its own.
    scope.require_provider(connection, uuid)
    provider = get_provider(connection, uuid)
    pools.update_membership(connection, provider)
    return provider


def follow_hardware(connection: sa.Connection, uuid: str, parent_uuid: str, limits: Limits) -> None:
    """Move a device within its host's tree, even if it is booked. That changes no pool."""
    provider, parent = generations.lock_all(connection, [uuid, parent_uuid])
    _move(connection, provider, parent, limits)


def delete(connection: sa.Connection, uuid: str) -> None:
    exports = export_states.exports_of(connection, [get_provider(connection, uuid).id])
    provider = generations.lock(connection, uuid, with_trees=exports)
    scope.require_provider(connection, uuid)
    has_children, is_allocated = connection.execute(
        sa.select(
            conditions.probe(providers, providers.c.parent_id == provider.id),
            conditions.probe(tables.allocations, tables.allocations.c.provider_id == provider.id),
        )
    ).one()
    if has_children:
        raise ProviderHasChildren(f"Provider {uuid} has children. Delete or move them first.")
    if is_allocated:
        raise ProviderInUse(  # Nova's tests look for the first sentence in its log
            f"Unable to delete resource provider {uuid}: Resource provider has allocations. "
            "Release them first."
        )
    require_unbooked(connection, provider, [provider.id], "delete", " or delete it by force")
    _delete_rows(connection, [provider.id])


def subtree_of(connection: sa.Connection, top: Provider) -> list[int]:
    return [member for level in _levels(connection, top.root_id, top.id) for member in level]


def require_unbooked(
    connection: sa.Connection, provider: Provider, ids: list[int], verb: str, otherwise: str = ""
) -> None:
    """Raise ProviderInUse if reservations or holds rely on some providers of a locked tree."""
    if uuids := reservations_on(connection, ids):
        raise ProviderInUse(
            f"Unable to {verb} {provider.name}: it is booked. Cancel its reservations first"
            f"{otherwise}: {listed(uuids)}."
        )
    if held := holds.amounts_on(connection, ids):
        raise ProviderInUse(
            f"Unable to {verb} {provider.name}: it is held for claims that have preempted others. "
            f"Release them first{otherwise}: {holds.waiting_for(connection, held)}."
        )


def delete_tree(connection: sa.Connection, root: Provider) -> int:
    """Delete a locked tree that has no allocations, and return the number of its providers.

    The caller locks `export_states.trees_around` together with it.
    """
    levels = _levels(connection, root.id, root.id)
    for level in reversed(levels):
        _delete_rows(connection, level)
    return sum(map(len, levels))


def _delete_rows(connection: sa.Connection, ids: list[int]) -> None:
    left = export_states.aggregates_of(connection, ids)
    recording.watch(connection, ids)
    traits.end_history(connection, ids)
    for table in (*_TABLES_WITH_ROOT_ID, *_OTHER_OWNED_TABLES):
        run_for(connection, sa.delete(table).where(table.c.provider_id.in_(KEYS)), ids)
    for table in (trees, providers):
        run_for(connection, sa.delete(table).where(table.c.id.in_(KEYS)), ids)
    export_states.follow_aggregates(connection, left)


def _move(
    connection: sa.Connection, provider: Provider, parent: Provider | None, limits: Limits
) -> None:
    """Put the provider under `parent`, or make it a root, and update its subtree's `root_id`."""
    levels = _levels(connection, provider.root_id, provider.id)
    subtree = [member for level in levels for member in level]
    if parent and parent.id in subtree:
        raise Invalid(
            f"parent_provider_uuid: {parent.uuid} is the provider itself or lies below it, "
            "which would make a loop."
        )
    _require_depth(len(levels) + (_depth(connection, parent) if parent else 0), limits)
    connection.execute(
        sa.update(providers).where(providers.c.id == provider.id),
        {"parent_id": parent.id if parent else None},
    )
    root_id = parent.root_id if parent else provider.id
    moved = sa.update(providers).where(providers.c.id.in_(KEYS))
    run_for(connection, moved, subtree, root_id=root_id, updated_at=timestamps.now(connection))
    for table in _TABLES_WITH_ROOT_ID:
        moved = sa.update(table).where(table.c.provider_id.in_(KEYS))
        run_for(connection, moved, subtree, root_id=root_id)
    cpus.require_distinct(connection, root_id)
    state = tables.provider_states.c.provider_id == provider.id
    connection.execute(sa.update(tables.provider_states).where(state), {"is_root": parent is None})
    if parent is None:
        add_trees(connection, [provider.id])
    elif provider.parent_uuid is None:
        connection.execute(sa.delete(trees).where(trees.c.id == provider.id))


def _levels(connection: sa.Connection, root_id: int, top_id: int) -> list[list[int]]:
    """Return the ids in a subtree breadth first: its top, then the top's children, and so on."""
    children = defaultdict(list)
    links = sa.select(providers.c.id, providers.c.parent_id).where(providers.c.root_id == root_id)
    for child_id, parent_id in connection.execute(links):
        children[parent_id].append(child_id)
    levels = [[top_id]]
    while below := [child for member in levels[-1] for child in children[member]]:
        levels.append(below)
    return levels


def _depth(connection: sa.Connection, provider: Provider) -> int:
    """Return the provider's depth. A root is at depth 1."""
    if provider.parent_uuid is None:
        return 1
    return 1 + _depth(connection, get_provider(connection, provider.parent_uuid))


def _require_depth(depth: int, limits: Limits) -> None:
    if depth > limits.max_tree_depth:
        raise LimitExceeded("The tree would be too deep", "max_tree_depth", limits.max_tree_depth)


def _lock_parent(connection: sa.Connection, uuid: str, *others: str) -> list[Provider]:
    """Lock and return a parent and other providers. A missing parent is bad input, and no 404."""
    try:
        return generations.lock_all(connection, [uuid, *others])
    except ProviderNotFound:
        if connection.scalar(sa.select(providers.c.id).where(providers.c.uuid == uuid)):
            raise
        raise Invalid(f"parent_provider_uuid: no such resource provider: {uuid}.") from None


def _require_free_name(connection: sa.Connection, name: str) -> None:
    if connection.scalar(sa.select(providers.c.id).where(providers.c.name == name)):
        # Nova gives up on the first four words, and adopts the provider on any others.
        raise DuplicateProvider(f"Conflicting resource provider name: {name} already exists.")
