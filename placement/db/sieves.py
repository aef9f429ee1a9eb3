"""The conditions that a tree must meet to be searched.

Together they say that the tree, with its sharing providers, can serve every group. Whether it
can serve them all at once is left to the search.
"""

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Set

import sqlalchemy as sa

from placement.db import blocks, tables
from placement.db.blocks import AGGREGATES, POOL_ID, TRAITS, Condition
from placement.db.shapes import Shape
from placement.model.queries import Filter, Group

ROOT_ID = tables.trees.c.id

_stock = tables.inventories.alias("stock")
_member = tables.providers.alias("member")


def for_shape(shape: Shape, shared: Set[str]) -> Iterator[Condition]:
    """`shared` holds the classes that some sharing provider has."""
    if shape.plain:
        yield from _plain_labels(shape.plain, shared)
    yield from TRAITS.passes(ROOT_ID, shape.root_traits)
    yield from _totals(shape, shared)
    # The tree's own classes first: they are cheaper to ask for, and more often the ones lacking.
    for group in sorted(_single_provider_needs(shape), key=lambda need: need.classes <= shared):
        by_pool = group.classes <= shared
        if group.in_tree and not by_pool:
            yield blocks.root_of(group.in_tree) == ROOT_ID
        yield tree_serves(group, by_pool=by_pool)


def tree_serves(group: Group, *, by_pool: bool) -> Condition:
    """One provider of the tree, or if allowed one that shares with it, serves the whole group."""
    if group.resources:
        own = blocks.probe(_stock, _stock.c.root_id == ROOT_ID, *blocks.stock_serves(_stock, group))
    else:
        own = blocks.probe(
            _member,
            _member.c.root_id == ROOT_ID,
            *blocks.serves(_member.c.id, _member.c.root_id, group),
        )
    return blocks.pool_serves_tree(ROOT_ID, group) | own if by_pool else own


def _single_provider_needs(shape: Shape) -> list[Group]:
    needs = list(shape.suffixed)
    if plain := shape.plain:
        traits, aggregates = Filter((), plain.traits.banned), Filter((), plain.aggregates.banned)
        needs += [Group((resource,), traits, aggregates) for resource in plain.resources]
    return list(dict.fromkeys(needs))


def _plain_labels(group: Group, shared: Set[str]) -> Iterator[Condition]:
    """What the plain group asks of its providers together."""
    if group.in_tree:
        yield blocks.root_of(group.in_tree) == ROOT_ID
    if group.aggregates.banned:
        yield ~AGGREGATES.on_provider(ROOT_ID, group.aggregates.banned)
    # Every provider must be a member, so a pool helps only if it could be the only one.
    # Any provider may bring a trait, so a pool helps if it gives anything.
    for labelling, wish, by_pool in (
        (AGGREGATES, group.aggregates, group.classes <= shared),
        (TRAITS, group.traits, bool(group.classes & shared)),
    ):
        for choice in dict.fromkeys(wish.wanted):
            own = labelling.in_tree(ROOT_ID, choice)
            if by_pool:
                own |= blocks.tree_has_pool(ROOT_ID, labelling.on_provider(POOL_ID, choice))
            yield own


def _totals(shape: Shape, shared: Set[str]) -> Iterator[Condition]:
    """A class that several groups want must be free in that sum: 8 are not found among 7."""
    wanted: dict[str, Counter[int]] = defaultdict(Counter)
    for group in shape.groups:
        for name, amount in group.resources:
            wanted[name][amount] += 1
    for name, amounts in wanted.items():
        if amounts.total() > 1 and name not in shared:
            parts = (blocks.big(amount) * count for amount, count in amounts.items())
            yield tree_has_free(name, functools.reduce(operator.add, parts))


def tree_has_free(resource_class: str, total: blocks.Amount) -> Condition:
    """The tree's providers have `total` free between them."""
    needed = blocks.big(total)
    free = _stock.c.capacity - _stock.c.used
    # No provider counts for more than is needed, so huge capacities cannot overflow the sum.
    useful = sa.func.sum(sa.case((free > needed, needed), else_=free))
    in_tree = sa.select(useful).where(
        _stock.c.root_id == ROOT_ID,
        _stock.c.resource_class == resource_class,
        _stock.c.used < _stock.c.capacity,
    )
    return in_tree.correlate_except(_stock).scalar_subquery() >= needed
