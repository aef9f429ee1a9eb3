"""Finding how many consumers fit together, where placing them one at a time has fallen short."""

from collections.abc import Callable, Sequence

from placement.engine.budget import Budget, SoftBudget
from placement.engine.numa.plan import Plan
from placement.engine.schedule.state import ScheduleState
from placement.model.requests.scheduling import Count
from placement.model.search.trees import Tree

# Gives plans for so many consumers together, or None only if they do not fit.
Search = Callable[[int, Budget], list[Plan] | None]


class Packing:
    """What is known of the consumers that fit some hosts: `plans` do, and more than `most` do not.

    Each `step` brings the two closer. Both stay true if a budget ends during one.
    """

    def __init__(self, plans: list[Plan], most: int, search: Search) -> None:
        self.plans, self.most, self._search = plans, most, search
        self._has_failed = False

    @property
    def is_open(self) -> bool:
        return len(self.plans) < self.most

    def step(self, target: int, budget: Budget) -> None:
        """Try one number of consumers, up to `target`: the largest, and then by binary search."""
        count = min(target, self.most)
        if self._has_failed:
            count = (len(self.plans) + count + 1) // 2
        if found := self._search(count, budget):
            self.plans = found
        else:
            self.most, self._has_failed = count - 1, True


def on_host(state: ScheduleState, tree: Tree, plans: list[Plan], most: int) -> Packing:
    """Return the packing of one host. Its plans count as taken in the state, now and later."""

    def search(count: int, budget: Budget) -> list[Plan] | None:
        found = None
        state.take(packing.plans, -1)
        try:
            found = state.plans(tree, count, budget)
        finally:
            state.take(found or packing.plans)
        return found

    packing = Packing(plans, most, search)
    return packing


def fill(packings: Sequence[Packing], count: int, budget: Budget, soft: SoftBudget) -> Count:
    """Improve independent packings until they hold `count` consumers, and return how many fit.

    Whether `count` fit is always decided, or `budget` raises. Once they cannot, the search only
    makes the number that do exact, and ends with the `soft` budget.
    """
    found, most = sum(len(each.plans) for each in packings), sum(each.most for each in packings)
    for each in packings:
        with soft:
            while each.is_open and found < count:
                others_found, others_most = found - len(each.plans), most - each.most
                each.step(count - others_found, budget if most >= count else soft)
                found, most = others_found + len(each.plans), others_most + each.most
    return Count(found, most)
