"""Recording claims in the history as they end, and trimming it.

A claim that is still held has no row there. Its start is in its consumer's row, so a new claim
costs no write. The same goes for the time during which a copy is booked and not claimed.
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
from placement.db.tables import past_bookings, past_claims
from placement.model.changes import Claim
from placement.model.fleet.providers import Amounts
from placement.model.holdings.history import EndedBy
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests.scheduling import Placement
from placement.model.settings import HistorySettings
from placement.service.consumer_side.effects.before import Before
from placement.service.consumer_side.effects.effect import Effect
from placement.service.reads.history import horizon

_TRIMMED_AT_ONCE = 1000
_INSERT, _INSERT_IDLE = sa.insert(past_claims), sa.insert(past_bookings)


def configure(database: Database, settings: HistorySettings) -> None:
    """Tell the transactions on this database whether to record history. Unless told, they do."""
    database.keeps_history = settings.days > 0


def recording(state: Transaction, effect: Effect) -> Iterator[Write]:
    """Yield the writes that record the claims, and the copies' idle times, which a change ends."""
    before = effect.before
    if state.keeps_history:
        ending = (e for e in before.claims if e.consumer_uuid in before.consumers)
        rows = (_rows_of(each, effect, state.caller) for each in ending if not before.goes_on(each))
        yield Write(_INSERT, [row for own in rows for row in own])
        yield Write(_INSERT_IDLE, list(_idle_rows(before)))


def _idle_rows(before: Before) -> Iterator[dict[str, Any]]:
    """Yield what each copy that changes has had booked and not claimed, since its last change."""
    stored = before.copies
    for key in sorted(stored.after.keys() & stored.rows.keys()):
        row, own = stored.rows[key], stored.reservations[key[0]]
        start = max(own.starts_at, row.changed_at or 0)
        if start < (end := min(before.time_of_change(key) or 0, own.ends_at)):
            idle = Placement.from_stored_form(row.placement).totals
            idle -= claim.totals if (claim := before.old_claims.get(row.consumer)) else Counter()
            if idle:
                who = use_columns(own.project_id, idle) | {"user_id": own.user_id}
                yield who | {"started_at": start, "ended_at": end, "host": row.host}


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
    if consumer.hold and ended_by in (EndedBy.RELEASE, EndedBy.EXPIRY):
        ended_by = EndedBy.PREEMPTION
    for host, amounts in sorted(by_host.items()):
        yield {
            "started_at": min(consumer.claimed_at, now),
            "ended_at": now,
            **use_columns(consumer.project_id, amounts, bool(consumer.preemptible)),
            "preemptible": consumer.preemptible,
            "consumer": consumer.uuid,
            "user_id": consumer.user_id,
            "consumer_type": consumer.consumer_type,
            "host": host,
            "ended_by": str(ended_by),
            "claimed_by": consumer.claimed_by,
            "caller": caller,
        }


def use_columns(project_id: str, amounts: Amounts, is_preemptible: bool = False) -> dict[str, Any]:
    """Return the columns that say who held how much, with the hash by which `usage` groups."""
    resources = orjson.dumps(amounts, option=orjson.OPT_SORT_KEYS)
    kind = b"preemptible" * is_preemptible
    digest = hashlib.blake2b(kind + resources + project_id.encode(), digest_size=8).digest()
    key = int.from_bytes(digest, signed=True)
    return {"project_id": project_id, "resources": resources.decode(), "usage_key": key}


def trim(database: Database, settings: HistorySettings) -> bool:
    """Delete a batch of the rows that ended too long ago, and return whether more may be left."""
    return max(_trim(database, each, settings) for each in (past_claims, past_bookings))


def _trim(database: Database, table: sa.Table, settings: HistorySettings) -> bool:
    past, deletion = table.c, sa.delete(table).where(table.c.id.in_(KEYS))
    oldest = sa.select(past.id).where(past.ended_at <= horizon(settings)).order_by(past.ended_at)
    ids = database.read_autocommit(lambda each: each.scalars(oldest.limit(_TRIMMED_AT_ONCE)).all())
    if ids:
        database.write_as_consumer(lambda each: run_for(each, deletion, sorted(ids)))
    return len(ids) == _TRIMMED_AT_ONCE
