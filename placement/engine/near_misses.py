"""Near misses: a sentence on what a host lacks, for the explanation of a refused request.

A unit rule is blamed if the request would fit without it. The other checks run from the coarsest to
the finest, and the first that fails is reported. They look at sums and do not search, so they may
find nothing to say of a host that does not fit.
"""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

from placement.engine.budget import Budget, SoftBudget
from placement.engine.numa.alignment import Aligner
from placement.engine.numa.fit import usable_inventories
from placement.engine.numa.group_traits import Way, ways_to_have
from placement.engine.numa.host import Host
from placement.engine.numa.layout import Part
from placement.engine.numa.node_sets import NodeSetSearch
from placement.engine.numa.parents import families, pigeonholes, tied_amounts
from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.names import NUMA_ROOT
from placement.model.requests import wording
from placement.model.requests.queries import Group, NameFilter
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.trees import InventoryState, ProviderNode

_STEPS = 5000  # of a search with some rules lifted
# The value of each field of InventoryState under which it rules nothing out.
_UNIT_RULES: dict[str, Any] = {
    "full_cores": None,
    "step_size": 1,
    "min_unit": 1,
    "max_unit": MAX_AMOUNT,
}
_Rule = tuple[str, str]  # a class, and a key of _UNIT_RULES


class Miss(NamedTuple):
    shortfall: float  # 0 to 1: roughly the fraction of an amount that is lacking
    words: str
    unit_rule: str | None = None  # the one that is to blame, as users know it


def of_whole_amounts(host: Host, groups: Sequence[Group]) -> Miss | None:
    """Return what the host lacks for a candidates query, where no amount is split, or None.

    The host must be one `without_inheritance` of traits.
    """
    amounts = [resource for group in groups for resource in group.resources]
    whole = [
        Group(each.resources, NameFilter((), each.traits.forbidden), unsplit=each.classes)
        for each in groups
        if each.resources
    ]
    return _miss_of_unit_rule(host, whole, TopologyPolicy.NONE) or _first(
        (_miss_in_total(host, *total) for total in _totals(groups)),
        (_miss_on_one_provider(host, *amount) for amount in amounts),
        _misses_of_traits(host, groups),
        (_miss_of_several(host, amounts, *each, on_numa_nodes=False) for each in amounts),
    )


def of_split_amounts(host: Host, groups: Sequence[Group], policy: TopologyPolicy) -> Miss | None:
    """Return what the host lacks for a /schedule request, where amounts may be split, or None."""
    unsplit = [each for group in groups for each in group.resources if group.is_unsplit(each[0])]
    confined = [group for group in groups if _is_confined(host, group, policy)]
    is_pod = policy is TopologyPolicy.POD_LEVEL
    on_one_node = _totals(groups) if is_pod else [r for group in confined for r in group.resources]
    return _miss_of_unit_rule(host, groups, policy) or _first(
        (_miss_in_total(host, *total) for total in _totals(groups)),
        (_miss_on_one_provider(host, *amount) for amount in unsplit),
        _misses_of_traits(host, groups),
        _misses_of_parents(host, groups, policy),
        (_miss_on_one_numa_node(host, *amount) for amount in on_one_node),
        (_miss_of_alignment(host, group) for group in confined),
        (_miss_of_several(host, unsplit, *each, on_numa_nodes=False) for each in unsplit),
        (_miss_of_several(host, on_one_node, *each, on_numa_nodes=True) for each in on_one_node),
    )


def shortfall_with_traits(host: Host, groups: Sequence[Group]) -> float:
    """Return the largest fraction that the host lacks of an amount with the traits asked for."""
    return max((each.shortfall for each in _misses_of_traits(host, groups) if each), default=0)


def _first(*misses: Iterable[Miss | None]) -> Miss | None:
    return next(filter(None, itertools.chain(*misses)), None)


def _totals(groups: Sequence[Group]) -> list[tuple[str, int]]:
    return list(sum((Counter(dict(group.resources)) for group in groups), Counter[str]()).items())


def _miss_in_total(host: Host, resource_class: str, amount: int) -> Miss | None:
    inventories = host.inventories[resource_class]
    if not inventories:
        return Miss(1, f"{host.root.name} has no {resource_class}")
    free = sum(inventory.free for inventory in inventories)
    if free >= amount:
        return None
    return Miss(1 - free / amount, f"{_has_free(host, resource_class)}; {amount} wanted")


def _miss_on_one_provider(host: Host, resource_class: str, amount: int) -> Miss | None:
    inventories = host.inventories[resource_class]
    if not inventories or any(amount in inventory.sizes for inventory in inventories):
        return None
    best = max(inventories, key=lambda inventory: inventory.free)
    if best.free >= amount:
        binding = [rule for rule in _UNIT_RULES if _forbids(best.stored, rule, amount)]
        return _blaming(host, (resource_class, binding[0]), best.stored, amount)
    are_numa_nodes = all(NUMA_ROOT in inventory.provider.traits for inventory in inventories)
    place = "NUMA node" if are_numa_nodes else "provider"
    return _at_most(host, resource_class, best.free, amount, place)


