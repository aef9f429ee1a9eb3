"""Counting how many consumers of a request would fit now. Equal hosts are planned once."""

from collections import Counter
from collections.abc import Iterable

from placement.engine.budget import SoftBudget
from placement.engine.numa.host import HostInventory
from placement.engine.numa.plan import Plan
from placement.engine.schedule.gangs import fit_most
from placement.engine.schedule.state import ScheduleState
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.scheduling import MOST_COUNTED, Affinity
from placement.model.trees import Tree

_MOST_TOGETHER = 1000  # consumers on one host, up to which a better packing is looked for


def how_many(state: ScheduleState, hosts: Iterable[tuple[Tree, int]]) -> int:
    """Return how many consumers fit under the request's affinity, up to MOST_COUNTED.

    Each of the `hosts` comes with the number of equal ones that it stands for. They are filled one
    after another, and compete only for sharing providers.
    """
    affinity, total = state.request.affinity, 0
    for tree, equals in hosts:
        if affinity is Affinity.SAME_HOST:
            total = max(total, _fill(state, tree, MOST_COUNTED).total())
            continue
        while equals and total < MOST_COUNTED:
            most = 1 if affinity is Affinity.DIFFERENT_HOSTS else MOST_COUNTED - total
            if not (plans := _fill(state, tree, most)):
                break
            shared = _of_sharing_providers(plans)
            rooms = ((e.stored.free - state.taken[key]) // n for key, (e, n) in shared.items())
            times = min([equals, *rooms])
            state.taken.update({key: times * amount for key, (_, amount) in shared.items()})
            total, equals = total + times * plans.total(), equals - times
        if total >= MOST_COUNTED:
            break
    return min(total, MOST_COUNTED)


def _fill(state: ScheduleState, tree: Tree, most: int) -> Counter[Plan]:
    """Return plans for as many consumers as the host holds, up to `most`, and take none of them.

    It repeats each plan for as long as that fits. If a bound then says that there may be room for
    more, it plans them all together, within a soft budget.
    """
    plans = Counter[Plan]()
    if not state.admits(tree.root):
        return plans
    bound = min(most, state.most_consumers(tree))
    while plans.total() < bound and (found := state.plans(tree)):
        plans[found[0]] = min(bound - plans.total(), state.times_free(found[0]))
        state.take(found, plans[found[0]])
    for plan, times in plans.items():
        state.take([plan], -times)
    if 0 < plans.total() < bound <= _MOST_TOGETHER:
        together = list(plans.elements())
        with SoftBudget(state.budget) as steps:
            fit_most(state, tree, together, bound, steps)
        return Counter(together)
    return plans


def _of_sharing_providers(plans: Counter[Plan]) -> dict[tuple[int, str], tuple[HostInventory, int]]:
    """Return the shared inventories that the plans draw on, and how much, as `taken` keys them."""
    found: dict[tuple[int, str], tuple[HostInventory, int]] = {}
    for plan, times in plans.items():
        amounts = plan.amounts
        for key, inventory in plan.inventories.items():
            if SHARES_VIA_AGGREGATE in inventory.provider.traits:
                found[key] = inventory, found.get(key, (None, 0))[1] + times * amounts[key]
    return found
