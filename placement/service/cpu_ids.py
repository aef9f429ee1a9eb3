"""The exact CPU ids of each PCPU allocation.

A CPU is one row of the table `cpus`, so it has one holder at most. Every claim calls `assign`,
which chooses ids with `model.cpus.pick`: whole cores first.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.connection.errors import Raced
from placement.db.sql import availability
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import consumers, cpus, providers
from placement.model.cpus import Core, CpuTopology, cores_of, pick
from placement.model.errors import NoRoom
from placement.service.reads.providers import get_provider

Held = dict[str, dict[str, list[Core]]]  # by consumer uuid, then provider uuid: threads by core


class _Cpu(NamedTuple):
    provider_id: int
    cpu: int
    core: int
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
    sa.select(consumers.c.uuid, providers.c.uuid, cpus.c.core, cpus.c.cpu)
    .select_from(consumers.join(cpus).join(providers))
    .where(consumers.c.uuid.in_(KEYS))
)
_SET_HOLDER = sa.update(cpus).where(
    cpus.c.provider_id == sa.bindparam("provider"),
    cpus.c.cpu == sa.bindparam("number"),
    sa.func.coalesce(cpus.c.consumer_id, 0) == sa.bindparam("holder", type_=sa.BigInteger),
)


def assign(connection: sa.Connection, wanted: Mapping[int, Mapping[int, int]]) -> bool:
    """Make each consumer hold as many CPU ids as `wanted` says, by provider id and consumer id.

    It returns whether any id changed hands. The trees must be locked. Providers that record no ids,
    and consumers that are not named, are left alone. Each row changes by compare-and-swap on its
    holder, and a mismatch raises Raced.
    """
    by_provider = defaultdict(list)
    for row in map(_Cpu._make, _OF_PROVIDERS.rows_for(connection, sorted(wanted))):
        by_provider[row.provider_id].append(row)
    changes = []
    for provider_id, rows in by_provider.items():
        holders = _reassign(rows, wanted[provider_id])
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
    return bool(changes)


def held_by(connection: sa.Connection, consumer_uuids: Iterable[str]) -> Held:
    """Return the CPU ids that the consumers hold. Those that hold none are left out."""
    found: dict[str, dict[str, dict[int, list[int]]]] = {}
    for consumer, provider, core, cpu in rows_for(connection, _OF_CONSUMERS, consumer_uuids):
        found.setdefault(consumer, {}).setdefault(provider, {}).setdefault(core, []).append(cpu)
    return {
        consumer: {provider: list(cores.values()) for provider, cores in by_provider.items()}
        for consumer, by_provider in found.items()
    }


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


def _reassign(rows: list[_Cpu], wanted: Mapping[int, int]) -> dict[int, int | None]:
    """Return each CPU's holder on one provider, once every consumer has its wanted count.

    Consumers keep what they can of their own CPUs. One that grows takes over a set of just the
    right size that another has released, or else picks among the free CPUs. It raises NoRoom if
    those are too few. An offline CPU is the first that a consumer gives up, and is never free.
    """
    offline = {row.cpu for row in rows if row.missing}
    cores = cores_of(row for row in rows if not row.missing)
    holders: dict[int, int | None] = {row.cpu: row.consumer_id for row in rows}
    free = {row.cpu for row in rows if row.consumer_id is None and not row.reserved}
    released: list[set[int]] = []
    lacking = {}
    for consumer, count in wanted.items():
        own = {cpu for cpu, holder in holders.items() if holder == consumer}
        if len(own) > count:
            kept = [*pick(cores, own, count), *sorted(own & offline)][:count]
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
        picked = pick(cores, free, count)
        if len(picked) < count:
            raise NoRoom(f"A provider has only {len(picked)} CPU ids free, and {count} are needed.")
        free.difference_update(picked)
        holders |= dict.fromkeys(picked, consumer)
    return holders
