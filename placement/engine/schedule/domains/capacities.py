"""How many consumers each host holds alone: a bound from its totals, until it has been planned."""

from typing import Protocol

import numpy as np

from placement.engine.budget import STEPS_FOR_A_HOST
from placement.engine.schedule import bounds, counting, sharing
from placement.engine.schedule.state import ScheduleState
from placement.model.requests.scheduling import MOST_COUNTED, Affinity
from placement.model.search.host_table import EqualHosts, Ints, Mask


class Fleet(bounds.Fleet, Protocol):
    def most_consumers(self, at_most: int) -> Ints: ...


class Capacities:
    """What is known of each row of the host table, up to `count`. Alike hosts are planned once."""

    def __init__(
        self, fleet: Fleet, state: ScheduleState, hosts: Mask, rules_apart: bool, count: int
    ) -> None:
        self._fleet, self._state = fleet, state.afresh(to_count=True)
        is_alone = rules_apart or state.request.affinity is Affinity.DIFFERENT_HOSTS
        self._on_each = 1 if is_alone else count
        self.room = fleet.most_consumers(MOST_COUNTED + 1) * hosts  # however many are wanted
        self.most: Ints = np.minimum(self.room, self._on_each)
        self.least = np.zeros(len(hosts), np.int64)  # for which plans have been found
        self.is_planned = self.most == 0
        self.planned_count = 0  # of sets of alike hosts
        self.fewest_served = count  # by any sharing provider of a planned host

    @property
    def hoped(self) -> Ints:
        """What each host has been found to hold or, until it is planned, may hold."""
        return np.where(self.is_planned, self.least, self.most)

    def plan(self, hosts: Mask, most_sets: int | None = None) -> bool:
        """Plan hosts and those alike, the most promising first. Return False if all had been."""
        if not (hosts := hosts & ~self.is_planned).any():
            return False
        self._count_on(hosts, most_sets, exactly=False)
        return True

    def settle(self) -> None:
        """Find out what the hosts hold whose packing was too hard, or raise LimitExceeded."""
        self._count_on(self.is_planned & (self.least < self.most), None, exactly=True)

    def _count_on(self, hosts: Mask, most_sets: int | None, *, exactly: bool) -> None:
        fleet, state = self._fleet, self._state
        alike = EqualHosts.by(fleet.alike(self._on_each), self.most > 0)
        promised = np.add.reduceat((self.most * hosts)[alike.rows], alike.starts)
        runs = (-promised).argsort(kind="stable")[: np.count_nonzero(promised)][:most_sets]
        counts = np.zeros((2, len(promised)), np.int64)
        passing = runs[fleet.pass_filters(alike.firsts[runs])]
        for run, tree in zip(passing, fleet.each_tree(alike.firsts[passing]), strict=True):
            state.budget.allowance.left -= STEPS_FOR_A_HOST
            counts[:, run] = counting.on_host(state, tree, self._on_each, exactly=exactly)
            for (_, name), free in sharing.scarce(state, tree, self.fewest_served).items():
                self.fewest_served = min(self.fewest_served, free // state.totals[name])
        is_chosen = np.repeat(np.isin(np.arange(len(promised)), runs), alike.sizes)
        rows = alike.rows[is_chosen]
        self.least[rows], self.most[rows] = np.repeat(counts, alike.sizes, 1)[:, is_chosen]
        self.is_planned[rows] = True
        self.planned_count += len(runs)
