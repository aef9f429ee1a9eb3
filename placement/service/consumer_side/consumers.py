"""The consumer rows behind a claim. A consumer exists exactly as long as it holds something."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.db.sql.batches import KEYS, rows_for, run_for
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import consumers
from placement.model.claims import Claim, Unchecked
from placement.model.errors import ConsumerExists, StaleConsumer

_LOCK = (
    sa.select(*consumers.c["id", "uuid", "generation", "consumer_type"])
    .where(consumers.c.uuid.in_(KEYS))
    .order_by(consumers.c.uuid)
    .with_for_update()
)
_INSERT = (
    sa.insert(consumers)
    .values(expires_at=NOW_MS + sa.bindparam("ttl_ms", type_=sa.BigInteger))
    .returning(consumers.c.uuid, consumers.c.id)
)
_REWRITE = sa.update(consumers).where(
    consumers.c.id == sa.bindparam("consumer"), consumers.c.generation == sa.bindparam("seen")
)
_DELETE = sa.delete(consumers).where(consumers.c.id.in_(KEYS))


def lock(connection: sa.Connection, uuids: Iterable[str]) -> dict[str, Any]:
    """The rows of those that exist, by uuid."""
    return {row.uuid: row for row in rows_for(connection, _LOCK, sorted(uuids))}


def enter(
    connection: sa.Connection, claims: Sequence[Claim], now: datetime
) -> tuple[list[int], dict[str, int]]:
    """Check generations and write owners. Gives the ids that existed, and every id by uuid."""
    # The usual claim is a new consumer's, and the unique key alone can tell if it is not.
    is_first = len(claims) == 1 and claims[0].generation is None and bool(claims[0].allocations)
    existing = {} if is_first else lock(connection, (claim.consumer_uuid for claim in claims))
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
        receipt = claim.receipt
        values["request_digest"] = receipt and receipt.request_digest
        values["placement"] = receipt and receipt.placement
        if row:
            rewritten.append(values | {"consumer": row.id, "seen": actual, "updated_at": now})
        else:
            ttl = receipt.ttl if receipt else None
            lease = {"ttl": ttl, "ttl_ms": ttl and ttl * 1000}
            new.append(values | lease | {"uuid": claim.consumer_uuid, "created_at": now})
    if rewritten and connection.execute(_REWRITE, rewritten).rowcount != len(rewritten):
        raise Raced
    ids = {uuid: row.id for uuid, row in existing.items()}
    old_ids = list(ids.values())
    try:
        ids |= {row.uuid: row.id for row in connection.execute(_INSERT, new)} if new else {}
    except sa.exc.IntegrityError:
        if is_first:
            raise ConsumerExists(claims[0].consumer_uuid) from None
        raise Raced from None  # the next attempt finds the consumer
    return old_ids, ids


def remove(connection: sa.Connection, ids: Iterable[int]) -> None:
    run_for(connection, _DELETE, sorted(ids))
