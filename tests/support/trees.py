"""Trees in memory, for tests of the pure engine."""

import itertools

from placement.model.providers import MAX_AMOUNT
from placement.model.trees import Node, Stock, Tree

_IDS = itertools.count(1)


def node(children=None, traits=(), aggregates=(), **stock):
    """Each inventory is what is free, `(capacity, used)`, or a Stock."""
    return children or {}, frozenset(traits), frozenset(aggregates), stock


def tree(root="host", traits=(), aggregates=(), stock=None, **children):
    return Tree(0, tuple(_grow(root, node(children, traits, aggregates, **stock or {}), None)))


def _grow(name, description, parent):
    children, traits, aggregates, stock = description
    own_id = next(_IDS)
    lineage = (*parent.lineage, own_id) if parent else (own_id,)
    grown = Node(
        id=own_id,
        uuid=name,
        name=name,
        parent_uuid=parent and parent.uuid,
        root_id=lineage[0],
        lineage=lineage,
        traits=traits,
        aggregates=aggregates,
        stock={resource_class: _stock(each) for resource_class, each in stock.items()},
    )
    yield grown
    for child_name, child in children.items():
        yield from _grow(child_name, child, grown)


def _stock(given):
    if isinstance(given, Stock):
        return given
    capacity, used = given if isinstance(given, tuple) else (given, 0)
    return Stock(capacity, used, 1, MAX_AMOUNT, 1)
