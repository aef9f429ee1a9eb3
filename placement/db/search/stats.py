"""Statistics about the fleet, from which the statement for a shape is planned.

`read_stats` gets them in one statement. `scarcest_need` adds a sample for a query that few trees
can serve: it finds the amount that rules most of them out. One pass over the inventories of that
class is then far quicker than probing every tree.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.search.shape import Shape
from placement.db.search.tree_conditions import TreeConditions
from placement.db.sql import conditions
from placement.db.sql.availability import ANY_NON_ROOT_WITHHELD, ANY_STATE
from placement.db.sql.conditions import AGGREGATES, TRAITS, LabelTable
from placement.db.sql.dialects import ByEngine, InFew
from placement.db.tables import trees
from placement.model.names import STANDARD_CLASSES, STANDARD_TRAITS
from placement.model.queries import Group
from placement.model.trees import NO_TREE

Label = tuple[LabelTable, frozenset[str]]  # any one of these traits, or of these aggregates
Need = tuple[str, int]  # a class, and the Placeholder of an amount

_RARE_BELOW = 500  # providers
_LARGE_ABOVE = 4000  # providers, as far as the roots' ids tell
_MOST_LABELS = 8
_MOST_CLASSES = 64  # any further one is taken to be shared, which is slower but never wrong
_SAMPLED_TREES = 128
_SCARCE_BELOW = _SAMPLED_TREES // 8
_MOST_NEEDS = 8

_later = trees.alias("later")
_inventory = tables.inventories.alias("scarce")


@dataclass(frozen=True, slots=True)
class PlanStats:
    """The facts that decide which statement a shape gets. They are part of its cache key."""

    names_exist: bool  # every class and trait that the shape names
    shared: frozenset[str]  # the wanted classes that some sharing provider has
    roots: tuple[tuple[str, int], ...]  # for each `in_tree`, its root's id or NO_TREE
    tree_conditions: TreeConditions
    rare: Label | None  # what few trees have, and every tree in the answer needs
    is_large: bool  # probing every tree would be slow


@dataclass(frozen=True, slots=True)
class _StatsQuery:
    """The statement that reads a shape's PlanStats, and the expressions that it is made of."""

    names_exist: conditions.Condition
    is_shared: dict[str, conditions.Condition]
    root_of: dict[str, conditions.Id]
    labels: list[tuple[Label, frozenset[str]]]
    statement: Prepared


def read_stats(connection: sa.Connection, shape: Shape, *, as_if_empty: bool = False) -> PlanStats:
    """Return the statistics for a parameterized shape.

    `as_if_empty` plans for a fleet where nothing is allocated, disabled or down.
    """
    query = _stats_query(shape)
    answers = iter(query.statement.rows(connection)[0])
    names_exist = bool(next(answers))
    is_large = bool(next(answers))
    tree_conditions = TreeConditions(bool(next(answers)), bool(next(answers)))
    shared = shape.classes - {name for name in query.is_shared if not next(answers)}
    roots = tuple((uuid, next(answers)) for uuid in query.root_of)
    # A sharing provider can bring a label in place of the tree.
    rare = [label for label, wanted in query.labels if next(answers) and wanted.isdisjoint(shared)]
    return PlanStats(
        names_exist,
        shared,
        roots,
        TreeConditions(as_if_empty=True) if as_if_empty else tree_conditions,
        rare[0] if rare else None,
        is_large,
    )


def stats_still_hold(shape: Shape, stats: PlanStats) -> conditions.Condition:
    """Return the condition that the statistics on which a right answer depends are still true.

    `rare` and `is_large` are left out, as they only affect speed.
    """
    query = _stats_query(shape)
    return sa.and_(
        query.names_exist,
        *_states_still_hold(stats.tree_conditions),
        *(test if name in stats.shared else ~test for name, test in query.is_shared.items()),
        *(query.root_of[uuid] == root_id for uuid, root_id in stats.roots),
    )


def scarcest_need(
    connection: sa.Connection, shape: Shape, stats: PlanStats, parameters: dict[str, int]
) -> Need | None:
    """Return the need that the fewest trees can meet, or None if none is scarce.

    It samples the next few trees after the parameter `after`. A wrong guess costs only time.
    """
    if not (needs := _needs(shape, stats)):
        return None
    (counts,) = _sample(shape, stats).rows(connection, **parameters)
    holders, need = min(zip(counts, needs, strict=True))
    return need if holders < _SCARCE_BELOW else None


