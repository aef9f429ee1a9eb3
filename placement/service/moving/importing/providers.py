"""Copying the provider side: names, trees, traits, aggregates and inventories."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import os_resource_classes
import sqlalchemy as sa

from placement.db import locks, tables
from placement.model.errors import listed
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.providers import Inventory
from placement.service.moving import openstack_tables as old
from placement.service.moving.bulk import Row
from placement.service.moving.importing.transfer import Repair, Transfer
from placement.service.moving.importing.values import Uuids, timestamps, whole_seconds
from placement.service.moving.problems import ImportStopped

_TIMESTAMPS = ("created_at", "updated_at")
_INVENTORY_FIELDS = ("total", "reserved", "min_unit", "max_unit", "step_size", "allocation_ratio")


@dataclass(slots=True)
class Copied:
    """What has been copied, by the source's ids. Providers keep theirs."""

    classes: dict[int, str]
    traits: dict[int, str]
    roots: dict[int, int] = field(default_factory=dict)
    sharing: set[int] = field(default_factory=set)
    inventories: set[tuple[int, int]] = field(default_factory=set)  # provider and class


def copy_providers(transfer: Transfer) -> Copied:
    """Copy the provider side, and return what the copy of the allocations needs to know of it."""
    # A standard class has its position in the library's list as its id, stored or not.
    standard_classes = dict(enumerate(os_resource_classes.STANDARDS))
    copied = Copied(
        standard_classes | _copy_names(transfer, old.resource_classes, tables.resource_classes),
        _copy_names(transfer, old.traits, tables.traits),
    )
    transfer.write(
        tables.providers,
        ("id", "uuid", "name", "generation", "parent_id", "root_id", *_TIMESTAMPS),
        _providers(transfer, copied),
    )
    transfer.write(
        tables.trees,
        ("id", "revision"),
        ((root_id, locks.new_revision()) for root_id in sorted(set(copied.roots.values()))),
    )
    transfer.write(
        tables.provider_traits, ("provider_id", "trait", "root_id"), _trait_links(transfer, copied)
    )
    transfer.write(
        tables.provider_aggregates,
        ("provider_id", "aggregate", "root_id", "sharing"),
        _aggregate_links(transfer, copied),
    )
    derived = ("root_id", "sharing", "capacity", "used")
    transfer.write(
        tables.inventories,
        ("provider_id", "resource_class", *_INVENTORY_FIELDS, *derived, *_TIMESTAMPS),
        _inventories(transfer, copied),
    )
    return copied


def _copy_names(transfer: Transfer, origin: sa.TableClause, table: sa.Table) -> dict[int, str]:
    """Copy a catalog, and return its names by the source's ids.

    A name that the target already has takes the source's timestamps.
    """
    entries = list(transfer.source.rows(sa.select(origin).order_by(origin.c.id)))
    stored = set(transfer.target.scalars(sa.select(table.c.name)))
    transfer.write(
        table,
        ("name", *_TIMESTAMPS),
        (
            (t.name, *timestamps(t.created_at, t.updated_at))
            for t in entries
            if t.name not in stored
        ),
    )
    if dated := [
        {
            "entry": t.name,
            "created_at": whole_seconds(t.created_at),
            "updated_at": whole_seconds(t.updated_at),
        }
        for t in entries
        if t.name in stored and t.created_at
    ]:
        transfer.target.execute(
            sa.update(table).where(table.c.name == sa.bindparam("entry")), dated
        )
    return {entry.id: entry.name for entry in entries}


def _providers(transfer: Transfer, copied: Copied) -> Iterator[Row]:
    """Yield the providers' rows depth first, so that parents come before their children.

    Roots are worked out from the parent links, as old rows have no stored root.
    """
    children = defaultdict(list)
    for row in transfer.source.rows(sa.select(old.providers).order_by(old.providers.c.id)):
        children[row.parent_provider_id].append(row)
    uuids = Uuids("provider")
    pending = children.pop(None, [])[::-1]
    while pending:
        id_, spelling, name, generation, parent_id, *times = pending.pop()
        uuid = uuids.add(spelling)
        root_id = copied.roots[id_] = copied.roots.get(parent_id, id_)
        name = uuid if name is None else name
        yield id_, uuid, name, generation or 0, parent_id, root_id, *timestamps(*times)
        pending += reversed(children.pop(id_, []))
    if children:
        rootless = listed(row.uuid for rows in children.values() for row in rows)
        raise ImportStopped(
            f"These providers have no root, as a parent is gone or the parents loop: {rootless}"
        )


def _trait_links(transfer: Transfer, copied: Copied) -> Iterator[Row]:
    links = sa.select(old.provider_traits).order_by(old.provider_traits.c.resource_provider_id)
    for provider_id, trait_id in transfer.source.rows(links):
        root_id, trait = copied.roots.get(provider_id), copied.traits.get(trait_id)
        if root_id is None or trait is None:
            transfer.report.repairs[Repair.ORPHANED_TRAIT] += 1
            continue
        if trait == SHARES_VIA_AGGREGATE:
            copied.sharing.add(provider_id)
        yield provider_id, trait, root_id


def _aggregate_links(transfer: Transfer, copied: Copied) -> Iterator[Row]:
    spellings = dict(map(tuple, transfer.source.rows(sa.select(old.aggregates))))
    uuids = Uuids("aggregate")
    in_use: dict[int, str] = {}
    for provider_id, aggregate_id in transfer.source.rows(sa.select(old.provider_aggregates)):
        root_id, spelling = copied.roots.get(provider_id), spellings.get(aggregate_id)
        if root_id is None or spelling is None:
            transfer.report.repairs[Repair.ORPHANED_AGGREGATE] += 1
            continue
        if aggregate_id not in in_use:
            in_use[aggregate_id] = uuids.add(spelling)
        yield provider_id, in_use[aggregate_id], root_id, provider_id in copied.sharing


def _inventories(transfer: Transfer, copied: Copied) -> Iterator[Row]:
    key = old.allocations.c.resource_provider_id, old.allocations.c.resource_class_id
    sums = sa.select(*key, sa.func.sum(old.allocations.c.used)).group_by(*key)
    usage = {(provider, class_): int(used) for provider, class_, used in transfer.source.rows(sums)}
    query = sa.select(old.inventories).order_by(old.inventories.c.resource_provider_id)
    for provider_id, class_id, *fields, created_at, updated_at in transfer.source.rows(query):
        root_id, name = copied.roots.get(provider_id), copied.classes.get(class_id)
        if root_id is None or name is None:
            transfer.report.repairs[Repair.ORPHANED_INVENTORY] += 1
            continue
        copied.inventories.add((provider_id, class_id))
        capacity, used = Inventory(*fields).capacity, usage.pop((provider_id, class_id), 0)
        transfer.report.overfull_inventories += used > max(capacity, 0)
        derived = root_id, provider_id in copied.sharing, capacity, used
        yield provider_id, name, *fields, *derived, *timestamps(created_at, updated_at)
