"""The one path by which allocations are written.

Capacity is guarded in the UPDATE that takes it, so no earlier read can let a unit go twice. No
provider generation is compared, so a claim that fits never fails for another claim's sake.

The consumer rows behind a claim. A consumer exists exactly as long as it holds something.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, rows_for, run_for
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import allocations, consumers, inventories, providers
from placement.model import clock
from placement.model.claims import Claim, Unchecked
from placement.model.cpus import PCPU
from placement.model.errors import ConsumerExists, Invalid, NoRoom, NotFound, StaleConsumer, listed
from placement.model.trees import unit_sizes
from placement.service import cpu_ids
from placement.service.reads import catalog

Place = tuple[int, str]  # an inventory: provider id and resource class

_HELD = (
    sa.select(*allocations.c["consumer_id", "provider_id", "resource_class", "amount"])
    .add_columns(providers.c.root_id)
    .join_from(allocations, providers, providers.c.id == allocations.c.provider_id)
    .where(allocations.c.consumer_id.in_(KEYS))
)
_OFFERED = (
    sa.select(
        *providers.c["id", "uuid", "root_id"],
        *inventories.c["resource_class", "min_unit", "max_unit", "step_size", "capacity", "used"],
    )
    .outerjoin_from(providers, inventories)
    .where(providers.c.uuid.in_(KEYS))
)
_TOUCH_PROVIDERS = (
    sa.update(providers)
    .where(providers.c.id.in_(KEYS))
    .values(generation=providers.c.generation + conditions.ONE, updated_at=sa.bindparam("now"))
)
_change = sa.bindparam("change", type_=sa.BigInteger)
# Each UPDATE repeats what was read before the lock, and matches no row if that has changed.
_MOVE_USAGE = (
    sa.update(inventories)
    .where(
        inventories.c.provider_id == sa.bindparam("provider"),
        inventories.c.resource_class == sa.bindparam("name"),
        inventories.c.root_id == sa.bindparam("root"),
    )
    .values(used=inventories.c.used + _change)
)
_TAKE = _MOVE_USAGE.where(
    # An overfull provider may keep or lower its usage.
    (_change <= 0) | conditions.within_capacity(inventories, _change),
    inventories.c.min_unit == sa.bindparam("least"),
    inventories.c.max_unit == sa.bindparam("most"),
    inventories.c.step_size == sa.bindparam("step"),
)
_INSERT = sa.insert(allocations)
_DELETE = sa.delete(allocations).where(allocations.c.consumer_id.in_(KEYS))


def write(connection: sa.Connection, claims: Sequence[Claim], *, quietly: bool = False) -> None:
    """Make each consumer hold exactly what its claim says. `quietly` bumps no generation."""
    now = clock.now()
    old_ids, ids = _write_consumers(connection, claims, now)
    held = rows_for(connection, _HELD, old_ids)
    offers = _Offers(connection, claims)
    rows = [row for claim in claims for row in offers.rows_of(claim, ids, now)]

    changes: Counter[Place] = Counter()
    for row in rows:
        changes[row["provider_id"], row["resource_class"]] += row["amount"]
    for old in held:
        changes[old.provider_id, old.resource_class] -= old.amount
    offers.require_room(changes)

    leaving = {ids[c.consumer_uuid] for c in claims if c.consumer_uuid in ids and not c.allocations}
    touched = offers.roots.keys() | {old.provider_id for old in held if old.consumer_id in leaving}
    roots = {old.provider_id: old.root_id for old in held} | offers.roots
    locks.lock_trees(connection, roots.values())
    _move_usage(
        connection, changes, roots, offers, {(r["provider_id"], r["resource_class"]) for r in rows}
    )
    if not quietly:
        run_for(connection, _TOUCH_PROVIDERS, sorted(touched), now=now)
    run_for(connection, _DELETE, old_ids)
    if rows:
        connection.execute(_INSERT, rows)
    _settle_cpus(connection, held, rows)
    _remove_consumers(connection, leaving)


def release(connection: sa.Connection, consumer_uuid: str) -> None:
    """Free all that a consumer holds, whatever its generation."""
    if not lock_consumers(connection, [consumer_uuid]):
        raise NotFound(f"Consumer {consumer_uuid} has no allocations.")
    release_all(connection, [consumer_uuid])


def release_all(connection: sa.Connection, consumer_uuids: Iterable[str]) -> None:
    nothing = [Claim(uuid, {}, "", "", generation=Unchecked.GENERATION) for uuid in consumer_uuids]
    write(connection, nothing, quietly=True)


class _Offers:
    """The inventories of the providers that the claims name, as they were before the lock."""

    def __init__(self, connection: sa.Connection, claims: Sequence[Claim]) -> None:
        self._connection = connection
        named = {uuid for claim in claims for uuid in claim.allocations}
        rows = rows_for(connection, _OFFERED, sorted(named))
        self._ids: dict[str, int] = {row.uuid: row.id for row in rows}
        if unknown := named - self._ids.keys():
            raise Invalid(f"allocations: no such resource provider: {listed(unknown)}.")
        self.roots: dict[int, int] = {row.id: row.root_id for row in rows}
        self.inventories: dict[Place, Any] = {(row.id, row.resource_class): row for row in rows}
        wanted = {
            (self._ids[uuid], name)
            for claim in claims
            for uuid, amounts in claim.allocations.items()
            for name in amounts
        }
        lacking = {name for _, name in wanted - self.inventories.keys()}
        catalog.require_known(connection, catalog.CLASSES, lacking)

    def rows_of(self, claim: Claim, ids: dict[str, int], now: datetime) -> Iterable[dict[str, Any]]:
        for uuid, amounts in claim.allocations.items():
            for name, amount in amounts.items():
                self._require_unit(uuid, name, amount)
                yield {
                    "consumer_id": ids[claim.consumer_uuid],
                    "provider_id": self._ids[uuid],
                    "resource_class": name,
                    "amount": amount,
                    "created_at": now,
                }

    def require_room(self, changes: Counter[Place]) -> None:
        """Refuse early, in words, what the guarded UPDATE would refuse."""
        for place, change in changes.items():
            if change > 0 and (row := self.inventories[place]).used + change > row.capacity:
                raise NoRoom(
                    f"No room for {change} more {row.resource_class} on provider {row.uuid}: "
                    f"{row.used} of {row.capacity} are in use."
                )

    def _require_unit(self, uuid: str, name: str, amount: int) -> None:
        row = self.inventories.get((self._ids[uuid], name))
        if row is None:
            raise NoRoom(f"Provider {uuid} has no inventory of {name}.")
        if amount not in unit_sizes(row.min_unit, row.max_unit, row.step_size):
            raise NoRoom(
                f"Provider {uuid} cannot give {amount} {name}: min_unit is {row.min_unit}, "
                f"max_unit is {row.max_unit} and step_size is {row.step_size}."
            )


def _move_usage(
    connection: sa.Connection,
    changes: Counter[Place],
    roots: dict[int, int],
    offers: _Offers,
    claimed: set[Place],
) -> None:
    takes, returns = [], []
    for place, change in sorted(changes.items()):
        move = {"provider": place[0], "name": place[1], "root": roots[place[0]], "change": change}
        if place in claimed:
            row = offers.inventories[place]
            takes.append(
                move | {"least": row.min_unit, "most": row.max_unit, "step": row.step_size}
            )
        else:
            returns.append(move)
    _change_every_row(connection, _TAKE, takes)
    _change_every_row(connection, _MOVE_USAGE, returns)


def _settle_cpus(connection: sa.Connection, held: list[Any], rows: list[dict[str, Any]]) -> None:
    wanted: dict[int, dict[int, int]] = defaultdict(dict)
    for old in held:
        if old.resource_class == PCPU:
            wanted[old.provider_id][old.consumer_id] = 0
    for row in rows:
        if row["resource_class"] == PCPU:
            wanted[row["provider_id"]][row["consumer_id"]] = row["amount"]
    cpu_ids.settle(connection, wanted)


def _change_every_row(
    connection: sa.Connection, statement: sa.Executable, rows: list[dict[str, Any]]
) -> None:
    # The next attempt reads the new state, and either fits or says why not.
    if rows and connection.execute(statement, rows).rowcount != len(rows):
        raise Raced


_LOCK_CONSUMERS = (
    sa.select(*consumers.c["id", "uuid", "generation", "consumer_type"])
    .where(consumers.c.uuid.in_(KEYS))
    .order_by(consumers.c.uuid)
    .with_for_update()
)
_INSERT_CONSUMER = (
    sa.insert(consumers)
    .values(expires_at=NOW_MS + sa.bindparam("ttl_ms", type_=sa.BigInteger))
    .returning(consumers.c.uuid, consumers.c.id)
)
_REWRITE_CONSUMER = sa.update(consumers).where(
    consumers.c.id == sa.bindparam("consumer"), consumers.c.generation == sa.bindparam("seen")
)
_DELETE_CONSUMERS = sa.delete(consumers).where(consumers.c.id.in_(KEYS))


def lock_consumers(connection: sa.Connection, uuids: Iterable[str]) -> dict[str, Any]:
    """The rows of those that exist, by uuid."""
    return {row.uuid: row for row in rows_for(connection, _LOCK_CONSUMERS, sorted(uuids))}


def _write_consumers(
    connection: sa.Connection, claims: Sequence[Claim], now: datetime
) -> tuple[list[int], dict[str, int]]:
    """Check generations and write owners. Gives the ids that existed, and every id by uuid."""
    # The usual claim is a new consumer's, and the unique key alone can tell if it is not.
    is_first = len(claims) == 1 and claims[0].generation is None and bool(claims[0].allocations)
    existing = (
        {} if is_first else lock_consumers(connection, (claim.consumer_uuid for claim in claims))
    )
    new, rewritten = [], []
    for claim in sorted(claims, key=lambda claim: claim.consumer_uuid):
        row = existing.get(claim.consumer_uuid)
        actual = row.generation if row else None
        if not isinstance(claim.generation, Unchecked) and claim.generation != actual:
            if claim.generation is None:
                raise ConsumerExists(claim.consumer_uuid)
            raise StaleConsumer(claim.consumer_uuid, claim.generation, actual)
        if not claim.allocations:
            continue
        values: dict[str, Any] = {
            "project_id": claim.project_id,
            "user_id": claim.user_id,
            "consumer_type": claim.consumer_type or (row.consumer_type if row else None),
            "generation": (actual or 0) + 1,
        }
        # A rewrite outdates the receipt. A lease runs on.
        idempotency_record = claim.idempotency_record
        values["request_digest"] = idempotency_record and idempotency_record.request_digest
        values["placement"] = idempotency_record and idempotency_record.placement
        if row:
            rewritten.append(values | {"consumer": row.id, "seen": actual, "updated_at": now})
        else:
            ttl = idempotency_record.ttl if idempotency_record else None
            lease = {"ttl": ttl, "ttl_ms": ttl and ttl * 1000}
            new.append(values | lease | {"uuid": claim.consumer_uuid, "created_at": now})
    if rewritten and connection.execute(_REWRITE_CONSUMER, rewritten).rowcount != len(rewritten):
        raise Raced
    ids = {uuid: row.id for uuid, row in existing.items()}
    old_ids = list(ids.values())
    try:
        ids |= (
            {row.uuid: row.id for row in connection.execute(_INSERT_CONSUMER, new)} if new else {}
        )
    except sa.exc.IntegrityError:
        if is_first:
            raise ConsumerExists(claims[0].consumer_uuid) from None
        raise Raced from None  # the next attempt finds the consumer
    return old_ids, ids


def _remove_consumers(connection: sa.Connection, ids: Iterable[int]) -> None:
    run_for(connection, _DELETE_CONSUMERS, sorted(ids))
