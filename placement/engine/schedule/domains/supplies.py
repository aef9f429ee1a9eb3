"""What sharing providers allow the domains: a bound for each, and numbers that surely fit."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from placement.engine.schedule.domains import runs
from placement.engine.schedule.domains.capacities import Fleet
from placement.engine.schedule.domains.limits import DomainLimits
from placement.engine.schedule.state import ScheduleState
from placement.model.search.host_table import Ints, Mask
from placement.model.search.trees import InventoryKey


class _Supply(NamedTuple):
    """A sharing provider's inventory."""

    resource_class: str
    free: int  # as far as the request could take it
    rows: Ints  # of the hosts that can draw on it


class Supplies:
    """The inventories that some hosts share. It loads one host of each kind and aggregates."""

    def __init__(self, fleet: Fleet, state: ScheduleState, hosts: Mask) -> None:
        self._fleet, self._hosts = fleet, hosts
        self._totals = {name: n for name, n in state.totals.items() if name not in fleet.needs}
        kinds = fleet.of_one_kind(hosts & bool(self._totals))
        free: dict[InventoryKey, int] = {}
        rows = defaultdict[InventoryKey, list[Ints]](list)
        for tree, start, size in zip(
            fleet.each_tree(kinds.firsts), kinds.starts, kinds.sizes, strict=True
        ):
            for provider in filter(fleet.context.is_schedulable, {*state.sharing_providers(tree)}):
                for name in self._totals.keys() & provider.inventories.keys():
                    free[provider.id, name] = provider.inventories[name].free
                    rows[provider.id, name].append(kinds.rows[start : start + size])
        units = {name: _unit(state, name) for name in self._totals}
        self._supplies = [
            _Supply(key[1], n - n % units[key[1]], np.sort(np.concatenate(rows[key])))
            for key, n in sorted(free.items())
        ]

    def bound(self, *every: DomainLimits) -> bool:
        """Limit each domain to what its hosts can draw on, and return whether they share any."""
        domains, tree = every[0].rules.domains, every[0].tree
        for name, amount in self._totals.items():
            own = domains.by_leaf(self._fleet.totals_of(name).free * self._hosts)
            supplies = [each for each in self._supplies if each.resource_class == name]
            owners = np.repeat(np.arange(len(supplies)), [len(each.rows) for each in supplies])
            rows = np.concatenate([owners[:0], *(each.rows for each in supplies)])
            frees = np.array([each.free for each in supplies])
            for depth in tree.depths:
                size = len(tree.names[depth])
                which, numbers = np.divmod(np.unique(owners * size + domains.at(depth)[rows]), size)
                free = tree.sums(own, depth) + np.bincount(numbers, frees[which], size)
                for limits in every:
                    limits.lower(depth, np.arange(size), (free // amount).astype(np.int64))
        return bool(self._totals)

    def surely_served(self, limits: DomainLimits, held: Ints) -> Ints:
        """Return consumers for each host, of those that it holds alone, which all fit together.

        It cuts them to the shares that the rules allow, and then to what each supply would serve if
        its hosts had no other. That is exact where supplies are nested as the domains are.
        """
        rules, domains = limits.rules, limits.rules.domains
        if not self._supplies:
            return held
        held = np.where(domains.at(rules.within) == limits.held_within(held).argmax(), held, 0)
        order, shares = domains.leaves.argsort(kind="stable"), limits.held(domains.by_leaf(held))
        top = min(filter(None, (rules.slices, rules.apart)), default=0)
        for depth in reversed(limits.tree.depths[top:] if top else ()):
            numbers = domains.at(depth)[order]
            held[order] = runs.cut(held[order], numbers, shares[depth][numbers])
        for name, free, rows in sorted(self._supplies, key=lambda each: len(each.rows)):
            own = rows[domains.leaves[rows].argsort(kind="stable")]
            held[own] = runs.cut(held[own], np.zeros_like(own), free // self._totals[name])
        return held


def _unit(state: ScheduleState, name: str) -> int:
    """Return a number that divides whatever the request takes of one inventory of a class."""
    groups = [each for each in state.request.groups.values() if name in each.classes]
    return math.gcd(*(dict(e.resources)[name] if e.is_unsplit(name) else 1 for e in groups))
