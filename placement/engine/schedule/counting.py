"""Counting how many consumers of a request would fit now. Alike hosts are planned once."""

import functools
import operator
from collections import Counter
from collections.abc import Iterable

from placement.engine.budget import SoftBudget
from placement.engine.numa.plan import Plan
from placement.engine.schedule import packing, sharing
from placement.engine.schedule.state import ScheduleState
from placement.model.requests.scheduling import MOST_COUNTED, Affinity, Count
from placement.model.search.trees import InventoryKey, Tree

_MOST_TOGETHER = 1000  # consumers, up to which a better packing is looked for
_PAST_THE_END = MOST_COUNTED + 1


def how_many(state: ScheduleState, hosts: Iterable[tuple[Tree, int]]) -> Count:
    """Return how many consumers fit under the request's affinity, counting to MOST_COUNTED.

    Each of the `hosts` comes with the number of alike ones that it stands for.
    """
    if state.request.affinity is Affinity.SAME_HOST:
        filled = (_fill(state, tree, _PAST_THE_END) for tree, _ in hosts)
        found = Count.largest(Count(plans.total(), most) for plans, most in filled)
    else:
        found = _on_all(state, hosts)
    return found if found.at_most <= MOST_COUNTED else Count(min(found.at_least, MOST_COUNTED))


def on_host(state: ScheduleState, tree: Tree, most: int, *, exactly: bool) -> Count:
    """Return how many consumers one host holds, up to `most`.

    It spends the request's budget to tell `exactly`, and otherwise only its allowance.
    """
    plans, bound = _fill(state, tree, most)
    if not (exactly and plans.total() < bound):
        return Count(plans.total(), bound)
    state.take(plans.elements())
    together = packing.on_host(state, tree, list(plans.elements()), bound)
    while together.is_open:
        together.step(together.most, state.budget)
    state.take(together.plans, -1)
    return Count(together.most, together.most)


def _on_all(state: ScheduleState, hosts: Iterable[tuple[Tree, int]]) -> Count:
    """Fill the hosts one after another, and look again if they competed for sharing providers."""
    is_alone = state.request.affinity is Affinity.DIFFERENT_HOSTS
    sets, found, most, most_on_one = [], 0, 0, 0
    shared: dict[InventoryKey, int] = {}  # what was free of those that are drawn on
    for tree, equals in hosts:
        placed: list[list[Plan]] = []
        while len(placed) < equals:
            plans, bound = _fill(state, tree, 1 if is_alone else _PAST_THE_END - found)
            if not plans:
                break
            rooms, used = sharing.scarce(state, tree, _PAST_THE_END), Counter[InventoryKey]()
            for plan, times in plans.items() if rooms else ():
                used.update({key: times * n for key, n in plan.amounts.items() if key in rooms})
            turns = ((rooms[key] - state.taken[key]) // amount for key, amount in used.items())
            times = min([equals - len(placed), *turns])
            state.taken.update({key: times * amount for key, amount in used.items()})
            shared |= {key: rooms[key] for key in used}
            placed += [list(plans.elements())] * times
            found, most = found + times * plans.total(), most + times * bound
            most_on_one = max(most_on_one, bound)
            if found > MOST_COUNTED:
                return Count(found)
        if state.admits(tree.root):
            load = functools.partial(operator.mul, [tree], equals)
            sets.append(sharing.HostSet(tree, equals, placed, load))
    if not sharing.have_competed(state, shared, state.taken, most_on_one):
        return Count(found, most)
    clusters = sharing.clusters(state, sets, state.taken, _PAST_THE_END)
    for each in clusters:
        _improve(each, SoftBudget(state.budget, sharing.STEPS_FOR_A_COUNT))
    return Count(sum(len(each.plans) for each in clusters), sum(each.most for each in clusters))


def _fill(state: ScheduleState, tree: Tree, most: int) -> tuple[Counter[Plan], int]:
    """Return plans for up to `most` consumers on the host, and a bound on how many it holds.

    It takes none of them. It repeats each plan for as long as that fits. If the bound then says
    that there may be room for more, it plans them all together.
    """
    plans = Counter[Plan]()
    bound = min(most, state.most_consumers(tree)) if state.admits(tree.root) else 0
    while plans.total() < bound and (found := state.plans(tree)):
        plans[found[0]] = min(bound - plans.total(), state.times_free(found[0]))
        state.take(found, plans[found[0]])
    if 0 < plans.total() < bound <= _MOST_TOGETHER:
        together = packing.on_host(state, tree, list(plans.elements()), bound)
        _improve(together, SoftBudget(state.budget))
        plans, bound = Counter(together.plans), together.most
    for plan, times in plans.items():
        state.take([plan], -times)
    return plans, bound if plans else 0


def _improve(some: packing.Packing, steps: SoftBudget) -> None:
    with steps:
        while some.is_open and some.most <= _MOST_TOGETHER:
            some.step(some.most, steps)
