"""One statement that tells how a candidate query is best run.

For a query that few trees can serve: finding the amount that rules most of them out.

One pass over the inventories of that class is then far quicker than probing every tree.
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
from placement.db.sql.availability import ANY_INNER_OUT, ANY_STATE
from placement.db.sql.conditions import AGGREGATES, TRAITS, Labelling
from placement.db.sql.dialects import ByEngine, InFew
from placement.db.tables import trees
from placement.model.names import STANDARD_CLASSES, STANDARD_TRAITS
from placement.model.queries import Group
from placement.model.trees import NO_TREE

Label = tuple[Labelling, frozenset[str]]  # any one of these traits, or of these aggregates

_RARE_BELOW = 500  # providers
_LARGE_ABOVE = 4000  # providers, as far as the roots' ids tell
_MOST_LABELS = 8
_MOST_CLASSES = 64  # any further one is taken to be shared, which is slower but never wrong


@dataclass(frozen=True, slots=True)
class PlanStats:
    names_exist: bool
    shared: frozenset[str]  # the wanted classes that some sharing provider has
    roots: tuple[tuple[str, int], ...]  # for each `in_tree`, its root's id or NO_TREE
    tree_conditions: TreeConditions
    rare: Label | None  # what few trees have, and every tree in the answer needs
    is_large: bool  # probing every tree would be slow


def read_stats(connection: sa.Connection, shape: Shape, *, as_if_empty: bool = False) -> PlanStats:
    """`emptied` plans for a fleet where nothing is allocated, disabled or down."""
    questions = _questions(shape)
    answers = iter(questions.statement.rows(connection)[0])
    names_exist = bool(next(answers))
    is_large = bool(next(answers))
    tree_conditions = TreeConditions(bool(next(answers)), bool(next(answers)))
    shared = shape.classes - {name for name in questions.is_shared if not next(answers)}
    roots = tuple((uuid, next(answers)) for uuid in questions.root_of)
    # A sharing provider can bring a label in place of the tree.
    rare = [label for label, by in questions.labels if next(answers) and by.isdisjoint(shared)]
    return PlanStats(
        names_exist,
        shared,
        roots,
        TreeConditions(as_if_empty=True) if as_if_empty else tree_conditions,
        rare[0] if rare else None,
        is_large,
    )


def stats_still_hold(shape: Shape, stats: PlanStats) -> conditions.Condition:
    """All that a right answer depends on is as the survey found it."""
    questions = _questions(shape)
    return sa.and_(
        questions.names_exist,
        *_same_states(stats.tree_conditions),
        *(is_so if name in stats.shared else ~is_so for name, is_so in questions.is_shared.items()),
        *(questions.root_of[uuid] == root_id for uuid, root_id in stats.roots),
    )


def _same_states(tree_conditions: TreeConditions) -> Iterator[conditions.Condition]:
    """A plan that looks for states stays right when they have gone."""
    if tree_conditions.as_if_empty:
        return
    if not tree_conditions.has_states:
        yield ~ANY_STATE
    elif not tree_conditions.has_inner_out:
        yield ~ANY_INNER_OUT


@dataclass(frozen=True, slots=True)
class _Questions:
    names_exist: conditions.Condition
    is_shared: dict[str, conditions.Condition]
    root_of: dict[str, conditions.Id]
    labels: list[tuple[Label, frozenset[str]]]
    statement: Prepared


@functools.lru_cache(maxsize=128)
def _questions(shape: Shape) -> _Questions:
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
    rarities = (labelling.is_rare(names, _RARE_BELOW) for (labelling, names), _ in labels)
    is_large = conditions.probe(tables.trees, tables.trees.c.id > _LARGE_ABOVE)
    general = names_exist, is_large, ANY_STATE, ANY_INNER_OUT
    statement = Prepared(sa.select(*general, *is_shared.values(), *root_of.values(), *rarities))
    return _Questions(names_exist, is_shared, root_of, labels, statement)


def _labels(shape: Shape) -> Iterator[tuple[Label, frozenset[str]]]:
    """Each wanted label, with the classes of the group that wants it."""
    yield from (((TRAITS, each), frozenset()) for each in shape.root.traits.required)
    yield from (((AGGREGATES, each), frozenset()) for each in shape.root.aggregates.required)
    for group in shape.groups:
        if group.resources:
            yield from (((TRAITS, each), group.classes) for each in group.traits.required)
            yield from (((AGGREGATES, each), group.classes) for each in group.aggregates.required)


def _all_stored(table: sa.Table, names: frozenset[str]) -> Iterator[conditions.Condition]:
    if names:
        stored = sa.select(sa.func.count()).where(conditions.among(table.c.name, names))
        yield stored.scalar_subquery() == len(names)


Need = tuple[str, int]  # a class and a blanked amount

_SAMPLED_TREES = 128
_SCARCE_BELOW = _SAMPLED_TREES // 8
_MOST_NEEDS = 8
_later = trees.alias("later")
_stock = tables.inventories.alias("scarce")


def within_next(count: sa.ColumnElement[int]) -> conditions.Condition:
    """The tree is one of the first `count` whose ids are above the parameter `after`."""
    later = sa.select(_later.c.id).where(_later.c.id > sa.bindparam("after")).order_by(_later.c.id)
    beyond = later.limit(conditions.ONE).offset(count).scalar_subquery()
    return trees.c.id < sa.func.coalesce(beyond, sa.literal(2**31, sa.BigInteger))


def scarcest_need(
    connection: sa.Connection, shape: Shape, stats: PlanStats, parameters: dict[str, int]
) -> Need | None:
    """Judged by the next few trees. A wrong guess costs only time."""
    if not (needs := _needs(shape, stats)):
        return None
    (counts,) = _sample(shape, stats).rows(connection, **parameters)
    holders, need = min(zip(counts, needs, strict=True))
    return need if holders < _SCARCE_BELOW else None


def among_holders_of(need: Need, stats: PlanStats) -> conditions.Condition:
    has_room = conditions.offers(_stock, *need, stats.tree_conditions.as_if_empty)
    holders = sa.select(_stock.c.root_id).where(has_room).scalar_subquery()
    # MariaDB would make a bare IN a join, and reach it only after every probe.
    return ByEngine(InFew(trees.c.id, holders), trees.c.id.in_(holders).is_(sa.true()))


def _needs(shape: Shape, stats: PlanStats) -> list[Need]:
    """What a tree must have itself, as no sharing provider could give it."""
    wanted = (need for group in shape.groups for need in group.resources)
    return [need for need in dict.fromkeys(wanted) if need[0] not in stats.shared][:_MOST_NEEDS]


@functools.lru_cache(maxsize=128)
def _sample(shape: Shape, stats: PlanStats) -> Prepared:
    served = (
        stats.tree_conditions.serves(Group((need,)), by_pool=False) for need in _needs(shape, stats)
    )
    counts = (sa.func.count(sa.case((is_served, conditions.ONE))) for is_served in served)
    near = trees.c.id > sa.bindparam("after"), within_next(sa.literal(_SAMPLED_TREES))
    return Prepared(sa.select(*counts).select_from(trees).where(*near))
