"""Openings: sets of a site's residents whose leaving makes it hold some copies of a request.

The search is that for victims, in `engine.covering`. Sums of what the residents hold rule out
most sets, and the engine judges the rest.
"""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from placement.engine import covering
from placement.engine.budget import Budget
from placement.engine.covering import Candidate, Shortfall
from placement.engine.moves.sites import Site, Spot
from placement.engine.moves.wants import Kept, Want
from placement.engine.moves.world import Resident, World
from placement.model.requests.queries import unsplit_amounts
from placement.model.requests.scheduling import TopologyPolicy
from placement.model.search.host_table import EqualHosts, Floats, Ints, Mask

_EQUALS_IN_A_TURN = 64
_MOST_SETS = 6  # that are tried on one site
_MOST_WAYS = 12  # to choose the NUMA nodes or the devices to clear, of the cheapest
_STEPS_FOR_SETS, _STEPS_FOR_A_LEAVER = 8000, 12

Opening = Sequence[Resident]  # the largest first
_Unit = tuple[tuple[str, int], ...]  # amounts by class that must lie in one bin
_Way = tuple[float, dict[Hashable, int]]  # about how many must leave, and what they must free
_Bins = Mapping[Any, Mapping[str, Sequence[int]]]  # positions of inventories, by class


class Leaver(Protocol):
    """What may leave a site: a resident, or the part of a victim that lies there."""

    spot: Spot
    kind: Hashable  # those of one kind with the same spot are interchangeable
    cost: int

    def __hash__(self) -> int: ...

    def leaving(self, site: Site) -> Site:
        """Return the site without it."""


L = TypeVar("L", bound=Leaver)


class Openings(Generic[L]):
    """Those of one site, the cheapest first. They are searched for only when they are asked for."""

    def __init__(
        self,
        budget: Budget,
        want: Want,
        site: Site,
        leavers: Sequence[L],
        copies: int,
        steps: int = _STEPS_FOR_SETS,
    ) -> None:
        """The first `leavers` go first. The exact search has so many `steps`."""
        budget.spend(_STEPS_FOR_A_LEAVER * (5 + len(leavers)))
        self._want, self._site, self.leavers, self._copies = want, site, leavers, copies
        sums = _Sums(want, site, leavers)
        shortfalls = list(sums.shortfalls(copies))
        candidates = [
            Candidate(sums.freed_by(e), e if site.threads else (e.kind, e.spot), cost=e.cost)
            for e in leavers
        ]
        self._search = covering.Search(candidates, shortfalls, self._fits, budget)
        self.least = self._search.least()  # no opening is smaller, and with None there is none
        self._kept = Kept(self._each(steps))

    def at(self, position: int) -> Sequence[L] | None:
        return self._kept.at(position)

    def _each(self, steps: int) -> Iterator[Sequence[L]]:
        for chosen in itertools.islice(self._search.each(steps), _MOST_SETS):
            yield [self.leavers[at] for at in reversed(chosen)]

    def _fits(self, chosen: Sequence[int]) -> bool:
        site = self._site
        for each in map(self.leavers.__getitem__, chosen):
            site = each.leaving(site)
        if self._want.state.request.relocation:
            return any(self._want.offers(site))
        return self._want.count(site, self._copies) >= self._copies


def openings(
    world: World, want: Want, row: int, copies: int, kept: Set[Hashable]
) -> Openings[Resident]:
    """Return the openings of a host as it is now, in which no resident of a `kept` kind leaves."""
    world.budget.spend(_STEPS_FOR_A_LEAVER)
    site, residents = world.site(row), tuple(e for e in world.residents(row) if e.kind not in kept)
    if (key := (want, copies, residents)) not in site.memo:
        site.memo[key] = Openings(world.budget, want, site, residents, copies)
    found: Openings[Resident] = site.memo[key]
    return found


