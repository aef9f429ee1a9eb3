"""Which hosts one request cannot tell apart.

In a fleet in use hardly any two hosts are equal, but few of their differences matter to a request:
not a rack that it does not name, nor a class that it does not ask for, nor room beyond what it
could take. *Alike hosts* differ in nothing else. The request fits all of them or none, and they
pass the same host filters, so one is judged for all (equivalence classes, found by hashing).
"""

import functools
import math
from collections.abc import Mapping, Sequence, Set

import numpy as np
from numpy.typing import NDArray

from placement.db.search.shape import Shape
from placement.model.requests.scheduling import MOST_COUNTED, TopologyPolicy
from placement.model.search.host_table import Floats, Ints, Mask, Usage

_MULTIPLIER = np.int64(0x5851F42D4C957F2D)
_ON_ONE_NODE = TopologyPolicy.SINGLE_NUMA_NODE, TopologyPolicy.POD_LEVEL
_ON_ANY_NODES = TopologyPolicy.NONE, TopologyPolicy.BEST_EFFORT


def hashed(*columns: NDArray[np.generic]) -> Ints:
    """Return a polynomial hash of each host's whole numbers."""
    found = columns[0].astype(np.int64)
    for each in columns[1:]:
        found *= _MULTIPLIER
        found += each.astype(np.int64)
    # Without this mixing, a hash of such hashes would add up numbers of different columns.
    found *= _MULTIPLIER
    found ^= found >> 29
    return found


def room_that_matters(
    shape: Shape,
    usage: Mapping[str, Usage],
    shared: Set[str],
    policies: Mapping[TopologyPolicy | None, Mask],
    *,
    for_a_count: bool,
) -> Ints:
    """Return a hash of each host's room, as far as one consumer could tell, or a count of them.

    It compares only hosts of one kind. `policies` has the hosts on which each policy applies.
    """

    def under(some: Sequence[TopologyPolicy]) -> Mask:
        masks = (hosts for policy, hosts in policies.items() if policy in some)
        return functools.reduce(np.logical_or, masks, np.zeros_like(next(iter(policies.values()))))

    on_one_node, on_any_nodes, found = under(_ON_ONE_NODE), under(_ON_ANY_NODES), []
    totals = {name: sum(amounts.elements()) for name, amounts in shape.amounts.items()}
    width = max(len(each.free_by_place) for each in usage.values())
    places = {name: _padded(each.free_by_place, width) for name, each in usage.items()}
    copies: Floats | int = 1
    if for_a_count:
        whole = under(_ON_ONE_NODE if len(shape.groups) == 1 else [TopologyPolicy.POD_LEVEL])
        own_classes = {n: total for n, total in totals.items() if n not in shared}
        copies = _most_copies(places, own_classes, whole)
    for name, amounts in shape.amounts.items():
        own, free = usage[name], places[name]
        unsplit = [
            not shape.is_schedule or e.is_unsplit(name) for e in shape.groups if name in e.classes
        ]
        is_fungible = (own.fungible_up_to >= totals[name]) & (not any(unsplit))
        in_all = free.sum(0)
        if (is_pooled := is_fungible & on_any_nodes).any():
            free = free * ~is_pooled
            free[0] += in_all * is_pooled
        # Where each amount comes whole from one place, a remainder below any of them is of no use.
        is_whole = (free.max(0) == in_all) | on_one_node & (free[0] == 0)
        is_whole = is_whole & (name not in shared) | all(unsplit)
        useful = np.minimum(free, copies * totals[name]) / np.where(is_whole, math.gcd(*amounts), 1)
        # The host filters also ask whether anything is free, and whether the sum is.
        filtered = () if for_a_count else (in_all >= totals[name], *(free > 0))
        by_place = hashed(is_whole, *useful, *filtered)
        found.append(
            np.where(is_fungible | own.is_one_a_place, by_place, own.usage.astype(np.int64))
        )
    return hashed(*found)


def _padded(free: Floats, width: int) -> Floats:
    return free if len(free) == width else np.pad(free, ((0, width - len(free)), (0, 0)))


def _most_copies(places: Mapping[str, Floats], totals: Mapping[str, int], whole: Mask) -> Floats:
    """Return an upper bound on the consumers that each place serves.

    On the hosts where a consumer lies `whole` on one NUMA node, each node has a bound of its own.
    """
    most = np.full(next(iter(places.values())).shape, MOST_COUNTED + 1.0)
    for name, total in totals.items():
        free = places[name]
        reachable = np.where(whole, free + free[0], in_all := free.sum(0))
        reachable[0] = in_all
        np.minimum(most, reachable // total, out=most)
    return most