def _misses_of_traits(host: Host, groups: Sequence[Group]) -> Iterator[Miss | None]:
    yield from (_miss_of_traits(host, group) for group in dict.fromkeys(groups))
    wanted = Counter[tuple[str, NameFilter]]()
    for group in groups:
        wanted.update({(n, _traits_of_class(host, group, n)): a for n, a in group.resources})
    for (name, traits), amount in wanted.items():
        free = sum(e.free for e in host.inventories[name] if traits.passes(e.provider.all_traits))
        if traits and free < amount:
            words = f"{free} {name} free {wording.group(Group(traits=traits))}; {amount} wanted"
            if len(traits.required) > 1 and not free and amount > 1:
                words += ". Devices with different traits need a group each"
            yield Miss(1 - free / amount, f"{host.root.name} has {words}")


def _traits_of_class(host: Host, group: Group, name: str) -> NameFilter:
    """Return what the group asks of each provider of one class, however it gets its traits."""
    required = tuple(
        any_of
        for any_of in group.traits.required
        if all(way.wholly and name in way.classes for way in _ways(host, group, any_of))
    )
    return NameFilter(required, group.traits.forbidden)


def _ways(host: Host, group: Group, any_of: Set[str]) -> Iterator[Way]:
    """Yield the ways to one of these traits that the host has providers for, full or not."""
    every = (way for trait in sorted(any_of) for way in ways_to_have(host, group, trait))
    return (way for way in every if all(way.holders(host, host.inventories).values()))