def nearest_first(world: World, want: Want, hosts: Mask, copies: Ints | int) -> list[int]:
    """Return the rows of the hosts, first those whose sums lack least for so many copies.

    Of very many equal hosts only some come that early, so that they hide no other.
    """
    lack: Floats = np.zeros(world.size)
    for name, need in want.hosts.needs.items():
        wanted = need.in_all * copies, need.on_one_numa_node, need.on_one_provider
        for free, amount in zip(world.free(name), wanted, strict=True):
            lack += np.maximum(0, amount - free) / need.in_all
    equal = EqualHosts.by(world.fleet.fingerprints, hosts)
    before = np.arange(len(equal.rows)) - np.repeat(equal.starts, equal.sizes)
    order = np.lexsort((equal.rows, lack[equal.rows], before // _EQUALS_IN_A_TURN))
    found: list[int] = equal.rows[order].tolist()
    return found


class _Sums:
    """What must be freed in any case. A *bin* is a NUMA node or a provider."""

    def __init__(self, want: Want, site: Site, leavers: Sequence[Leaver]) -> None:
        self._want, self._ground, self._request = want, site.ground, want.state.request
        tree, self._leavers = want.tree_of(site), leavers
        # Whole cores are left to the engine, since a thread that is freed can free its sibling.
        inventories = (own for each in tree.providers for own in each.inventories.values())
        self._slack = [each.capacity - each.used - each.held for each in inventories]
        self._policy = want.state.policy(tree)
        self._counted = defaultdict[int, set[Hashable]](set)  # the keys that have each inventory

    def freed_by(self, leaver: Leaver) -> dict[Hashable, int]:
        """Return what it frees, under the keys of the `shortfalls` so far."""
        freed: dict[Hashable, int] = {}
        for at, amount in leaver.spot:
            for key in self._counted[at]:
                freed[key] = freed.get(key, 0) + amount
        return freed

    def shortfalls(self, copies: int) -> Iterator[Shortfall]:
        ground, needs = self._ground, self._want.hosts.needs
        host = {name: ground.by_class.get(name, ()) for name in needs}
        totals = tuple((name, int(need.in_all) * copies) for name, need in needs.items())
        yield self._more_in({"host": host}, totals, 1)
        for unit, times in self._on_one_node().items():
            nodes = defaultdict[int | None, dict[str, list[int]]](lambda: defaultdict(list))
            for name, _ in unit:
                for at in host[name]:
                    nodes[ground.providers[at].numa_node_id][name].append(at)
            tied = tuple(each for each in unit if each[0] not in nodes.get(None, ()))
            if bins := {("node", key): own for key, own in nodes.items() if key and tied}:
                yield self._more_in(bins, tied, times * copies)
        for (name, amount), times in unsplit_amounts(self._request.groups.values()).items():
            if len(host.get(name, ())) > 1:
                providers = {at: {name: [at]} for at in host[name]}
                yield self._more_in(providers, ((name, amount),), times * copies)

    def _on_one_node(self) -> Counter[_Unit]:
        """Return the amounts that must lie on one NUMA node, and how often."""
        request, needs = self._request, self._want.hosts.needs
        pieces = request.relocation.pieces if request.relocation else ()
        shares: dict[str, object] = {e.group: e.share for e in pieces if e.share is not None}
        if not (pieces or request.containers):
            if self._policy is TopologyPolicy.SINGLE_NUMA_NODE:
                shares = {name: name for name in request.groups}
            elif self._policy is TopologyPolicy.POD_LEVEL:
                shares = dict.fromkeys(request.groups)
        units = defaultdict[object, Counter[str]](Counter)
        for name, share in shares.items():
            units[share].update({n: e for n, e in request.groups[name].resources if n in needs})
        return Counter(tuple(sorted(each.items())) for each in units.values())

    def _more_in(self, bins: _Bins, unit: _Unit, wanted: int) -> Shortfall:
        """Return the cheapest ways to clear enough of the bins that they hold `wanted` units."""
        free = {
            (key, name): sum([max(0, self._slack[at]) for at in own.get(name, ())])
            for key, own in bins.items()
            for name, _ in unit
        }
        now = {key: min([free[key, name] // n for name, n in unit], default=wanted) for key in bins}
        if (lacking := wanted - sum(now.values())) <= 0:
            return [{}]
        ways: list[list[_Way]] = []
        for key, own in bins.items():
            ways.append([])
            for count in range(now[key] + 1, now[key] + lacking + 1):
                short = {name: count * n - free[key, name] for name, n in unit}
                short = {name: n for name, n in short.items() if n > 0}
                cost = max(self._fewest(own.get(name, ()), n) for name, n in short.items())
                if cost == math.inf:
                    break
                ways[-1].append((cost, {(key, name): n for name, n in short.items()}))
                for name in short:
                    for at in own[name]:
                        self._counted[at].add((key, name))
        return _cheapest(ways, lacking)

    def _fewest(self, positions: Sequence[int], amount: int) -> float:
        """Return how many must leave to free an amount of some inventories, and a fraction.

        That is the more, the more of what they hold it takes.
        """
        sizes = [sum([n for at, n in each.spot if at in positions]) for each in self._leavers]
        sums = list(itertools.accumulate(sorted(sizes, reverse=True), initial=0))
        return (
            bisect.bisect_left(sums, amount) + amount / sums[-1] / 100
            if amount <= sums[-1]
            else math.inf
        )


def _cheapest(ways: Sequence[Sequence[_Way]], wanted: int) -> Shortfall:
    """Return the cheapest ways to add `wanted` units, given each bin's ways to add 1, 2 and on.

    It is dynamic programming over the bins, which keeps the best few for each number of units.
    """
    best: dict[int, list[_Way]] = {0: [(0.0, {})]}
    for own in filter(None, ways):
        more = defaultdict(list, {units: list(each) for units, each in best.items()})
        for added, (cost, short) in enumerate(own, 1):
            for units in (units for units in best if units + added <= wanted):
                more[units + added] += ((cost + other, each | short) for other, each in best[units])
        best = {units: sorted(e, key=lambda way: way[0])[:_MOST_WAYS] for units, e in more.items()}
    return [each for _, each in best.get(wanted, ())]
