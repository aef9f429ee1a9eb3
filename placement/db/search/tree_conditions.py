"""Conditions on a whole tree: on its own providers, and on the sharing providers that serve it."""

from collections import Counter
from collections.abc import Callable, Collection, Set
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db import tables
from placement.db.sql import availability, conditions
from placement.db.sql.conditions import PROBES, Condition, Id, Lookup, probe
from placement.db.sql.dialects import ByEngine
from placement.db.sql.sets import Span, in_set
from placement.model.names import NUMA_ROOT
from placement.model.requests.queries import Group, NameFilter

ROOT_ID = tables.trees.c.id

_inventory = tables.inventories.alias("inventory")  # of a provider in the tree
_shared = tables.inventories.alias("shared")  # of a sharing provider
_member = tables.providers.alias("member")
_membership = tables.provider_aggregates.alias("link")  # of a provider in the tree
SHARING = tables.provider_aggregates.alias("sharing_member")  # of a sharing provider
_own, _parent, _grandparent = map(tables.providers.alias, ("own", "parent", "grandparent"))
_lineage = _own.outerjoin(_parent, _parent.c.id == _own.c.parent_id).outerjoin(
    _grandparent, _grandparent.c.id == _parent.c.parent_id
)


@dataclass(frozen=True, slots=True)
class TreeConditions:
    """Builds conditions on the tree ROOT_ID, as subqueries.

    They check for withheld providers only where the fields say that there may be some. With
    `or_sharing`, a sharing provider that serves the tree may meet a condition in its place.
    """

    has_states: bool = False  # some provider has a row in provider_states
    has_withheld_non_roots: bool = False  # some non-root is disabled or down
    as_if_empty: bool = False  # ask as if nothing were allocated
    lookup: Lookup = PROBES  # for the tree's own rows
    links: sa.CTE | None = None  # `aggregates_of` all the trees that are asked about
    has_maintenance: bool = False  # some window may be open

    def free(self, inventory: sa.FromClause) -> sa.ColumnElement[int]:
        return conditions.free(inventory, as_if_empty=self.as_if_empty)

    def root_is_offered(self, root_id: Id) -> list[Condition]:
        """Return the conditions, if any are needed, that the tree's own root is in service."""
        return self._root_is_offered(root_id, self.lookup)

    def member_is_offered(self, provider_id: Id) -> list[Condition]:
        """Return the conditions, if any are needed, that no non-root withholds the provider."""
        if self.has_withheld_non_roots:
            return [availability.non_root_is_offered(provider_id)]
        return []

    def serves(self, group: Group, *, or_sharing: bool) -> Condition:
        """Return the condition that one provider serves the whole group."""
        # Sets would read each class of every NUMA node, where a probe stops at the first with room.
        lookup = PROBES if len(group.resources) > 1 and not group.traits.required else self.lookup
        how = self.as_if_empty, lookup
        if group.resources:
            provider_id, root_id = _inventory.c["provider_id", "root_id"]
            clauses = conditions.inventory_serves(_inventory, group, *how)
        else:
            provider_id, root_id = _member.c["id", "root_id"]
            clauses = conditions.serves(provider_id, root_id, group, *how)
        own = lookup.has_row(root_id, ROOT_ID, *clauses, *self.member_is_offered(provider_id))
        return self._sharing_provider_serves(group) | own if or_sharing else own

    def has_some_free(
        self, classes: Collection[str], traits: NameFilter, *, or_sharing: bool
    ) -> Condition:
        """Return the condition that a provider which passes `traits` has some of a class free.

        It has the traits of the providers above it too, as in a schedule request.
        """

        def qualifies(inventory: sa.FromClause) -> list[Condition]:
            return [
                conditions.among(inventory.c.resource_class, classes),
                self.free(inventory) >= conditions.ONE,
                *_may_pass(inventory, traits),
            ]

        def sharing_qualifies(provider_id: Id, _: Id) -> list[Condition]:
            return [probe(_shared, _shared.c.provider_id == provider_id, *qualifies(_shared))]

        is_offered = self.member_is_offered(_inventory.c.provider_id)
        in_tree = _inventory.c.root_id == ROOT_ID
        own = probe(_inventory, in_tree, *qualifies(_inventory), *is_offered)
        return own | self.has_sharing_provider(sharing_qualifies) if or_sharing else own

    def may_have_on_one_numa_node(self, resource_class: str, amounts: Counter[int]) -> Condition:
        """Return a condition that every tree with the amounts free on one NUMA node meets.

        It is exact where the NUMA nodes themselves hold the class. Any other tree with the class
        passes, and the search must tell.
        """
        is_numa_node = conditions.TRAITS.on_provider(_inventory.c.provider_id, [NUMA_ROOT])
        total = conditions.sum_of(amounts)
        has_room = conditions.within_capacity(_inventory, total, as_if_empty=self.as_if_empty)
        own = _inventory.c.root_id == ROOT_ID, _inventory.c.resource_class == resource_class
        return probe(_inventory, *own, has_room | ~is_numa_node)

    def has_free(self, resource_class: str, amounts: Counter[int]) -> Condition:
        """Return the condition that the tree's own providers have the amounts free between them."""
        needed = conditions.sum_of(amounts)
        free = self.free(_inventory)
        return self.lookup.has_total(
            _inventory.c.root_id,
            ROOT_ID,
            _inventory.c.resource_class == resource_class,
            free >= conditions.ONE,
            *self.member_is_offered(_inventory.c.provider_id),
            total=conditions.sum_up_to(free, needed),
            least=needed,
        )

    def shares_with(self, aggregate: Id) -> list[Condition]:
        """Return the conditions that SHARING is an offered sharing provider in the aggregate."""
        is_member = SHARING.c.aggregate == aggregate, SHARING.c.sharing == sa.true()
        return [*is_member, *self._sharing_provider_is_offered()]

    def has_sharing_provider(self, clauses: Callable[[Id, Id], list[Condition]]) -> Condition:
        """Return the condition that an offered sharing provider of the tree meets `clauses`.

        `clauses` is called with that provider's id and its root's id.
        """
        qualifies = clauses(SHARING.c.provider_id, SHARING.c.root_id)
        aggregate = (_membership if self.links is None else self.links).c.aggregate
        is_link = probe(
            SHARING, *self.shares_with(aggregate), *qualifies, by=tables.SHARING_MEMBERS
        )
        if self.links is not None:  # each aggregate is judged once, and not for each of its trees
            is_link = in_set(_membership.c.aggregate, sa.select(aggregate).where(is_link))
        return self.lookup.has_row(_membership.c.root_id, ROOT_ID, is_link)

    def _sharing_provider_serves(self, group: Group) -> Condition:
        for_each_tree = self.has_sharing_provider(
            lambda provider, root: conditions.serves(provider, root, group, self.as_if_empty)
        )
        if not group.resources or self.links is not None:
            return for_each_tree
        # Sharing providers are few. PostgreSQL can test them once and hash the result (a subplan).
        aggregates = (
            sa.select(SHARING.c.aggregate)
            .join_from(_shared, SHARING, _shared.c.provider_id == SHARING.c.provider_id)
            .where(
                _shared.c.sharing == sa.true(),
                *conditions.inventory_serves(_shared, group, self.as_if_empty),
            )
            .where(*self._sharing_provider_is_offered())
        )
        qualifies = in_set(_membership.c.aggregate, aggregates)
        return ByEngine(
            probe(_membership, _membership.c.root_id == ROOT_ID, qualifies), for_each_tree
        )

    def _sharing_provider_is_offered(self) -> list[Condition]:
        root = self._root_is_offered(SHARING.c.root_id, PROBES)
        return root + self.member_is_offered(SHARING.c.provider_id)

    def _root_is_offered(self, root_id: Id, lookup: Lookup) -> list[Condition]:
        found = [availability.root_is_offered(root_id, lookup)] if self.has_states else []
        if self.has_maintenance:
            found.append(root_id.not_in(availability.ROOTS_IN_MAINTENANCE))
        return found


