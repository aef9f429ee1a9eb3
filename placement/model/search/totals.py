"""What is stored of a whole tree, so that hosts can be ranked and compared without loading them."""

import hashlib
from collections import defaultdict
from typing import NamedTuple

import orjson

from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.search.trees import InventoryState, Tree, kernel_order

SHARES_WITH = "shares_with"  # a key that no class can have


class Room(NamedTuple):
    """An amount of one class on a host: the sum, and the most of it that lies in one place."""

    in_all: float
    on_one_numa_node: float  # with what lies on no node
    on_one_provider: float = 0


def totals_of(tree: Tree) -> str:
    """Return JSON that gives six numbers for each class: the free Room, and then the capacity's.

    They are floats, since capacities can add up to more than 64 bits. If the tree has sharing
    providers, SHARES_WITH gives their aggregates.
    """
    totals: dict[str, object] = {}
    if aggregates := {name for each in tree.sharing_providers for name in each.aggregates}:
        totals[SHARES_WITH] = sorted(aggregates)
    for name, holders in tree.holders.items():
        states = [(each.numa_node_id, each.inventories[name]) for each in holders]
        free = _room([(numa_node, state.free) for numa_node, state in states])
        # An imported capacity can be negative.
        capacity = _room([(numa_node, max(0, state.capacity)) for numa_node, state in states])
        totals[name] = (*free, *capacity)
    return orjson.dumps(totals, option=orjson.OPT_SORT_KEYS).decode()


def free_in(totals: str) -> dict[str, Room]:
    """Return the free Room of each class, from what `totals_of` has returned."""
    by_class = orjson.loads(totals).items()
    return {name: Room(*numbers[:3]) for name, numbers in by_class if name != SHARES_WITH}


def fingerprint_of(tree: Tree) -> int:
    """Return a 64-bit hash of all that a search reads of the tree, but for names and ids.

    Hosts with the same fingerprint are *equal hosts*: a request fits all of them alike, or none. A
    tree with a sharing provider is equal to no other, since other hosts draw on it.
    """
    ids = sorted(provider.id for provider in tree.providers)
    number = {provider_id: at for at, provider_id in enumerate(ids)}
    described: list[object] = [
        (
            [number[each] for each in provider.lineage[-2:]],
            sorted(provider.traits),
            sorted(provider.aggregates),
            {name: _described(each) for name, each in provider.inventories.items()},
            SHARES_VIA_AGGREGATE in provider.traits and provider.id,
        )
        for provider in tree.providers
    ]
    numa_nodes = sorted((e for e in tree.providers if e.numa_node_id == e.id), key=kernel_order)
    if (order := [number[each.id] for each in numa_nodes]) != sorted(order):
        described.append(order)  # in which the kubelet tries them
    digest = hashlib.blake2b(orjson.dumps(described, option=orjson.OPT_SORT_KEYS), digest_size=8)
    return int.from_bytes(digest.digest(), signed=True)


def _described(each: InventoryState) -> tuple[int, ...]:
    rules, cores = (each.min_unit, each.max_unit, each.step_size), each.full_cores
    stored = each.capacity, each.used + each.held, *rules, *filter(None, [each.held])
    return (*stored, cores.size, cores.total - each.held, cores.when_empty) if cores else stored


def _room(amounts: list[tuple[int | None, int]]) -> Room:
    """Return the Room of providers' amounts, each given after the id of its NUMA node or None."""
    by_numa_node, largest = defaultdict[int | None, float](float), 0
    for numa_node, amount in amounts:
        by_numa_node[numa_node] += amount
        largest = max(largest, amount)
    off_node, on_nodes = by_numa_node.pop(None, 0.0), by_numa_node.values()
    return Room(off_node + sum(on_nodes), off_node + max(on_nodes, default=0.0), float(largest))