def _miss_of_several(
    host: Host, amounts: Sequence[tuple[str, int]], name: str, amount: int, *, on_numa_nodes: bool
) -> Miss | None:
    """Return a miss if the providers, or the nodes, hold too few amounts of at least this size."""
    rooms = Counter[ProviderNode | None]()
    for each in host.inventories[name]:
        rooms[each.numa_node if on_numa_nodes else each.provider] += each.free
    wanted = sum(other == name and size >= amount for other, size in amounts)
    if None in rooms or (held := sum(room // amount for room in rooms.values())) >= wanted:
        return None
    place = "NUMA node" if on_numa_nodes else "provider"
    words = f"but only {held} times {amount} on one {place}; {wanted} times wanted"
    return Miss(1 - held / wanted, f"{_has_free(host, name)}, {words}")


def _miss_of_traits(host: Host, group: Group) -> Miss | None:
    """Return a miss if each way to a required trait has too little of some class."""
    for any_of in group.traits.required:
        misses = [_miss_of_way(host, group, way) for way in _ways(host, group, any_of)]
        if misses and all(misses):
            return min(filter(None, misses), key=lambda miss: miss.shortfall)
    return None


def _miss_of_way(host: Host, group: Group, way: Way) -> Miss | None:
    """Return a miss for the class of which the way's holders lack the most, if they lack any."""
    amounts, misses = dict(group.resources), []
    for name, holders in way.holders(host, host.inventories).items():
        free, amount = sum(each.free for each in holders), amounts[name] if way.wholly else 1
        if free < amount:
            has = f"{free} {name} free with {way.trait}; {amount} wanted"
            has = has if free else f"{way.trait}, but {holders[0].provider.name} is full"
            misses.append(Miss(1 - free / amount, f"{host.root.name} has {has}"))
    return max(misses, key=lambda miss: miss.shortfall, default=None)


def _misses_of_parents(
    host: Host, groups: Sequence[Group], policy: TopologyPolicy
) -> Iterator[Miss]:
    """Yield misses that `same_parent` is to blame for, the most specific first."""

    def miss(amounts: Mapping[str, int], shortfall: float, lack: str) -> Miss:
        return Miss(shortfall, f"{host.root.name} has {wording.amounts(amounts.items())} {lack}")

    for group in dict.fromkeys(each for each in groups if each.same_parent):
        usable = usable_inventories(host, group._replace(same_parent=frozenset()), None)
        if all(usable.values()) and not families(amounts := tied_amounts(group), usable):
            traits = f" {wording.group(Group(traits=group.traits))}" if group.traits else ""
            yield miss(amounts, 0.5, f"free, but not beneath one parent{traits}")
    for amounts, held, wanted in pigeonholes(host, groups):
        if 0 < held < wanted:
            lack = f"beneath one parent for only {held} of the {wanted} groups that need them"
            yield miss(amounts, 1 - held / wanted, f"free, but {lack}")
    if fits_without_same_parent(host, groups, policy) and _fits(host, groups, policy) is False:
        yield Miss(0.5, f"{host.root.name} would fit it, but not with {wording.parents(groups)}")


def fits_without_same_parent(host: Host, groups: Collection[Group], policy: TopologyPolicy) -> bool:
    """Return whether some group has a `same_parent`, and a short search finds room without it."""
    loose = (each._replace(same_parent=frozenset()) for each in groups)
    return any(each.same_parent for each in groups) and bool(_fits(host, loose, policy))


def _fits(host: Host, groups: Iterable[Group], policy: TopologyPolicy) -> bool | None:
    """Return whether the groups fit, or None if a short search cannot tell."""
    named = {str(at): each._replace(preferred=frozenset()) for at, each in enumerate(groups)}
    with SoftBudget(Budget(_STEPS)) as steps:
        aligner = Aligner(host, named, policy, steps)
        return bool(aligner.align(aligner.parts(1), steps, narrow=False))
    return None


def _miss_on_one_numa_node(host: Host, resource_class: str, amount: int) -> Miss | None:
    rooms = Counter[ProviderNode | None]()
    for inventory in host.inventories[resource_class]:
        rooms[inventory.numa_node] += inventory.free
    best = rooms.pop(None, 0) + max(rooms.values(), default=0)
    return None if best >= amount else _at_most(host, resource_class, best, amount, "NUMA node")


def _miss_of_alignment(host: Host, group: Group) -> Miss | None:
    """Return a miss if no single NUMA node has all that the group needs."""
    if _fits_one_numa_node(host, group):
        return None
    asked = wording.group(group)
    return Miss(0.5, f"{host.root.name} has enough in all, but no one NUMA node {asked}")


def _is_confined(host: Host, group: Group, policy: TopologyPolicy) -> bool:
    """Return whether the policy keeps the group to one NUMA node of this host."""
    if policy is TopologyPolicy.RESTRICTED:
        return _fits_one_numa_node(host.when_empty(), group)
    return TopologyPolicy.RESTRICTED.is_weaker_than(policy)


def _fits_one_numa_node(host: Host, group: Group) -> bool:
    return not host.numa_nodes or any(
        NodeSetSearch(host, [Part(0, "", group)]).of_width(1, Budget(0))
    )


def _has_free(host: Host, resource_class: str) -> str:
    free = sum(inventory.free for inventory in host.inventories[resource_class])
    in_cores = any(each.stored.full_cores for each in host.inventories[resource_class])
    return f"{host.root.name} has {free} {resource_class} free{' in whole cores' * in_cores}"


def _at_most(host: Host, resource_class: str, best: int, amount: int, place: str) -> Miss:
    has_free = _has_free(host, resource_class)
    words = f"{has_free}, but at most {best} on one {place}; {amount} wanted"
    return Miss(1 - best / amount, words)


def _miss_of_unit_rule(host: Host, groups: Sequence[Group], policy: TopologyPolicy) -> Miss | None:
    """Return a miss if the groups fit once some unit rules are lifted, and not before."""
    wanted = dict(_totals(groups))
    suspects = {
        (name, rule): each.stored
        for name, amount in wanted.items()
        for rule in _UNIT_RULES
        for each in sorted(host.inventories[name], key=lambda each: each.free)
        if _forbids(each.stored, rule, amount if rule == "max_unit" else 1)
    }

    def fits(lifted: Collection[_Rule]) -> bool:
        return bool(_fits(_without(host, lifted), groups, policy))

    if not suspects or not fits(suspects) or fits(()):
        return None
    needed = list(suspects)
    for each in reversed(suspects):
        if len(needed) > 1 and fits(others := [other for other in needed if other != each]):
            needed = others
    (name, rule), stored = needed[0], suspects[needed[0]]
    amounts = (amount for group in groups for own, amount in group.resources if own == name)
    amount = next((each for each in amounts if _forbids(stored, rule, each)), wanted[name])
    return _blaming(host, (name, rule), stored, amount)


def _forbids(stored: InventoryState, rule: str, amount: int) -> bool:
    """Return whether one unit rule of an inventory forbids the amount, however much is free."""
    return {
        "full_cores": bool(stored.full_cores and amount % stored.full_cores.size),
        "step_size": bool(amount % stored.step_size),
        "min_unit": amount < stored.min_unit,
        "max_unit": amount > stored.max_unit,
    }[rule]


def _blaming(host: Host, blamed: _Rule, stored: InventoryState, wanted: int) -> Miss:
    name, rule = blamed
    free, why = sum(e.free for e in _without(host, [blamed]).inventories[name]), ""
    if stored.full_cores and rule == "full_cores":
        rule, whole = "full_cores_only", sum(each.free for each in host.inventories[name])
        why = f"{rule} gives only whole cores of {stored.full_cores.size}, and {whole} are in those"
    why = why or f"its {rule} is {getattr(stored, rule)}"
    words = f"{host.root.name} has {free} {name} free, but {why}; {wanted} wanted"
    return Miss(0, words, f"{rule} of {name}")


def _without(host: Host, lifted: Collection[_Rule]) -> Host:
    """Return a copy of the host in which these unit rules do not hold."""
    other = host.copy(lambda each: each.free)
    for name, rule in lifted:
        for each in other.inventories[name]:
            each.stored = dataclasses.replace(each.stored, **{rule: _UNIT_RULES[rule]})
            each.resize(each.stored.free)
    return other
