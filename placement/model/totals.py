"""What is stored of a whole tree, so that hosts can be ranked and compared without loading them."""

import hashlib
from collections import defaultdict
from typing import NamedTuple

import orjson

from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.trees import Tree

SHARES_WITH = "shares_with"  # a key that no class can have


class Room(NamedTuple):
    """An amount of one class on a host: the sum, and the most that one NUMA node can draw on."""

    in_all: float
    on_one_numa_node: float


def totals_of(tree: Tree) -> str:
    """Return JSON that gives four numbers for each class: the free Room, and then the capacity's.

    They are floats, since capacities can add up to more than 64 bits. If the tree has sharing
    providers, SHARES_WITH gives their aggregates.
    """
    totals: dict[str, object] = {}
    if aggregates := {name for each in tree.sharing_providers for name in each.aggregates}:
        totals[SHARES_WITH] = sorted(aggregates)
    for name, holders in tree.holders.items():
        free = defaultdict[int | None, float](float)
        capacity = free.copy()
        for provider in holders:
            inventory = provider.inventories[name]
            free[provider.numa_node_id] += inventory.free
            # An imported capacity can be negative.
            capacity[provider.numa_node_id] += max(0, inventory.capacity)
        totals[name] = (*_room(free), *_room(capacity))
    return orjson.dumps(totals, option=orjson.OPT_SORT_KEYS).decode()


def fingerprint_of(tree: Tree) -> int:
    """Return a 64-bit hash of all that a search reads of the tree, but for names and ids.

    Hosts with the same fingerprint are *equal hosts*: a request fits all of them alike, or none. A
    tree with a sharing provider is equal to no other, since other hosts draw on it.
    """
    ids = sorted(provider.id for provider in tree.providers)
    number = {provider_id: at for at, provider_id in enumerate(ids)}
    described = [
        (
            [number[each] for each in provider.lineage[-2:]],
            sorted(provider.traits),
            sorted(provider.aggregates),
            {
                name: (each.capacity, each.used, each.min_unit, each.max_unit, each.step_size)
                for name, each in provider.inventories.items()
            },
            SHARES_VIA_AGGREGATE in provider.traits and provider.id,
        )
        for provider in tree.providers
    ]
    digest = hashlib.blake2b(orjson.dumps(described, option=orjson.OPT_SORT_KEYS), digest_size=8)
    return int.from_bytes(digest.digest(), signed=True)


def _room(by_numa_node: dict[int | None, float]) -> Room:
    """Return the Room of amounts by NUMA node. What lies on no node goes with any."""
    off_node, on_nodes = by_numa_node.pop(None, 0.0), by_numa_node.values()
    return Room(off_node + sum(on_nodes), off_node + max(on_nodes, default=0.0))
