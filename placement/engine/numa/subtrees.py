"""Choosing a part's devices: beneath the lowest provider that holds them, and there by best fit.

The lowest holder is found exactly, since `fit` is asked of each in turn. The choice among its
branches is greedy.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from placement.engine.budget import Budget
from placement.engine.numa.devices import Closeness, Devices, Drawn, Scope, Users
from placement.engine.numa.fit import fit, usable_inventories
from placement.engine.numa.host import Host, HostInventory
from placement.engine.numa.layout import Layout, Part, ResidualHost, total_amounts
from placement.engine.numa.parents import parent_of
from placement.model.fleet.hardware import is_device_class

_Free = list[int]  # by class: those asked for, the scarcest first, and then the other devices


class Leftovers(NamedTuple):
    """What was free where some parts lie. Fields compare in order, and less is better."""

    sharers: int  # pairs of the request's parts that have the same holder
    on_devices: list[tuple[float, int]]  # of single devices: the strategy's loss, and what is free
    beneath_holders: _Free
    beside_devices: _Free  # on all the children of their parents
    beneath_switches: _Free  # which are the providers above them, but below any NUMA node


class Subtrees:
    """The free devices beneath each provider of a host, on which some parts are to be laid out."""

    def __init__(
        self, host: Host, devices: Devices, parts: Sequence[Part], users: Users, budget: Budget
    ) -> None:
        """`users` counts the request's other parts."""
        self._host, self._devices, self._users, self._budget = host, devices, users, budget
        amounts = {n: amount for n, amount in total_amounts(parts).items() if n in devices.classes}
        asked = sorted(amounts, key=lambda name: -devices.share(name, amounts[name]))
        classes = [*asked, *sorted(filter(is_device_class, host.tree.holders.keys() - amounts))]
        self._beneath = defaultdict[int, _Free](lambda: [0] * len(classes))
        self._on_children = defaultdict[int, _Free](lambda: [0] * len(classes))
        for at, name in enumerate(classes):
            if name in host.inventories:
                rooms = [(each.provider, each.free) for each in host.inventories[name]]
            else:
                rooms = [(each, each.inventories[name].free) for each in host.tree.holders[name]]
            budget.spend(len(rooms))
            for provider, free in rooms:
                self._on_children[parent_of(provider)][at] += free
                for above in provider.lineage:
                    self._beneath[above][at] += free
        self._no_switches = {host.root.id}.union(*(each.lineage for each in host.numa_nodes))
        # Devices that are equally full get the same loss, so that it says nothing of their nodes.
        self._losses: dict[tuple[str, int], float] = {}
        for each in (each for name in asked if host.losses for each in host.inventories[name]):
            key, loss = (each.resource_class, each.free), host.losses.get(each.provider, 0)
            self._losses[key] = min(loss, self._losses.get(key, loss))

    def rank(self, splits: Collection[Drawn]) -> tuple[Closeness, Leftovers]:
        """Return the key by which the devices of these splits compare with others."""
        holders, on_devices, providers, sharers = list[int](), [], set(), 0
        for split in splits:
            own = [each for each in split if each.resource_class in self._devices.classes]
            providers.update([each.provider for each in own])
            if holder := self._devices.holder_of(own):
                sharers += self._users[holder] + holders.count(holder)
                holders.append(holder)
            elif self._host.fullest_first:
                keys = [(each.resource_class, each.free) for each in own]
                on_devices += [(self._losses.get(key, 0), key[1]) for key in keys]
        switches = {above for each in providers for above in each.lineage[:-1]} - self._no_switches
        return self._devices.closeness(splits), Leftovers(
            sharers,
            sorted(on_devices),
            _summed(self._beneath, set(holders)),
            _summed(self._on_children, set(map(parent_of, providers))),
            _summed(self._beneath, switches),
        )

    def gathered(self, view: Host, layout: Layout) -> Layout | None:
        """Return the best layout of the same parts on a view of the host, or None if it finds none.

        Several parts must be all of one consumer's. They choose in turn.
        """
        if len(layout) == 1:
            return self._closest(view, *layout)
        choosing = self._devices.with_a_choice(layout)
        scopes = self._devices.largest_first([each] for each in layout if each in choosing)
        return self._devices.best_order(scopes, functools.partial(self._in_turn, view, layout))

    def _in_turn(self, view: Host, layout: Layout, scopes: Sequence[Scope]) -> Layout | None:
        residual, users = ResidualHost(view, layout), self._users.copy()
        for part in residual.give_back(itertools.chain(*scopes)):
            subtrees = Subtrees(residual.host, self._devices, [part], users, self._budget)
            if not (found := subtrees._closest(residual.host, part)):
                return None
            residual.take(found)
            users.update(self._devices.users(found.values()))
        return residual.layout

    def _closest(self, view: Host, part: Part) -> Layout | None:
        """Try single providers, and then the holders from the lowest upwards, until one fits."""
        amounts = {name: n for name, n in part.group.resources if name in self._devices.classes}
        usable = usable_inventories(view, part.group, None)
        rooms = _Rooms(view, [each for name in amounts for each in usable[name]], self._beneath)
        for level in rooms.levels(amounts):
            self._budget.spend(2 * sum(map(len, level.values())))
            picks = {holder: rooms.pick(holder, own, amounts) for holder, own in level.items()}
            found = []
            for holder in sorted(picks, key=lambda each: self.rank([picks[each]])):
                if layout := _fit_on(view, part, amounts, picks[holder], self._budget):
                    found.append(layout)
                    break
                # A pick knows nothing of unit rules, of `same_parent`, or of a choice of traits.
                if layout := _fit_on(view, part, amounts, level[holder], self._budget):
                    found.append(layout)
            if found:
                return min(found, key=lambda each: self.rank(each.values()))
        return None


