"""Checking all that is stored twice (denormalised) against what it follows from, and repairing it.

The checks run in an order in which each repair relies only on those before it: what follows from
the links between providers; the copies of reservations; each provider's derived columns and CPU
ids; the consumers and the quotas; what follows from the host lists of pools and of maintenance
windows; the records of fleet files; and what is stored of each tree as a whole.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db import closing, locks, tables
from placement.db.connection.combining import run_together
from placement.db.search.bookings import bookings_on
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, batches, rows_for
from placement.db.tables import (
    allocations,
    consumers,
    copies,
    cpus,
    inventories,
    pool_hosts,
    pools,
    provider_states,
    providers,
    trees,
)
from placement.db.tables import provider_aggregates as members
from placement.db.tree_rows import load_trees
from placement.model.descriptions import hostlists
from placement.model.fleet.cpus import PCPU
from placement.model.holdings.reservations import ALWAYS
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.search.calendar import peaks_of
from placement.model.search.totals import fingerprint_of, totals_of
from placement.service import verify_maintenance
from placement.service.consumer_side.ledger import cpu_ids
from placement.service.provider_side import export_states, records
from placement.service.provider_side.applying import fleet_records
from placement.service.provider_side.pools import host_row, join, lock_membership
from placement.service.reads import quotas

Fix = Callable[[sa.Connection], object]

_INVENTORIES = records.CAPACITY_ROWS.add_columns(
    conditions.allocated(inventories).label("allocated")
)
_HELD = (
    sa.select(*cpus.c["provider_id", "consumer_id"], sa.func.count())
    .where(cpus.c.provider_id.in_(KEYS))
    .group_by(*cpus.c["provider_id", "consumer_id"])
)
_CLAIMED = sa.select(*allocations.c["provider_id", "consumer_id", "amount"]).where(
    allocations.c.provider_id.in_(KEYS), allocations.c.resource_class == PCPU
)
_BOOKED_CLAIMS = (
    sa.select(*allocations.c["provider_id", "resource_class", "amount"])
    .join_from(allocations, consumers)
    .where(allocations.c.provider_id.in_(KEYS), consumers.c.reservation.is_not(None))
)
_is_its_copy = (
    copies.c.consumer == consumers.c.uuid,
    copies.c.reservation == consumers.c.reservation,
)
_WITHOUT_COPY = sa.select(*consumers.c["uuid", "reservation"]).where(
    consumers.c.reservation.is_not(None), ~conditions.probe(copies, *_is_its_copy)
)
_WITHOUT_CONSUMER = sa.select(*copies.c["reservation", "number", "consumer"]).where(
    copies.c.consumer.is_not(None), ~conditions.probe(consumers, *_is_its_copy)
)
_SHARDS_OF_TREES = sa.select(*trees.c["id", "shard"])
_SUMMANDS = sa.union_all(
    sa.select(*trees.c["id", "tree_revision"]),
    sa.select(tables.shards.c.id, -tables.shards.c.checksum),
)
_UUID = sa.select(consumers.c.uuid).where(consumers.c.id == sa.bindparam("consumer"))
_EMPTY = sa.select(*consumers.c["id", "uuid"]).where(
    ~conditions.probe(allocations, allocations.c.consumer_id == consumers.c.id)
)


@dataclass(frozen=True, slots=True)
class Difference:
    """One stored value that is not what it should be, in words, and the function that fixes it."""

    description: str
    fix: Fix | None = None  # None if only a person can tell what is right


class _Provider(NamedTuple):
    id: int
    name: str
    parent_id: int | None
    stored_root_id: int
    root_id: int | None  # None if its parents lead to no root


def find_differences(connection: sa.Connection) -> list[Difference]:
    """Return every difference. It only reads, so on one snapshot it can run beside the service."""
    return [each for found in _rounds(connection) for each in found]


def repair(connection: sa.Connection) -> list[Difference]:
    """Fix every difference that can be fixed, and return all that were found."""
    lock_membership(connection)
    # This also makes every worker forget what it has cached of the damage.
    locks.lock_every_tree(connection)
    differences = []
    for found in _rounds(connection):
        for each in found:
            if each.fix:
                each.fix(connection)
        differences += found
    return differences


def _rounds(connection: sa.Connection) -> Iterator[list[Difference]]:
    """Yield the differences round by round. A round is read only after the last one is handled."""
    fleet = _read_providers(connection)
    is_sound = True
    for found in _rounds_within_trees(connection, fleet):
        is_sound &= not found
        yield found
    # Totals are judged by all of the above, and a repair of any of it stores them anew.
    if is_sound:
        yield list(_check_totals(connection))


def _rounds_within_trees(
    connection: sa.Connection, fleet: Sequence[_Provider]
) -> Iterator[list[Difference]]:
    yield list(_check_checksums(connection))
    yield list(_check_roots(connection, fleet))
    yield list(_check_copies(connection))
    yield list(_check_exports(connection, fleet))
    for some in batches(fleet):
        batch = {provider.id: provider for provider in some}
        yield [*_check_derived_columns(connection, batch), *_check_cpu_ids(connection, batch)]
    yield list(_check_consumers(connection))
    yield list(_check_gangs(connection))
    yield list(_check_quotas(connection))
    yield list(_check_pools(connection, fleet))
    yield [Difference(*each) for each in verify_maintenance.differences(connection)]
    yield list(_check_fleet_records(connection))


def _read_providers(connection: sa.Connection) -> list[_Provider]:
    """Return every provider in the order of ids, with the root that its parent links lead to."""
    links = sa.select(*providers.c["id", "name", "parent_id", "root_id"]).order_by(providers.c.id)
    rows = connection.execute(links).all()
    children = defaultdict(list)
    for own_id, _, parent_id, _ in rows:
        children[parent_id].append(own_id)
    root_of: dict[int, int] = {}
    level = {root_id: root_id for root_id in children[None]}
    while level:
        root_of |= level
        level = {child: root for each, root in level.items() for child in children.get(each, ())}
    return [_Provider._make((*row, root_of.get(row.id))) for row in rows]


def _check_checksums(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each shard whose checksum is not the sum of its trees' revisions."""
    lacking: dict[int, int] = defaultdict(int)
    for own_id, number in connection.execute(_SUMMANDS):
        lacking[own_id % closing.SHARDS] += number

    def add(connection: sa.Connection, shard: int) -> None:
        write = closing.adding_to_shards(connection.dialect, [(shard, lacking[shard])])
        run_together(connection, write)

    for shard in sorted(each for each in lacking if lacking[each] % closing.MODULUS):
        words = f"Shard {shard}: its checksum is not that of its trees"
        yield Difference(words, functools.partial(add, shard=shard))


