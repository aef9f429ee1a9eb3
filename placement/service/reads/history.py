"""Listing the claims that have ended, and how far back they are kept."""

from collections.abc import Iterator

import orjson
import sqlalchemy as sa

from placement.db.sql.dialects import NOW_MS, Milliseconds
from placement.db.tables import consumers, past_claims, providers, resource_classes
from placement.model.holdings.history import HistoryQuery, PastClaim
from placement.model.names import canonical_uuid
from placement.model.settings import HistorySettings
from placement.service.reads import topology

_MOST_DAYS = 10**6  # for ever, in effect, and no overflow
HOUR_MS = 3_600_000

# Imported consumers, and those of earlier releases, have no `claimed_at`.
CLAIMED_AT = sa.func.coalesce(consumers.c.claimed_at, Milliseconds(consumers.c.created_at))
_past = past_claims.c


def find(
    connection: sa.Connection, query: HistoryQuery, size: int, after: tuple[int, int] | None
) -> list[PastClaim]:
    """Return up to `size` claims that overlap the period, by their end and id, from `after` on."""
    found = sa.select(*_past[PastClaim._fields]).where(*conditions(past_claims, query))
    if query.host is not None:
        named = sa.select(providers.c.name).where(providers.c.uuid == canonical_uuid(query.host))
        found = found.where(_past.host == (connection.scalar(named) or query.host))
    if query.domain is not None:
        found = found.where(_past.host.in_(topology.hosts_in(connection, query.domain)))
    if after:
        end, last_id = after
        found = found.where(_past.ended_at >= end, (_past.ended_at > end) | (_past.id > last_id))
    rows = connection.execute(found.order_by(_past.ended_at, _past.id).limit(size))
    return [PastClaim._make(row)._replace(resources=orjson.loads(row.resources)) for row in rows]


def forgotten_until(
    connection: sa.Connection, settings: HistorySettings, since: int | None
) -> int | None:
    """Return the time before which ended claims are gone, if that may cut into a period."""
    # The catalog is as old as the database, or as the one that it was imported from.
    born = sa.select(sa.func.min(Milliseconds(resource_classes.c.created_at))).scalar_subquery()
    oldest, birth = connection.execute(sa.select(horizon(settings), born)).one()
    return int(oldest) if oldest > max(birth, since or 0) else None


def horizon(settings: HistorySettings) -> sa.ColumnElement[int]:
    return NOW_MS - sa.literal(min(settings.days, _MOST_DAYS) * 24 * HOUR_MS, sa.BigInteger)


def conditions(table: sa.Table, query: HistoryQuery) -> Iterator[sa.ColumnElement[bool]]:
    """Yield the conditions that a row of a history is the owner's, and overlaps the period."""
    yield from owned(table, query)
    if query.since is not None:
        yield table.c.ended_at > query.since
    if query.until is not None:
        yield table.c.started_at < query.until


def owned(table: sa.FromClause, query: HistoryQuery) -> Iterator[sa.ColumnElement[bool]]:
    if query.project_id is not None:
        yield table.c.project_id == query.project_id
    if query.user_id is not None:
        yield table.c.user_id == query.user_id
