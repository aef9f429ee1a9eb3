"""The exact CPU ids of each PCPU allocation.

A CPU is one row of the table `cpus`, so it has one holder at most. Every claim calls `assign`,
which chooses ids with `model.cpus.pick`: whole cores first.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.connection.errors import Raced
from placement.db.sql import availability
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import consumers, cpus, providers
from placement.model.cpus import (
    PCPU,
    CpuTopology,
    FreeCores,
    cache_by_cpu,
    cores_of,
    pick,
    whole_cores,
)
from placement.model.errors import NoRoom
from placement.service.reads.providers import get_provider

Held = dict[str, dict[str, list[Any]]]  # rows of `cpus`, by consumer uuid and then provider uuid


class _Cpu(NamedTuple):
    provider_id: int
    cpu: int
    core: int
    cache: int | None
    reserved: bool
    missing: bool
    consumer_id: int | None


_OF_PROVIDERS = Prepared(sa.select(*cpus.c[_Cpu._fields]).where(cpus.c.provider_id.in_(KEYS)))
_WITH_HOLDER = (
    sa.select(*cpus.c["cpu", "core", "reserved", "missing"], consumers.c.uuid)
    .where(availability.CPU_IS_LISTED)
    .order_by(cpus.c.cpu)
)
_OF_CONSUMERS = (
    sa.select(consumers.c.uuid, providers.c.uuid, *cpus.c["cpu", "core", "cache"])
    .select_from(consumers.join(cpus).join(providers))
    .where(consumers.c.uuid.in_(KEYS))
)
_SET_HOLDER = sa.update(cpus).where(
    cpus.c.provider_id == sa.bindparam("provider"),
    cpus.c.cpu == sa.bindparam("number"),
    sa.func.coalesce(cpus.c.consumer_id, 0) == sa.bindparam("holder", type_=sa.BigInteger),
)


def assign(
    connection: sa.Connection,
    wanted: Mapping[int, Mapping[int, int]],
    full_cores_only: Collection[int] = (),
    exact: Mapping[int, Set[int]] | None = None,
) -> dict[int, FreeCores]:
    """Make each consumer hold as many CPU ids as `wanted` says, by provider id and consumer id.

    It returns the free cores of each provider on which an id changed hands. The providers whose ids
    are in `full_cores_only` give only whole cores. The trees must be locked. Providers that record
    no ids, and consumers that are not named, are left alone. Each row changes by compare-and-swap
    on its holder, and a mismatch raises Raced. The consumers in `exact` get just those ids, which
    must be free or of consumers that are named.
    """
    by_provider = defaultdict(list)
    for row in map(_Cpu._make, _OF_PROVIDERS.rows_for(connection, sorted(wanted))):
        by_provider[row.provider_id].append(row)
    changes, left = [], {}
    for provider_id, rows in by_provider.items():
        given = _with_exact(rows, wanted[provider_id], exact) if exact else rows
        holders = _reassign(given, wanted[provider_id], provider_id in full_cores_only)
        if any(holders[row.cpu] != row.consumer_id for row in rows):
            left[provider_id] = FreeCores.of(
                (row.core, row.cache, row.reserved, holders[row.cpu] is not None)
                for row in rows
                if not row.missing
            )
        changes += [
            {
                "provider": provider_id,
                "number": row.cpu,
                "holder": row.consumer_id or 0,
                "consumer_id": holders[row.cpu],
            }
            for row in rows
            if holders[row.cpu] != row.consumer_id
        ]
    if changes and connection.execute(_SET_HOLDER, changes).rowcount != len(changes):
        raise Raced
    return left


def held_by(connection: sa.Connection, consumer_uuids: Iterable[str]) -> Held:
    """Return the CPU ids that the consumers hold. Those that hold none are left out."""
    found: Held = {}
    for row in rows_for(connection, _OF_CONSUMERS, consumer_uuids):
        found.setdefault(row[0], {}).setdefault(row[1], []).append(row)
    return found


def topology(connection: sa.Connection, uuid: str) -> CpuTopology:
    """Return a provider's cores, its reserved CPUs, and the CPUs of each consumer."""
    provider = get_provider(connection, uuid)
    own = _WITH_HOLDER.outerjoin_from(cpus, consumers).where(cpus.c.provider_id == provider.id)
    rows = connection.execute(own).all()
    assigned = defaultdict(list)
    for row in rows:
        if row.uuid:
            assigned[row.uuid].append(row.cpu)
    reserved = [row.cpu for row in rows if row.reserved]
    offline = [row.cpu for row in rows if row.missing]
    return CpuTopology(provider.generation, cores_of(rows), reserved, dict(assigned), offline)


