"""Reading consumers and what they hold: by consumer, by provider and by project."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import sqlalchemy as sa

from placement.db import timestamps
from placement.db.connection.long_lists import LongList
from placement.db.sql import conditions
from placement.db.sql.availability import IS_MOVING, IS_PREEMPTIBLE
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.text_search import contains_in_any_case
from placement.db.tables import allocations, consumers, gang_requests, providers
from placement.model import clock
from placement.model.errors import NotFound, ProviderNotFound
from placement.model.fleet.hardware import Location, Locations
from placement.model.fleet.providers import Amounts
from placement.model.holdings.claims import (
    UNKNOWN_TYPE,
    AllocatedAmounts,
    Arrival,
    Consumer,
    ConsumerAllocations,
    ConsumerQuery,
    ProviderAllocations,
    Usage,
)
from placement.model.holdings.moves import Move
from placement.model.identity import ANYONE, Owner
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests.scheduling import Placement
from placement.service.reads import cpus, topology
from placement.service.reads.locations import locations_of
from placement.service.reads.providers import find_by_word

T = TypeVar("T")

_SHORTEST_UUID_PREFIX = 8  # shorter words, such as `db`, would match uuids by chance
_root = providers.alias("root")
_HELD_ON_HOSTS = (
    sa.select(
        *allocations.c["consumer_id", "resource_class", "amount"],
        providers.c.uuid,
        _root.c.uuid,
        _root.c.name,
        conditions.TRAITS.on_provider(providers.c.id, [SHARES_VIA_AGGREGATE]),
    )
    .join_from(allocations, providers, providers.c.id == allocations.c.provider_id)
    .join(_root, _root.c.id == providers.c.root_id)
    .where(allocations.c.consumer_id.in_(KEYS))
)
_OWNERS = sa.select(*consumers.c["uuid", "project_id", "user_id"]).where(consumers.c.uuid.in_(KEYS))
_GANG_REQUESTS = sa.select(*gang_requests.c["uuid", "request"]).where(
    gang_requests.c.uuid.in_(KEYS)
)
_COLUMNS = [field.name for field in dataclasses.fields(Consumer) if field.name in consumers.c]
_OTHER_COLUMNS = "id", "placement", "gang_request", "move", "moved_at"
_ALLOCATION = allocations.c["resource_class", "amount", "created_at"]
_OF_CONSUMER = (
    sa.select(
        *providers.c["uuid", "generation"],
        *_ALLOCATION,
        *consumers.c["project_id", "user_id", "consumer_type", "generation"],
    )
    .select_from(consumers.join(allocations))
    .join(providers, providers.c.id == allocations.c.provider_id)
    .where(consumers.c.uuid == sa.bindparam("uuid"))
)
_BY_CONSUMER = sa.select(
    *consumers.c["uuid", "generation"],
    *_ALLOCATION,
    *consumers.c["project_id", "user_id"],
    *providers.c["uuid", "generation"],
)
_OF_PROVIDER = LongList(
    _BY_CONSUMER.select_from(providers)
    .outerjoin(allocations, allocations.c.provider_id == providers.c.id)
    .outerjoin(consumers, consumers.c.id == allocations.c.consumer_id)
    .where(providers.c.uuid == sa.bindparam("uuid")),
    allocations.c.consumer_id,
    # All that a batch of consumers holds. By the provider, each batch might scan all of its rows.
    _BY_CONSUMER.select_from(consumers.join(allocations)).join(
        providers, providers.c.id == allocations.c.provider_id
    ),
)


def find_consumers(
    connection: sa.Connection, query: ConsumerQuery, size: int, after: str | None
) -> list[Consumer]:
    """Return up to `size` matching consumers whose uuids follow `after` (keyset pagination).

    Its filters serve to find claims that have leaked.
    """
    clauses = [*_conditions(connection, query), *([consumers.c.uuid > after] if after else [])]
    return _load(connection, clauses, size)


def get_consumer(connection: sa.Connection, uuid: str, owner: Owner = ANYONE) -> Consumer:
    found = _load(connection, [consumers.c.uuid == uuid], 1)
    if not found or not owner.owns(found[0].project_id, found[0].user_id):
        raise NotFound(f"Consumer {uuid} has no allocations.")
    return found[0]


def owned(connection: sa.Connection, uuids: Iterable[str], owner: Owner) -> set[str]:
    """Return those of the consumers that are this owner's."""
    return {uuid for uuid, *own in rows_for(connection, _OWNERS, uuids) if owner.owns(*own)}


