"""Listing the claims that have ended, and summing the use of past and present ones."""

from collections import defaultdict
from collections.abc import Iterator

import orjson
import sqlalchemy as sa

from placement.db.connection import engines
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.dialects import NOW_MS, Milliseconds, as_real
from placement.db.tables import allocations, consumers, past_claims, providers, resource_classes
from placement.model.holdings.history import HistoryQuery, PastClaim, UnitHours
from placement.model.names import canonical_uuid
from placement.model.settings import HistorySettings

_MOST_DAYS = 10**6  # for ever, in effect, and no overflow
_HOUR_MS = 3_600_000

# Imported consumers, and those of earlier releases, have no `claimed_at`.
CLAIMED_AT = sa.func.coalesce(consumers.c.claimed_at, Milliseconds(consumers.c.created_at))
_past = past_claims.c
_AMOUNTS = sa.select(*_past["id", "project_id", "resources"]).where(_past.id.in_(KEYS))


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
    oldest, birth = connection.execute(sa.select(horizon(settings), born)).one()
    return int(oldest) if oldest > max(birth, since or 0) else None


def horizon(settings: HistorySettings) -> sa.ColumnElement[int]:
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
