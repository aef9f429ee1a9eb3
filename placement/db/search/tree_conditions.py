"""What a tree can reach: its own providers, and the sharing providers that serve it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql import availability, conditions
from placement.db.sql.conditions import Condition, Id, probe
from placement.db.sql.dialects import ByEngine
from placement.model.names import NUMA_ROOT
from placement.model.queries import Group, NameFilter

ROOT_ID = tables.trees.c.id

_stock = tables.inventories.alias("stock")
_shared = tables.inventories.alias("shared")
_member = tables.providers.alias("member")
_link = tables.provider_aggregates.alias("link")
_pool = tables.provider_aggregates.alias("pool")


@dataclass(frozen=True, slots=True)
class TreeConditions:
    """Conditions on ROOT_ID. They ask about states only if some provider has one."""

    has_states: bool = False
    has_inner_out: bool = False
    as_if_empty: bool = False  # ask as if nothing were allocated

    def free(self, inventory: sa.FromClause) -> sa.ColumnElement[int]:
        return conditions.free(inventory, as_if_empty=self.as_if_empty)

    def is_offered(self) -> list[Condition]:
        return [availability.root_is_offered(ROOT_ID)] if self.has_states else []

    def member_is_offered(self, provider_id: Id) -> list[Condition]:
        return [availability.inner_is_offered(provider_id)] if self.has_inner_out else []

    def serves(self, group: Group, *, by_pool: bool) -> Condition:
        """One provider of the tree, or if allowed one that shares with it, serves the group."""
        if group.resources:
            source, provider_id = _stock, _stock.c.provider_id
            clauses = conditions.stock_serves(_stock, group, self.as_if_empty)
        else:
            source, provider_id = _member, _member.c.id
            clauses = conditions.serves(_member.c.id, _member.c.root_id, group)
        in_tree = source.c.root_id == ROOT_ID
        own = probe(source, in_tree, *clauses, *self.member_is_offered(provider_id))
        return self._pool_serves(group) | own if by_pool else own

    def offers_some(
        self, classes: Collection[str], traits: NameFilter, *, by_pool: bool
    ) -> Condition:
        """A provider that passes `traits` has something free of one of the classes."""

        def is_able(inventory: sa.FromClause) -> list[Condition]:
            return [
                conditions.among(inventory.c.resource_class, classes),
                self.free(inventory) >= conditions.ONE,
                *conditions.TRAITS.passes(inventory.c.provider_id, traits),
            ]

        def pool_is_able(pool: Id, _: Id) -> list[Condition]:
            return [probe(_shared, _shared.c.provider_id == pool, *is_able(_shared))]

        is_offered = self.member_is_offered(_stock.c.provider_id)
        own = probe(_stock, _stock.c.root_id == ROOT_ID, *is_able(_stock), *is_offered)
        return own | self.has_pool(pool_is_able) if by_pool else own

    def may_have_on_one_numa_node(
        self, resource_class: str, amount: conditions.Amount
    ) -> Condition:
        """Exact where the NUMA nodes themselves hold the class. Elsewhere the search must tell."""
        is_node = conditions.TRAITS.on_provider(_stock.c.provider_id, [NUMA_ROOT])
        has_room = conditions.within_capacity(_stock, amount, as_if_empty=self.as_if_empty)
        own = _stock.c.root_id == ROOT_ID, _stock.c.resource_class == resource_class
        return probe(_stock, *own, has_room | ~is_node)

    def has_pool(self, clauses: Callable[[Id, Id], list[Condition]]) -> Condition:
        """A sharing provider serves the tree, and its id and root id meet the conditions."""
        pool = probe(
            _pool,
            _pool.c.aggregate == _link.c.aggregate,
            _pool.c.sharing == sa.true(),
            *clauses(_pool.c.provider_id, _pool.c.root_id),
            *self._pool_is_offered(),
        )
        return probe(_link, _link.c.root_id == ROOT_ID, pool)

    def _pool_serves(self, group: Group) -> Condition:
        for_each_tree = self.has_pool(
            lambda pool, root: conditions.serves(pool, root, group, self.as_if_empty)
        )
        if not group.resources:
            return for_each_tree
        # Many trees share few pools. PostgreSQL can judge the pools once and hash the result.
        able = (
            sa.select(_pool.c.aggregate)
            .join_from(_shared, _pool, _shared.c.provider_id == _pool.c.provider_id)
            .where(
                _shared.c.sharing == sa.true(),
                *conditions.stock_serves(_shared, group, self.as_if_empty),
            )
            .where(*self._pool_is_offered())
        )
        is_able = _link.c.aggregate.in_(able).is_(sa.true())  # a bare IN would become a join
        return ByEngine(probe(_link, _link.c.root_id == ROOT_ID, is_able), for_each_tree)

    def _pool_is_offered(self) -> list[Condition]:
        root = [availability.root_is_offered(_pool.c.root_id)] if self.has_states else []
        return root + self.member_is_offered(_pool.c.provider_id)

    def has_free(self, resource_class: str, total: conditions.Amount) -> Condition:
        """The tree's own providers have `total` free between them."""
        needed = conditions.big(total)
        free = self.free(_stock)
        # No provider counts for more than is needed, so huge capacities cannot overflow the sum.
        useful = sa.func.sum(sa.case((free > needed, needed), else_=free))
        in_tree = sa.select(useful).where(
            _stock.c.root_id == ROOT_ID,
            _stock.c.resource_class == resource_class,
            free >= conditions.ONE,
            *self.member_is_offered(_stock.c.provider_id),
        )
        return in_tree.correlate_except(_stock).scalar_subquery() >= needed