def among_holders_of(need: Need, stats: PlanStats) -> conditions.Condition:
    """Return the condition that some inventory of the tree can supply the need.

    It is worked out in one pass over the inventories of that class, and not for each tree.
    """
    has_room = conditions.can_supply(_inventory, *need, stats.tree_conditions.as_if_empty)
    holders = sa.select(_inventory.c.root_id).where(has_room).scalar_subquery()
    # MariaDB would make a bare IN a join, and reach it only after every probe.
    return ByEngine(InFew(trees.c.id, holders), trees.c.id.in_(holders).is_(sa.true()))


def within_window(count: sa.ColumnElement[int]) -> conditions.Condition:
    """Return the condition that the tree is one of the first `count` after the id `after`."""
    later = sa.select(_later.c.id).where(_later.c.id > sa.bindparam("after")).order_by(_later.c.id)
    beyond = later.limit(conditions.ONE).offset(count).scalar_subquery()
    return trees.c.id < sa.func.coalesce(beyond, sa.literal(2**31, sa.BigInteger))


def _states_still_hold(tree_conditions: TreeConditions) -> Iterator[conditions.Condition]:
    """Yield the conditions that no kind of state has appeared which the plan does not look for.

    A plan that looks for states stays right when they have gone.
    """
    if tree_conditions.as_if_empty:
        return
    if not tree_conditions.has_states:
        yield ~ANY_STATE
    elif not tree_conditions.has_withheld_non_roots:
        yield ~ANY_NON_ROOT_WITHHELD


@functools.lru_cache(maxsize=128)
def _stats_query(shape: Shape) -> _StatsQuery:
    traits = shape.root.traits.names.union(*(group.trait_names for group in shape.groups))
    names_exist = sa.and_(
        sa.true(),
        *_all_stored(tables.resource_classes, shape.classes.difference(STANDARD_CLASSES)),
        *_all_stored(tables.traits, traits.difference(STANDARD_TRAITS)),
    )
    is_shared = {name: conditions.is_shared(name) for name in sorted(shape.classes)[:_MOST_CLASSES]}
    root_of: dict[str, conditions.Id] = {
        group.in_tree: sa.func.coalesce(conditions.root_of(group.in_tree), NO_TREE)
        for group in shape.groups
        if group.in_tree
    }
    labels = list(dict.fromkeys(_labels(shape)))[:_MOST_LABELS]
    rarities = (label_table.is_rare(names, _RARE_BELOW) for (label_table, names), _ in labels)
    is_large = conditions.probe(tables.trees, tables.trees.c.id > _LARGE_ABOVE)
    general = names_exist, is_large, ANY_STATE, ANY_NON_ROOT_WITHHELD
    statement = Prepared(sa.select(*general, *is_shared.values(), *root_of.values(), *rarities))
    return _StatsQuery(names_exist, is_shared, root_of, labels, statement)


def _labels(shape: Shape) -> Iterator[tuple[Label, frozenset[str]]]:
    """Yield each required label, with the classes of the group that requires it."""
    yield from (((TRAITS, each), frozenset()) for each in shape.root.traits.required)
    yield from (((AGGREGATES, each), frozenset()) for each in shape.root.aggregates.required)
    for group in shape.groups:
        if group.resources:
            yield from (((TRAITS, each), group.classes) for each in group.traits.required)
            yield from (((AGGREGATES, each), group.classes) for each in group.aggregates.required)


def _all_stored(table: sa.Table, names: frozenset[str]) -> Iterator[conditions.Condition]:
    """Yield the condition that the table has all of `names`, if there are any."""
    if names:
        stored = sa.select(sa.func.count()).where(conditions.among(table.c.name, names))
        yield stored.scalar_subquery() == len(names)


def _needs(shape: Shape, stats: PlanStats) -> list[Need]:
    """Return the needs that a tree must meet itself, as no sharing provider has their class."""
    wanted = (need for group in shape.groups for need in group.resources)
    return [need for need in dict.fromkeys(wanted) if need[0] not in stats.shared][:_MOST_NEEDS]


@functools.lru_cache(maxsize=128)
def _sample(shape: Shape, stats: PlanStats) -> Prepared:
    """Return the statement that counts, for each need, the sampled trees that can meet it."""
    groups = (Group((need,)) for need in _needs(shape, stats))
    served = (stats.tree_conditions.serves(group, or_sharing=False) for group in groups)
    counts = (sa.func.count(sa.case((is_served, conditions.ONE))) for is_served in served)
    window = trees.c.id > sa.bindparam("after"), within_window(sa.literal(_SAMPLED_TREES))
    return Prepared(sa.select(*counts).select_from(trees).where(*window))