def _summed(free: Mapping[int, _Free], providers: Iterable[int]) -> _Free:
    return [*map(sum, zip(*map(free.__getitem__, providers), strict=True))]


def _fit_on(
    host: Host, part: Part, classes: Iterable[str], devices: Drawn, budget: Budget
) -> Layout | None:
    """Return a layout that takes `classes` from these devices, and if it can the rest nearby."""
    own = {name: [each for each in devices if each.resource_class == name] for name in classes}
    view = replace(host, inventories=host.inventories | own)
    beside = {each.numa_node for each in devices if each.numa_node}
    layout = fit(view, [(part, beside)], budget) if beside else None
    return layout or fit(view, [(part, None)], budget)


class _Rooms:
    """The devices that one part could use, in the strategy's order."""

    def __init__(self, host: Host, devices: Drawn, left: Mapping[int, _Free]) -> None:
        nodes = {each: at for at, each in enumerate((*host.numa_nodes, None))}
        self._left = left
        self._devices = sorted(
            devices, key=lambda each: (host.losses.get(each.provider, 0), nodes[each.numa_node])
        )

    def levels(self, amounts: Mapping[str, int]) -> Iterator[dict[int, list[HostInventory]]]:
        """Yield, by id, the providers that have enough: alone, and then at each depth upwards."""
        deepest = max((len(each.provider.lineage) for each in self._devices), default=1)
        for depth in itertools.chain([-1], range(deepest - 2, -1, -1)):
            level = _by_ancestor(self._devices, depth)
            yield {at: own for at, own in level.items() if _covered(own, amounts) == len(amounts)}

    def pick(
        self, holder: int, devices: list[HostInventory], amounts: Mapping[str, int]
    ) -> list[HostInventory]:
        """Return those of a holder's devices that give the amounts, from few of its branches."""
        return [*self._take(devices[0].provider.lineage.index(holder), devices, dict(amounts))]

    def _take(
        self, depth: int, devices: list[HostInventory], missing: dict[str, int]
    ) -> Iterator[HostInventory]:
        """Yield devices of one subtree, and subtract what they give from `missing`.

        It keeps taking the branch that gives the most, and of such the one with the least left.
        """
        for each in devices:
            if len(each.provider.lineage) == depth + 1 and missing[each.resource_class]:
                missing[each.resource_class] -= min(each.sizes[-1], missing[each.resource_class])
                yield each
        branches = _by_ancestor(devices, depth + 1)

        def cost(branch: int) -> tuple[float, _Free]:
            is_device = all(each.provider.id == branch for each in branches[branch])
            return -_covered(branches[branch], missing), [] if is_device else self._left[branch]

        while branches and any(missing.values()):
            yield from self._take(depth + 1, branches.pop(min(branches, key=cost)), missing)


def _by_ancestor(devices: Drawn, depth: int) -> dict[int, list[HostInventory]]:
    """Return the devices by the id at this index of their lineages, but for those higher up."""
    found = defaultdict(list)
    for each in devices:
        if len(lineage := each.provider.lineage) > depth:
            found[lineage[depth]].append(each)
    return found


def _covered(devices: Drawn, amounts: Mapping[str, int]) -> float:
    """Return the fraction of each amount that the devices could give, summed over the classes."""
    rooms = dict.fromkeys(amounts, 0)
    for each in devices:
        rooms[each.resource_class] += each.sizes[-1]
    return sum([min(1, rooms[name] / amount) for name, amount in amounts.items() if amount])
