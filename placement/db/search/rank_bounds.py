"""Optimistic bounds on every host's rank, from its totals alone and without loading its tree.

/schedule visits hosts in the order of these bounds (best-first branch and bound, in
`engine.schedule.ranking`), so it filters and loads only those that could still win.
"""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.search.cache import Room, Totals, TotalsCache
from placement.db.search.filters import host_filters
from placement.db.search.shape import Shape
from placement.db.search.stats import Label, PlanStats
from placement.db.search.tree_conditions import TreeConditions
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS
from placement.db.tables import trees
from placement.model.scheduling import RankBound, TopologyPolicy

_inventory = tables.inventories.alias("inventory")
_holder = tables.provider_traits.alias("holder")
_REVISIONS = sa.select(trees.c.id, trees.c.revision)
_MANY_TREES = 512
_ZERO = sa.literal_column("0", sa.Integer)


def find(
    connection: sa.Connection, cache: TotalsCache, shape: Shape, stats: PlanStats
) -> list[RankBound]:
    """Return a bound for every host that has enough free in sum. `shape` is not parameterized."""
    statement = _revisions_statement(shape.root.in_tree is not None, stats.rare)
    revisions = dict(statement.rows(connection, in_tree=shape.root.in_tree))
    totals = cache.get(connection, revisions, is_every_tree=not (shape.root.in_tree or stats.rare))
    # What sharing providers give is not the host's to fill, so only its own classes count.
    amounts = sorted(shape.amounts.items())
    wanted = {name: _needed(shape, each) for name, each in amounts if name not in stats.shared}
    fractions = {
        each: _fractions(each, wanted, stats.tree_conditions) for each in set(totals.values())
    }
    # A preferred trait counts for its own tree or, on a sharing provider, for every tree.
    preferred, everywhere = Counter[int](), 0
    for (trait, classes), count in _preferences(shape).items():
        holders = connection.execute(
            _holders_statement(trait, classes, stats.tree_conditions)
        ).all()
        if any(is_shared for _, is_shared in holders):
            everywhere += count
        else:
            with_room = (root_id for root_id, is_shared in holders if is_shared is not None)
            preferred.update(dict.fromkeys(with_room, count))
    return [
        RankBound(root_id, own[0], own[1], preferred.get(root_id, 0) + everywhere)
        for root_id, each in totals.items()
        if (own := fractions[each])
    ]


class TreeFilter:
    """Applies a shape's host filters to the batches of trees that a ranking asks about."""

    def __init__(
        self, connection: sa.Connection, shape: Shape, amounts: Mapping[str, int], stats: PlanStats
    ) -> None:
        self._connection, self._amounts = connection, amounts
        self._all_statement, self._some_statement = _filter_statements(shape, stats)
        self._all: dict[int, int] | None = None

    def __call__(self, root_ids: Sequence[int]) -> dict[int, int]:
        """Return the revisions, by root id, of those of the trees that pass every filter."""
        if self._all is None and len(root_ids) < _MANY_TREES:
            return dict(self._some_statement.rows_for(self._connection, root_ids, **self._amounts))
        if self._all is None:
            # So large a batch suggests that few pass, so filtering the whole fleet once is quicker.
            self._all = dict(self._all_statement.rows(self._connection, **self._amounts))
        return {root_id: self._all[root_id] for root_id in root_ids if root_id in self._all}


@functools.lru_cache(maxsize=128)
def _filter_statements(shape: Shape, stats: PlanStats) -> tuple[Prepared, Prepared]:
    """Return two statements for the trees that pass the filters: among all, and among KEYS."""
    clauses = (host_filter.condition for host_filter in host_filters(shape, stats))
    statement = _REVISIONS.where(*clauses)
    return Prepared(statement), Prepared(statement.where(trees.c.id.in_(KEYS)))


@functools.lru_cache(maxsize=128)
def _revisions_statement(in_one_tree: bool, rare: Label | None) -> Prepared:
    """Return the statement for every tree's revision, narrowed by `in_tree` or a rare label."""
    statement = _REVISIONS
    if in_one_tree:
        statement = statement.where(trees.c.id == conditions.root_of(sa.bindparam("in_tree")))
    if rare:
        label_table, names = rare
        statement = statement.where(label_table.among_holders(trees.c.id, names))
    return Prepared(statement)


def _needed(shape: Shape, amounts: Counter[int]) -> Room:
    """Return the room that the groups' amounts of one class need under the topology policy."""
    total = sum(amounts.elements())
    if shape.policy is TopologyPolicy.POD_LEVEL:
        return Room(total, total)
    return Room(total, max(amounts) if shape.policy is TopologyPolicy.SINGLE_NUMA_NODE else 0)


def _fractions(
    totals: Totals, wanted: dict[str, Room], tree_conditions: TreeConditions
) -> tuple[float, float] | None:
    """Return the fraction of capacity that one consumer leaves free, and the fraction it takes.

    Both are averages over the wanted classes. It returns None if the tree lacks room.
    """
    left = each = 0.0
    for name, needed in wanted.items():
        if (total := totals.get(name)) is None:
            return None
        room = total.capacity if tree_conditions.as_if_empty else total.free
        if room.in_all < needed.in_all or room.on_one_numa_node < needed.on_one_numa_node:
            return None
        left += (room.in_all - needed.in_all) / total.capacity.in_all / len(wanted)
        each += needed.in_all / total.capacity.in_all / len(wanted)
    return left, each


def _preferences(shape: Shape) -> Counter[tuple[str, frozenset[str]]]:
    """Return how many groups prefer each trait, by the trait and the group's classes."""
    return Counter((trait, group.classes) for group in shape.groups for trait in group.preferred)


@functools.lru_cache(maxsize=128)
def _holders_statement(
    trait: str, classes: frozenset[str], tree_conditions: TreeConditions
) -> sa.Executable:
    """Return the statement for the root id of each provider with the trait, and whether it shares.

    The second column is NULL if the provider has nothing free of `classes`.
    """
    sharing = sa.select(_inventory.c.sharing).where(
        _inventory.c.provider_id == _holder.c.provider_id,
        conditions.among(_inventory.c.resource_class, classes),
        tree_conditions.free(_inventory) > _ZERO,
    )
    is_sharing = sharing.suffix_with("LIMIT 1").scalar_subquery()
    return sa.select(_holder.c.root_id, is_sharing).where(_holder.c.trait == trait)
