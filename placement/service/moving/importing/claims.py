"""Copying the consumer side: consumers and their allocations."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from placement.db import tables
from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.names import canonical_uuid
from placement.model.settings import PlacementSettings
from placement.service.moving import openstack_tables as old
from placement.service.moving.bulk import Row, timestamp, timestamps
from placement.service.moving.importing.providers import Copied
from placement.service.moving.importing.transfer import Repair, Transfer, Uuids

_CONSUMER_COLUMNS = (
    "id",
    "uuid",
    "project_id",
    "user_id",
    "consumer_type",
    "generation",
    "created_at",
    "updated_at",
)
_ALLOCATION_COLUMNS = ("consumer_id", "provider_id", "resource_class", "amount", "created_at")

# The source does the matching, because only it knows whether its own text ignores case.
_HOLDS = old.allocations.c.consumer_id == old.consumers.c.uuid
_HOLDS_SOMETHING = sa.exists().where(_HOLDS).correlate(old.consumers)
_LACKS_CONSUMER = ~sa.exists().where(_HOLDS).correlate(old.allocations)
_CLAIM = old.allocations.c["resource_provider_id", "resource_class_id", "used", "created_at"]


def copy_claims(transfer: Transfer, copied: Copied, settings: PlacementSettings) -> None:
    uuids = Uuids(transfer, "consumer")
    transfer.writer.write(
        tables.consumers, _CONSUMER_COLUMNS, _consumers(transfer, uuids, settings)
    )
    new_ids: dict[str | None, int] = {}
    transfer.writer.write(
        tables.consumers, _CONSUMER_COLUMNS, _missing_consumers(transfer, uuids, settings, new_ids)
    )

    owned = sa.select(old.consumers.c.id, *_CLAIM).where(_HOLDS).order_by(old.consumers.c.id)
    _copy_allocations(transfer, copied, transfer.source.rows(owned))
    if new_ids:
        holder = old.allocations.c.consumer_id
        rows = transfer.source.rows(
            sa.select(holder, *_CLAIM).where(_LACKS_CONSUMER).order_by(holder)
        )
        claims = (
            (new_ids.get(uuid) or new_ids[canonical_uuid(uuid)], *rest) for uuid, *rest in rows
        )
        _copy_allocations(transfer, copied, claims)


def _consumers(transfer: Transfer, uuids: Uuids, settings: PlacementSettings) -> Iterator[Row]:
    source, repairs = transfer.source, transfer.report.repairs
    repairs[Repair.EMPTY_CONSUMER] = source.count(old.consumers, ~_HOLDS_SOMETHING)
    projects, users = _names(transfer, old.projects), _names(transfer, old.users)
    types = _names(transfer, old.consumer_types) if transfer.has_consumer_types else {}
    query = (
        sa.select(old.consumer_type_id if types else sa.null(), old.consumers)
        .where(_HOLDS_SOMETHING)
        .order_by(old.consumers.c.id)
    )
    for type_id, id_, uuid, project_id, user_id, generation, *times in source.rows(query):
        if project_id not in projects or user_id not in users:
            repairs[Repair.MISSING_OWNER] += 1
        project = projects.get(project_id, settings.incomplete_consumer_project_id)
        user = users.get(user_id, settings.incomplete_consumer_user_id)
        yield (
            id_,
            uuids.add(uuid),
            project,
            user,
            types.get(type_id),
            generation,
            *timestamps(*times),
        )


def _names(transfer: Transfer, table: sa.TableClause) -> dict[int, str]:
    """Return a source table of (id, name) as a dictionary."""
    rows = transfer.source.rows(sa.select(table))
    return {id_: transfer.storable(name, f"entry of {table.name}") for id_, name in rows}


def _missing_consumers(
    transfer: Transfer, uuids: Uuids, settings: PlacementSettings, new_ids: dict[str | None, int]
) -> Iterator[Row]:
    """Yield a consumer row for each uuid that has allocations but no row, and fill in `new_ids`.

    In the source, allocations are older than the consumers table, and some never got a row in it.
    """
    last_id = transfer.writer.target.scalar(sa.select(sa.func.max(tables.consumers.c.id))) or 0
    holder = old.allocations.c.consumer_id
    query = (
        sa.select(holder, sa.func.min(old.allocations.c.created_at))
        .where(_LACKS_CONSUMER)
        .group_by(holder)
        .order_by(holder)
    )
    owner = settings.incomplete_consumer_project_id, settings.incomplete_consumer_user_id
    for id_, (spelling, created_at) in enumerate(transfer.source.rows(query), last_id + 1):
        uuid = uuids.add(spelling)
        new_ids[canonical_uuid(spelling)] = new_ids[spelling] = id_
        transfer.report.repairs[Repair.MISSING_CONSUMER] += 1
        yield id_, uuid, *owner, None, 0, timestamp(created_at), None


def _copy_allocations(transfer: Transfer, copied: Copied, claims: Iterable[Any]) -> None:
    # After a problem the rows are only read, to find the others.
    rows = (row for row in _allocations(transfer, copied, claims) if not transfer.problems)
    transfer.writer.write(tables.allocations, _ALLOCATION_COLUMNS, rows)


def _allocations(transfer: Transfer, copied: Copied, claims: Iterable[Any]) -> Iterator[Row]:
    """Yield one row for each consumer and inventory. `claims` must be grouped by consumer."""
    for consumer_id, rows in groupby(claims, itemgetter(0)):
        held: dict[tuple[int, int], tuple[int, Any]] = {}
        for _, provider_id, class_id, amount, created_at in rows:
            key = provider_id, class_id
            if key in held:
                transfer.report.repairs[Repair.REPEATED_ALLOCATION] += 1
                amount += held[key][0]
            held[key] = amount, created_at
        for key, (amount, created_at) in held.items():
            if key not in copied.inventories or amount > MAX_AMOUNT:
                transfer.problems.append(
                    _why_unstorable(transfer, copied, consumer_id, key, amount)
                )
                continue
            yield consumer_id, key[0], copied.classes[key[1]], amount, timestamp(created_at)


def _why_unstorable(
    transfer: Transfer, copied: Copied, consumer_id: int, key: tuple[int, int], amount: int
) -> str:
    provider_id, class_id = key
    provider = transfer.uuid_of(tables.providers, provider_id)
    if provider is None:
        fault = f"a provider that is gone (id {provider_id})"
    elif key not in copied.inventories:
        fault = f"provider {provider}, which has no such inventory"
    else:
        fault = f"provider {provider}, more than the {MAX_AMOUNT} that one allocation can be"
    name = copied.classes.get(class_id, f"of an unknown class (id {class_id})")
    consumer = transfer.uuid_of(tables.consumers, consumer_id)
    return f"Consumer {consumer} holds {amount} {name} on {fault}"
