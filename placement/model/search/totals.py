"""What is stored of a whole tree, so that hosts can be ranked and compared without loading them."""

import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import orjson

from placement.model.fleet.cpus import PCPU
from placement.model.fleet.providers import MAX_AMOUNT, MAX_CAPACITY
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.requests.queries import NEVER_SPLIT
from placement.model.search.trees import (
    InventoryState,
    ProviderNode,
    SearchContext,
    Tree,
    kernel_order,
)

# Keys that no class can have
_OTHER_KEYS = KIND, SHARES_WITH, PINNED = "kind", "shares_with", "pinned"
_MOST_NUMA_NODES = 8  # whose free amounts are stored
_ALL_OFFERED = SearchContext()


class Room(NamedTuple):
    """An amount of one class on a host: the sum, and the most of it that lies in one place."""

    in_all: float
    on_one_numa_node: float  # with what lies on no node
    on_one_provider: float = 0


class Kind(NamedTuple):
    """What a host is, whatever is in use. The first three are hashes, of more and more."""

    structure: int  # its providers, with their traits, classes, min_unit and step_size
    with_aggregates: int
    when_empty: int  # with its capacities and max_unit too
    has_aggregates_below: bool  # its root
    is_marked_disabled: bool  # its root is
    is_sharing: bool  # likewise


class ClassTotals(NamedTuple):
    """What a host has of one class. A *place* is a NUMA node, or all that lies on none."""

    free: int
    free_on_one_numa_node: int
    free_on_one_provider: int
    capacity: int
    capacity_on_one_numa_node: int
    capacity_on_one_provider: int
    used: int
    providers: int
    available: int  # what is free on schedulable providers
    largest: int  # the most that one group could take of that on one NUMA node
    booked: int
    usage: int  # a hash of each provider's capacity, max_unit and use
    unlimited_up_to: int  # the least max_unit that is below its inventory's capacity
    is_fungible: bool  # any provider is as good as any other, but for its place and max_unit
    is_one_a_place: bool  # no place has two providers
    # First what lies on no node. On a host with many nodes these are empty, and both flags false.
    free_by_place: Sequence[int]
    capacity_by_place: Sequence[int]  # what would be free if nothing were used


def totals_of(tree: Tree) -> str:
    """Return JSON with the tree's KIND, and the ClassTotals of each of its classes.

    If the tree has sharing providers, SHARES_WITH gives their aggregates. PINNED has what
    only a kubelet tells apart, if there is any: which threads of larger cores are in use, and which
    NUMA nodes give memory together.
    """
    totals: dict[str, object] = {name: tuple(each) for name, each in class_totals_of(tree).items()}
    totals[KIND] = tuple(kind_of(tree))
    if aggregates := {name for each in tree.sharing_providers for name in each.aggregates}:
        totals[SHARES_WITH] = sorted(aggregates)
    if pinned := _pinned(tree):
        totals[PINNED] = pinned
    return orjson.dumps(totals, option=orjson.OPT_SORT_KEYS).decode()


def _pinned(tree: Tree) -> list[int]:
    """Return a hash, and then for each place its free CPUs in whole cores and its others.

    Those counts are left out where they do not tell all that a kubelet can: for cores of more than
    two threads, ids that differ from the inventory, or nodes that give memory together.
    """
    recorded = [(each, each.cores.ids) for each in tree.providers if each.cores]
    has_smt = any(each.cores and each.cores.size > 1 for each, _ in recorded)
    groups = []
    if any(each.memory_group for each in tree.providers):
        position = {each.id: at for at, each in enumerate(tree.providers)}
        sets = {own for own in tree.memory_sets().values() if len(own) > 1}
        groups = sorted([position[node] for node in own] for own in sets)
    if not (has_smt or groups):
        return []
    own = _hashed(
        [groups, *((_hash_of(e.cores), hex(e.reserved), hex(e.assigned)) for _, e in recorded)]
    )
    holders, places = tree.holders.get(PCPU, []), _places(tree)
    if groups or len({each.numa_node_id for each in holders}) < len(holders):
        return [own]
    threads = [0] * (2 * len(places))
    for each in holders:
        pcpu, cores = each.inventories[PCPU], each.cores
        if not cores or len(places) > _MOST_NUMA_NODES + 1 or not _are_pairs(cores.ids.cores):
            return [own]
        free = 2 * len(cores.ids.cores) - (cores.ids.reserved | cores.ids.assigned).bit_count()
        if free != pcpu.capacity - pcpu.used:
            return [own]
        at = 2 * places[each.numa_node_id]
        threads[at : at + 2] = cores.total, free - cores.total
    return [own, *threads]


def _are_pairs(cores: Sequence[Sequence[int]]) -> bool:
    return set(map(len, cores)) == {2}


def _places(tree: Tree) -> dict[int | None, int]:
    places: dict[int | None, int] = {None: 0}
    for each in tree.providers:
        places.setdefault(each.numa_node_id, len(places))
    return places


def fingerprint_of(totals: str) -> int:
    """Return a 64-bit hash of all that a search reads of a tree, but for names and ids.

    Hosts with the same fingerprint are *equal hosts*: a request fits all of them alike, or none. A
    tree with a sharing provider is equal to no other, since other hosts draw on it.
    """
    return int.from_bytes(hashlib.blake2b(totals.encode(), digest_size=8).digest(), signed=True)


def by_class(totals: Mapping[str, Any]) -> dict[str, ClassTotals]:
    """Return each class's totals, from the parsed JSON of `totals_of`."""
    return {n: ClassTotals._make(e) for n, e in totals.items() if n not in _OTHER_KEYS}


