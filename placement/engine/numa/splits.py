"""Sharing out one class: which inventory gives how much to which group."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget
from placement.engine.numa.host import HostInventory

Split = dict[HostInventory, int]


@dataclass(slots=True)
class Want:
    owner: int  # the consumer. What its groups take of one inventory is one allocation.
    amount: int
    inventories: Sequence[HostInventory]
    pinned: list[HostInventory]  # each of these must give something
    whole: bool


def share_out(wants: Sequence[Want], budget: Budget) -> list[Split] | None:
    """A flow settles it, unless its parts break a unit rule. Only then are splits enumerated."""
    if unsplit := _unsplit(wants):
        return unsplit
    splits = _Flow(wants, budget).run()
    if splits is None or _obey_units(wants, splits):
        return splits
    if any(want.amount % math.gcd(*(s.sizes.step for s in want.inventories)) for want in wants):
        return None
    return next(assignments(len(wants), lambda done: _ways(wants, done, budget)), None)


def _unsplit(wants: Sequence[Want]) -> list[Split] | None:
    """The usual case: each want takes all from the first source that has it."""
    taken: dict[object, int] = {}  # by source, and by owner and source
    splits = []
    for want in wants:
        for inventory in want.pinned or want.inventories:
            total = taken.get(inventory, 0) + want.amount
            if total <= inventory.free and want.amount in inventory.sizes and len(want.pinned) < 2:
                held = taken.get((want.owner, inventory), 0) + want.amount
                if held in inventory.sizes:
                    taken[inventory], taken[want.owner, inventory] = total, held
                    splits.append({inventory: want.amount})
                    break
        else:
            return None
    return splits


class _Flow:
    """Augmenting paths. It knows of room and max_unit, so a failure here is final."""

    def __init__(self, wants: Sequence[Want], budget: Budget) -> None:
        self._wants, self._budget = wants, budget
        owners = len({want.owner for want in wants})
        self._left = {
            inventory: min(
                inventory.free - inventory.free % inventory.sizes.step, owners * inventory.sizes[-1]
            )
            for inventory in {inventory for want in wants for inventory in want.inventories}
        }
        self._splits: list[Split] = [{} for _ in wants]

    def run(self) -> list[Split] | None:
        for index, want in enumerate(self._wants):
            for inventory in want.pinned:
                self._move(index, inventory, inventory.sizes[0])
                if self._left[inventory] < 0:
                    return None
        for index, want in enumerate(self._wants):
            missing = want.amount - sum(self._splits[index].values())
            while missing > 0 and (moved := self._push(index, missing, set())):
                missing -= moved
            if missing:
                return None
        return [{inventory: n for inventory, n in split.items() if n} for split in self._splits]

    def _push(self, index: int, amount: int, seen: set[HostInventory]) -> int:
        """Give the want up to `amount` more, moving others aside if need be."""
        split = self._splits[index]
        self._budget.spend(len(self._wants[index].inventories))
        headroom = {
            inventory: min(amount, inventory.sizes[-1] - split.get(inventory, 0))
            for inventory in self._wants[index].inventories
            if inventory not in seen and inventory.sizes[-1] > split.get(inventory, 0)
        }
        direct = {
            inventory: min(most, self._left[inventory]) for inventory, most in headroom.items()
        }
        # As few pieces as may be: the largest gift, and of equal ones a source already in use.
        best = max(
            direct, key=lambda inventory: (direct[inventory], inventory in split), default=None
        )
        if best and direct[best]:
            return self._move(index, best, direct[best])
        seen.update(headroom)
        for inventory, most in headroom.items():
            self._budget.spend(len(self._wants) // 4)
            for other, (want, theirs) in enumerate(zip(self._wants, self._splits, strict=True)):
                spare = theirs.get(inventory, 0) - (
                    inventory.sizes[0] if inventory in want.pinned else 0
                )
                if other != index and spare > 0:
                    moved = self._push(other, min(most, spare), seen)
                    if moved:
                        self._move(other, inventory, -moved)
                        return self._move(index, inventory, moved)
        return 0

    def _move(self, index: int, inventory: HostInventory, amount: int) -> int:
        self._splits[index][inventory] = self._splits[index].get(inventory, 0) + amount
        self._left[inventory] -= amount
        return amount


def _obey_units(wants: Sequence[Want], splits: Sequence[Split]) -> bool:
    held: dict[tuple[int, HostInventory], int] = {}
    for want, split in zip(wants, splits, strict=True):
        for inventory, amount in split.items():
            held[want.owner, inventory] = total = held.get((want.owner, inventory), 0) + amount
            if total not in inventory.sizes or amount not in inventory.sizes:
                return False
        if want.whole and len(split) > 1:
            return False
    return True


def _ways(wants: Sequence[Want], done: list[Split], budget: Budget) -> Iterator[Split]:
    """Every lawful split of the next want, out of what the earlier ones have left."""
    want = wants[len(done)]
    taken, by_owner = Counter[HostInventory](), Counter[HostInventory]()
    for earlier, split in zip(wants, done, strict=False):
        taken.update(split)
        by_owner.update(split if earlier.owner == want.owner else {})
    budget.spend(len(done) + len(want.inventories))
    inventories = want.inventories
    rooms = [min(s.free - taken[s], s.state.max_unit - by_owner[s]) for s in inventories]

    def from_here(start: int, missing: int, split: Split) -> Iterator[Split]:
        if not missing:
            yield from [split] if split.keys() >= set(want.pinned) else []
            return
        for at in range(start, len(inventories)):
            inventory = inventories[at]
            least = missing if want.whole else missing - sum(rooms[at + 1 :])
            most = min(missing, rooms[at])
            step = inventory.sizes.step
            for amount in range(most - most % step, max(least, inventory.sizes[0]) - 1, -step):
                budget.spend(1)
                yield from from_here(at + 1, missing - amount, split | {inventory: amount})
            if inventory in want.pinned:
                return

    return from_here(0, want.amount, {})
