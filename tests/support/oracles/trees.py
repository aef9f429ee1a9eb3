"""Trees in memory, for tests of the pure engine."""

import itertools

from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.search.trees import InventoryState, ProviderNode, Tree

_IDS = itertools.count(1)


def provider(children=None, traits=(), aggregates=(), **inventories):
    """Return the description of a provider, for `tree`.

    Each inventory is the amount that is free, `(capacity, used)`, or an InventoryState.
    """
    return children or {}, frozenset(traits), frozenset(aggregates), inventories


def tree(root="host", traits=(), aggregates=(), inventories=None, **children):
    """Return a Tree whose root has these children, each described by `provider`."""
    description = provider(children, traits, aggregates, **inventories or {})
    return Tree(0, tuple(_grow(root, description, None)))


def _grow(name, description, parent):
    """Yield the described provider and all beneath it, parents first."""
    children, traits, aggregates, inventories = description
    own_id = next(_IDS)
    lineage = (*parent.lineage, own_id) if parent else (own_id,)
    grown = ProviderNode(
        id=own_id,
        uuid=name,
        name=name,
        parent_uuid=parent and parent.uuid,
        root_id=lineage[0],
        lineage=lineage,
        traits=traits,
        aggregates=aggregates,
        inventories={key: _inventory_state(each) for key, each in inventories.items()},
    )
    yield grown
    for child_name, child in children.items():
        yield from _grow(child_name, child, grown)


def _inventory_state(given):
    if isinstance(given, InventoryState):
        return given
    capacity, used = given if isinstance(given, tuple) else (given, 0)
    return InventoryState(capacity, used, 1, MAX_AMOUNT, 1)