def _with_exact(
    rows: list[_Cpu], named: Collection[int], exact: Mapping[int, Set[int]]
) -> list[_Cpu]:
    """Return one provider's rows as they are once some consumers have exactly their ids."""
    new = {cpu: consumer for consumer, ids in exact.items() if consumer in named for cpu in ids}
    if any(row.cpu in new and row.consumer_id not in (None, *named) for row in rows):
        raise Raced
    return [
        row._replace(consumer_id=new.get(row.cpu))
        if row.cpu in new or row.consumer_id in exact
        else row
        for row in rows
    ]


def _reassign(
    rows: list[_Cpu], wanted: Mapping[int, int], full_cores_only: bool
) -> dict[int, int | None]:
    """Return each CPU's holder on one provider, once every consumer has its wanted count.

    Consumers keep what they can of their own CPUs. One that grows takes over a set of just the
    right size that another has released, or else picks among the free CPUs. It raises NoRoom if
    those are too few. An offline CPU is the first that a consumer gives up, and is never free.
    """
    offline = {row.cpu for row in rows if row.missing}
    cores, cache_of = cores_of(row for row in rows if not row.missing), cache_by_cpu(rows)
    holders: dict[int, int | None] = {row.cpu: row.consumer_id for row in rows}
    free = {row.cpu for row in rows if row.consumer_id is None and not row.reserved}
    released: list[set[int]] = []
    lacking = {}
    for consumer, count in wanted.items():
        own = {cpu for cpu, holder in holders.items() if holder == consumer}
        if len(own) > count:
            kept = [*pick(cores, own, count, cache_of), *sorted(own & offline)][:count]
            released.append(own.difference(kept))
            holders |= dict.fromkeys(released[-1])
        elif len(own) < count:
            lacking[consumer] = count - len(own)
    for consumer, count in list(lacking.items()):
        # Nova hands a running guest's claim to another consumer while it moves the guest. That
        # consumer must get the very CPUs that the guest still runs on.
        if same := next((each for each in released if len(each) == count), None):
            released.remove(same)
            holders |= dict.fromkeys(same, consumer)
            del lacking[consumer]
    free = free.union(*released) - offline
    for consumer, count in lacking.items():
        if full_cores_only:
            own = {cpu for cpu, holder in holders.items() if holder == consumer}
            picked = _pick_full_cores(cores, own, free, count, cache_of)
        elif len(picked := pick(cores, free, count, cache_of)) < count:
            raise NoRoom(f"A provider has only {len(picked)} CPU ids free, and {count} are needed.")
        free.difference_update(picked)
        holders |= dict.fromkeys(picked, consumer)
    return holders


def _pick_full_cores(
    cores: list[list[int]], own: set[int], free: set[int], count: int, cache_of: Mapping[int, int]
) -> list[int]:
    """Return `count` free CPUs that make whole cores with a consumer's `own`, or raise NoRoom."""
    siblings = whole_cores((core for core in cores if own & {*core}), own | free) - own
    size = max(map(len, cores), default=1)
    whole = whole_cores((core for core in cores if not size % len(core)), free)
    # Where cores differ in size, the fewest caches may have none that add up to the count.
    for caches in cache_of, None:
        picked = [*siblings, *pick(cores, whole, max(0, count - len(siblings)), caches)]
        if len(picked) == count and whole_cores(cores, own.union(picked)).issuperset(picked):
            return picked
    raise NoRoom(
        f"A provider has {len(whole)} {PCPU} free in whole cores, and cannot give {count} "
        "more: its pool has full_cores_only."
    )
