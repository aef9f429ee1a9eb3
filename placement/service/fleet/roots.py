"""Choosing a page of trees."""

from collections.abc import Iterator

import sqlalchemy as sa

from placement.db.sql import conditions
from placement.db.tables import pool_hosts, pools, providers
from placement.model.errors import Invalid
from placement.model.fleet import Root, TreeQuery

POOL = sa.select(pool_hosts.c.pool).where(pool_hosts.c.host == providers.c.name).scalar_subquery()
_ROOTS = (
    sa.select(*providers.c["id", "uuid", "name"], POOL)
    .where(providers.c.id == providers.c.root_id)
    .order_by(providers.c.name)
)
_member = providers.alias("member")


def find(connection: sa.Connection, query: TreeQuery, size: int, after: str | None) -> list[Root]:
    """In the order of their names."""
    pool = sa.select(pools.c.name).where(pools.c.name == query.pool)
    if query.pool is not None and connection.scalar(pool) is None:
        raise Invalid(f"pool: no such pool: {query.pool}.")
    page = _ROOTS.where(*_conditions(query, after)).limit(size)
    return [Root._make(row) for row in connection.execute(page).all()]


def _conditions(query: TreeQuery, after: str | None) -> Iterator[conditions.Condition]:
    if after is not None:
        yield providers.c.name > after
    if query.names:
        yield providers.c.name.in_(query.names)
    if query.in_tree is not None:
        yield providers.c.id == conditions.root_of(query.in_tree)
    if query.pool is not None:
        yield POOL.in_([query.pool])
    if query.search:
        is_match = _member.c.name.icontains(query.search, autoescape=True)
        yield conditions.probe(_member, _member.c.root_id == providers.c.id, is_match)
