"""The history of claims: recording them as they end, listing them, summing them and trimming them.

A claim that is still held has no row here. Its start is in its consumer's row, so a new claim costs
no write, and the claim path adds a row when it ends or changes.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from placement.db.connection import engines
from placement.db.connection.combining import Write
from placement.db.connection.database import Database
from placement.db.connection.transaction import Transaction
from placement.db.sql.batches import KEYS, rows_for, run_for
from placement.db.sql.dialects import NOW_MS, Milliseconds, as_real
from placement.db.tables import allocations, consumers, past_claims, providers, resource_classes
from placement.model.claims import Amounts
from placement.model.history import EndedBy, HistoryQuery, PastClaim, UnitHours
from placement.model.names import SHARES_VIA_AGGREGATE, canonical_uuid
from placement.model.settings import HistorySettings
from placement.model.trees import ProviderNode

_TRIMMED_AT_ONCE = 1000
_MOST_DAYS = 10**6  # for ever, in effect, and no overflow
_HOUR_MS = 3_600_000

# Imported consumers, and those of earlier releases, have no `claimed_at`.
CLAIMED_AT = sa.func.coalesce(consumers.c.claimed_at, Milliseconds(consumers.c.created_at))
_past = past_claims.c
_INSERT = sa.insert(past_claims)
_DELETE = sa.delete(past_claims).where(_past.id.in_(KEYS))
_AMOUNTS = sa.select(*_past["id", "project_id", "resources"]).where(_past.id.in_(KEYS))

Held = tuple[ProviderNode, ProviderNode, str, int]  # a root, its provider, a class and an amount


def configure(database: Database, settings: HistorySettings) -> None:
    """Tell the transactions on this database whether to record history. Unless told, they do."""
    database.keeps_history = settings.days > 0


def rows_of(
    consumer: Any, held: Sequence[Held], now: int, ended_by: EndedBy, caller: str | None
) -> Iterator[dict[str, Any]]:
    """Yield the rows for a consumer's claim that ends now: one for each of its hosts.

    What it holds of sharing providers goes with its first host. A lease ends when it runs out,
    however much later it is released.
    """
    hosts = [root.name for root, own, *_ in held if SHARES_VIA_AGGREGATE not in own.traits]
    by_host: dict[str, Counter[str]] = defaultdict(Counter)
    for root, _, name, amount in held:
        by_host[root.name if root.name in hosts else min(hosts, default=root.name)][name] += amount
    if consumer.expires_at is not None and consumer.expires_at <= now:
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


def recording(connection: sa.Connection, rows: Sequence[dict[str, Any]]) -> Write:
    return _INSERT, rows if Transaction.of(connection).keeps_history else ()


def find(
    connection: sa.Connection, query: HistoryQuery, size: int, after: tuple[int, int] | None
) -> list[PastClaim]:
    """Return up to `size` claims that overlap the period, by their end and id, from `after` on."""
    found = sa.select(*_past[PastClaim._fields]).where(*_conditions(query))
    if query.host is not None:
        named = sa.select(providers.c.name).where(providers.c.uuid == canonical_uuid(query.host))
        found = found.where(_past.host == (connection.scalar(named) or query.host))
    if after:
        end, last_id = after
        found = found.where(_past.ended_at >= end, (_past.ended_at > end) | (_past.id > last_id))
    rows = connection.execute(found.order_by(_past.ended_at, _past.id).limit(size))
    return [PastClaim._make(row)._replace(resources=orjson.loads(row.resources)) for row in rows]


def usage(connection: sa.Connection, query: HistoryQuery) -> list[UnitHours]:
    """Return each project's use of each class in the period, by past and present claims.

    It needs a snapshot. SQL sums the time of all rows with the same project and amounts, which it
    tells by their hash, so that it reads only an index.
    """
    engines.allow_scans(connection)
    now = connection.execute(sa.select(NOW_MS)).scalar_one()
    since, until = query.since or 0, now if query.until is None else min(query.until, now)
    if until <= since:
        return []
    sums: dict[tuple[str, str], float] = defaultdict(float)

    def within(start: sa.ColumnElement[int], end: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
        return sa.case((end < until, end), else_=until) - sa.case(
            (start > since, start), else_=since
        )

    past = sa.select(sa.func.max(_past.id), sa.func.sum(within(_past.started_at, _past.ended_at)))
    past = past.where(*_conditions(query._replace(until=until))).group_by(_past.usage_key)
    times = {row_id: float(total) for row_id, total in connection.execute(past)}
    for row_id, project_id, resources in rows_for(connection, _AMOUNTS, times):
        for name, amount in orjson.loads(resources).items():
            sums[project_id, name] += amount * times[row_id]

    key = consumers.c.project_id, allocations.c.resource_class
    time = within(CLAIMED_AT, consumers.c.expires_at)
    present = sa.select(*key, sa.func.sum(as_real(allocations.c.amount) * time))
    present = present.join_from(consumers, allocations).where(time > 0, *_owned(consumers, query))
    for project_id, name, total in connection.execute(present.group_by(*key)):
        sums[project_id, name] += total
    return [UnitHours(*each, total / _HOUR_MS) for each, total in sorted(sums.items())]


def forgotten_until(
    connection: sa.Connection, settings: HistorySettings, since: int | None
) -> int | None:
    """Return the time before which ended claims are gone, if that may cut into a period."""
    # The catalog is as old as the database, or as the one that it was imported from.
    born = sa.select(sa.func.min(Milliseconds(resource_classes.c.created_at))).scalar_subquery()
    horizon, birth = connection.execute(sa.select(_horizon(settings), born)).one()
    return int(horizon) if horizon > max(birth, since or 0) else None


def trim(database: Database, settings: HistorySettings) -> bool:
    """Delete a batch of the claims that ended too long ago, and return whether more may be left."""
    oldest = (
        sa.select(_past.id).where(_past.ended_at <= _horizon(settings)).order_by(_past.ended_at)
    )
    ids = database.read_autocommit(lambda each: each.scalars(oldest.limit(_TRIMMED_AT_ONCE)).all())
    if ids:
        database.write_as_consumer(lambda each: run_for(each, _DELETE, sorted(ids)))
    return len(ids) == _TRIMMED_AT_ONCE


def _horizon(settings: HistorySettings) -> sa.ColumnElement[int]:
    return NOW_MS - sa.literal(min(settings.days, _MOST_DAYS) * 24 * _HOUR_MS, sa.BigInteger)


def _conditions(query: HistoryQuery) -> Iterator[sa.ColumnElement[bool]]:
    yield from _owned(past_claims, query)
    if query.since is not None:
        yield _past.ended_at > query.since
    if query.until is not None:
        yield _past.started_at < query.until


def _owned(table: sa.Table, query: HistoryQuery) -> Iterator[sa.ColumnElement[bool]]:
    if query.project_id is not None:
        yield table.c.project_id == query.project_id
    if query.user_id is not None:
        yield table.c.user_id == query.user_id
