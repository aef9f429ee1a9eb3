"""The copies of a request that the fleet holds, as moves change it."""

import functools
from collections.abc import Mapping, Set
from typing import Protocol

import numpy as np

from placement.engine.moves.sites import Site
from placement.engine.moves.tally import Clusters, Tally
from placement.engine.moves.wants import Want
from placement.engine.moves.world import World
from placement.model.requests.scheduling import MOST_COUNTED, Affinity
from placement.model.search.host_table import EqualHosts, Floats, Ints, Mask


class Goal(Protocol):
    """The request to make room for. `consumer_side.search.plans.goals` implements it."""

    want: Want
    roomy: Mask  # only these hosts may hold a copy as they are stored
    lent: Mapping[str, float]  # booked for later, and so free only for a request with a firm end
    clusters: Clusters
    members: Set[str]  # of the gang that it joins, whose moves change where it may go

    def tally(self, moved: Mapping[str, int]) -> Tally:
        """Return its rules, once some consumers have `moved` to these root ids."""


class Copies:
    def __init__(self, world: World, goal: Goal) -> None:
        self.world, self.goal, self.want = world, goal, goal.want
        request = goal.want.state.request
        is_alone = request.affinity is Affinity.DIFFERENT_HOSTS or request.apart
        self.most_on_each = 1 if is_alone else MOST_COUNTED
        self.stored = np.zeros(world.size, np.int64)  # on each host, once they have been counted
        self._now, self._outdated = self.stored.copy(), world.watch()

    @property
    def tally(self) -> Tally:
        return self.goal.tally(self.world.moved)

    def count_stored(self) -> None:
        """Count those on every host. Of hosts that are alike, it asks the engine about one."""
        runs = EqualHosts.by(self.want.hosts.alike(self.most_on_each), self.goal.roomy)
        self.world.load(runs.firsts.tolist())
        for rows in runs.each():
            self.stored[rows] = self._now[rows] = self._counted(rows, self.world.site(int(rows[0])))

    def on(self, row: int, site: Site) -> int:
        if site is self.world.stored[row]:
            return int(self.stored[row])
        if (found := site.memo.get(self)) is None:
            found = site.memo[self] = self._counted(row, site) if self.want.hosts.able[row] else 0
        return int(found)

    def by_host(self, sites: Mapping[int, Site]) -> Ints:
        """Return those on each host, after the moves so far and with some `sites` in place."""
        for row in self._outdated:
            self._now[row] = self.on(row, self.world.site(row))
        self._outdated.clear()
        counts = self._now.copy()
        for row, site in sites.items():
            counts[row] = self.on(row, site)
        return counts

    def total(self, sites: Mapping[int, Site], moved: Mapping[str, int]) -> int:
        return self.goal.tally(moved).total(self.by_host(sites))

    def places(self, hosts: Mask) -> Ints:
        """Return those of each of some hosts that are of use now, and 0 for the others."""
        return self.tally.places(self.by_host({}) * hosts)

    def most_on(self, rows: Ints) -> int:
        """Return an upper bound on the copies that these hosts can ever hold, from sums."""
        return int(min(self._most_when_empty[rows].sum(), self._most_in_all))

    @functools.cached_property
    def _most_in_all(self) -> float:
        most = float(MOST_COUNTED)
        for name, need in self.want.hosts.needs.items():
            free = self.world.fleet.totals(name).free.sum() + self.goal.lent[name]
            most = min(most, free // need.in_all)
        return most

    @functools.cached_property
    def _most_when_empty(self) -> Floats:
        most = np.where(self.want.hosts.able, self.most_on_each, 0).astype(np.float64)
        for name, need in self.want.hosts.needs.items():
            most = np.minimum(most, self.world.fleet.totals(name).capacity // need.in_all)
        return most

    def _counted(self, rows: Ints | int, site: Site) -> int:
        """Return a site's copies, and note the sharing providers that limit them."""
        if cluster := self.want.cluster(site):
            self.goal.clusters.add(rows, *cluster)
        return self.want.count(site, self.most_on_each)
