"""How many consumers each host holds alone: a bound from its totals, until it has been planned."""

from typing import NamedTuple, Protocol

import numpy as np

from placement.engine.budget import STEPS_FOR_A_HOST
from placement.engine.schedule import bounds, counting
from placement.engine.schedule.state import ScheduleState
from placement.model.requests.scheduling import MOST_COUNTED, Affinity
from placement.model.search.host_table import EqualHosts, Ints, Mask, Totals

_MOST_REMEMBERED = 2**15  # sets of alike hosts, for one request


class Fleet(bounds.Fleet, Protocol):
    def most_consumers(self, at_most: int) -> Ints: ...

    def judged_alone(self) -> Mask: ...

    def of_one_kind(self, hosts: Mask) -> EqualHosts: ...

    def totals_of(self, resource_class: str) -> Totals: ...


class _Remembered(NamedTuple):
    """How many consumers earlier searches for a request have found sets of alike hosts to hold."""

    on_each: int  # the most that they have looked for
    alike: Ints  # ascending
    counts: Ints


class Capacities:
    """What is known of each row of the host table, up to `count`. Alike hosts are planned once."""

    def __init__(
        self, fleet: Fleet, state: ScheduleState, hosts: Mask, rules_apart: bool, count: int
    ) -> None:
        self._fleet, self._state = fleet, state.afresh(to_count=True)
        is_alone = rules_apart or state.request.affinity is Affinity.DIFFERENT_HOSTS
        self.room = fleet.most_consumers(MOST_COUNTED + 1) * hosts  # however many are wanted
        self._on_each = min(1 if is_alone else count, int(self.room.max(initial=1)))
        self.most: Ints = np.minimum(self.room, self._on_each)
        self.least = np.zeros(len(hosts), np.int64)  # for which plans have been found
        self.is_planned = self.most == 0
        self.planned_count = 0  # of sets of alike hosts
        self._recall()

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
        is_chosen = np.repeat(np.isin(np.arange(len(promised)), runs), alike.sizes)
        rows = alike.rows[is_chosen]
        self.least[rows], self.most[rows] = np.repeat(counts, alike.sizes, 1)[:, is_chosen]
        self.is_planned[rows] = True
        self.planned_count += len(runs)
        runs = runs[(counts[0] == counts[1])[runs] & fleet.judged_alone()[alike.firsts[runs]]]
        self._remember(fleet.alike(self._on_each)[alike.firsts[runs]], counts[0, runs])

    def _remembered(self) -> _Remembered | None:
        known: _Remembered | None = self._state.request.memo.get(_Remembered)
        return known if known and known.on_each == self._on_each else None

    def _recall(self) -> None:
        """Take over what is known of hosts that are alike to those of earlier searches."""
        if known := self._remembered():
            (rows,) = (self._fleet.judged_alone() & ~self.is_planned).nonzero()
            alike = self._fleet.alike(self._on_each)[rows]
            at = known.alike.searchsorted(alike).clip(max=len(known.alike) - 1)
            rows, at = (each[known.alike[at] == alike] for each in (rows, at))
            self.least[rows] = self.most[rows] = known.counts[at]
            self.is_planned[rows] = True

    def _remember(self, alike: Ints, counts: Ints) -> None:
        if (known := self._remembered()) and len(known.alike) < _MOST_REMEMBERED:
            alike, counts = np.append(alike, known.alike), np.append(counts, known.counts)
        alike, firsts = np.unique(alike, return_index=True)
        if len(alike):
            self._state.request.memo[_Remembered] = _Remembered(
                self._on_each, alike, counts[firsts]
            )