def allocations_of_consumer(connection: sa.Connection, uuid: str) -> ConsumerAllocations | None:
    """Return a consumer's allocations by provider, or None if there is no such consumer."""
    rows = list(connection.execute(_OF_CONSUMER, {"uuid": uuid}).all())
    if not rows:
        return None
    project_id, user_id, consumer_type, generation = rows[0][5:]
    modified_at = max(row.created_at for row in rows)
    return ConsumerAllocations(
        project_id, user_id, consumer_type, generation, _shares(rows), modified_at
    )


def allocations_of_provider(
    connection: sa.Connection,
    uuid: str,
    owner: Owner,
    take: Callable[[Iterable[ProviderAllocations]], T],
) -> T:
    """Return what `take` makes of the owner's allocations on a provider, in batches."""

    def allocations_of(batch: Sequence[Any]) -> ProviderAllocations:
        if not (rows := [row for row in batch if row[-2] == uuid]):
            raise ProviderNotFound(uuid)
        held = [row for row in rows if row[0] is not None]
        shown = held if owner == ANYONE else [row for row in held if owner.owns(*row[5:7])]
        modified_at = max((row[4] for row in held), default=None)
        return ProviderAllocations(rows[0][-1], _shares(shown), modified_at)

    return _OF_PROVIDER.read(connection, {"uuid": uuid}, allocations_of, take)


def usage_by_type(
    connection: sa.Connection, project_id: str, user_id: str | None = None
) -> dict[str, Usage]:
    """Return the number of a project's consumers and the sum of their amounts, by consumer type."""
    owned = [consumers.c.project_id == project_id]
    if user_id is not None:
        owned.append(consumers.c.user_id == user_id)
    kind = consumers.c.consumer_type
    counts = sa.select(kind, sa.func.count()).where(*owned).group_by(kind)
    usages = {name or UNKNOWN_TYPE: Usage(count, {}) for name, count in connection.execute(counts)}
    sums = (
        sa.select(kind, allocations.c.resource_class, sa.func.sum(allocations.c.amount))
        .select_from(consumers.join(allocations))
        .where(*owned)
        .group_by(kind, allocations.c.resource_class)
    )
    for name, resource_class, amount in connection.execute(sums):
        usages[name or UNKNOWN_TYPE].resources[resource_class] = int(amount)
    return usages


def _conditions(connection: sa.Connection, query: ConsumerQuery) -> Iterator[conditions.Condition]:
    for key in "project_id", "user_id", "gang", "name":
        if (value := getattr(query, key)) is not None:
            yield consumers.c[key] == value
    if query.consumer_type is not None:
        yield sa.func.coalesce(consumers.c.consumer_type, UNKNOWN_TYPE) == query.consumer_type
    if query.is_moving is not None:
        yield IS_MOVING if query.is_moving else ~IS_MOVING
    if query.is_preemptible is not None:
        yield IS_PREEMPTIBLE if query.is_preemptible else consumers.c.preemptible.is_(None)
    if text := query.search:
        found = [contains_in_any_case(each, text) for each in consumers.c["name", "project_id"]]
        if len(text) >= _SHORTEST_UUID_PREFIX:
            found.append(consumers.c.uuid.startswith(text.lower(), autoescape=True))
        yield sa.or_(*found)
    if query.older_than is not None:
        yield consumers.c.created_at <= timestamps.now(connection) - timedelta(
            seconds=query.older_than
        )
    holders = sa.select(allocations.c.consumer_id)
    if query.host is not None:
        root_id = find_by_word(connection, "host", query.host).root_id
        members = sa.select(providers.c.id).where(providers.c.root_id == root_id)
        yield consumers.c.id.in_(holders.where(allocations.c.provider_id.in_(members)))
    if query.domain is not None:
        hosts = _root.c.name.in_(topology.hosts_in(connection, query.domain))
        members = sa.select(providers.c.id).join(_root, _root.c.id == providers.c.root_id)
        yield consumers.c.id.in_(holders.where(allocations.c.provider_id.in_(members.where(hosts))))
    if query.provider is not None:
        provider_id = find_by_word(connection, "provider", query.provider).id
        yield consumers.c.id.in_(holders.where(allocations.c.provider_id == provider_id))


