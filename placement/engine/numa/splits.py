"""Splitting the amounts of one class: which inventory gives how much to which part."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget
from placement.engine.numa.host import HostInventory

Split = dict[HostInventory, int]  # how much a part takes of each inventory


@dataclass(slots=True)
class ClassNeed:
    """What one part needs of one class, and the inventories that it may come from."""

    consumer: int  # what its parts take of one inventory is one allocation
    amount: int
    inventories: Sequence[HostInventory]
    whole: bool  # the amount may not be split
    some_from: Set[HostInventory] | None = None  # if given, one of these must give a piece

    def accepts(self, split: Split) -> bool:
        return self.some_from is None or not self.some_from.isdisjoint(split)


def find_splits(needs: Sequence[ClassNeed], budget: Budget) -> list[Split] | None:
    """Return a split for each need, or None if they cannot all be met.

    It tries three methods, the cheapest first: first fit with no splitting, maximum flow, and, only
    if the flow's pieces break a rule, backtracking over every split.
    """
    if unsplit := _without_splitting(needs):
        return unsplit
    if not _enough_pieces(needs, budget):
        return None
    splits = _MaxFlow(needs, budget).run()
    if splits is None or _obey_rules(needs, splits):
        return splits
    for need in needs:
        if need.amount % math.gcd(*(each.sizes.step for each in need.inventories)):
            return None  # no multiples of the step sizes add up to it
    return _SplitSearch(needs, budget).run()


def _without_splitting(needs: Sequence[ClassNeed]) -> list[Split] | None:
    """Return splits in which each need takes all from the first inventory that has it, or None.

    This is first fit, and settles the usual case.
    """
    taken: dict[object, int] = {}  # by inventory, and by consumer and inventory
    splits = []
    for need in needs:
        for inventory in need.inventories:
            total = taken.get(inventory, 0) + need.amount
            if total <= inventory.free and need.amount in inventory.sizes:
                held = taken.get((need.consumer, inventory), 0) + need.amount
                if held in inventory.sizes and (not need.some_from or inventory in need.some_from):
                    taken[inventory], taken[need.consumer, inventory] = total, held
                    splits.append({inventory: need.amount})
                    break
        else:
            return None
    return splits


def _enough_pieces(needs: Sequence[ClassNeed], budget: Budget) -> bool:
    """Return False if the amounts that may not be split are more than their inventories can hold.

    A pigeonhole check: an inventory holds a whole number of amounts of at least some size.
    """
    whole = Counter((need.amount, frozenset(need.inventories)) for need in needs if need.whole)
    for least, inventories in whole:
        budget.spend(len(whole) + len(inventories))
        count = sum(
            n for (amount, own), n in whole.items() if amount >= least and own <= inventories
        )
        if count > sum(each.free // least for each in inventories):
            return False
    return True


class _MaxFlow:
    """Maximum flow from inventories to needs, by augmenting paths.

    It heeds what is free and max_unit, but relaxes the other rules. So a failure is final,
    while a success must still be checked.
    """

    def __init__(self, needs: Sequence[ClassNeed], budget: Budget) -> None:
        self._needs, self._budget = needs, budget
        consumers = len({need.consumer for need in needs})
        self._left = {
            each: min(each.free - each.free % each.sizes.step, consumers * each.sizes[-1])
            for each in {inventory for need in needs for inventory in need.inventories}
        }
        self._splits: list[Split] = [{} for _ in needs]

    def run(self) -> list[Split] | None:
        for index, need in enumerate(self._needs):
            missing = need.amount
            while missing > 0 and (moved := self._augment(index, missing, set())):
                missing -= moved
            if missing:
                return None
        return [{inventory: n for inventory, n in split.items() if n} for split in self._splits]

    def _augment(self, index: int, amount: int, seen: set[HostInventory]) -> int:
        """Give a need up to `amount` more along one augmenting path, and return how much it got.

        The path may move other needs to other inventories.
        """
        split = self._splits[index]
        self._budget.spend(len(self._needs[index].inventories))
        headroom = {
            inventory: min(amount, inventory.sizes[-1] - split.get(inventory, 0))
            for inventory in self._needs[index].inventories
            if inventory not in seen and inventory.sizes[-1] > split.get(inventory, 0)
        }
        direct = {each: min(most, self._left[each]) for each, most in headroom.items()}
        # For the fewest pieces: the inventory that gives most, and of equal ones one in use.
        best = max(direct, key=lambda each: (direct[each], each in split), default=None)
        if best and direct[best]:
            return self._move(index, best, direct[best])
        seen.update(headroom)
        for inventory, most in headroom.items():
            self._budget.spend(len(self._needs) // 4)
            for other, theirs in enumerate(self._splits):
                movable = theirs.get(inventory, 0)
                if other != index and movable > 0:
                    moved = self._augment(other, min(most, movable), seen)
                    if moved:
                        self._move(other, inventory, -moved)
                        return self._move(index, inventory, moved)
        return 0

    def _move(self, index: int, inventory: HostInventory, amount: int) -> int:
        """Change what a need takes of an inventory by `amount`, and return `amount`."""
        self._splits[index][inventory] = self._splits[index].get(inventory, 0) + amount
        self._left[inventory] -= amount
        return amount


def _obey_rules(needs: Sequence[ClassNeed], splits: Sequence[Split]) -> bool:
    """Return whether each split suits its need, and its pieces and their sums the unit rules."""
    held: dict[tuple[int, HostInventory], int] = {}
    for need, split in zip(needs, splits, strict=True):
        for inventory, amount in split.items():
            held[need.consumer, inventory] = total = (
                held.get((need.consumer, inventory), 0) + amount
            )
            if total not in inventory.sizes or amount not in inventory.sizes:
                return False
        if (need.whole and len(split) > 1) or not need.accepts(split):
            return False
    return True


class _SplitSearch:
    """Backtracking over every split of every need.

    The amounts that may not be split come first, the largest first, so its first try is first-fit
    decreasing. For those, symmetry breaking skips what only swaps equal needs or inventories.
    """

    def __init__(self, needs: Sequence[ClassNeed], budget: Budget) -> None:
        self._order = sorted(range(len(needs)), key=lambda at: -needs[at].amount * needs[at].whole)
        self._needs, self._budget = [needs[at] for at in self._order], budget
        # A bit for each need that may use it, and another for each whose `some_from` it is in.
        self._users = defaultdict[HostInventory, int](int)
        for at, need in enumerate(self._needs):
            for inventory in need.inventories:
                self._users[inventory] |= 1 << at
            for inventory in need.some_from or ():
                self._users[inventory] |= 1 << (len(needs) + at)
        self._consumers_differ = any(each.is_limited_by_max_unit for each in self._users)

    def run(self) -> list[Split] | None:
        found = next(assignments(len(self._needs), self._options), None)
        return found and [split for _, split in sorted(zip(self._order, found, strict=True))]

    def _options(self, done: list[Split]) -> Iterator[Split]:
        """Yield every valid split of the next need, out of what the splits in `done` have left."""
        need = self._needs[len(done)]
        taken, held = Counter[HostInventory](), Counter[HostInventory]()
        for earlier, split in zip(self._needs, done, strict=False):
            taken.update(split)
            held.update(split if earlier.consumer == need.consumer else {})
        self._budget.spend(len(done) + len(need.inventories))
        rooms = [min(e.free - taken[e], e.sizes[-1] - held[e]) for e in need.inventories]
        if not need.whole:
            return filter(need.accepts, self._in_pieces(need.inventories, rooms, need.amount))
        distinct: dict[object, HostInventory] = {}
        for at in range(self._first_allowed(done), len(rooms)):
            if rooms[at] >= need.amount:
                each = need.inventories[at]
                alike = rooms[at], each.sizes.start, each.sizes.step, self._users[each]
                distinct.setdefault(each if each.is_limited_by_max_unit else alike, each)
        return ({each: need.amount} for each in distinct.values())

    def _first_allowed(self, done: list[Split]) -> int:
        """Return the position of the inventory that an equal need just before took, or else 0."""
        if not done:
            return 0
        last, need = self._needs[len(done) - 1 : len(done) + 1]
        can_swap = last.consumer == need.consumer or not self._consumers_differ
        if can_swap and (last.amount, last.inventories) == (need.amount, need.inventories):
            return need.inventories.index(next(iter(done[-1])))
        return 0

    def _in_pieces(
        self, inventories: Sequence[HostInventory], rooms: Sequence[int], missing: int
    ) -> Iterator[Split]:
        if not missing:
            yield {}
            return
        for at, inventory in enumerate(inventories):
            least, most = missing - sum(rooms[at + 1 :]), min(missing, rooms[at])
            step = inventory.sizes.step
            for amount in range(most - most % step, max(least, inventory.sizes[0]) - 1, -step):
                self._budget.spend(1)
                rests = self._in_pieces(inventories[at + 1 :], rooms[at + 1 :], missing - amount)
                yield from ({inventory: amount} | rest for rest in rests)