def _check_roots(connection: sa.Connection, fleet: Sequence[_Provider]) -> Iterator[Difference]:
    """Yield the differences in `root_id`, the table `trees` and `provider_states.is_root`."""
    in_trees: dict[int, int] = dict(map(tuple, connection.execute(_SHARDS_OF_TREES)))
    states = connection.execute(sa.select(*provider_states.c["provider_id", "is_root"]))
    marked_as_root: dict[int, bool] = dict(map(tuple, states))
    for own_id, name, parent_id, stored_root_id, root_id in fleet:
        is_root = parent_id is None
        if root_id is None:
            yield Difference(f"{name}: its parents lead to no root")
        elif stored_root_id != root_id:
            own = providers.c.id == own_id
            yield _wrong_value(name, providers.c.root_id, stored_root_id, root_id, own)
        if is_root and own_id not in in_trees:
            add = functools.partial(closing.add_trees, root_ids=[own_id])
            yield Difference(f"{name}: it is a root, but has no row in trees", add)
        if not is_root and own_id in in_trees:
            deletion = sa.delete(trees).where(trees.c.id == own_id)
            yield Difference(f"{name}: it is no root, but has a row in trees", _fix_by(deletion))
        shard = own_id % closing.SHARDS
        if is_root and in_trees.get(own_id, shard) != shard:
            yield _wrong_value(name, trees.c.shard, in_trees[own_id], shard, trees.c.id == own_id)
        if marked_as_root.get(own_id, is_root) != is_root:
            own = provider_states.c.provider_id == own_id
            yield _wrong_value(name, provider_states.c.is_root, not is_root, is_root, own)