def aggregates_of(span: Span) -> sa.CTE:
    """Return the aggregates of any provider of some trees."""
    # An expression, or a planner might go through all aggregates to have them in order.
    name = sa.func.coalesce(_membership.c.aggregate, sa.literal_column("''")).label("aggregate")
    return sa.select(name).where(span(_membership.c.root_id)).distinct().cte("links")


def _may_pass(inventory: sa.FromClause, traits: NameFilter) -> list[Condition]:
    """Return conditions that an inventory meets if its provider and those above it pass `traits`.

    They are exact for a provider up to three levels beneath its root. MariaDB has no correlated
    recursive CTE, so of a deeper one they assume the best, and the search must tell.
    """
    provider_id, root_id = inventory.c.provider_id, inventory.c.root_id
    has = conditions.TRAITS.on_provider

    def inherits(names: Set[str], *or_else: Condition) -> Condition:
        between = has(_own.c.parent_id, names), has(_parent.c.parent_id, names)
        above = probe(_lineage, _own.c.id == provider_id, sa.or_(*between, *or_else))
        on_lineage = has(provider_id, names) | has(root_id, names) | above
        return conditions.TRAITS.in_tree(root_id, names) & on_lineage

    is_deeper = _grandparent.c.parent_id != _own.c.root_id
    required = [inherits(any_of, is_deeper) for any_of in traits.required]
    return [*required, ~inherits(traits.forbidden)] if traits.forbidden else required
