"""The checks of providers and their trees: links, sums, CPU ids and totals."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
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
    cpus,
    inventories,
    provider_states,
    providers,
    trees,
)
from placement.db.tree_rows import load_trees
from placement.model.fleet.cpus import PCPU
from placement.model.holdings.holds import idle_part
from placement.model.holdings.reservations import ALWAYS
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.search.calendar import peaks_of
from placement.model.search.totals import fingerprint_of, totals_of
from placement.service.consumer_side.ledger import cpu_ids
from placement.service.provider_side import export_states, records
from placement.service.reads import holds
from placement.service.verify.differences import Difference, fix_by, wrong_value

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
_SHARDS_OF_TREES = sa.select(*trees.c["id", "shard"])
_TOTALS = sa.select(*trees.c["id", "totals", "fingerprint"]).where(trees.c.id.in_(KEYS))
_SUMMANDS = sa.union_all(
    sa.select(*trees.c["id", "tree_revision"]),
    sa.select(tables.shards.c.id, -tables.shards.c.checksum),
)
_UUID = sa.select(consumers.c.uuid).where(consumers.c.id == sa.bindparam("consumer"))


class Provider(NamedTuple):
    id: int
    name: str
    parent_id: int | None
    stored_root_id: int
    root_id: int | None  # None if its parents lead to no root


def read_providers(connection: sa.Connection) -> list[Provider]:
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
    return [Provider._make((*row, root_of.get(row.id))) for row in rows]


def check_checksums(connection: sa.Connection) -> Iterator[Difference]:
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


def check_roots(connection: sa.Connection, fleet: Sequence[Provider]) -> Iterator[Difference]:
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
            yield wrong_value(name, providers.c.root_id, stored_root_id, root_id, own)
        if is_root and own_id not in in_trees:
            add = functools.partial(closing.add_trees, root_ids=[own_id])
            yield Difference(f"{name}: it is a root, but has no row in trees", add)
        if not is_root and own_id in in_trees:
            deletion = sa.delete(trees).where(trees.c.id == own_id)
            yield Difference(f"{name}: it is no root, but has a row in trees", fix_by(deletion))
        shard = own_id % closing.SHARDS
        if is_root and in_trees.get(own_id, shard) != shard:
            yield wrong_value(name, trees.c.shard, in_trees[own_id], shard, trees.c.id == own_id)
        if marked_as_root.get(own_id, is_root) != is_root:
            own = provider_states.c.provider_id == own_id
            yield wrong_value(name, provider_states.c.is_root, not is_root, is_root, own)


def check_exports(connection: sa.Connection, fleet: Sequence[Provider]) -> Iterator[Difference]:
    """Yield a difference for each export that is held back, and is offered all the same."""
    wrong = set(export_states.wrongly_offered(connection))
    for each in (provider for provider in fleet if provider.id in wrong):
        fix = functools.partial(export_states.update, export_ids={each.id})
        yield Difference(f"{each.name}: it is held back, and should be missing", fix)


def check_derived_columns(
    connection: sa.Connection, batch: Mapping[int, Provider]
) -> Iterator[Difference]:
    yield from _check_sums(connection, batch)
    for table in (inventories, tables.provider_traits, tables.provider_aggregates):
        yield from _check_copied_columns(connection, table, batch)


def _check_sums(connection: sa.Connection, batch: Mapping[int, Provider]) -> Iterator[Difference]:
    """Yield the differences in the inventories' `used`, `held` and `capacity`."""
    held = Counter(peaks_of(bookings_on(connection, batch), ALWAYS))
    for provider_id, name, amount in rows_for(connection, _BOOKED_CLAIMS, batch) if held else ():
        held[provider_id, name] -= amount
    for each in holds.amounts_on(connection, batch):
        held[each.provider_id, each.resource_class] += idle_part(each.amount, each.awaited)
    for row in rows_for(connection, _INVENTORIES, batch):
        for name, expected in (
            ("used", int(row.allocated)),
            ("held", held[row.provider_id, row.resource_class]),
            ("capacity", records.capacity_of(row)),
        ):
            if (stored := getattr(row, name)) != expected:
                yield wrong_value(
                    f"{batch[row.provider_id].name}, {row.resource_class}",
                    inventories.c[name],
                    stored,
                    expected,
                    inventories.c.provider_id == row.provider_id,
                    inventories.c.resource_class == row.resource_class,
                )


def _check_copied_columns(
    connection: sa.Connection, table: sa.Table, batch: Mapping[int, Provider]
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
                yield wrong_value(provider.name, column, stored, expected, own)


def check_cpu_ids(connection: sa.Connection, batch: Mapping[int, Provider]) -> Iterator[Difference]:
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


def check_totals(connection: sa.Connection) -> Iterator[Difference]:
    """Yield the differences in each tree's totals and fingerprint."""
    for root_ids in batches(connection.scalars(sa.select(trees.c.id).order_by(trees.c.id))):
        stored = {row.id: row for row in rows_for(connection, _TOTALS, root_ids)}
        for tree in load_trees(connection, root_ids):
            row, totals = stored[tree.root.id], totals_of(tree)
            if (row.totals, row.fingerprint) != (totals, fingerprint_of(totals)):
                words = f"{tree.root.name}: its totals or its fingerprint in trees are outdated"
                # The commit stores them anew for each tree that is locked.
                yield Difference(words, functools.partial(locks.lock_trees, root_ids=[row.id]))
