"""A host as some moves would leave it. A site never changes, so answers about it can be kept."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Protocol

from placement.model.fleet.cpus import PCPU, FreeCores
from placement.model.search.totals import Room
from placement.model.search.trees import InventoryKey, Tree

Spot = tuple[tuple[int, int], ...]  # each a position among the host's inventories, and an amount


class Threads(Protocol):
    """Who holds each CPU id of a host. It is followed only where that decides what fits."""

    @property
    def cores(self) -> Mapping[int, FreeCores]: ...

    def after(self, consumer_id: int, counts: Mapping[int, int]) -> "Threads":
        """Return the holders once a consumer has so many CPUs, by provider id."""


class Ground:
    """What no move changes of a host."""

    def __init__(self, tree: Tree, kind: Hashable) -> None:
        """Hosts of one `kind` that have the same use give the same answers."""
        self.tree, self.kind = tree, kind
        self.providers = [each for each in tree.providers for _ in each.inventories]
        self.keys = [(each.id, name) for each in tree.providers for name in each.inventories]
        self.stored = [own for each in tree.providers for own in each.inventories.values()]
        self.positions = {key: at for at, key in enumerate(self.keys)}
        self.by_class = defaultdict[str, list[int]](list)
        for at, (_, name) in enumerate(self.keys):
            self.by_class[name].append(at)

    def spot_of(self, amounts: Iterable[tuple[InventoryKey, int]]) -> Spot:
        return tuple(sorted([(self.positions[key], amount) for key, amount in amounts]))


class Site:
    def __init__(self, ground: Ground, used: tuple[int, ...], threads: Threads | None) -> None:
        self.ground, self.used, self.threads = ground, used, threads
        self.key = ground.kind, used, tuple(threads.cores.values() if threads else ())
        self.memo: dict[Hashable, Any] = {}  # for what also depends on who is there

    @classmethod
    def as_stored(cls, ground: Ground, threads: Threads | None) -> "Site":
        return cls(ground, tuple([each.used for each in ground.stored]), threads)

    @functools.cached_property
    def tree(self) -> Tree:
        ground = self.ground
        pairs = zip(ground.keys, ground.stored, self.used, strict=True)
        change = {key: used - stored.used for key, stored, used in pairs if used != stored.used}
        cores = self.threads.cores if self.threads else {}
        return ground.tree.after(change, cores, {}) if change or cores else ground.tree

    @functools.cached_property
    def slack(self) -> list[int]:
        """What is neither allocated nor booked of each inventory. It is negative if overfull."""
        if self.threads:
            return [own.slack for each in self.tree.providers for own in each.inventories.values()]
        return [e.slack + e.used - n for e, n in zip(self.ground.stored, self.used, strict=True)]

    def room(self, name: str) -> Room:
        by_node, most = defaultdict[int | None, int](int), 0
        for at in self.ground.by_class.get(name, ()):
            by_node[self.ground.providers[at].numa_node_id] += (free := max(0, self.slack[at]))
            most = max(most, free)
        in_all, on_none = sum(by_node.values()), by_node.pop(None, 0)
        return Room(in_all, on_none + max(by_node.values(), default=0), most)

    def has_room_for(self, spot: Spot) -> bool:
        return all(self.slack[at] >= amount for at, amount in spot)

    def plus(self, consumer_id: int, spot: Spot) -> "Site":
        return self._after(consumer_id, spot, 1)

    def minus(self, consumer_id: int, spot: Spot) -> "Site":
        return self._after(consumer_id, spot, -1)

    def _after(self, consumer_id: int, spot: Spot, sign: int) -> "Site":
        used, threads, keys = list(self.used), self.threads, self.ground.keys
        for at, amount in spot:
            used[at] += sign * amount
        if threads:
            counts = {keys[at][0]: max(0, sign * n) for at, n in spot if keys[at][1] == PCPU}
            threads = threads.after(consumer_id, counts)
        return Site(self.ground, tuple(used), threads)
