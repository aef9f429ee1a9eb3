"""How well a layout's CPUs lie beside its devices, its memory and each other, and mending that.

Within the NUMA nodes that a part already uses, its CPUs are moved to its devices, and its memory
and huge pages to its CPUs. Both are done in proportion, by water-filling.
"""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from placement.engine.numa.fit import meets_conditions, usable_inventories
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Layout, Part, numa_nodes_of
from placement.engine.numa.nics import beside_devices
from placement.engine.numa.splits import Split
from placement.model.fleet.cpus import PCPU, VCPU
from placement.model.fleet.hardware import SRIOV_NET_VF, is_device_class, is_memory_class
from placement.model.search.trees import ProviderNode

_Weights = Mapping[ProviderNode | None, int]  # by NUMA node


class Flaws(NamedTuple):
    """What is wrong with a layout, the worst first. Flaws compare field by field."""

    cpus_away: int = 0  # on nodes without any of their part's devices
    memory_away: int = 0  # per cent that does not follow the CPUs, summed over parts and classes
    siblings: int = 0  # CPUs that cannot come from whole cores, but for an odd remainder
    extra_caches: int = 0  # beyond one L3 cache on each provider


def flaws_of(layout: Layout) -> Flaws:
    """Return the flaws of one consumer's layout, which must not have been taken from its host."""
    cpus_away = memory_away = siblings = extra_caches = 0
    for split in layout.values():
        if len(numa_nodes_of([split])) > 1:
            cpus, devices = _by_node(split, _is_cpu), _by_node(split, is_device_class)
            cpus_away += sum(n for node, n in cpus.items() if devices and node not in devices)
            for name in filter(is_memory_class, {each.resource_class for each in split}):
                memory_away += _per_cent_apart(_by_node(split, name.__eq__), cpus or devices)
    for inventory, amount in _summed(layout.values()).items():
        if inventory.resource_class == PCPU and (cores := inventory.provider.cores):
            amount -= amount % cores.size
            siblings += max(0, amount - _in_whole_cores(inventory))
            sums = list(itertools.accumulate(cores.by_cache))
            extra_caches += bisect.bisect_left(sums, min(amount, cores.total))
    return Flaws(cpus_away, memory_away, siblings, extra_caches)


def in_proportion(host: Host, layout: Layout) -> Layout:
    """Return one consumer's layout with each part's NICs, CPUs and memory where they belong.

    No part gets a NUMA node that it did not have. A class stays as it is if moving it would break a
    unit rule or a condition of its group.
    """
    layout = dict(layout)
    for part in layout:
        if SRIOV_NET_VF in part.group.classes:
            layout[part] = beside_devices(host, part.group, layout[part], _of_others(layout, part))
        if len(numa_nodes := numa_nodes_of([layout[part]])) > 1:
            usable = usable_inventories(host, part.group, numa_nodes)
            others = _of_others(layout, part)
            for name in (*filter(_is_cpu, usable), *filter(is_memory_class, usable)):
                moved = _moved(part, layout[part], name, usable[name], others)
                if meets_conditions(host, part.group, moved):
                    layout[part] = moved
    return layout


def _of_others(layout: Layout, part: Part) -> Counter[HostInventory]:
    return _summed(split for other, split in layout.items() if other is not part)


def _moved(
    part: Part,
    split: Split,
    name: str,
    usable: Sequence[HostInventory],
    others: Counter[HostInventory],
) -> Split:
    """Return the split with what it takes of one class on NUMA nodes spread anew over `usable`."""
    old = {each: n for each, n in split.items() if each.resource_class == name and each.numa_node}
    rooms = {each: each.sizes[-1] - others[each] for each in usable if each.numa_node}
    weights = _by_node(split, is_device_class)
    if not _is_cpu(name):
        weights = _by_node(split, _is_cpu) or weights
    elif not weights and not flaws_of({part: old}).siblings and not _splits_cores(old):
        return split
    weights = weights or _by_node(split, name.__eq__)
    if not old or part.group.is_unsplit(name):
        return split

    step = math.lcm(*(each.sizes.step for each in rooms))
    stages = [(rooms, step)]
    if name == PCPU and (sizes := [e.provider.cores.size for e in rooms if e.provider.cores]):
        whole = {e: min(room, _in_whole_cores(e) - others[e]) for e, room in rooms.items()}
        stages.insert(0, (whole, math.lcm(step, *sizes)))
    shares, amount = Counter[HostInventory](), sum(old.values())
    for by_node in (weights, dict.fromkeys((each.numa_node for each in rooms), 1)):
        for limits, grain in stages:
            _fill(shares, amount, by_node, limits, grain)

    new = {each: n for each, n in split.items() if each not in old} | +shares
    obeys = shares.total() == amount and all(n in each.sizes for each, n in (+shares).items())
    return new if obeys else split


def _fill(
    shares: Counter[HostInventory],
    amount: int,
    weights: _Weights,
    limits: Mapping[HostInventory, int],
    grain: int,
) -> None:
    """Raise `shares` towards a sum of `amount`, in multiples of `grain` and within their limits.

    Water-filling: each gets its part by its node's weight, the one with the least room for that
    first, so that the others make up for what it cannot take.
    """
    grains = {e: (limits[e] - shares[e]) // grain for e in limits if e.numa_node in weights}
    left = (amount - shares.total()) // grain
    total = sum(weights[each.numa_node] for each in grains)
    for each in sorted(grains, key=lambda each: grains[each] / weights[each.numa_node]):
        weight = weights[each.numa_node]
        given = max(0, min(grains[each], round(left * weight / total)))
        shares[each] += given * grain
        left, total = left - given, total - weight


def _in_whole_cores(inventory: HostInventory) -> int:
    """Return how much of a PCPU inventory is in whole cores, less what the request has taken."""
    if not (cores := inventory.provider.cores):
        return inventory.free
    return max(0, cores.total - (inventory.stored.free - inventory.free))


def _splits_cores(split: Split) -> bool:
    """Return whether more than one of the amounts leaves a core partly used."""
    return sum(bool(e.provider.cores and n % e.provider.cores.size) for e, n in split.items()) > 1


def _per_cent_apart(amounts: _Weights, weights: _Weights) -> int:
    """Return how much of the amounts would have to move, to be in proportion to the weights."""
    if not weights:
        return 0
    amount, weight = sum(amounts.values()), sum(weights.values())
    excess = (n / amount - weights.get(node, 0) / weight for node, n in amounts.items())
    return int(100 * sum(max(0, each) for each in excess))


def _by_node(split: Split, is_meant: Callable[[str], bool]) -> _Weights:
    amounts = Counter[ProviderNode | None]()
    for each, amount in split.items():
        if each.numa_node and is_meant(each.resource_class):
            amounts[each.numa_node] += amount
    return amounts


def _summed(splits: Iterable[Split]) -> Counter[HostInventory]:
    amounts = Counter[HostInventory]()
    for split in splits:
        amounts.update(split)
    return amounts


def _is_cpu(name: str) -> bool:
    return name in (PCPU, VCPU)
