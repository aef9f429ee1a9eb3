"""Which hosts one request cannot tell apart.

In a fleet in use hardly any two hosts are equal, but few of their differences matter to a request:
not a rack that it does not name, nor a class that it does not ask for, nor room beyond what it
could take. *Alike hosts* differ in nothing else. The request fits all of them or none, and they
pass the same host filters, so one is judged for all (equivalence classes, found by hashing).
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from placement.db.search import node_bounds
from placement.db.search.shape import Shape
from placement.model.requests.queries import unsplit_amounts
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.host_table import Floats, Ints, Kinds, Mask, Usage

_MULTIPLIER = np.int64(0x5851F42D4C957F2D)
_MOST_SUMS = 64


def hashed(*columns: NDArray[Any]) -> Ints:
    """Return a polynomial hash of each host's whole numbers."""
    found = columns[0].astype(np.int64)
    for each in columns[1:]:
        found *= _MULTIPLIER
        found += each.astype(np.int64)
    # Without this mixing, a hash of such hashes would add up numbers of different columns.
    found *= _MULTIPLIER
    found ^= found >> 29
    return found


@dataclass(frozen=True, slots=True)
class Comparison:
    """How one request compares the room of hosts that have the same structure."""

    shape: Shape
    shared: Set[str]
    policies: Mapping[TopologyPolicy | None, Mask]  # the hosts under each, with the shape's own
    consumers: int = 1  # the most that are wanted on one host

    def of(
        self, kinds: Kinds, usage: Callable[[str], Usage], when_empty: Callable[[str], Usage]
    ) -> Ints:
        """Return a hash of each host's room, as far as it matters."""
        shape = self.shape
        by_class = in_as_many_places({name: usage(name) for name in shape.classes})
        on_one_node = self._on_one_node(when_empty)
        on_any_nodes = self._under(TopologyPolicy.NONE, TopologyPolicy.BEST_EFFORT)
        found = []
        if (is_restricted := self._under(TopologyPolicy.RESTRICTED)).any():
            found.append(np.where(is_restricted & ~on_one_node, kinds.when_empty, 0))
        copies: Floats | int = 1
        if self.consumers > 1:
            is_one_unit = len(shape.groups) == 1
            whole = on_one_node if is_one_unit else self._under(TopologyPolicy.POD_LEVEL)
            copies = self._most_copies(by_class, whole)
        found += (self._of_class(*e, copies, on_one_node, on_any_nodes) for e in by_class.items())
        return hashed(*found)

    def tightened(
        self, most: Floats, usage: Callable[[str], Usage], when_empty: Callable[[str], Usage]
    ) -> Floats:
        """Return bounds on the hosts' consumers, lowered where amounts must lie in one place."""
        shape, on_one_node = self.shape, self._on_one_node(when_empty)
        own = Counter(
            tuple(e for e in g.resources if e[0] not in self.shared) for g in shape.groups
        )
        units = Counter({unit: times for unit, times in own.items() if unit})
        unsplit = Counter[node_bounds.Unit]()
        for (name, amount), times in unsplit_amounts(shape.groups).items():
            if name not in self.shared:
                unsplit[((name, amount),)] = times
        if not (units and (unsplit or on_one_node.any())):
            return most
        by_class = in_as_many_places({name: usage(name) for name in shape.classes - self.shared})
        free = {name: each.by_place for name, each in by_class.items()}
        found = node_bounds.tightened(most, free, unsplit)
        on_nodes = {name: each[1:] + each[0] for name, each in free.items() if len(each) > 1}
        if on_nodes and on_one_node.any():
            lower = node_bounds.tightened(found * on_one_node, on_nodes, units)
            found = np.where(on_one_node, node_bounds.packed(lower, on_nodes, units), found)
        if on_nodes and (is_whole := self._under(TopologyPolicy.POD_LEVEL)).any():
            whole = tuple((name, sum(shape.amounts[name].elements())) for name in on_nodes)
            found = np.where(
                is_whole, node_bounds.tightened(found, on_nodes, Counter([whole])), found
            )
        # A host with very many nodes has no amounts by place.
        return np.where(sum(each.sum(0) for each in free.values()) > 0, found, most)

    def _on_one_node(self, when_empty: Callable[[str], Usage]) -> Mask:
        """Return the hosts on which each group must lie on one NUMA node."""
        found = self._under(TopologyPolicy.SINGLE_NUMA_NODE, TopologyPolicy.POD_LEVEL)
        is_restricted = self._under(TopologyPolicy.RESTRICTED)
        if is_restricted.any() and not self.shape.containers:
            found |= is_restricted & self._is_narrow({n: when_empty(n) for n in self.shape.classes})
        return found

    def _of_class(
        self, name: str, own: Usage, copies: Floats | int, on_one_node: Mask, on_any_nodes: Mask
    ) -> Ints:
        shape, free, amounts = self.shape, own.by_place, self.shape.amounts[name]
        total, in_all = sum(amounts.elements()), free.sum(0)
        groups = (each for each in shape.groups if name in each.classes)
        unsplit = [not shape.is_schedule or each.is_unsplit(name) for each in groups]
        is_tied = any(name in each.same_parent for each in shape.groups)
        is_fungible = (own.is_fungible > 0) & (not any(unsplit) and not is_tied)
        has_places = (is_fungible | (own.is_one_a_place > 0)) & (own.unlimited_up_to >= total)
        if (is_pooled := is_fungible & on_any_nodes).any():
            free = free * ~is_pooled
            free[0] += in_all * is_pooled
        # Where each amount comes whole from one place, only sums of the amounts are of use.
        is_whole = (free.max(0) == in_all) | on_one_node & (free[0] == 0)
        is_whole = is_whole & (name not in self.shared) | all(unsplit)
        useful = np.minimum(free, copies * total)
        useful = np.where(is_whole, self._in_sums(useful, amounts), useful)
        # The host filters and a refusal's reason ask a little more.
        more = (own.booked > 0, in_all >= total, *(free > 0)) if self.consumers == 1 else ()
        return np.where(has_places, hashed(is_whole, *useful, *more), own.usage.astype(np.int64))

    def _in_sums(self, free: Floats, amounts: Counter[int]) -> NDArray[Any]:
        """Return numbers that are equal where the same sums of the amounts fit (subset sums)."""
        if self.consumers == 1 and len(amounts) > 1 and (sums := subset_sums(amounts.elements())):
            return np.searchsorted(sorted(sums), free, "right")
        return free / math.gcd(*amounts)

    def _under(self, *some: TopologyPolicy) -> Mask:
        masks = (hosts for policy, hosts in self.policies.items() if policy in some)
        return functools.reduce(
            np.logical_or, masks, ~np.ones_like(self.policies[self.shape.policy])
        )

    def _is_narrow(self, when_empty: Mapping[str, Usage]) -> Mask:
        """Return the hosts on which each group surely fits one NUMA node when they are empty."""
        by_class, found = in_as_many_places(when_empty), []
        for group in dict.fromkeys(self.shape.groups):
            fits = [
                (own.by_place + own.by_place[0] >= amount)[1:]
                & (own.is_fungible > 0)
                & (own.unlimited_up_to >= amount)
                & (not group.is_unsplit(name) and name not in self.shared)
                & (name not in group.same_parent)
                for name, amount in group.resources
                for own in [by_class[name]]
            ]
            found.append(np.all(fits, 0).any(0))
        is_narrow: Mask = np.all(found, 0)
        return is_narrow

    def _most_copies(self, by_class: Mapping[str, Usage], whole: Mask) -> Floats:
        """Return an upper bound on the consumers that each place serves.

        On the hosts where a consumer lies `whole` on one NUMA node, each node has its own bound.
        """
        most = np.full(next(iter(by_class.values())).by_place.shape, float(self.consumers))
        for name in by_class.keys() - self.shared:
            free = by_class[name].by_place
            reachable = np.where(whole, free + free[0], in_all := free.sum(0))
            reachable[0] = in_all
            np.minimum(most, reachable // sum(self.shape.amounts[name].elements()), out=most)
        return most


def subset_sums(amounts: Iterable[int]) -> set[int]:
    """Return the sums of any of the amounts, or none if those are many."""
    sums = {0}
    for amount in amounts:
        if len(sums := sums | {each + amount for each in sums}) > _MOST_SUMS:
            return set()
    return sums


def what_is_left(usage: Collection[Usage]) -> list[Ints]:
    """Return hashes that tell, of hosts with one structure, which providers have any room."""
    return [
        np.where(each.is_one_a_place > 0, hashed(*(each.by_place > 0)), each.usage.astype(np.int64))
        for each in usage
    ]


def in_as_many_places(by_class: Mapping[str, Usage]) -> dict[str, Usage]:
    most = max(len(each.by_place) for each in by_class.values())
    return {
        name: own._replace(by_place=np.pad(own.by_place, ((0, more), (0, 0)))) if more else own
        for name, own in sorted(by_class.items())
        for more in [most - len(own.by_place)]
    }