def _check_copies(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each link between a consumer and a copy that only one of them has."""
    for uuid, reservation in connection.execute(_WITHOUT_COPY).all():
        own = consumers.c.uuid == uuid
        yield _wrong_value(f"Consumer {uuid}", consumers.c.reservation, reservation, None, own)
    for reservation, number, uuid in connection.execute(_WITHOUT_CONSUMER).all():
        own = (copies.c.reservation == reservation) & (copies.c.number == number)
        yield _wrong_value(f"Reservation {reservation}", copies.c.consumer, uuid, None, own)


def _check_exports(connection: sa.Connection, fleet: Sequence[_Provider]) -> Iterator[Difference]:
    """Yield a difference for each export that is held back, and is offered all the same."""
    wrong = set(export_states.wrongly_offered(connection))
    for each in (provider for provider in fleet if provider.id in wrong):
        fix = functools.partial(export_states.update, export_ids={each.id})
        yield Difference(f"{each.name}: it is held back, and should be missing", fix)


def _check_derived_columns(
    connection: sa.Connection, batch: Mapping[int, _Provider]
) -> Iterator[Difference]:
    yield from _check_sums(connection, batch)
    for table in (inventories, tables.provider_traits, tables.provider_aggregates):
        yield from _check_copied_columns(connection, table, batch)


def _check_sums(connection: sa.Connection, batch: Mapping[int, _Provider]) -> Iterator[Difference]:
    """Yield the differences in the inventories' `used`, `held` and `capacity`."""
    held = Counter(peaks_of(bookings_on(connection, batch), ALWAYS))
    for provider_id, name, amount in rows_for(connection, _BOOKED_CLAIMS, batch) if held else ():
        held[provider_id, name] -= amount
    for row in rows_for(connection, _INVENTORIES, batch):
        for name, expected in (
            ("used", int(row.allocated)),
            ("held", held[row.provider_id, row.resource_class]),
            ("capacity", records.capacity_of(row)),
        ):
            if (stored := getattr(row, name)) != expected:
                yield _wrong_value(
                    f"{batch[row.provider_id].name}, {row.resource_class}",
                    inventories.c[name],
                    stored,
                    expected,
                    inventories.c.provider_id == row.provider_id,
                    inventories.c.resource_class == row.resource_class,
                )


def _check_copied_columns(
    connection: sa.Connection, table: sa.Table, batch: Mapping[int, _Provider]
) -> Iterator[Difference]:
    """Yield the differences in the `root_id` and `sharing` that rows copy from their provider."""
    columns = [column for column in table.c if column.name in ("root_id", "sharing")]
    shares = conditions.TRAITS.on_provider(table.c.provider_id, [SHARES_VIA_AGGREGATE])
    copied = sa.select(table.c.provider_id, shares, *columns).distinct()
    rows = rows_for(connection, copied.where(table.c.provider_id.in_(KEYS)), batch)
    for provider_id, is_sharing, *values in rows:
        provider = batch[provider_id]
        expected_values: dict[str, Any] = {"root_id": provider.root_id, "sharing": bool(is_sharing)}
        for column, stored in zip(columns, values, strict=True):
            if (expected := expected_values[column.name]) not in (None, stored):
                own = table.c.provider_id == provider_id
                yield _wrong_value(provider.name, column, stored, expected, own)


def _check_cpu_ids(
    connection: sa.Connection, batch: Mapping[int, _Provider]
) -> Iterator[Difference]:
    """Yield a difference for each consumer whose number of CPU ids is not its amount of PCPU."""
    held = _by_provider(rows_for(connection, _HELD, batch))
    claimed = _by_provider(rows_for(connection, _CLAIMED, held))
    for provider_id, counts in held.items():
        expected = {holder: 0 for holder in counts if holder} | claimed[provider_id]
        assign = functools.partial(cpu_ids.assign, wanted={provider_id: expected})
        for holder, amount in expected.items():
            if (count := counts.get(holder, 0)) != amount:
                uuid = connection.scalar(_UUID, {"consumer": holder})
                description = f"consumer {uuid} has {count} CPU ids for {amount} {PCPU}"
                has_enough = sum(expected.values()) <= _claimable(connection, provider_id)
                yield Difference(
                    f"{batch[provider_id].name}: {description}", assign if has_enough else None
                )


def _by_provider(rows: list[tuple[int, int, int]]) -> dict[int, dict[int, int]]:
    found: dict[int, dict[int, int]] = defaultdict(dict)
    for provider_id, consumer_id, count in rows:
        found[provider_id][consumer_id] = count
    return found


def _claimable(connection: sa.Connection, provider_id: int) -> int:
    """Return how many of the provider's CPUs are not reserved."""
    own = cpus.c.provider_id == provider_id
    return connection.execute(sa.select(sa.func.count()).where(own, ~cpus.c.reserved)).scalar_one()


def _check_consumers(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each consumer that has no allocations."""
    for own_id, uuid in connection.execute(_EMPTY).all():
        yield Difference(
            f"Consumer {uuid} has no allocations", functools.partial(_remove_consumer, own_id)
        )


def _check_gangs(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each consumer whose gang, or whose request in it, is not stored."""
    stored = tables.gang_requests
    for column in consumers.c["gang", "gang_request"]:
        is_stored = conditions.probe(
            stored, stored.c.uuid == column, stored.c.gang == consumers.c.gang
        )
        lacking = sa.select(consumers.c.uuid, column).where(column.is_not(None), ~is_stored)
        for uuid, value in connection.execute(lacking).all():
            yield _wrong_value(f"Consumer {uuid}", column, value, None, consumers.c.uuid == uuid)


def _remove_consumer(consumer_id: int, connection: sa.Connection) -> None:
    connection.execute(
        sa.update(cpus).where(cpus.c.consumer_id == consumer_id).values(consumer_id=None)
    )
    connection.execute(sa.delete(consumers).where(consumers.c.id == consumer_id))


def _check_quotas(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each quota whose `used` is not the sum of what its project has."""
    columns = tables.quotas.c
    for project_id, _, used in quotas.find(connection):
        sums = quotas.use_of(connection, project_id)
        for name in (each for each in used if used[each] != sums[each]):
            own = columns.project_id == project_id, columns.resource_class == name
            subject = f"Project {project_id}, {name}"
            yield _wrong_value(subject, columns.used, used[name], sums[name], *own)


def _check_pools(connection: sa.Connection, fleet: Sequence[_Provider]) -> Iterator[Difference]:
    """Yield the differences in each pool's `host_count`, its aggregate and `pool_hosts`."""
    names = {provider.id: provider.name for provider in fleet}
    roots = {provider.name: provider.id for provider in fleet if provider.parent_id is None}
    rows = connection.execute(sa.select(pools).order_by(pools.c.name)).all()
    lists = {pool.name: set(hostlists.expand_stored(pool.hosts)) for pool in rows}
    mentions = Counter(host for hosts in lists.values() for host in hosts)
    ambiguous = {host for host, count in mentions.items() if count > 1}
    for host in sorted(ambiguous):
        yield Difference(f"{host}: the host lists of several pools name it")
    for pool in rows:
        hosts, subject = lists[pool.name], f"Pool {pool.name}"
        if pool.host_count != len(hosts):
            own = pools.c.name == pool.name
            yield _wrong_value(subject, pools.c.host_count, pool.host_count, len(hosts), own)
        in_it = members.c.aggregate == pool.aggregate
        present = set(connection.scalars(sa.select(members.c.provider_id).where(in_it)))
        wanted = {roots[host] for host in hosts if host in roots}
        for own_id in sorted(present - wanted):
            leave = sa.delete(members).where(in_it, members.c.provider_id == own_id)
            description = (
                f"{subject}: {names[own_id]} is in its aggregate, but not one of its hosts"
            )
            yield Difference(description, _fix_by(leave))
        for host in sorted({names[own_id] for own_id in wanted - present} - ambiguous):
            enter = functools.partial(join, aggregate=pool.aggregate, hosts=[host])
            yield Difference(f"{subject}: its host {host} is not in its aggregate", enter)
    expected = {(host, pool) for pool, hosts in lists.items() for host in hosts - ambiguous}
    listings = connection.execute(sa.select(pool_hosts)).all()
    for host, _, short_name in listings:
        if short_name != (right := hostlists.short_name(host)):
            own = pool_hosts.c.host == host
            yield _wrong_value(host, pool_hosts.c.short_name, short_name, right, own)
    stored = {(row.host, row.pool) for row in listings}
    yield from _check_pool_hosts({row for row in stored if row[0] not in ambiguous}, expected)


def _check_pool_hosts(
    stored: set[tuple[str, str]], expected: set[tuple[str, str]]
) -> Iterator[Difference]:
    for host, pool in sorted(stored - expected):
        removal = sa.delete(pool_hosts).where(pool_hosts.c.host == host)
        yield Difference(f"Pool {pool}: pool_hosts has {host} in excess", _fix_by(removal))
    for host, pool in sorted(expected - stored):
        addition = sa.insert(pool_hosts).values(host_row(host, pool))
        yield Difference(f"Pool {pool}: pool_hosts lacks {host}", _fix_by(addition))


def _check_fleet_records(connection: sa.Connection) -> Iterator[Difference]:
    """Yield a difference for each record of fleet files that `apply` could not read.

    The fix forgets it, so that a file owns what it lists from its next apply.
    """
    own = tables.fleet_records.c
    stored = sa.select(providers.c.name, *own).join_from(tables.fleet_records, providers)
    for name, own_id, text in connection.execute(stored):
        if not fleet_records.is_readable(text, fleet_records.parse):
            removal = sa.delete(tables.fleet_records).where(own.provider_id == own_id)
            yield Difference(f"{name}: its record of fleet files is unreadable", _fix_by(removal))
    for name, text in connection.execute(fleet_records.OF_POOLS):
        if not fleet_records.is_readable(text, fleet_records.parse_of_pool):
            clearing = sa.update(pools).where(pools.c.name == name).values(fleet_record=None)
            description = f"Pool {name}: its record of fleet files is unreadable"
            yield Difference(description, _fix_by(clearing))


def _check_totals(connection: sa.Connection) -> Iterator[Difference]:
    """Yield the differences in each tree's totals and fingerprint."""
    stored = {row.id: row for row in connection.execute(sa.select(trees))}
    for tree in load_trees(connection, sorted(stored)):
        row, name = stored[tree.root.id], tree.root.name
        lock = functools.partial(locks.lock_trees, root_ids=[row.id])  # the commit does the rest
        if (row.totals, row.fingerprint) != (totals := totals_of(tree), fingerprint_of(totals)):
            yield Difference(f"{name}: its totals or its fingerprint in trees are outdated", lock)


def _wrong_value(
    subject: str,
    column: sa.ColumnElement[Any],
    stored: object,
    expected: object,
    *rows: sa.ColumnElement[bool],
) -> Difference:
    """Return a difference whose fix sets `column` to `expected` in the rows that match `rows`."""
    assert isinstance(column, sa.Column)
    return Difference(
        f"{subject}: {column} is {stored}, and should be {expected}",
        _fix_by(sa.update(column.table).where(*rows).values({column: expected})),
    )


def _fix_by(statement: sa.Executable) -> Fix:
    return functools.partial(sa.Connection.execute, statement=statement)