def class_totals_of(tree: Tree, context: SearchContext = _ALL_OFFERED) -> dict[str, ClassTotals]:
    places = _places(tree)
    return {name: _class_totals(name, own, places, context) for name, own in tree.holders.items()}


def largest_on_one_numa_node(resource_class: str, sizes: Iterable[tuple[object, range]]) -> int:
    """Return the most of a class that one group could take at a width of one.

    It is given the amounts that each inventory allows, after its NUMA node or None.
    """
    by_numa_node: dict[object, int] = {}
    most = 0
    for numa_node, allowed in sizes:
        if allowed:
            most = max(most, allowed[-1])
            by_numa_node[numa_node] = by_numa_node.get(numa_node, 0) + allowed[-1]
    if resource_class in NEVER_SPLIT:
        return most
    return min(by_numa_node.pop(None, 0) + max(by_numa_node.values(), default=0), MAX_AMOUNT)


def _class_totals(
    name: str,
    holders: Sequence[ProviderNode],
    places: Mapping[int | None, int],
    context: SearchContext,
) -> ClassTotals:
    free, capacity, when_empty = [0] * len(places), [0] * len(places), [0] * len(places)
    most_free = most_capacity = used = booked = available = 0
    unlimited_up_to, is_fungible, traits = MAX_AMOUNT, True, holders[0].all_traits
    sizes, usage, taken_places, has_odd_threads = [], [], set(), False
    for provider in holders:
        own, place = provider.inventories[name], places[provider.numa_node_id]
        whole, cores = max(0, own.capacity), own.full_cores  # an imported one can be negative
        taken_places.add(place)
        free[place] += own.free
        capacity[place] += whole
        when_empty[place] += min(whole, cores.when_empty) if cores else whole
        most_free, most_capacity = max(most_free, own.free), max(most_capacity, whole)
        used, booked = used + own.used, booked + own.held
        usage.append(
            (whole, own.max_unit, own.used, own.held, cores and (cores.total, cores.when_empty))
        )
        # The host filters count a free thread of a core that is partly used, and `free` does not.
        has_odd_threads |= own.free != max(0, whole - own.used - own.held)
        if own.max_unit < whole:
            unlimited_up_to = min(unlimited_up_to, own.max_unit)
        if is_usable := context.is_schedulable(provider):
            available += own.free
            sizes.append((provider.numa_node_id, own.sizes))
        is_fungible &= is_usable and own.min_unit == own.step == 1 and provider.all_traits == traits
    has_places = len(places) <= _MOST_NUMA_NODES + 1
    return ClassTotals(
        *_room(free, most_free),
        *_room(capacity, most_capacity),
        used,
        len(holders),
        min(available, MAX_CAPACITY),
        largest_on_one_numa_node(name, sizes),
        booked,
        _hashed(usage),
        unlimited_up_to,
        has_places and is_fungible and not has_odd_threads,
        has_places and len(taken_places) == len(holders) and not has_odd_threads,
        [min(each, MAX_CAPACITY) for each in free if has_places],
        [min(each, MAX_CAPACITY) for each in when_empty if has_places],
    )


def _room(by_place: Sequence[int], on_one_provider: int) -> tuple[int, int, int]:
    """Return a Room, capped to 64 bits as each single capacity is."""
    on_one_node = by_place[0] + max(by_place[1:], default=0)
    return min(sum(by_place), MAX_CAPACITY), min(on_one_node, MAX_CAPACITY), on_one_provider


def kind_of(tree: Tree) -> Kind:
    tree.kind = tree.kind or _kind_of(tree)
    return cast(Kind, tree.kind)


def _kind_of(tree: Tree) -> Kind:
    ids = sorted(provider.id for provider in tree.providers)
    number = {provider_id: at for at, provider_id in enumerate(ids)}
    described: list[object] = [
        (
            [number[each] for each in provider.lineage[-2:]],
            sorted(provider.traits),
            {name: _units(each) for name, each in provider.inventories.items()},
            SHARES_VIA_AGGREGATE in provider.traits and provider.id,
        )
        for provider in tree.providers
    ]
    numa_nodes = sorted((e for e in tree.providers if e.numa_node_id == e.id), key=kernel_order)
    structure = _hashed([described, [number[e.id] for e in numa_nodes]])  # the kubelet's order
    with_aggregates = _hashed([structure, *(sorted(each.aggregates) for each in tree.providers)])
    sizes = [{name: _sizes(own) for name, own in e.inventories.items()} for e in tree.providers]
    threads = [sum(map(len, each.cores.ids.cores)) for each in tree.providers if each.cores]
    return Kind(
        structure,
        with_aggregates,
        _hashed([with_aggregates, sizes, *threads]),
        any(each.aggregates for each in tree.providers[1:]),
        tree.root.is_marked_disabled,
        SHARES_VIA_AGGREGATE in tree.root.traits,
    )


def _units(each: InventoryState) -> tuple[int | None, ...]:
    return each.min_unit, each.step_size, each.full_cores and each.full_cores.size


def _sizes(each: InventoryState) -> tuple[int | None, ...]:
    return each.capacity, each.max_unit, each.full_cores and each.full_cores.when_empty


def _hashed(value: object) -> int:
    """Return a hash of 53 bits, which a float holds exactly."""
    text = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    return int.from_bytes(hashlib.blake2b(text, digest_size=7).digest()) >> 3


_hash_of = functools.lru_cache(maxsize=256)(_hashed)
