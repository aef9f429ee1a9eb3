"""Recording claims in the history as they end, and trimming it.

A claim that is still held has no row there. Its start is in its consumer's row, so a new claim
costs no write.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import orjson
import sqlalchemy as sa

from placement.db.connection.database import Database
from placement.db.connection.transaction import Transaction, Write
from placement.db.sql.batches import KEYS, run_for
from placement.db.tables import past_claims
from placement.model.changes import Claim
from placement.model.fleet.providers import Amounts
from placement.model.holdings.history import EndedBy
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.settings import HistorySettings
from placement.service.consumer_side.effects.effect import Effect
from placement.service.reads.history import horizon

_TRIMMED_AT_ONCE = 1000
_past = past_claims.c
_INSERT = sa.insert(past_claims)
_DELETE = sa.delete(past_claims).where(_past.id.in_(KEYS))


def configure(database: Database, settings: HistorySettings) -> None:
    """Tell the transactions on this database whether to record history. Unless told, they do."""
    database.keeps_history = settings.days > 0


def recording(state: Transaction, effect: Effect) -> Write:
    """Return the write that records each claim which the change ends."""
    before = effect.before
    ending = (
        e for e in before.claims if e.consumer_uuid in before.consumers and state.keeps_history
    )
    rows = (_rows_of(each, effect, state.caller) for each in ending if not before.goes_on(each))
    return Write(_INSERT, [row for own in rows for row in own])


def _rows_of(claim: Claim, effect: Effect, caller: str | None) -> Iterator[dict[str, Any]]:
    """Yield the rows for what a claim replaces: one for each of its hosts.

    What it held of sharing providers goes with its first host. A lease ends when it runs out,
    however much later it is released.
    """
    before, by_id = effect.before, effect.by_id
    consumer, now = before.consumers[claim.consumer_uuid], before.now
    old = [(by_id[each.root_id].name, each) for each in before.allocations_of[consumer.id]]
    hosts = [root for root, e in old if SHARES_VIA_AGGREGATE not in by_id[e.provider_id].traits]
    by_host: dict[str, Counter[str]] = defaultdict(Counter)
    for root, each in old:
        by_host[root if root in hosts else min(hosts, default=root)][each.resource_class] += (
            each.amount
        )
    ended_by = before.changes.ended_by or (EndedBy.CHANGE if claim.allocations else EndedBy.RELEASE)
    if before.has_run_out(consumer):
        now, ended_by, caller = consumer.expires_at, EndedBy.EXPIRY, None
    for host, amounts in sorted(by_host.items()):
        yield {
            "started_at": min(consumer.claimed_at, now),
            "ended_at": now,
            **use_columns(consumer.project_id, amounts),
            "consumer": consumer.uuid,
            "user_id": consumer.user_id,
            "consumer_type": consumer.consumer_type,
            "host": host,
            "ended_by": str(ended_by),
            "claimed_by": consumer.claimed_by,
            "caller": caller,
        }


def use_columns(project_id: str, amounts: Amounts) -> dict[str, Any]:
    """Return the columns that say who held how much, with the hash by which `usage` groups."""
    resources = orjson.dumps(amounts, option=orjson.OPT_SORT_KEYS)
    digest = hashlib.blake2b(resources + project_id.encode(), digest_size=8).digest()
    key = int.from_bytes(digest, signed=True)
    return {"project_id": project_id, "resources": resources.decode(), "usage_key": key}


def trim(database: Database, settings: HistorySettings) -> bool:
    """Delete a batch of the claims that ended too long ago, and return whether more may be left."""
    oldest = sa.select(_past.id).where(_past.ended_at <= horizon(settings)).order_by(_past.ended_at)
    ids = database.read_autocommit(lambda each: each.scalars(oldest.limit(_TRIMMED_AT_ONCE)).all())
    if ids:
        database.write_as_consumer(lambda each: run_for(each, _DELETE, sorted(ids)))
    return len(ids) == _TRIMMED_AT_ONCE