def _load(
    connection: sa.Connection, clauses: list[conditions.Condition], size: int
) -> list[Consumer]:
    """Return the first `size` consumers that match, with their allocations and where they lie."""
    page = sa.select(*consumers.c[(*_COLUMNS, *_OTHER_COLUMNS)]).where(*clauses)
    rows = connection.execute(page.order_by(consumers.c.uuid).limit(size)).all()
    requests = dict(rows_for(connection, _GANG_REQUESTS, {e.gang_request for e in rows} - {None}))
    found = {row.id: _consumer(row, requests.get(row.gang_request)) for row in rows}
    on_hosts = rows_for(connection, _HELD_ON_HOSTS, found)
    for owner, name, amount, uuid, root_uuid, root_name, is_sharing in on_hosts:
        found[owner].allocations.setdefault(uuid, {})[name] = amount
        if not is_sharing:
            found[owner].hosts[root_uuid] = root_name
    held = cpus.held_by(connection, [consumer.uuid for consumer in found.values()])
    for consumer in found.values():
        for uuid, threads in held.get(consumer.uuid, {}).items():
            consumer.cpus[uuid] = [thread.cpu for thread in threads]
    locations = locations_of(connection, {u for each in found.values() for u in each.allocations})
    for row in (row for row in rows if row.move):
        move = Move.from_stored_form(row.move)
        target = move.target._replace(gang=row.gang).located(locations)
        (target,) = topology.with_domains(connection, [target.with_cpus(held.get(row.uuid, {}))])
        arrival = Arrival(target, clock.from_ms(row.moved_at))
        found[row.id] = _leaving(found[row.id], move.source, arrival)
    return [_located(found[row.id], row.placement, locations) for row in rows]


def _leaving(consumer: Consumer, source: dict[str, Amounts], arrival: Arrival) -> Consumer:
    """Return a consumer that has both places, with the new one apart."""
    hosts, new = dict(consumer.hosts), arrival.placement
    new = new._replace(host_name=hosts.pop(new.host_uuid, new.host_name))
    cpu_ids = {uuid: ids for uuid, ids in consumer.cpus.items() if uuid in source}
    return dataclasses.replace(
        consumer,
        hosts=hosts,
        allocations=source,
        cpus=cpu_ids,
        moving_to=arrival._replace(placement=new),
    )


def _located(consumer: Consumer, placement: str | None, by_uuid: dict[str, Location]) -> Consumer:
    """Return the consumer with its locations. Unless /schedule placed it, it is one group."""
    groups = (
        Placement.from_stored_form(placement).shares if placement else {"": consumer.allocations}
    )
    return dataclasses.replace(consumer, locations=Locations.by_group(groups, by_uuid))


def _consumer(row: Any, gang_request: str | None) -> Consumer:
    values = dict(zip(_COLUMNS, row, strict=False))
    values["expires_at"] = row.expires_at and clock.from_ms(row.expires_at)
    values["request"] = row.request or gang_request
    return Consumer(**values)


def _shares(rows: list[Any]) -> dict[str, AllocatedAmounts]:
    """Return rows of (uuid, generation, class, amount, ...) grouped by uuid."""
    shares: dict[str, AllocatedAmounts] = {}
    for uuid, generation, resource_class, amount, *_ in rows:
        if uuid not in shares:
            shares[uuid] = AllocatedAmounts(generation, {})
        shares[uuid].resources[resource_class] = amount
    return shares
