"""Which hosts of one structure a pod cannot tell apart. See `alike` for the idea.

On one NUMA node at a time, a kubelet only compares what is free with sums of containers' amounts.
So hosts are alike if the same sums fit each node. Where more can matter, they must be equal.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from placement.db.search.alike import hashed, in_as_many_places, subset_sums
from placement.db.search.shape import Shape
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.hardware import is_memory_class
from placement.model.requests.queries import NEVER_SPLIT
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.host_table import Floats, Ints, Mask, Pinning, Usage


def compare(
    shape: Shape,
    policies: Mapping[TopologyPolicy | None, Mask],
    consumers: int,
    usage: Callable[..., Usage],
    pinning: Pinning,
) -> tuple[Ints, Mask]:
    """Return a hash of each host's room, and the hosts of which that tells all.

    `usage` gives a class's usage or, with `is_empty`, its capacity.
    """
    amounts = defaultdict[str, list[int]](list)
    for name, amount in (each for own in shape.containers for each in own.resources):
        amounts[name].append(amount)
    most = {name: consumers * sum(own) for name, own in amounts.items()}
    now = in_as_many_places({name: usage(name) for name in amounts})
    empty = in_as_many_places({name: usage(name, is_empty=True) for name in amounts})
    # Pinned hosts without threads by place have larger cores, or nodes that give memory together.
    is_told = (pinning.is_pinned == 0) | (has_threads := pinning.has_threads > 0)
    found: list[NDArray[Any]] = []
    for name, own in now.items():
        is_fungible = (own.is_fungible > 0) & (name not in NEVER_SPLIT)
        free, has_places = own.by_place, is_fungible | (own.is_one_a_place > 0)
        if name == PCPU and has_threads.any():
            whole, odd = pinning.by_place(len(free))
            free, has_places = np.where(has_threads, whole + odd, free), has_places | has_threads
            found += _threads(shape, consumers, whole, odd, most[name])
            is_told &= (pinning.odd_threads == 0) | (whole.sum(0) >= most[name])
        is_told &= has_places & (own.booked == 0) & (own.unlimited_up_to >= most[name])
        # The host filters ask about what the containers keep.
        kept = [*shape.amounts[name].elements()]
        sums = consumers == 1 and subset_sums(amounts[name])
        for room in free, empty[name].by_place, free.sum(0, keepdims=True):
            steps = sorted({*sums, *kept, sum(kept), 1}) if sums else None
            found += (
                [*np.searchsorted(steps, room, "right")] if steps else [*room.clip(max=most[name])]
            )

    def on_one_node(by_class: Mapping[str, Usage]) -> Mask:
        fits = [own.by_place[1:] >= most[name] for name, own in by_class.items()]
        is_enough: Mask = np.all(fits, 0).any(0)
        return is_enough

    # Where memory finds no node, or an amount needs two, the kubelet looks at sets of nodes.
    nowhere = np.zeros_like(is_told)
    if memory := {name: own for name, own in now.items() if is_memory_class(name)}:
        is_told &= policies.get(TopologyPolicy.SINGLE_NUMA_NODE, nowhere) | on_one_node(memory)
    is_told &= ~policies.get(TopologyPolicy.RESTRICTED, nowhere) | on_one_node(empty)
    return hashed(*found), is_told


def _threads(shape: Shape, consumers: int, whole: Floats, odd: Floats, most: int) -> list[Floats]:
    """Return what matters of how each node's free CPUs lie in cores of two threads.

    That decides only which of an init container's CPUs are reused. While whole cores last, a
    container takes one thread of another core at most.
    """
    amounts = [dict(each.resources).get(PCPU, 0) for each in shape.containers]
    if not any(n and each.is_init for n, each in zip(amounts, shape.containers, strict=True)):
        return []
    needed = np.where(whole >= most, consumers * sum(n % 2 for n in amounts), most)
    return [*whole.clip(max=most), *np.minimum(odd, needed)]
