"""Consumers, and the CPU ids that they hold."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import allocations, consumers, cpus
from placement.model.cpus import PCPU
from placement.service import cpu_ids
from placement.service.verifying.differences import Difference
from placement.service.verifying.lineage import Member

_HELD = (
    sa.select(*cpus.c["provider_id", "consumer_id"], sa.func.count())
    .where(cpus.c.provider_id.in_(KEYS))
    .group_by(*cpus.c["provider_id", "consumer_id"])
)
_CLAIMED = sa.select(*allocations.c["provider_id", "consumer_id", "amount"]).where(
    allocations.c.provider_id.in_(KEYS), allocations.c.resource_class == PCPU
)
_UUID = sa.select(consumers.c.uuid).where(consumers.c.id == sa.bindparam("consumer"))
_EMPTY = sa.select(*consumers.c["id", "uuid"]).where(
    ~conditions.probe(allocations, allocations.c.consumer_id == consumers.c.id)
)


def check_cpu_ids(connection: sa.Connection, some: Mapping[int, Member]) -> Iterator[Difference]:
    held = _by_provider(rows_for(connection, _HELD, some))
    claimed = _by_provider(rows_for(connection, _CLAIMED, held))
    for provider_id, counts in held.items():
        due = {holder: 0 for holder in counts if holder} | claimed[provider_id]
        settle = functools.partial(cpu_ids.settle, wanted={provider_id: due})
        for holder, amount in due.items():
            if (count := counts.get(holder, 0)) != amount:
                uuid = connection.scalar(_UUID, {"consumer": holder})
                words = f"consumer {uuid} has {count} CPU ids for {amount} {PCPU}"
                has_enough = sum(due.values()) <= _claimable(connection, provider_id)
                yield Difference(
                    f"{some[provider_id].name}: {words}", settle if has_enough else None
                )


def check_consumers(connection: sa.Connection) -> Iterator[Difference]:
    for own_id, uuid in connection.execute(_EMPTY).all():
        yield Difference(f"Consumer {uuid} has no allocations", functools.partial(_remove, own_id))


def _remove(consumer_id: int, connection: sa.Connection) -> None:
    connection.execute(
        sa.update(cpus).where(cpus.c.consumer_id == consumer_id).values(consumer_id=None)
    )
    connection.execute(sa.delete(consumers).where(consumers.c.id == consumer_id))


def _by_provider(rows: list[tuple[int, int, int]]) -> dict[int, dict[int, int]]:
    found: dict[int, dict[int, int]] = defaultdict(dict)
    for provider_id, consumer_id, count in rows:
        found[provider_id][consumer_id] = count
    return found


def _claimable(connection: sa.Connection, provider_id: int) -> int:
    own = cpus.c.provider_id == provider_id
    return connection.execute(sa.select(sa.func.count()).where(own, ~cpus.c.reserved)).scalar_one()
