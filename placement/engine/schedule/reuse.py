"""Giving a booking the units that its project has booked for other times, before any others.

Such *spare* units are closed to ordinary claims already, so taking them costs the fleet and the
project's quota nothing. Hosts are ranked by the share of the request that they cover. On one host,
a local search caps the other units, one inventory at a time, and keeps the best layout seen.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set

import numpy as np

from placement.engine.budget import STEPS_FOR_A_HOST, Budget, SoftBudget
from placement.engine.numa.host import Host, Taken
from placement.engine.numa.plan import Plan, amounts_of
from placement.model.fleet.providers import Amounts
from placement.model.search.calendar import Spare
from placement.model.search.host_table import HostTable, Ints
from placement.model.search.trees import InventoryKey, ProviderNode, Tree

_WHOLE = 2**20  # the value of all that is needed of a class. Whole numbers compare exactly.
_FAVOURED = 2**10  # times that, which outweighs all other classes together

Solver = Callable[[Host, Budget], list[Plan] | None]


class Reuse:
    """The spare units of one request, and the *value* of taking some."""

    def __init__(self, spare: Mapping[str, Spare], needs: Amounts, favoured: Set[str]) -> None:
        """`needs` are those of one consumer. The `favoured` classes count before the others."""
        self._spare, self._needs = spare, needs
        self._weights = {name: _FAVOURED if name in favoured else 1 for name in spare}
        self.is_needed = bool(favoured)  # for a quota
        self._known: dict[InventoryKey, int] = {}  # the amounts that have been looked up
        self.totals = {name: int(own.amounts.sum()) for name, own in spare.items()}
        self.idle = {name: own.idle for name, own in spare.items()}

    def hosts(self, table: HostTable, classes: Iterable[str]) -> Ints:
        """Return a hash of what each host has spare of some classes, which is 0 for nothing."""
        found = np.zeros(len(table), np.int64)
        for own in (self._spare[name] for name in classes if name in self._spare):
            np.add.at(found, table.root_ids.searchsorted(own.root_ids), own.amounts * own.weights)
        return found

    def bounds(self, table: HostTable, own_classes: Set[str], count: int) -> Ints:
        """Return the most value that so many consumers could have on each host.

        What is spare of other classes than its own, every host is taken to share.
        """
        found = np.zeros(len(table), np.int64)
        for name, own in self._spare.items():
            sums = np.full(len(table), 0 if name in own_classes else self.totals[name])
            if name in own_classes:
                np.add.at(sums, table.root_ids.searchsorted(own.root_ids), own.amounts)
            need = count * self._needs[name]
            found += self._weights[name] * (np.minimum(sums, need) * _WHOLE // need)
        return found

    def bound_on(self, tree: Tree, shared: Iterable[ProviderNode], taken: Taken) -> int:
        """Return the most value that one more consumer could have on a host."""
        every = {*tree.providers, *shared}
        keys = (
            (each.id, name) for each in every for name in each.inventories if name in self._spare
        )
        return self._value(self._attainable({key: self._left(key, taken) for key in keys}, 1), 1)

    def value_of(self, plans: Sequence[Plan], taken: Taken) -> int:
        return self._value(self.covered(plans, taken), len(plans))

    def covered(self, plans: Iterable[Plan], taken: Taken) -> Counter[str]:
        """Return how much of each class the plans take of what is still spare."""
        found = Counter[str]()
        for key, amount in amounts_of(plans).items():
            found[key[1]] += min(amount, self._left(key, taken))
        return found

    def improved(
        self, plans: list[Plan], host: Host, taken: Taken, solve: Solver, budget: Budget
    ) -> list[Plan]:
        """Return plans for as many consumers, of the highest value that it finds."""
        count, left = len(plans), self._left_on(host, taken)
        most = self._attainable(left, count)
        best = latest = plans
        caps: dict[InventoryKey, int] = {}
        # First, each class of which enough is spare is confined to that.
        enough = {name for name in most if most[name] == count * self._needs[name]}
        more, stuck = {key: n for key, n in left.items() if key[1] in enough}, set[InventoryKey]()
        if enough.isdisjoint(most - self.covered(plans, taken)):  # which these plans are already
            caps, more = more, {}
        with SoftBudget(budget) as steps:
            for _ in range(2 * len(left) + 1):
                if not (gaps := most - self.covered(latest, taken)):
                    break
                if is_single := not more:
                    excess = amounts_of(latest) - Counter(left)
                    if not (keys := [e for e in excess if gaps[e[1]] and e not in stuck]):
                        break
                    key = max(keys, key=lambda each: self._weights[each[1]])
                    more = {key: left[key] + max(0, excess[key] - gaps[key[1]])}
                steps.spend(STEPS_FOR_A_HOST)
                if found := solve(_capped(host, caps | more), steps):
                    caps, latest = caps | more, found
                    best = max(best, found, key=lambda each: self.value_of(each, taken))
                elif is_single:
                    stuck.update(more)
                more = {}
        return best

    def _left(self, key: InventoryKey, taken: Taken) -> int:
        if (amount := self._known.get(key)) is None:
            own = self._spare.get(key[1])
            found = own.amounts[own.provider_ids == key[0]].tolist() if own else ()
            amount = self._known[key] = sum(found)
        return max(0, amount - taken.get(key, 0))

    def _left_on(self, host: Host, taken: Taken) -> dict[InventoryKey, int]:
        keys = ((e.provider.id, name) for name in self._spare for e in host.inventories[name])
        return {key: self._left(key, taken) for key in keys}

    def _attainable(self, left: Mapping[InventoryKey, int], count: int) -> Counter[str]:
        sums = Counter[str]()
        for (_, name), amount in left.items():
            sums[name] = min(sums[name] + amount, count * self._needs[name])
        return sums

    def _value(self, covered: Mapping[str, int], count: int) -> int:
        return sum(
            weight * (covered.get(name, 0) * _WHOLE // (count * self._needs[name]))
            for name, weight in self._weights.items()
        )


def _capped(host: Host, caps: Mapping[InventoryKey, int]) -> Host:
    return host.copy(lambda e: min(e.free, caps.get((e.provider.id, e.resource_class), e.free)))
