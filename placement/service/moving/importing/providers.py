"""Copying the provider side: names, trees, traits, aggregates and inventories."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from placement.db import tables
from placement.db.closing import add_trees
from placement.model.fleet.providers import Inventory
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.service.moving import openstack_tables as old
from placement.service.moving.bulk import Row, timestamps
from placement.service.moving.importing.transfer import Repair, Transfer, Uuids
from placement.service.moving.openstack_tables import INVENTORY_FIELDS, TIMESTAMPS
from placement.service.moving.source import parents_first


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
    standard_classes = {id_: name for name, id_ in old.STANDARD_CLASS_IDS.items()}
    copied = Copied(
        standard_classes | _copy_names(transfer, old.resource_classes, tables.resource_classes),
        _copy_names(transfer, old.traits, tables.traits),
    )
    transfer.report.traits = list(copied.traits.values())
    transfer.writer.write(
        tables.providers,
        ("id", "uuid", "name", "generation", "parent_id", "root_id", *TIMESTAMPS),
        _providers(transfer, copied),
    )
    roots = sorted(set(copied.roots.values()))
    add_trees(transfer.writer.target, roots)
    transfer.writer.rows[tables.trees.name] = len(roots)
    transfer.writer.write(
        tables.provider_traits, ("provider_id", "trait", "root_id"), _trait_links(transfer, copied)
    )
    transfer.writer.write(
        tables.provider_aggregates,
        ("provider_id", "aggregate", "root_id", "sharing"),
        _aggregate_links(transfer, copied),
    )
    derived = ("root_id", "sharing", "capacity", "used")
    transfer.writer.write(
        tables.inventories,
        ("provider_id", "resource_class", *INVENTORY_FIELDS, *derived, *TIMESTAMPS),
        _inventories(transfer, copied),
    )
    return copied


def _copy_names(transfer: Transfer, origin: sa.TableClause, table: sa.Table) -> dict[int, str]:
    """Copy a catalog, and return its names by the source's ids.

    A name that the target already has takes the source's timestamps.
    """
    entries = list(transfer.source.rows(sa.select(origin).order_by(origin.c.id)))
    stored = set(transfer.writer.target.scalars(sa.select(table.c.name)))
    transfer.writer.write(
        table,
        ("name", "created_at", "renamed_at"),
        (
            (t.name, *timestamps(t.created_at, t.updated_at))
            for t in entries
            if t.name not in stored
        ),
    )
    if dated := [
        {
            "entry": t.name,
            "created_at": _whole_seconds(t.created_at),
            "renamed_at": _whole_seconds(t.updated_at),
        }
        for t in entries
        if t.name in stored and t.created_at
    ]:
        transfer.writer.target.execute(
            sa.update(table).where(table.c.name == sa.bindparam("entry")), dated
        )
    return {entry.id: entry.name for entry in entries}


def _whole_seconds(moment: datetime | None) -> datetime | None:
    return moment and moment.replace(microsecond=0)


def _providers(transfer: Transfer, copied: Copied) -> Iterator[Row]:
    """Yield the providers' rows, parents before their children.

    Roots are worked out from the parent links, as old rows have no stored root.
    """
    query = sa.select(old.providers).order_by(old.providers.c.id)
    rooted, rootless = parents_first(transfer.source.rows(query), "parent_provider_id")
    for row in rootless:
        transfer.problems.append(
            f"Provider {row.uuid} has no root, as a parent is gone or the parents loop"
        )
    uuids = Uuids(transfer, "provider")
    for rows, has_root in (rooted, True), (rootless, False):
        for id_, spelling, name, generation, parent_id, *times in rows:
            uuid, parent = uuids.add(spelling), parent_id if has_root else None
            root_id = copied.roots[id_] = copied.roots[parent] if parent is not None else id_
            stored_name = uuid if name is None else transfer.storable(name, "provider name")
            yield id_, uuid, stored_name, generation or 0, parent, root_id, *timestamps(*times)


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
    uuids = Uuids(transfer, "aggregate")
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
        if not math.isfinite(ratio := fields[-1]):
            transfer.problems.append(
                f"Provider {transfer.uuid_of(tables.providers, provider_id)} has "
                f"an allocation_ratio of {ratio} for {name}"
            )
            fields[-1] = 1.0
        capacity, used = Inventory(*fields).capacity, usage.pop((provider_id, class_id), 0)
        transfer.report.overfull_inventories += used > max(capacity, 0)
        derived = root_id, provider_id in copied.sharing, capacity, used
        yield provider_id, name, *fields, *derived, *timestamps(created_at, updated_at)
